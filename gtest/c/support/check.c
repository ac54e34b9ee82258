#include "check.h"

#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

enum { MAX_CASES = 256, EXIT_USAGE = 2, EXIT_SKIP = 77, POLL_SECONDS = 30 };

static struct {
    const char *name;
    void (*body)(void);
} cases[MAX_CASES];
static size_t case_count;

void check_register(const char *name, void (*body)(void))
{
    CHECK(case_count < MAX_CASES);
    cases[case_count].name = name;
    cases[case_count++].body = body;
}

void check_fail(const char *file, int line, const char *format, ...)
{
    static _Thread_local char why[8192];
    va_list args;
    va_start(args, format);
    vsnprintf(why, sizeof(why), format, args);
    va_end(args);
    fflush(stdout);
    /* One write, so that the failures of two processes do not mix. */
    fprintf(stderr, "%s:%d: %s\n", file, line, why);
    _exit(EXIT_FAILURE);
}

void check_equal(const char *file, int line, const char *what, uint64_t actual, uint64_t expected)
{
    if (actual != expected) {
        check_fail(file, line, "%s is %" PRId64 " (%#" PRIx64 "), not %" PRId64 " (%#" PRIx64 ")",
                   what, (int64_t)actual, actual, (int64_t)expected, expected);
    }
}

void check_status(const char *file, int line, const char *what, ucs_status_t actual,
                  ucs_status_t expected)
{
    if (actual != expected) {
        check_fail(file, line, "%s is \"%s\", not \"%s\"", what, ucs_status_string(actual),
                   ucs_status_string(expected));
    }
}

void check_contains(const char *file, int line, const char *text, const char *part)
{
    if (strstr(text, part) == NULL) {
        check_fail(file, line, "\"%s\" is not in:\n%s", part, text);
    }
}

void check_polled(struct check_poll *poll, bool busy)
{
    if (!busy) {
        sched_yield();
    }
    if (++poll->turns % 256 != 0) {
        return;
    }
    if (poll->deadline == 0) {
        poll->deadline = check_now() + POLL_SECONDS;
    } else if (check_now() > poll->deadline) {
        check_fail(poll->file, poll->line, "timed out waiting for %s", poll->condition);
    }
}

void check_skip(const char *reason)
{
    printf("skipped: %s\n", reason);
    fflush(stdout);
    _exit(EXIT_SKIP);
}

void check_expect_log(const char *text)
{
    printf("expect-log: %s\n", text);
}

bool check_light(void)
{
    const char *light = getenv("RUCX_TEST_LIGHT");
    return light != NULL && strcmp(light, "1") == 0;
}

size_t check_scale(size_t full, size_t light)
{
    return check_light() ? light : full;
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double check_now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

double check_cpu_time(void)
{
    return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

void *check_alloc(size_t size)
{
    void *buffer = malloc(size > 0 ? size : 1);
    CHECK(buffer != NULL);
    return buffer;
}

/* SplitMix64: consecutive states give unrelated values, so any seed will do. */
uint64_t check_random(uint64_t *state)
{
    uint64_t value = (*state += 0x9e3779b97f4a7c15);
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

/* The pattern is a run of 64-bit words, each this much larger than the one before. */
static const uint64_t PATTERN_STEP = 0xd1342543de82ef95;

void pattern_fill(void *buffer, size_t size, uint64_t seed)
{
    char *bytes = buffer;
    uint64_t word = check_random(&seed);
    for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word)) {
        memcpy(bytes, &word, sizeof(word));
        word += PATTERN_STEP;
    }
    if (size > 0) {
        memcpy(bytes, &word, size);
    }
}

void *pattern_new(size_t size, uint64_t seed)
{
    void *buffer = check_alloc(size);
    pattern_fill(buffer, size, seed);
    return buffer;
}

void check_pattern(const char *file, int line, const void *buffer, size_t size, uint64_t seed)
{
    const char *bytes = buffer;
    uint64_t state = seed;
    uint64_t word = check_random(&state);
    size_t at = 0;
    for (uint64_t found; size - at >= sizeof(word); at += sizeof(word), word += PATTERN_STEP) {
        memcpy(&found, bytes + at, sizeof(found));
        if (found != word) {
            break;
        }
    }
    if (size - at >= sizeof(word) || (at < size && memcmp(bytes + at, &word, size - at) != 0)) {
        check_fail(file, line, "%zu bytes differ from pattern %" PRIu64 " in the word at %zu", size,
                   seed, at);
    }
}

unsigned check_open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder != NULL);
    unsigned count = 0;
    for (struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        count += entry->d_name[0] != '.' && atoi(entry->d_name) != dirfd(folder);
    }
    closedir(folder);
    return count;
}

size_t check_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps != NULL);
    size_t count = 0;
    for (char line[4096], access[8]; fgets(line, sizeof(line), maps) != NULL;) {
        count += sscanf(line, "%*s %7s", access) == 1 && strcmp(access, "rw-s") == 0;
    }
    fclose(maps);
    return count;
}

size_t check_heap_size(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

pid_t check_fork(void)
{
    pid_t parent = getpid();
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
        CHECK(getppid() == parent);
    }
    return child;
}

void check_join(pid_t child)
{
    int wait_status;
    CHECK(waitpid(child, &wait_status, 0) == child);
    CHECK_EQ(wait_status, 0);
}

void kill_and_reap(pid_t child)
{
    CHECK_EQ(kill(child, SIGKILL), 0);
    CHECK_EQ(waitpid(child, NULL, 0), child);
}

int main(int argc, char **argv)
{
    /* Keeps our lines whole and in order among the library's, also across a fork. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (size_t i = 0; i < case_count; i++) {
            puts(cases[i].name);
        }
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; argc == 2 && i < case_count; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].body();
            return EXIT_SUCCESS;
        }
    }
    fprintf(stderr, "usage: %s --list | CASE\n", argv[0]);
    return EXIT_USAGE;
}
