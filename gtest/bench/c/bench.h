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
enum shape { CONTIGUOUS, IOV, GENERIC };

/* A buffer as a call of UCP takes it. */
struct span {
    void *start;
    size_t count;
};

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
    enum shape shape;
    ucp_request_param_t typed; /* Names the datatype of that shape. */
    char *outbox, *inbox;
    uint64_t sent, received;
    /* How far apart the two cores were for the last figure. A virtual machine's host moves them. */
    double line_microseconds;
};

enum figure { LATENCY, RATE, BANDWIDTH, FOOTPRINT };
/* A test that runs ALONE starts whatever processes and workers it needs. */
enum medium { MEMORY, SOCKET, UCP, ALONE };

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
    /* In place of all three, for a test that takes its figure by itself. */
    double (*evaluate)(struct side *side, size_t size);
};

extern const struct test tag_lat, tag_sync_lat, tag_rate, tag_bw, am_lat, am_bw, stream_lat;
extern const struct test put_lat, put_alloc_lat, put_bw, get_lat, fadd_lat;
extern const struct test match_posted, match_unexpected, idle_progress, ep_memory;
extern const struct test crowd_time, crowd_memory, init_time, init_memory, thread_rate, one_message;
extern const struct test line_lat, memcpy_bw, socket_lat, socket_bw;

/* sides.c */
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
void require(bool succeeded, const char *call);
void *sides_share(size_t size);
/* True in the child, whose failure ends its parent, and the other way round. */
bool sides_fork(void);
void sides_forbid_cma(void);
void sides_start(struct side *side, bool with_socket);
void sides_finish(struct side *side);
void sides_meet(struct side *side);
/* Gives `size` bytes to the other side, and returns what it gave, valid until the next swap. */
const void *sides_swap(struct side *side, const void *bytes, size_t size);
void give_way(void);

/* link.c */
void require_ok(ucs_status_t status, const char *call);
ucp_context_h link_context(uint64_t features);
ucp_worker_h link_worker(ucp_context_h context, ucs_thread_mode_t mode);
/* Returns its length. */
size_t link_address(ucp_worker_h worker, char address[MAX_PARCEL]);
ucp_ep_h link_endpoint(ucp_worker_h worker, const void *address);
/* Connects the two sides' workers. */
void link_connect(struct side *side);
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

/* datatype.c */
void datatype_open(struct side *side, enum shape shape);
struct span datatype_parts(const struct side *side, const char *buffer, bool sends, unsigned slot);

/* peers.c */
void peers_add(struct side *side, size_t count);

/* gpu.c */
void gpu_open(void);
char *gpu_allocate(enum memory memory, size_t size);
void gpu_free(char *buffer);
void gpu_copy(char *to, const char *from, size_t size);

/* measure.c */
double now(void);
/* This process's, by a field of /proc/self/smaps_rollup. */
double memory_kibibytes(const char *field);
/* Microseconds, millions of messages a second, MB/s or KiB. */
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

static inline struct span span_of(const struct side *side, const char *buffer, bool sends,
                                  unsigned slot)
{
    return side->shape == IOV ? datatype_parts(side, buffer, sends, slot)
                              : (struct span){(char *)buffer, side->size};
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
