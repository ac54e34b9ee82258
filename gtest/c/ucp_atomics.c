/* Remote atomic operations. */
#include "fixture.h"

union word {
    uint32_t narrow;
    uint64_t wide;
};

static union word word_of(uint64_t value, size_t width)
{
    return width == 4 ? (union word){.narrow = (uint32_t)value} : (union word){.wide = value};
}

static uint64_t value_at(const void *word, size_t width)
{
    return width == 4 ? *(const uint32_t *)word : *(const uint64_t *)word;
}

static uint64_t expected_after(ucp_atomic_op_t op, uint64_t old, uint64_t operand, uint64_t swap)
{
    switch (op) {
    case UCP_ATOMIC_OP_ADD:
        return old + operand;
    case UCP_ATOMIC_OP_AND:
        return old & operand;
    case UCP_ATOMIC_OP_OR:
        return old | operand;
    case UCP_ATOMIC_OP_XOR:
        return old ^ operand;
    case UCP_ATOMIC_OP_SWAP:
        return operand;
    default:
        return old == operand ? swap : old;
    }
}

static void try_operation(struct region *region, ucp_atomic_op_t op, size_t width, bool fetch,
                          uint64_t *random)
{
    char *word = region->base + 8 + (width == 4 ? check_random(random) % 2 * 4 : 0);
    union word old = word_of(check_random(random), width);
    union word operand = check_random(random) % 2 ? old : word_of(check_random(random), width);
    union word swap = word_of(check_random(random), width);
    union word expected = word_of(expected_after(op, value_at(&old, width),
                                                 value_at(&operand, width), value_at(&swap, width)),
                                  width);
    char *reply = memcpy(guarded_new(width), &swap, width);
    memcpy(word, &old, width);

    COMPLETE(atomic_start(here->ep, op, &operand, width, (uintptr_t)word, region->key,
                          fetch ? reply : NULL));
    CHECK_EQ(value_at(reply, width), value_at(fetch ? &old : &swap, width));
    CHECK(is_filler(reply + width, GUARD));
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    CHECK_EQ(value_at(word, width), value_at(&expected, width));
    memset(word, FILLER, width);
    CHECK(is_filler(region->base, region->size));
    free(reply);
}

MEMORY_CASE(RMA, every_operation)
{
    struct region region = region_open(there, kind, 24, here->ep);
    uint64_t random = 1;
    for (size_t round = 0; round < 16; round++) {
        for (ucp_atomic_op_t op = 0; op < UCP_ATOMIC_OP_LAST; op++) {
            size_t width = round % 2 ? 4 : 8;
            try_operation(&region, op, width, true, &random);
            if (op != UCP_ATOMIC_OP_SWAP && op != UCP_ATOMIC_OP_CSWAP) {
                try_operation(&region, op, width, false, &random);
            }
        }
    }
    region_close(region);
}

CASE(every_operation_to_itself)
{
    loopback_run(RMA, every_operation_on_heap);
    loopback_run(RMA, every_operation_on_allocated);
}

MEMORY_CASE(RMA, a_posted_operand_is_taken_at_once)
{
    uint64_t count = check_scale(10000, 300), operand;
    struct region region = region_open(there, kind, 8, here->ep);
    *(uint64_t *)region.base = 0;
    for (operand = 1; operand <= count; operand++) {
        forget(atomic_start(here->ep, UCP_ATOMIC_OP_ADD, &operand, 8, region.address, region.key,
                            NULL));
    }
    COMPLETE(ucp_worker_flush_nbx(here->worker, PLAIN));
    CHECK_EQ(*(uint64_t *)region.base, count * (count + 1) / 2);
    region_close(region);
}

MEMORY_CASE(RMA, fetches_in_flight_each_get_their_own_value)
{
    enum { COUNT = 1000 };
    static const uint32_t one = 1;
    static uint32_t tickets[COUNT];
    static bool taken[COUNT];
    struct region region = region_open(there, kind, 4, here->ep);
    *(uint32_t *)region.base = 0;
    for (size_t i = 0; i < COUNT; i++) {
        forget(atomic_start(here->ep, UCP_ATOMIC_OP_ADD, &one, 4, region.address, region.key,
                            &tickets[i]));
    }
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    for (size_t i = 0; i < COUNT; i++) {
        CHECK(tickets[i] < COUNT && !taken[tickets[i]]);
        taken[tickets[i]] = true;
    }
    region_close(region);
}

/*
 * Two paths lead to the same words at once. The owner serves a neighbour in its own process, who
 * comes over TCP, while another process comes over the transport under test. The first word is a
 * counter, and the second a lock around the third, which is raised with a get and a put.
 */
enum { COUNTER = 0, LOCK = 8, GUARDED = 16, PATHS = 2, BURST = 50 };

static size_t contention_rounds(void)
{
    return check_scale(40, 3);
}

static uint64_t fetch(ucp_ep_h ep, const struct region *region, ucp_atomic_op_t op, size_t offset,
                      uint64_t operand, uint64_t reply)
{
    COMPLETE(atomic_start(ep, op, &operand, 8, region->address + offset, region->key, &reply));
    return reply;
}

static void contend(ucp_ep_h ep, const struct region *region)
{
    static const uint64_t one = 1;
    for (size_t round = 0; round < contention_rounds(); round++) {
        for (size_t i = 0; i < BURST; i++) {
            forget(atomic_start(ep, UCP_ATOMIC_OP_ADD, &one, 8, region->address + COUNTER,
                                region->key, NULL));
        }
        uint64_t value, address = region->address + GUARDED;
        PROGRESS_UNTIL(fetch(ep, region, UCP_ATOMIC_OP_CSWAP, LOCK, 0, getpid()) == 0);
        COMPLETE(ucp_get_nbx(ep, &value, 8, address, region->key, PLAIN));
        value++;
        COMPLETE(ucp_put_nbx(ep, &value, 8, address, region->key, PLAIN));
        COMPLETE(ucp_ep_flush_nbx(ep, PLAIN));
        CHECK_EQ(fetch(ep, region, UCP_ATOMIC_OP_SWAP, LOCK, 0, 0), getpid());
    }
    COMPLETE(ucp_ep_flush_nbx(ep, PLAIN));
}

static void contend_as_child(void)
{
    forked_connect(RMA);
    struct region region = region_take();
    channel_barrier();
    contend(here->ep, &region);
    region_close(region);
    channel_barrier();
    forked_close();
    exit(EXIT_SUCCESS);
}

static void share_words(enum memory_kind kind)
{
    pid_t child = forked_start();
    if (child == 0) {
        contend_as_child();
    }
    allow_tcp();
    unsetenv("UCX_NET_DEVICES");
    forked_connect(RMA);
    choose_transports("tcp");
    struct node *neighbour = node_open(RMA);
    neighbour->ep = node_connect(neighbour, here);
    struct region region = region_open(here, kind, GUARDED + 8, neighbour->ep);
    memset(region.base, 0, region.size);
    region_give(&region);
    channel_barrier();
    contend(neighbour->ep, &region);
    channel_barrier();

    CHECK_EQ(value_at(region.base + COUNTER, 8), PATHS * contention_rounds() * BURST);
    CHECK_EQ(value_at(region.base + GUARDED, 8), PATHS * contention_rounds());
    region_close(region);
    node_hang_up(neighbour);
    node_close(neighbour);
    forked_close();
    check_join(child);
}

CASE(two_paths_share_words_on_heap)
{
    share_words(HEAP);
}

CASE(two_paths_share_words_on_allocated)
{
    share_words(ALLOCATED);
}
