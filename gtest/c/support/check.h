/*
 * The case runner of the C tests. Each C file in gtest/c is a program that defines its cases with
 * CASE and is linked with the files of this folder, which supply main:
 *
 *   PROGRAM --list   prints the names of the cases
 *   PROGRAM CASE     runs one, and exits with 0 (passed), 77 (skipped) or anything else (failed)
 *
 * Include this header first: it turns on the GNU extensions of the C library.
 */
#ifndef CHECK_H
#define CHECK_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <ucs/type/status.h>
#include <unistd.h>

/* Defines a case: CASE(name) { body } */
#define CASE(name)                                                                                 \
    static void case_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        check_register(#name, case_##name);                                                        \
    }                                                                                              \
    static void case_##name(void)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))

/* A failed check ends the process, from any thread. */
#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQ(actual, expected)                                                                 \
    check_equal(__FILE__, __LINE__, #actual, (uint64_t)(actual), (uint64_t)(expected))
#define CHECK_STATUS(actual, expected) check_status(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_OK(status) check_status(__FILE__, __LINE__, #status, status, UCS_OK)
#define CHECK_ERROR(status) ((status) < 0 ? (void)0 : FAIL("%s is not an error", #status))
#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)

/* Evaluates `step` until `condition` holds, and gives the core away whenever `step` is zero. */
#define POLL_UNTIL(step, condition)                                                                \
    do {                                                                                           \
        for (struct check_poll poll_ = {__FILE__, __LINE__, #condition, 0, 0}; !(condition);) {    \
            check_polled(&poll_, (step) != 0);                                                     \
        }                                                                                          \
    } while (0)

/* Ends the case as skipped. */
__attribute__((noreturn)) void check_skip(const char *reason);

/* Allows warnings and errors that contain `text`. Any other one fails the case. */
void check_expect_log(const char *text);

/* Whether counts and sizes should be small (RUCX_TEST_LIGHT=1), as under valgrind. */
bool check_light(void);

/* `full`, or `light` in a light run. */
size_t check_scale(size_t full, size_t light);

/* Monotonic time in seconds. */
double check_now(void);

/* The processor time of all threads of this process, in seconds. */
double check_cpu_time(void);

/* Like malloc, but never null. */
void *check_alloc(size_t size);

/* Fills a buffer with bytes that depend on `seed` and on their position. */
void pattern_fill(void *buffer, size_t size, uint64_t seed);

/* A new buffer that holds the pattern of `seed`. */
void *pattern_new(size_t size, uint64_t seed);

#define CHECK_PATTERN(buffer, size, seed) check_pattern(__FILE__, __LINE__, buffer, size, seed)

/* The next value of a seeded generator. */
uint64_t check_random(uint64_t *state);

/* How many descriptors the process has open. */
unsigned check_open_descriptors(void);

/* How many writable shared mappings the process has. */
size_t check_shared_mappings(void);

/* The bytes that malloc has given out. */
size_t check_heap_size(void);

/* Like fork, but the child dies with its parent. It ends with exit(0), and check_join reaps it. */
pid_t check_fork(void);
void check_join(pid_t child);
void kill_and_reap(pid_t child);

/* What the macros above are made of. */
struct check_poll {
    const char *file;
    int line;
    const char *condition;
    unsigned long turns;
    double deadline;
};

void check_register(const char *name, void (*body)(void));
__attribute__((noreturn, format(printf, 3, 4))) void check_fail(const char *file, int line,
                                                                const char *format, ...);
void check_equal(const char *file, int line, const char *what, uint64_t actual, uint64_t expected);
void check_status(const char *file, int line, const char *what, ucs_status_t actual,
                  ucs_status_t expected);
void check_contains(const char *file, int line, const char *text, const char *part);
void check_pattern(const char *file, int line, const void *buffer, size_t size, uint64_t seed);
void check_polled(struct check_poll *poll, bool busy);

#endif
