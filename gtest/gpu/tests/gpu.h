/* What the GPU tests share. They make up one program, which runs on a GPU and on the double. */
#ifndef GPU_H
#define GPU_H

#include "fixture.h"

#include "../load.h"

#define CHECK_CUDA(call) CHECK_EQ(call, CUDA_SUCCESS)

/* ---- buffer.c: the driver, and memory of each kind ---- */

extern struct cuda cu;

/* Starts the driver, or skips the case. Makes no context. */
void gpu_load(void);
/* Makes the device's primary context current. */
CUcontext gpu_use(int device);
/* Does to the first device what cudaDeviceReset does. */
void gpu_reset(void);
int gpu_count(void);
/* These skip the case, and start no driver, so that the case can still fork. */
void only_on_the_double(void);
void only_on_a_gpu(void);

enum place { PAGEABLE, PINNED, DEVICE, MANAGED, PITCHED, POOLED, MAPPED };

/* Memory with GUARD spare bytes at its end. */
struct buffer {
    enum place place;
    char *base;
    size_t size;
};

struct buffer buffer_new(enum place place, size_t size);
void buffer_free(struct buffer buffer);
/* `size` bytes of it, from `offset` on. */
struct buffer buffer_part(struct buffer buffer, size_t offset, size_t size);
ucs_memory_type_t buffer_type(struct buffer buffer);
void buffer_write(struct buffer buffer, const void *bytes);
void buffer_read(struct buffer buffer, void *bytes);
void buffer_fill(struct buffer buffer, uint64_t seed);
/* Sets it and its guard to FILLER. */
void buffer_wipe(struct buffer buffer);
/* It holds the pattern of `seed`, and its guard is as it was wiped. */
void buffer_check(struct buffer buffer, uint64_t seed);

/* ---- carry.c: moving one buffer to another ---- */

enum operation { TAGGED, SYNCHRONOUS, ACTIVE, STREAMED, PUT, GET, OPERATIONS };

/* The roles of this process. One of two has one; a process on its own has both. */
extern bool sends, receives;

/* Each runs `body` with the first device in use, between two processes or two workers of one. */
void between_processes(uint64_t features, void (*body)(void));
void within_one_process(void (*body)(void));
/* The same with nothing but the driver started. */
void between_bare_processes(uint64_t features, void (*body)(void));

/* A case between two processes. */
#define GPU_CASE(name)                                                                             \
    static void name(void);                                                                        \
    CASE(name)                                                                                     \
    {                                                                                              \
        between_processes(EVERYTHING, name);                                                       \
    }                                                                                              \
    static void name(void)

/* Waits for the other process, if there is one. */
void meet(void);
/* Skips the case in both processes. */
__attribute__((noreturn)) void skip_both(const char *reason);
bool uses_transport(const char *name);

/*
 * Fills the sender's `from`, moves it to the receiver's `to`, and checks that. Each process needs
 * only its own buffer. With `named`, the library is told the memory types.
 */
void carry(enum operation operation, struct buffer from, struct buffer to, bool named);
/* The same with each operation, and with sizes up to the buffer's that take different protocols. */
void carry_every_way(struct buffer buffer);

/* Registers the buffer of the process that `owns` it, and returns the key in the other. */
struct region expose(struct buffer buffer, bool owns, bool named);
void withdraw(struct region region);

#endif
