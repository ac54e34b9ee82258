/* Checks and payloads for the MPI and OpenSHMEM programs. */
#ifndef VERIFY_H
#define VERIFY_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIB (1 << 20)

/* The launcher ends the whole job when one process fails. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition);               \
            _Exit(EXIT_FAILURE);                                                                   \
        }                                                                                          \
    } while (0)

/* Sizes in each protocol's range, most of them odd. */
static const int payload_sizes[] = {0,    1,    8,     47,    100,    255,     1025,
                                    4096, 8193, 32771, 65536, 262147, MIB + 5, 4 * MIB};

/* The top byte of a multiplicative hash: a fragment that is misplaced or stale does not match. */
static inline uint8_t payload_byte(size_t index, int seed)
{
    return ((uint32_t)index + 7919u * (uint32_t)seed + 1) * 2654435761u >> 24;
}

static inline void payload_fill(uint8_t *bytes, size_t size, int seed)
{
    for (size_t i = 0; i < size; i++) {
        bytes[i] = payload_byte(i, seed);
    }
}

static inline int payload_matches(const uint8_t *bytes, size_t size, int seed)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] != payload_byte(i, seed)) {
            fprintf(stderr, "byte %zu of %zu is wrong\n", i, size);
            return 0;
        }
    }
    return 1;
}

static inline void *zeroed(size_t size)
{
    void *memory = calloc(size + 1, 1);
    REQUIRE(memory != NULL);
    return memory;
}

#endif
