/* What the parts of the benchmark share. Two processes run the same code, each as one `side`. */
#ifndef BENCH_H
#define BENCH_H

#define _GNU_SOURCE

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

enum { WINDOW = 32, MAX_PARCEL = 16384, LINE_PAIR = 128 };

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static const ucp_request_param_t PLAIN = {0};

/* One word with a pair of cache lines to itself, since CPUs prefetch the neighbour. */
struct lone_word {
    _Alignas(LINE_PAIR) _Atomic uint64_t value;
};

/* The memory that the two processes share, to keep in step. */
struct meeting {
    struct lone_word arrivals[2];
    struct lone_word ball[2];
    _Alignas(LINE_PAIR) char parcel[2][MAX_PARCEL];
};

enum memory { HOST, DEVICE, MANAGED };

struct side {
    int rank; /* Rank 0 keeps the time, and is the sender of a stream. */
    bool shares_cpu;
    struct meeting *meeting;
    int socket;

    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;

    size_t size;
    bool touch;      /* Whether each message is written by its sender and read by its receiver. */
    unsigned window; /* Messages in flight. Touched ones have a buffer each. */
    enum memory memory;
    char *outbox, *inbox;
    uint64_t sent, received;
};

enum figure { LATENCY, RATE, BANDWIDTH };
enum medium { MEMORY, SOCKET, UCP };

struct test {
    const char *name;
    const char *summary;
    enum figure figure;
    enum medium medium;
    uint64_t features;
    /* A round is one round trip, or one window of messages. */
    void (*run)(struct side *side, uint64_t rounds);
    /* Optional, around all the runs of one size. */
    void (*open)(struct side *side);
    void (*close)(struct side *side);
};

extern const struct test tag_lat, tag_rate, tag_bw, am_lat, put_lat, put_alloc_lat;
extern const struct test line_lat, memcpy_bw, socket_lat, socket_bw;

/* sides.c */
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
void require(bool succeeded, const char *call);
void sides_start(struct side *side, bool with_socket);
void sides_finish(struct side *side);
void sides_meet(struct side *side);
/* Gives `size` bytes to the other side, and returns what it gave, valid until the next swap. */
const void *sides_swap(struct side *side, const void *bytes, size_t size);
void give_way(void);

/* link.c */
void require_ok(ucs_status_t status, const char *call);
void link_open(struct side *side, uint64_t features);
void link_close(struct side *side);
const char *link_transports(const struct side *side);
const char *link_library(void);

/* payload.c */
void payload_open(struct side *side);
void payload_close(struct side *side);
void payload_write(char *buffer, size_t size, uint64_t number);
void payload_verify(const char *buffer, size_t size, uint64_t number);
void payload_verify_batch(struct side *side);

/* gpu.c */
void gpu_open(void);
char *gpu_allocate(enum memory memory, size_t size);
void gpu_free(char *buffer);
void gpu_copy(char *to, const char *from, size_t size);

/* measure.c: microseconds, millions of messages a second, or MB/s. */
double measure(struct side *side, const struct test *test, size_t size, double seconds);

/* To be called on each turn of a wait. */
static inline void relax(const struct side *side)
{
    if (side->shares_cpu) {
        give_way();
    }
}

static inline void progress(const struct side *side)
{
    if (ucp_worker_progress(side->worker) == 0) {
        relax(side);
    }
}

static inline void await(const struct side *side, ucs_status_ptr_t request)
{
    if (request == NULL) {
        return;
    }
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            progress(side);
        }
        ucp_request_free(request);
    }
    if (status != UCS_OK) {
        require_ok(status, "an operation");
    }
}

static inline char *inbox_slot(const struct side *side, unsigned slot)
{
    return side->inbox + (side->touch ? slot * side->size : 0);
}

/* The next message to send. Untouched messages all carry number 0. */
static inline const char *produce(struct side *side, unsigned slot)
{
    if (!side->touch) {
        return side->outbox;
    }
    char *buffer = side->outbox + slot * side->size;
    payload_write(buffer, side->size, ++side->sent);
    return buffer;
}

static inline void consume(struct side *side, unsigned slot)
{
    side->received++;
    if (side->touch) {
        payload_verify(inbox_slot(side, slot), side->size, side->received);
    }
}

/* A ping-pong. It is always inlined, so the two steps become direct calls. */
__attribute__((always_inline)) static inline void take_turns(struct side *side, uint64_t rounds,
                                                             void (*send)(struct side *),
                                                             void (*receive)(struct side *))
{
    for (uint64_t round = 0; round < rounds; round++) {
        if (side->rank == 0) {
            send(side);
        }
        receive(side);
        if (side->rank == 1) {
            send(side);
        }
    }
}

#endif
