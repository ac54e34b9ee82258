/* Quiet peers of rank 0. They are workers of rank 1, which leaves them alone once they have talked. */
#include "bench.h"

/* Enough for a library to think the peer busy. */
enum { GREETINGS = 32, GREETING_TAG = 3 };

static void greet(struct side *own, struct side *side, unsigned messages)
{
    for (unsigned i = 0; i < messages; i++) {
        ucs_status_ptr_t sent = ucp_tag_send_nbx(own->ep, NULL, 0, GREETING_TAG, &PLAIN);
        await(own, ucp_tag_recv_nbx(own->worker, NULL, 0, GREETING_TAG, UINT64_MAX, &PLAIN));
        await(own, sent);
    }
    sides_meet(side);
}

/* Their workers and endpoints last until the process ends. */
static void add_peers(struct side *side, size_t count, unsigned messages)
{
    for (size_t i = 0; i < count; i++) {
        struct side own = *side;
        if (side->rank == 1) {
            own.worker = link_worker(side->context, UCS_THREAD_MODE_SINGLE);
        }
        link_connect(&own);
        greet(&own, side, messages);
    }
}

void peers_add(struct side *side, size_t count)
{
    add_peers(side, count, GREETINGS);
}

static void idle(struct side *side, uint64_t rounds)
{
    /* A round counts as two halves. */
    for (uint64_t i = 0; side->rank == 0 && i < 2 * rounds; i++) {
        ucp_worker_progress(side->worker);
    }
}

static double endpoint_kibibytes(struct side *side, size_t count)
{
    add_peers(side, 1, 1);
    double before = memory_kibibytes("Rss:");
    add_peers(side, count, 1);
    return (memory_kibibytes("Rss:") - before) / (double)count;
}

const struct test idle_progress = {.name = "idle_progress",
                                   .summary = "a call of progress with nothing to do",
                                   .figure = LATENCY,
                                   .medium = UCP,
                                   .features = UCP_FEATURE_TAG,
                                   .run = idle};

const struct test ep_memory = {.name = "ep_memory",
                               .summary = "resident memory for each of SIZE idle endpoints",
                               .figure = FOOTPRINT,
                               .medium = UCP,
                               .features = UCP_FEATURE_TAG,
                               .evaluate = endpoint_kibibytes};
