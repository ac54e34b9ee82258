/* Workers and contexts that several threads use. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 8, BATCH = 32, SLOT = 64, LARGE = 100 * KIB, LARGE_EVERY = 64 };
/* For each slot of a batch: a send, a receive, an active message, a put, a get and an atomic. */
enum { OPERATIONS_PER_SLOT = 6 };

static struct region regions[2];
static size_t batches;
static atomic_size_t active_messages[THREADS];
static atomic_uint_fast64_t ticket_sum;

static void in_threads(void *(*body)(void *index))
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
}

static struct node *open_in_mode(ucs_thread_mode_t mode)
{
    ucp_params_t shared = {.field_mask = UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                           .features = EVERYTHING,
                           .mt_workers_shared = true};
    return node_open_with(shared,
                          (ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                                .thread_mode = mode});
}

/* The header is the seed of the data, and its low bits are the sending thread. */
static ucs_status_t count_message(UNUSED void *arg, const void *header, UNUSED size_t header_size,
                                  void *data, size_t size, UNUSED const ucp_am_recv_param_t *param)
{
    uint64_t seed;
    memcpy(&seed, header, sizeof(seed));
    CHECK_EQ(size, SLOT);
    CHECK_PATTERN(data, size, seed);
    active_messages[seed % THREADS]++;
    return UCS_OK;
}

struct slot {
    uint64_t seed, ticket;
    char data[SLOT], copy[SLOT];
    struct message send, receive;
    ucs_status_ptr_t others[3];
};

/* Each region starts with a counter, and then has one place for each slot of each thread. */
static uint64_t place(const struct region *region, size_t thread, size_t slot)
{
    return region->address + SLOT * (1 + thread * BATCH + slot);
}

static void run_batch(size_t thread, size_t batch)
{
    static const uint64_t one = 1;
    const struct region *region = &regions[batch % 2];
    struct slot slots[BATCH];
    for (size_t i = 0; i < BATCH; i++) {
        struct slot *slot = &slots[i];
        size_t size = i == 0 && batch % LARGE_EVERY == 0 ? LARGE : i * 9;
        slot->seed = (batch * BATCH + i) * THREADS + thread;
        pattern_fill(slot->data, SLOT, slot->seed);
        slot->send = send_start(here->ep, slot->seed, size, slot->seed);
        slot->receive = receive_start(there, thread, THREADS - 1, size);
        slot->others[0] = ucp_am_send_nbx(here->ep, 1, &slot->seed, 8, slot->data, SLOT, PLAIN);
        slot->others[1] =
            ucp_put_nbx(here->ep, slot->data, SLOT, place(region, thread, i), region->key, PLAIN);
        slot->others[2] = atomic_start(here->ep, UCP_ATOMIC_OP_ADD, &one, 8, regions[0].address,
                                       regions[0].key, &slot->ticket);
    }
    for (struct slot *slot = slots; slot < slots + BATCH; slot++) {
        receive_finish(slot->receive, slot->seed, slot->send.size, slot->seed);
        send_finish(slot->send);
        for (size_t i = 0; i < COUNT_OF(slot->others); i++) {
            COMPLETE(slot->others[i]);
        }
        ticket_sum += slot->ticket;
    }
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    for (size_t i = 0; i < BATCH; i++) {
        slots[i].others[0] = ucp_get_nbx(here->ep, slots[i].copy, SLOT, place(region, thread, i),
                                         region->key, PLAIN);
    }
    for (size_t i = 0; i < BATCH; i++) {
        COMPLETE(slots[i].others[0]);
        CHECK_PATTERN(slots[i].copy, SLOT, slots[i].seed);
    }
    PROGRESS_UNTIL(active_messages[thread] == (batch + 1) * BATCH);
}

static void *run_batches(void *thread)
{
    for (size_t batch = 0; batch < batches; batch++) {
        run_batch((uintptr_t)thread, batch);
    }
    return NULL;
}

static void mix_operations(size_t count)
{
    batches = 1 + count / (THREADS * BATCH * OPERATIONS_PER_SLOT);
    node_listen_am(there, 1, 0, count_message, NULL);
    for (enum memory_kind kind = HEAP; kind <= ALLOCATED; kind++) {
        regions[kind] = region_open(there, kind, SLOT * (1 + THREADS * BATCH), here->ep);
    }
    *(uint64_t *)regions[0].base = 0;
    in_threads(run_batches);

    uint64_t tickets = batches * BATCH * THREADS;
    CHECK_EQ(*(uint64_t *)regions[0].base, tickets);
    CHECK_EQ(ticket_sum, tickets * (tickets - 1) / 2);
    region_close(regions[HEAP]);
    region_close(regions[ALLOCATED]);
    pair_close();
}

