/* Timing: batches grow until one is long enough, and the median of the next few is the figure. */
#include "bench.h"

#include <time.h>
#include <unistd.h>

enum { BATCHES = 7, PATIENCE_SECONDS = 60, LINE_ROUNDS = 100 };

struct batch {
    double seconds, line_microseconds;
};

/* Large messages get a smaller window, to bound a round's time and the memory that it walks. */
static const size_t WINDOW_BYTES = 32 << 20, TOUCHED_WINDOW_BYTES = 4 << 20;

static unsigned window_for(const struct side *side, const struct test *test)
{
    size_t budget = side->touch ? TOUCHED_WINDOW_BYTES : WINDOW_BYTES;
    if (test->figure == LATENCY || side->size > budget) {
        return 1;
    }
    return side->size * WINDOW <= budget ? WINDOW : budget / side->size;
}

double memory_kibibytes(const char *field)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    require(file != NULL, "/proc/self/smaps_rollup");
    char line[256];
    do {
        require(fgets(line, sizeof(line), file) != NULL, field);
    } while (strncmp(line, field, strlen(field)) != 0);
    fclose(file);
    return atof(line + strlen(field));
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Returns rank 0's time on both sides, so that they come to the same decisions. */
static double time_batch(struct side *side, const struct test *test, uint64_t rounds)
{
    sides_meet(side);
    double start = now();
    test->run(side, rounds);
    double elapsed = now() - start;
    const double *theirs = sides_swap(side, &elapsed, sizeof(elapsed));
    payload_verify_batch(side);
    return side->rank == 0 ? elapsed : *theirs;
}

static uint64_t calibrate(struct side *side, const struct test *test, double batch_seconds)
{
    /* The first round pays for the connection and for page faults. */
    time_batch(side, test, 1);
    for (uint64_t rounds = 1;; rounds *= 2) {
        double elapsed = time_batch(side, test, rounds);
        if (elapsed < batch_seconds / 2) {
            continue;
        }
        /* A second look, because one interruption can make a short batch seem long. */
        double again = time_batch(side, test, rounds);
        if (again >= batch_seconds / 4) {
            return 1 + (uint64_t)((double)rounds * batch_seconds / again);
        }
    }
}

static double time_line(struct side *side)
{
    line_lat.run(side, LINE_ROUNDS / 10);
    double start = now();
    line_lat.run(side, LINE_ROUNDS);
    return (now() - start) * 1e6 / (2 * LINE_ROUNDS);
}

static int ascending(const void *left, const void *right)
{
    double a = ((const struct batch *)left)->seconds, b = ((const struct batch *)right)->seconds;
    return (a > b) - (a < b);
}

double measure(struct side *side, const struct test *test, size_t size, double seconds)
{
    alarm(PATIENCE_SECONDS + 4 * (unsigned)seconds);
    if (test->evaluate != NULL) {
        return test->evaluate(side, size);
    }
    side->size = size;
    side->window = window_for(side, test);
    payload_open(side);
    if (test->open != NULL) {
        test->open(side);
    }

    uint64_t rounds = calibrate(side, test, seconds / BATCHES);
    struct batch batches[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        batches[i].seconds = time_batch(side, test, rounds);
        batches[i].line_microseconds = time_line(side);
    }
    qsort(batches, BATCHES, sizeof(batches[0]), ascending);
    double round_microseconds = batches[BATCHES / 2].seconds * 1e6 / (double)rounds;
    side->line_microseconds = batches[BATCHES / 2].line_microseconds;

    if (test->close != NULL) {
        test->close(side);
    }
    payload_close(side);
    if (test->figure == LATENCY) {
        return round_microseconds / 2;
    }
    return side->window * (test->figure == BANDWIDTH ? (double)size : 1) / round_microseconds;
}
