/* Puts, gets and atomics. In a ping-pong each side watches a word of its own for the next number,
 * which verifies it. In the rest rank 0 works on the memory of rank 1, which only calls progress. */
#include "bench.h"

static ucp_mem_h memory;
static _Atomic uint64_t *my_word;
static uint64_t their_word, put_count, seen_count;
static ucp_rkey_h their_key;

static void expose(struct side *side, void *address, unsigned flags)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .address = address,
                                   .length = side->size,
                                   .flags = flags};
    require_ok(ucp_mem_map(side->context, &params, &memory), "ucp_mem_map");
    ucp_mem_attr_t mapped = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    require_ok(ucp_mem_query(memory, &mapped), "ucp_mem_query");
    my_word = mapped.address;
    
    memcpy(&their_word, sides_swap(side, &my_word, sizeof(my_word)), sizeof(their_word));

    void *key;
    size_t key_size;
    require_ok(ucp_rkey_pack(side->context, memory, &key, &key_size), "ucp_rkey_pack");
    const void *packed = sides_swap(side, key, key_size);
    require_ok(ucp_ep_rkey_unpack(side->ep, packed, &their_key), "ucp_ep_rkey_unpack");
    ucp_rkey_buffer_release(key);
}

static void expose_word(struct side *side, void *address, unsigned flags)
{
    if (side->size != sizeof(uint64_t)) {
        die("this test takes a size of 8");
    }
    expose(side, address, flags);
    *my_word = put_count = seen_count = 0;
}

static void expose_heap(struct side *side)
{
    expose_word(side, side->inbox, 0);
}

static void expose_allocated(struct side *side)
{
    expose_word(side, NULL, UCP_MEM_MAP_ALLOCATE);
}

static void expose_inbox(struct side *side)
{
    side->touch ? die("this test cannot touch its messages") : expose(side, side->inbox, 0);
}

static void expose_outbox(struct side *side)
{
    side->touch ? die("this test cannot touch its messages") : expose(side, side->outbox, 0);
}

static void withdraw(struct side *side)
{
    await(side, ucp_ep_flush_nbx(side->ep, &PLAIN));
    ucp_rkey_destroy(their_key);
    sides_meet(side);
    require_ok(ucp_mem_unmap(side->context, memory), "ucp_mem_unmap");
}

static void put_next(struct side *side)
{
    put_count++;
    await(side,
          ucp_put_nbx(side->ep, &put_count, sizeof(put_count), their_word, their_key, &PLAIN));
}

static void watch_for_next(struct side *side)
{
    seen_count++;
    while (atomic_load_explicit(my_word, memory_order_acquire) != seen_count) {
        progress(side);
    }
}

static void ping_pong(struct side *side, uint64_t rounds)
{
    take_turns(side, rounds, put_next, watch_for_next);
}

static void put_windows(struct side *side, uint64_t rounds)
{
    side->received += side->rank;
    while (side->rank == 0 && rounds-- > 0) {
        for (unsigned slot = 0; slot < side->window; slot++) {
            ucs_status_ptr_t put =
                ucp_put_nbx(side->ep, side->outbox, side->size, their_word, their_key, &PLAIN);
            UCS_PTR_IS_PTR(put) ? ucp_request_free(put) : await(side, put);
        }
        await(side, ucp_ep_flush_nbx(side->ep, &PLAIN));
    }
}

/* Here and below, a round counts as two halves. */
static void get_each(struct side *side, uint64_t rounds)
{
    for (uint64_t i = 0; side->rank == 0 && i < 2 * rounds; i++) {
        await(side, ucp_get_nbx(side->ep, side->inbox, side->size, their_word, their_key, &PLAIN));
        consume(side, 0);
    }
}

static void add_each(struct side *side, uint64_t rounds)
{
    uint64_t one = 1, old;
    ucp_request_param_t fetch = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
        .datatype = ucp_dt_make_contig(sizeof(one)),
        .reply_buffer = &old};
    for (uint64_t i = 0; side->rank == 0 && i < 2 * rounds; i++) {
        await(side, ucp_atomic_op_nbx(side->ep, UCP_ATOMIC_OP_ADD, &one, 1, their_word, their_key,
                                      &fetch));
        if (old != put_count++) {
            die("an addition fetched %lu, not %lu", old, put_count - 1);
        }
    }
}

const struct test put_bw = {.name = "put_bw",
                            .summary = "puts into heap memory, with a flush after each window",
                            .figure = BANDWIDTH,
                            .medium = UCP,
                            .features = UCP_FEATURE_RMA,
                            .run = put_windows,
                            .open = expose_inbox,
                            .close = withdraw};

const struct test get_lat = {.name = "get_lat",
                             .summary = "a whole get from heap memory",
                             .figure = LATENCY,
                             .medium = UCP,
                             .features = UCP_FEATURE_RMA,
                             .run = get_each,
                             .open = expose_outbox,
                             .close = withdraw};

const struct test fadd_lat = {.name = "fadd_lat",
                              .summary = "a whole fetch-and-add on memory that ucp_mem_map allocated",
                              .figure = LATENCY,
                              .medium = UCP,
                              .features = UCP_FEATURE_AMO64,
                              .run = add_each,
                              .open = expose_allocated,
                              .close = withdraw};

const struct test put_lat = {.name = "put_lat",
                             .summary = "half the round trip of an 8-byte put into heap memory",
                             .figure = LATENCY,
                             .medium = UCP,
                             .features = UCP_FEATURE_RMA,
                             .run = ping_pong,
                             .open = expose_heap,
                             .close = withdraw};

const struct test put_alloc_lat = {.name = "put_alloc_lat",
                                   .summary = "the same into memory that ucp_mem_map allocated",
                                   .figure = LATENCY,
                                   .medium = UCP,
                                   .features = UCP_FEATURE_RMA,
                                   .run = ping_pong,
                                   .open = expose_allocated,
                                   .close = withdraw};