CASE(eight_threads_share_a_worker_through_a_million_operations)
{
    pair_join(open_in_mode(UCS_THREAD_MODE_MULTI), open_in_mode(UCS_THREAD_MODE_MULTI));
    mix_operations(check_scale(1000000, 3000));
}

CASE(eight_threads_share_a_worker_that_talks_to_itself)
{
    struct node *both = open_in_mode(UCS_THREAD_MODE_MULTI);
    pair_join(both, both);
    mix_operations(check_scale(30000, 1000));
}

static void *connect_map_and_close(void *thread)
{
    for (size_t round = 0; round < check_scale(6, 1); round++) {
        ucp_ep_h ep = node_connect(here, there);
        struct region region = region_open(there, round % 2, 8, ep);
        COMPLETE(ucp_put_nbx(ep, &thread, 8, region.address, region.key, PLAIN));
        COMPLETE(ucp_ep_flush_nbx(ep, PLAIN));
        CHECK(memcmp(region.base, &thread, 8) == 0);
        region_close(region);
        COMPLETE(ucp_ep_close_nbx(ep, PLAIN));
    }
    return NULL;
}

CASE(threads_make_and_end_endpoints_and_regions)
{
    pair_join(open_in_mode(UCS_THREAD_MODE_MULTI), open_in_mode(UCS_THREAD_MODE_MULTI));
    in_threads(connect_map_and_close);
    pair_close();
}

static void *take_turns(void *thread)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    static struct message left_behind;
    for (size_t round = 0; round < check_scale(20, 2); round++) {
        pthread_mutex_lock(&turn);
        if (left_behind.buffer != NULL) {
            receive_finish(receive_start(there, 1, EXACT, left_behind.size), 1, left_behind.size,
                           1);
            send_finish(left_behind);
            left_behind.buffer = NULL;
        }
        if (round + 1 < check_scale(20, 2)) {
            left_behind = send_start(here->ep, 1, (size_t)8 << 2 * (uintptr_t)thread, 1);
        }
        pthread_mutex_unlock(&turn);
        sched_yield();
    }
    return NULL;
}

CASE(a_serialized_worker_passes_between_threads_with_work_in_flight)
{
    pair_join(open_in_mode(UCS_THREAD_MODE_SERIALIZED), open_in_mode(UCS_THREAD_MODE_SERIALIZED));
    in_threads(take_turns);
    pair_close();
}

static struct node ring[THREADS];
static void *addresses[THREADS];
static atomic_size_t published, closed;

/* Each thread owns a worker of the one context, and sends to the next thread's. */
static void *use_own_worker(void *index)
{
    size_t thread = (uintptr_t)index, previous = (thread + THREADS - 1) % THREADS;
    struct node *node = &ring[thread];
    node->context = here->context;
    CHECK_OK(ucp_worker_create(node->context, &(ucp_worker_params_t){0}, &node->worker));
    addresses[thread] = node_address(node, NULL);
    published++;
    POLL_UNTIL(0, published == THREADS);

    ucp_ep_h ep = node_connect_with(node, addresses[(thread + 1) % THREADS], (ucp_ep_params_t){0});
    for (size_t size = 8; size < MIB; size *= 8) {
        struct message receive = receive_start(node, previous, EXACT, size);
        struct message send = send_start(ep, thread, size, thread);
        POLL_UNTIL(ucp_worker_progress(node->worker),
                   !is_pending(send.request) && !is_pending(receive.request));
        send_finish(send);
        receive_finish(receive, previous, size, previous);
    }
    ucs_status_ptr_t closing = ucp_ep_close_nbx(ep, PLAIN);
    POLL_UNTIL(ucp_worker_progress(node->worker), !is_pending(closing));
    COMPLETE(closing);
    closed++;
    POLL_UNTIL(ucp_worker_progress(node->worker), closed == THREADS);
    ucp_worker_destroy(node->worker);
    free(addresses[thread]);
    return NULL;
}

CASE(each_thread_has_its_own_worker_of_one_context)
{
    here = open_in_mode(UCS_THREAD_MODE_MULTI);
    in_threads(use_own_worker);
    node_close(here);
}
