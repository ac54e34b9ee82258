/* What the UCP tests share: connected workers, waiting, registered memory and the library's log. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include "check.h"

#include <ucp/api/ucp.h>

enum {
    TAG = UCP_FEATURE_TAG,
    AM = UCP_FEATURE_AM,
    STREAM = UCP_FEATURE_STREAM,
    RMA = UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64,
    WAKEUP = UCP_FEATURE_WAKEUP,
    EVERYTHING = TAG | AM | STREAM | RMA,
};

enum { KIB = 1 << 10, MIB = 1 << 20 };

#define EXACT UINT64_MAX
#define ANY 0

/* Parameters of an operation. */
#define WITH(...) (&(ucp_request_param_t){__VA_ARGS__})
#define PLAIN WITH(0)
#define TRACKED WITH(.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL)
#define WITH_FLAGS(value) WITH(.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = (value))
#define WITH_TYPE(value) WITH(.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE, .datatype = (value))

/* ---- node.c: workers ---- */

/* A context, its worker, and the endpoint to its peer if it has one. */
struct node {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
};

/* The two ends of a pair. They are the same node in a loopback, and a forked case has only here. */
extern struct node *here, *there;

/* Adds TCP to the transports of the nodes that are opened from now on. */
void allow_tcp(void);
/* Gives them these transports instead, on any device. */
void choose_transports(const char *transports);

struct node *node_open(uint64_t features);
/* `params.features` counts without its bit in the mask. */
struct node *node_open_with(ucp_params_t params, ucp_worker_params_t worker_params);
void node_close(struct node *node);
/* For a forked child: leaves its parent's nodes alone from now on. */
void nodes_disown(void);
/* Closes `node->ep`, if it is open, after what was sent on it. */
void node_hang_up(struct node *node);

/* A copy of the node's address, for free. */
void *node_address(const struct node *node, size_t *size);
ucp_ep_h node_connect(const struct node *node, const struct node *peer);
/* Adds the address to `params`. */
ucp_ep_h node_connect_with(const struct node *node, const void *address, ucp_ep_params_t params);
void node_listen_am(const struct node *node, unsigned id, uint32_t flags,
                    ucp_am_recv_callback_t handler, void *arg);

/* Returns whether the node may sleep now. */
bool try_to_arm(const struct node *node);

/* Makes two nodes `here` and `there`, and connects them both ways. */
void pair_join(struct node *first, struct node *second);
void pair_close(void);
void pair_run(uint64_t features, void (*body)(void));
void loopback_run(uint64_t features, void (*body)(void));

/* A case between two workers of this process. */
#define PAIR_CASE(features, name)                                                                  \
    static void name(void);                                                                        \
    CASE(name)                                                                                     \
    {                                                                                              \
        pair_run(features, name);                                                                  \
    }                                                                                              \
    static void name(void)

