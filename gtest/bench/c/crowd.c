/* SIZE processes, unpinned, in which each sends to every other. They yield when idle, as MPI does
 * with more ranks than cores. */
#include "bench.h"


#include <sys/wait.h>
#include <unistd.h>

enum { MAX_RANKS = 256, MESSAGE = 1024, TIMED_ROUNDS = 2000 };

struct crowd {
    _Atomic uint64_t arrivals;
    double seconds, kibibytes[MAX_RANKS];
    char addresses[MAX_RANKS][MAX_PARCEL];
};

struct member {
    struct side side;
    struct crowd *crowd;
    size_t rank, ranks;
    uint64_t meetings;
    ucp_ep_h eps[MAX_RANKS];
};

static void meet(struct member *me)
{
    me->meetings += me->ranks;
    for (me->crowd->arrivals++; me->crowd->arrivals < me->meetings;) {
        progress(&me->side);
    }
}

static void exchange(struct member *me, uint64_t round)
{
    static char outbox[MESSAGE], inboxes[MAX_RANKS][MESSAGE];
    ucs_status_ptr_t requests[MAX_RANKS][2];
    payload_write(outbox, MESSAGE, round * MAX_RANKS + me->rank);
    for (size_t step = 1; step < me->ranks; step++) {
        size_t from = (me->rank + me->ranks - step) % me->ranks, to = (me->rank + step) % me->ranks;
        requests[step][0] =
            ucp_tag_recv_nbx(me->side.worker, inboxes[from], MESSAGE, from, UINT64_MAX, &PLAIN);
        requests[step][1] = ucp_tag_send_nbx(me->eps[to], outbox, MESSAGE, me->rank, &PLAIN);
    }
    for (size_t step = 1; step < me->ranks; step++) {
        size_t from = (me->rank + me->ranks - step) % me->ranks;
        await(&me->side, requests[step][0]);
        await(&me->side, requests[step][1]);
        payload_verify(inboxes[from], MESSAGE, round * MAX_RANKS + from);
    }
}

static void take_part(struct member *me, uint64_t rounds)
{
    double before = memory_kibibytes("Pss:");
    me->side.context = link_context(UCP_FEATURE_TAG);
    me->side.worker = link_worker(me->side.context, UCS_THREAD_MODE_SINGLE);
    link_address(me->side.worker, me->crowd->addresses[me->rank]);
    meet(me);
    for (size_t step = 1; step < me->ranks; step++) {
        size_t to = (me->rank + step) % me->ranks;
        me->eps[to] = link_endpoint(me->side.worker, me->crowd->addresses[to]);
    }
    exchange(me, 0);
    meet(me);
    double start = now();
    for (uint64_t round = 1; round <= rounds; round++) {
        exchange(me, round);
    }
    meet(me);
    if (me->rank == 0) {
        me->crowd->seconds = (now() - start) / (double)rounds;
    }
    me->crowd->kibibytes[me->rank] = memory_kibibytes("Pss:") - before;
    meet(me);
    ucp_worker_destroy(me->side.worker);
    ucp_cleanup(me->side.context);
}

static const struct crowd *gather(size_t ranks, uint64_t rounds)
{
    if (ranks < 2 || ranks > MAX_RANKS) {
        die("a crowd has 2 to %d processes", MAX_RANKS);
    }
    struct crowd *crowd = sides_share(sizeof(*crowd));
    for (size_t rank = 0; rank < ranks; rank++) {
        if (sides_fork()) {
            struct member me = {.side.shares_cpu = true, .crowd = crowd, .rank = rank, .ranks = ranks};
            take_part(&me, rounds);
            _exit(EXIT_SUCCESS);
        }
    }
    while (wait(NULL) > 0) {
    }
    return crowd;
}

static double round_microseconds(struct side *side, size_t ranks)
{
    (void)side;
    return gather(ranks, 1 + TIMED_ROUNDS / (ranks + 1))->seconds * 1e6;
}

static double total_kibibytes(struct side *side, size_t ranks)
{
    (void)side;
    const struct crowd *crowd = gather(ranks, 32);
    double total = 0;
    for (size_t rank = 0; rank < ranks; rank++) {
        total += crowd->kibibytes[rank];
    }
    return total;
}

const struct test crowd_time = {.name = "crowd_time",
                                .summary = "one all-to-all of 1 KiB among SIZE processes",
                                .figure = LATENCY,
                                .medium = ALONE,
                                .evaluate = round_microseconds};

const struct test crowd_memory = {.name = "crowd_memory",
                                  .summary = "their memory together after 33 of those",
                                  .figure = FOOTPRINT,
                                  .medium = ALONE,
                                  .evaluate = total_kibibytes};
