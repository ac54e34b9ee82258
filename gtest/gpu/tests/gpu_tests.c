/* Each operation between each pair of memory types. */
#include "gpu.h"

enum { GIB = 1 << 30, PLACES = MANAGED + 1 };

static const size_t SMALL[] = {0, 1, 8, 1001, 9000, 70001, 300 * KIB, 2 * MIB + 4099};
static const size_t LARGE[] = {40 * MIB + 5, GIB};
static enum operation chosen;

/* The runner asks this first, and skips everything if it is skipped. */
CASE(a_gpu_is_present)
{
    only_on_a_gpu();
    gpu_load();
    CHECK(gpu_count() > 0);
}

static void between_all_places(enum operation operation, const size_t *sizes, size_t count)
{
    struct buffer from[PLACES], to[PLACES];
    for (enum place place = 0; place <= MANAGED; place++) {
        from[place] = buffer_new(place, sends ? sizes[count - 1] : 0);
        to[place] = buffer_new(place, receives ? sizes[count - 1] : 0);
    }
    for (unsigned pair = 0; pair < PLACES * PLACES; pair++) {
        for (size_t i = 0; i < count; i++) {
            struct buffer source = buffer_part(from[pair / PLACES], 0, sizes[i]);
            struct buffer target = buffer_part(to[pair % PLACES], 0, sizes[i]);
            bool named = (pair + i) % 2;
            carry(operation, source, target, named);
            if (sizes[i] < MIB) {
                carry(operation, source, target, !named);
            }
        }
    }
    for (enum place place = 0; place <= MANAGED; place++) {
        buffer_free(from[place]);
        buffer_free(to[place]);
    }
}

static void small_sizes(void)
{
    between_all_places(chosen, SMALL, COUNT_OF(SMALL));
}

static void large_sizes(void)
{
    between_all_places(chosen, LARGE, COUNT_OF(LARGE));
}

#define MATRIX(name, operation)                                                                    \
    CASE(name)                                                                                     \
    {                                                                                              \
        chosen = operation;                                                                        \
        between_processes(EVERYTHING, small_sizes);                                                \
    }                                                                                              \
    CASE(name##_of_1_gib)                                                                          \
    {                                                                                              \
        only_on_a_gpu();                                                                           \
        chosen = operation;                                                                        \
        between_processes(EVERYTHING, large_sizes);                                                \
    }

MATRIX(tags, TAGGED)
MATRIX(active_messages, ACTIVE)
MATRIX(streams, STREAMED)
MATRIX(puts, PUT)
MATRIX(gets, GET)

CASE(synchronous_tags)
{
    chosen = SYNCHRONOUS;
    between_processes(EVERYTHING, small_sizes);
}

static void every_operation(void)
{
    for (enum operation operation = 0; operation < OPERATIONS; operation++) {
        between_all_places(operation, (size_t[]){9, 600 * KIB + 1}, 2);
    }
}

CASE(one_process)
{
    within_one_process(every_operation);
}

/* More than the staging memory holds, in both directions, and received in another order. */
GPU_CASE(many_messages_at_once)
{
    static const size_t sizes[] = {9 * MIB + 1, 8, MIB, 200 * KIB, 3 * MIB, 5000, 17 * MIB, 2};
    enum { COUNT = COUNT_OF(sizes) };
    struct buffer out[COUNT], in[COUNT];
    ucs_status_ptr_t requests[2 * COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        buffer_fill(out[i] = buffer_new(DEVICE, sizes[i]), 2 * i + sends);
        requests[i] = ucp_tag_send_nbx(here->ep, out[i].base, sizes[i], i, PLAIN);
    }
    for (size_t i = COUNT; i-- > 0;) {
        buffer_wipe(in[i] = buffer_new(DEVICE, sizes[i]));
        requests[COUNT + i] = ucp_tag_recv_nbx(here->worker, in[i].base, sizes[i], i, EXACT, PLAIN);
    }
    for (size_t i = 0; i < 2 * COUNT; i++) {
        COMPLETE(requests[i]);
    }
    for (size_t i = 0; i < COUNT; i++) {
        buffer_check(in[i], 2 * i + receives);
        buffer_free(in[i]);
        buffer_free(out[i]);
    }
}

/* The timer that looks for dead peers is set too late to hide a wake-up that is lost. */
static void sleep_until_done(ucs_status_ptr_t request)
{
    sleep_on(request);
    COMPLETE(request);
}

static void exchange_asleep(void)
{
    struct buffer buffer = buffer_new(DEVICE, 11 * MIB);
    for (uint64_t round = 0; round < 8; round++) {
        if (sends == round % 2) {
            buffer_fill(buffer, round);
            sleep_until_done(ucp_tag_send_nbx(here->ep, buffer.base, buffer.size, 1, PLAIN));
        } else {
            buffer_wipe(buffer);
            sleep_until_done(
                ucp_tag_recv_nbx(here->worker, buffer.base, buffer.size, 1, EXACT, PLAIN));
            buffer_check(buffer, round);
        }
    }
    buffer_free(buffer);
}

CASE(sleeping_workers)
{
    setenv("UCX_KEEPALIVE_INTERVAL", "100s", true);
    between_processes(EVERYTHING | WAKEUP, exchange_asleep);
}