/* The same, and a second case in which one worker is both ends. */
#define PAIR_AND_LOOPBACK_CASE(features, name)                                                     \
    PAIR_CASE(features, name);                                                                     \
    CASE(name##_to_itself)                                                                         \
    {                                                                                              \
        loopback_run(features, name);                                                              \
    }                                                                                              \
    static void name(void)

/* Calls progress once on every node of this process. */
unsigned progress_all(void);
#define PROGRESS_UNTIL(condition) POLL_UNTIL(progress_all(), condition)
/* Calls progress until nothing has happened for a while, to show that something does not happen. */
void settle(void);

/* ---- operation.c: requests and messages ---- */

/* Waits for an operation, frees its request, and returns its status. */
ucs_status_t finish(ucs_status_ptr_t request);
#define COMPLETE(request) CHECK_OK(finish(request))
bool is_pending(ucs_status_ptr_t request);
/* Frees the request of an operation that has not failed, and lets the operation go on. */
void forget(ucs_status_ptr_t request);
/* Waits for an operation of `here`, asleep whenever it may be. A missed event fails the case. */
void sleep_on(ucs_status_ptr_t request);

/* What the callback of a request was told. */
struct outcome {
    unsigned calls;
    void *request;
    ucs_status_t status;
    size_t length;
    ucp_tag_t tag;
};

/* Parameters that forbid immediate completion, with a callback that fills `outcome`. */
ucp_request_param_t record_send(struct outcome *outcome);
ucp_request_param_t record_tag(struct outcome *outcome);
ucp_request_param_t record_length(struct outcome *outcome);
/* An error handler that fills an outcome, with the endpoint as its `request`. */
void record_failure(void *outcome, ucp_ep_h ep, ucs_status_t status);
/* Adds the peer's error mode and that handler to `params`, and clears `failure`. */
ucp_ep_params_t watching(ucp_ep_params_t params, struct outcome *failure);

/* A tagged message that owns its buffer. A send holds the pattern of its seed. */
struct message {
    ucs_status_ptr_t request;
    char *buffer;
    size_t size;
};

struct message send_start(ucp_ep_h ep, ucp_tag_t tag, size_t size, uint64_t seed);
void send_finish(struct message message);
/* Posts a receive with room for `size` bytes, and a guard behind them. */
struct message receive_start(const struct node *node, ucp_tag_t tag, ucp_tag_t mask, size_t size);
/* Waits for a receive, which must bring this message. */
void receive_finish(struct message message, ucp_tag_t tag, size_t size, uint64_t seed);
/* Sends one tagged message and checks that it arrives. */
void check_delivery(ucp_ep_h ep, const struct node *receiver, size_t size);
/* Waits until a tagged message has arrived without a receive. */
void await_unexpected(const struct node *node, ucp_tag_t tag);

/* A buffer that is followed by GUARD bytes which nothing may write. All of it starts as FILLER. */
enum { GUARD = 64, FILLER = 0x5a };
char *guarded_new(size_t size);
bool is_filler(const char *bytes, size_t size);

/* Calls `body` with sizes from 0 to several MiB, on both sides of each power of two. */
void for_each_size(void (*body)(size_t size));
/* Calls `body` with a few sizes, far enough apart to take different protocols. */
void for_each_protocol(void (*body)(size_t size));
/* A size from 0 to `limit`, most often a small one. */
size_t random_size(uint64_t *state, size_t limit);

/* ---- region.c: registered memory ---- */

enum memory_kind { HEAP, ALLOCATED };

/* Memory of one node that starts as FILLER, and the key with which an endpoint reaches it. */
struct region {
    const struct node *owner;
    enum memory_kind kind;
    ucp_mem_h memh;
    char *base;
    uint64_t address;
    size_t size;
    ucp_rkey_h key;
};

/* `ep` may be null, for a region without a key. */
struct region region_open(const struct node *owner, enum memory_kind kind, size_t size,
                          ucp_ep_h ep);
void region_close(struct region region);
ucp_rkey_h key_for(const struct node *owner, ucp_mem_h memh, ucp_ep_h ep);
ucs_status_t map_memory(const struct node *node, void *address, size_t size, unsigned flags,
                        ucp_mem_h *memh);
void *mapped_address(ucp_mem_h memh);

/* An atomic operation on a word of `width` bytes. It fetches unless `reply` is null. */
ucs_status_ptr_t atomic_start(ucp_ep_h ep, ucp_atomic_op_t op, const void *operand, size_t width,
                              uint64_t address, ucp_rkey_h key, void *reply);

/* Defines one pair case for each kind of memory, which the body sees as `kind`. */
#define MEMORY_CASE(features, name)                                                                \
    static void name(enum memory_kind kind);                                                       \
    PAIR_CASE(features, name##_on_heap)                                                            \
    {                                                                                              \
        name(HEAP);                                                                                \
    }                                                                                              \
    PAIR_CASE(features, name##_on_allocated)                                                       \
    {                                                                                              \
        name(ALLOCATED);                                                                           \
    }                                                                                              \
    static void name(enum memory_kind kind)

/* ---- forked.c: a pair in two processes ---- */

/* Runs each function in a process of its own, with `here` connected to the other. */
void forked_run(uint64_t features, void (*parent)(void), void (*child)(void));

/* The steps of forked_run. forked_start returns the child's id, or 0 in the child. */
pid_t forked_start(void);
void forked_connect(uint64_t features);
void forked_close(void);

/* A channel beside the library. Reading calls progress while it waits; free what it returns. */
void channel_write(const void *bytes, size_t size);
void *channel_read(void);
bool channel_has_record(void);
/* Gives the address of `here`, and takes that of the other process. */
void *channel_swap_addresses(void);
void channel_barrier(void);
/* Sleeps until the other process has written or ended, and calls no progress. */
void channel_sleep(void);
/* Gives the other process a region, which takes it as one without an owner. */
void region_give(const struct region *region);
struct region region_take(void);

/* ---- library.c: which library this is, and what it prints ---- */

bool is_rucx(void);
/* For what rucx promises beyond UCX: skips the case on any other library. */
void only_on_rucx(void);

bool is_over_rdma(void);
/* What a killed peer causes. An RDMA adapter finds out by getting no answer. */
ucs_status_t status_of_death(void);

/* Takes the library's log away from the output. The text lasts until the next capture ends. */
void capture_start(void);
const char *capture_end(void);

/* A stream to print on, and then its text, which lasts until the next stream is taken. */
FILE *paper(void);
const char *reading(void);

#endif
