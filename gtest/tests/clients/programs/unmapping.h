/* The ways in which a buffer's pages go away. */
#ifndef UNMAPPING_H
#define UNMAPPING_H

#define _GNU_SOURCE

#include "verify.h"

#include <stdbool.h>
#include <stddef.h>

/* A way calls use() on a buffer, and then takes the buffer's pages away. */
struct way {
    const char *name;
    void (*run)(void);
    /* Whether it rests on how glibc's allocator manages its heaps. */
    bool needs_glibc_malloc;
};

/* It ends with a null name. */
extern const struct way ways[];

/* Writes to a page at `buffer`, and registers it. */
void use(void *buffer);
/* Fails unless that page is gone, and its registration too. */
void expect_gone(void);
/* Discards pages, and raises no event. */
void discard_unobserved(void *start, size_t size);

/* A library with a large array named `data`. */
extern const char *data_library;

#endif
