/*
 * A test double of the CUDA driver, built as libcuda.so.1. It is as unkind as the driver may be:
 * device memory faults when the CPU touches it, copies happen late, freed addresses come back at
 * once, and what the driver leaves undefined aborts.
 *
 *   CUDA_DOUBLE_DEVICES=N      the machine's devices (2)
 *   CUDA_VISIBLE_DEVICES=1,0   which of them this process sees
 *   CUDA_DOUBLE_FAULT=LIST     any of: stub, mismatch, no_ipc, no_peer, SYMBOL=RESULT
 */
#ifndef DOUBLE_H
#define DOUBLE_H

#define _GNU_SOURCE

#include "../driver.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(hidden)

/* ---- library.c ---- */

enum { MAX_DEVICES = 8 };

struct tally {
    const char *symbol;
    unsigned long calls;
    struct tally *next;
};

extern pthread_mutex_t driver_lock;
extern int device_count;
/* The machine's number for each visible device. */
extern int device_numbers[MAX_DEVICES];
extern struct census {
    unsigned long contexts, streams, events, allocations, imports, pins;
} live;

CUresult enter(struct tally *tally, bool needs_init);
void leave(const CUresult *unused);
bool has_fault(const char *word);
__attribute__((noreturn)) void misuse(const char *what);
void *new_zeroed(size_t size);

/* Starts a call. The driver's lock is held until the function returns. */
#define ENTER_IF(needs_init)                                                                       \
    static struct tally tally_ = {.symbol = __func__};                                             \
    __attribute__((cleanup(leave))) const CUresult entered_ = enter(&tally_, needs_init);          \
    TRY(entered_)
#define ENTER() ENTER_IF(true)
/* The same, for a call that needs a current context. */
#define ENTER_CONTEXT()                                                                            \
    ENTER();                                                                                       \
    TRY(check_current())

#define TRY(result)                                                                                \
    do {                                                                                           \
        CUresult result_ = (result);                                                               \
        if (result_ != CUDA_SUCCESS) {                                                             \
            return result_;                                                                        \
        }                                                                                          \
    } while (0)
#define REQUIRE(condition, error) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_##error)
#define REQUIRE_DEVICE(device) REQUIRE((device) >= 0 && (device) < device_count, INVALID_DEVICE)

/* ---- context.c ---- */

struct cuda_context {
    int device;
    bool active, primary;
    unsigned flags, retained;
    unsigned long long id;
    CUstream default_stream;
};

CUcontext current(void);
CUresult check_current(void);

/* ---- memory.c ---- */

enum kind { PLAIN, MANAGED, POOLED, MAPPED, IMPORTED, HOST_ALLOCATED, HOST_REGISTERED };

struct block {
    enum kind kind;
    CUdeviceptr start;
    size_t size;
    /* Where the CPU finds the contents, and the file that holds those of device memory. */
    char *bytes;
    int file;
    /* Null for pooled and mapped memory, which belongs to the device and outlives a reset. */
    CUcontext context;
    int device;
    unsigned long long id;
    bool synchronous, accessible;
    /* Of an import. */
    CUipcMemHandle handle;
    unsigned opened;
    struct block *next;
};

extern struct block *blocks;

CUdeviceptr addresses_take(size_t size, size_t alignment);
/* What was taken in one go, around `address`. */
void addresses_around(CUdeviceptr address, CUdeviceptr *start, size_t *size);
bool addresses_give_back(CUdeviceptr start);
int file_new(size_t size);
/* Takes `file`, which is -1 for memory that the CPU reaches at `start`. */
struct block *block_new(enum kind kind, CUdeviceptr start, size_t size, int file);
void block_free(struct block *block);
struct block *block_at(CUdeviceptr address);
bool is_on_host(const struct block *block);

/* ---- stream.c ---- */

CUstream stream_new(CUcontext context, bool blocking);
/* Finishes the work of a context, or of all of them. */
void streams_finish(CUcontext context);
void default_streams_finish(void);
void streams_destroy(CUcontext context);
/* Whether a copy that has not happened yet involves the block. */
bool is_in_flight(const struct block *block);

struct work {
    CUdeviceptr to, from;
    size_t size;
    /* If set, these bytes stand in for `from`. */
    char *snapshot;
    void (*function)(void *);
    CUcallback callback;
    void *argument;
    struct work *next;
};

struct cuda_stream {
    CUcontext context;
    bool blocking, destroyed, asked;
    struct work *first;
    unsigned long queued, done;
    CUstream next;
};

/* The stream itself, or the current context's for a null or special handle. */
CUresult stream_resolve(CUstream *stream);
void stream_add(CUstream stream, struct work work);
void stream_finish(CUstream stream);

/* ---- copy.c ---- */

void copy_now(const struct work *work);

#pragma GCC visibility pop

#endif
