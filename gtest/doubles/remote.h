/* What the doubles share: access to other processes' memory, and faults on request. */
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* Ends the process, for something that a real driver or device would not put up with. */
#define REQUIRE(condition)                                                               \
    do {                                                                                 \
        if (!(condition)) {                                                              \
            fprintf(stderr, "%s:%d: broken rule: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                     \
        }                                                                                \
    } while (0)

/* Copies all of the bytes to or from a process, which may be this one. */
static inline bool transfer(pid_t pid, uint64_t address, void *local, size_t length, bool write)
{
    for (size_t done = 0; done < length;) {
        struct iovec here = {(char *)local + done, length - done};
        struct iovec there = {(void *)(address + done), length - done};
        ssize_t count = (write ? process_vm_writev : process_vm_readv)(pid, &here, 1, &there, 1, 0);
        if (count <= 0) {
            return false;
        }
        done += count;
    }
    return true;
}

static inline bool peek(pid_t pid, uint64_t address, void *into, size_t length)
{
    return transfer(pid, address, into, length, false);
}

static inline bool poke(pid_t pid, uint64_t address, const void *from, size_t length)
{
    return transfer(pid, address, (void *)from, length, true);
}

/* Zeroed memory at the same address in each process, where the others can look it up. */
static inline void map_table(uint64_t address, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    REQUIRE(mmap((void *)address, size, PROT_READ | PROT_WRITE, flags, -1, 0) == (void *)address);
}

/* Whether the test has asked for this fault. */
static inline bool is_fault(const char *name)
{
    const char *asked = getenv("DOUBLE_FAULT");
    return asked && strcmp(asked, name) == 0;
}

static inline int fail(int code)
{
    errno = code;
    return -1;
}
