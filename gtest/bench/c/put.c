/* One-word puts. Each side watches a word of its own for the next number, which verifies it. */
#include "bench.h"

static ucp_mem_h memory;
static _Atomic uint64_t *my_word;
static uint64_t their_word, put_count, seen_count;
static ucp_rkey_h their_key;

static void expose(struct side *side, void *address, unsigned flags)
{
    if (side->size != sizeof(uint64_t)) {
        die("the put tests take a size of 8");
    }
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
    *my_word = put_count = seen_count = 0;
    memcpy(&their_word, sides_swap(side, &my_word, sizeof(my_word)), sizeof(their_word));

    void *key;
    size_t key_size;
    require_ok(ucp_rkey_pack(side->context, memory, &key, &key_size), "ucp_rkey_pack");
    const void *packed = sides_swap(side, key, key_size);
    require_ok(ucp_ep_rkey_unpack(side->ep, packed, &their_key), "ucp_ep_rkey_unpack");
    ucp_rkey_buffer_release(key);
}

static void expose_heap(struct side *side)
{
    expose(side, side->inbox, 0);
}

static void expose_allocated(struct side *side)
{
    expose(side, NULL, UCP_MEM_MAP_ALLOCATE);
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
