/* Once traffic has warmed the pools, more of the same allocates nothing. */
#include "fixture.h"

#include <errno.h>
#include <stdatomic.h>

enum { WINDOW = 16, STRETCHES = 30, MAX_SIZE = MIB + 5 };

/* These definitions replace the C library's for the whole process, and pass each call on. */
static atomic_size_t allocations;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    allocations++;
    return __libc_realloc(old, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    allocations++;
    return __libc_memalign(alignment, size);
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
    *memory = aligned_alloc(alignment, size);
    return *memory != NULL ? 0 : ENOMEM;
}

static char outgoing[MAX_SIZE], incoming[MAX_SIZE];
static void (*traffic)(size_t size);
static struct region region;
static size_t active_messages;

/*
 * A pool grows when timing makes a new peak, and a thread allocates when it first waits for a lock.
 * Each of these may fall in a stretch of its own, so one stretch without allocations is the proof.
 */
static void count_allocations(size_t size)
{
    size_t rounds = size > 10 * KIB ? 4 : 100, count = 0;
    pattern_fill(outgoing, size, size);
    for (int stretch = 0; stretch < STRETCHES; stretch++) {
        memset(incoming, 0, size);
        size_t before = allocations;
        for (size_t round = 0; round < rounds; round++) {
            traffic(size);
        }
        count = allocations - before;
        CHECK_PATTERN(incoming, size, size);
        if (count == 0) {
            return;
        }
    }
    FAIL("%zu allocations in %zu rounds of %zu bytes", count, rounds, size);
}

static void check_steady_state(void (*round)(size_t size))
{
    only_on_rucx();
    if (check_light()) {
        check_skip("valgrind replaces the counting allocator");
    }
    /* The library has allocated while it started, so a count of zero means that we see nothing. */
    size_t before = allocations;
    node_close(node_open(TAG));
    CHECK(allocations > before + 1);
    traffic = round;
    for_each_protocol(count_allocations);
}

static void complete_all(ucs_status_ptr_t *requests)
{
    for (size_t i = 0; i < WINDOW; i++) {
        COMPLETE(requests[i]);
    }
}

/* Tags never repeat, as in a program that counts its steps in them. */
static void exchange_tagged(size_t size, bool expected)
{
    static ucp_tag_t first;
    ucs_status_ptr_t sends[WINDOW], receives[WINDOW];
    first += WINDOW;
    for (size_t i = 0; i < WINDOW; i++) {
        sends[i] = (i % 4 == 0 ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(here->ep, outgoing, size,
                                                                           first + i, PLAIN);
    }
    if (!expected) {
        await_unexpected(there, first + WINDOW - 1);
    }
    for (size_t i = 0; i < WINDOW; i++) {
        ucp_tag_t mask = i % 3 == 0 ? ANY : EXACT;
        receives[i] = ucp_tag_recv_nbx(there->worker, incoming, size, first + i, mask, PLAIN);
    }
    complete_all(receives);
    complete_all(sends);
}

static void exchange_expected(size_t size)
{
    exchange_tagged(size, true);
}

static void exchange_unexpected(size_t size)
{
    exchange_tagged(size, false);
}

PAIR_AND_LOOPBACK_CASE(TAG, expected_tagged_messages)
{
    check_steady_state(exchange_expected);
}

PAIR_CASE(TAG, unexpected_tagged_messages)
{
    check_steady_state(exchange_unexpected);
}

static ucs_status_ptr_t fetches[WINDOW];

static ucs_status_t take_message(UNUSED void *arg, UNUSED const void *header,
                                 UNUSED size_t header_size, void *data, size_t size,
                                 const ucp_am_recv_param_t *param)
{
    ucs_status_ptr_t *fetch = &fetches[active_messages++];
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        *fetch = ucp_am_recv_data_nbx(there->worker, data, incoming, size, PLAIN);
        return UCS_INPROGRESS;
    }
    *fetch = NULL;
    memcpy(incoming, data, size);
    return UCS_OK;
}

static void exchange_active_messages(size_t size)
{
    ucs_status_ptr_t sends[WINDOW];
    active_messages = 0;
    for (size_t i = 0; i < WINDOW; i++) {
        sends[i] = ucp_am_send_nbx(here->ep, 1, "header", 6, outgoing, size, PLAIN);
    }
    PROGRESS_UNTIL(active_messages == WINDOW);
    complete_all(fetches);
    complete_all(sends);
}

PAIR_CASE(AM, active_messages_with_headers)
{
    node_listen_am(there, 1, 0, take_message, NULL);
    check_steady_state(exchange_active_messages);
}

static void access_remotely(size_t size)
{
    static const uint64_t zero = 0;
    uint64_t old;
    COMPLETE(ucp_put_nbx(here->ep, outgoing, size, region.address, region.key, PLAIN));
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    COMPLETE(atomic_start(here->ep, UCP_ATOMIC_OP_ADD, &zero, 8, region.address, region.key, &old));
    COMPLETE(ucp_get_nbx(here->ep, incoming, size, region.address, region.key, PLAIN));
}

MEMORY_CASE(RMA, puts_gets_and_atomics)
{
    region = region_open(there, kind, MAX_SIZE, here->ep);
    check_steady_state(access_remotely);
    region_close(region);
}
