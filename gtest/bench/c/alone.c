/* What one process shows: starting up, threads, and the instructions of a message. */
#include "bench.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREAD_ROUNDS = 5000, MAX_THREADS = 64 };

struct start {
    double microseconds, kibibytes;
};

/* In a child, since only a process's first context pays for everything. */
static struct start start_up(void)
{
    struct start *start = sides_share(sizeof(*start));
    if (sides_fork()) {
        double before = memory_kibibytes("Rss:"), began = now();
        ucp_context_h context = link_context(UCP_FEATURE_TAG);
        ucp_worker_h worker = link_worker(context, UCS_THREAD_MODE_SINGLE);
        start->microseconds = (now() - began) * 1e6;
        start->kibibytes = memory_kibibytes("Rss:") - before;
        ucp_worker_destroy(worker);
        ucp_cleanup(context);
        _exit(EXIT_SUCCESS);
    }
    require(wait(NULL) > 0, "wait");
    return *start;
}

static double start_microseconds(struct side *side, size_t size)
{
    (void)side, (void)size;
    return start_up().microseconds;
}

static double start_kibibytes(struct side *side, size_t size)
{
    (void)side, (void)size;
    return start_up().kibibytes;
}

static void connect_to(struct side *side, ucp_worker_h peer)
{
    static char address[MAX_PARCEL];
    link_address(peer, address);
    side->ep = link_endpoint(side->worker, address);
}

/* Windows of words from the worker to itself, with the thread's own tag. */
static void *talk_to_self(void *shared)
{
    const struct side *side = shared;
    uint64_t tag = (uint64_t)pthread_self(), sent[WINDOW], received[WINDOW];
    ucs_status_ptr_t requests[WINDOW][2];
    for (uint64_t round = 0; round < THREAD_ROUNDS; round++) {
        for (unsigned i = 0; i < WINDOW; i++) {
            sent[i] = round + i;
            requests[i][0] = ucp_tag_recv_nbx(side->worker, &received[i], 8, tag, UINT64_MAX, &PLAIN);
            requests[i][1] = ucp_tag_send_nbx(side->ep, &sent[i], 8, tag, &PLAIN);
        }
        for (unsigned i = 0; i < WINDOW; i++) {
            await(side, requests[i][0]);
            await(side, requests[i][1]);
        }
        if (memcmp(sent, received, sizeof(sent)) != 0) {
            die("a thread's messages arrived corrupt");
        }
    }
    return NULL;
}

static double threads_rate(struct side *side, size_t count)
{
    if (count < 1 || count > MAX_THREADS) {
        die("there can be 1 to %d threads", MAX_THREADS);
    }
    pthread_t threads[MAX_THREADS];
    side->context = link_context(UCP_FEATURE_TAG);
    side->worker = link_worker(side->context, UCS_THREAD_MODE_MULTI);
    connect_to(side, side->worker);
    double start = now();
    for (size_t i = 0; i < count; i++) {
        require(pthread_create(&threads[i], NULL, talk_to_self, side) == 0, "pthread_create");
    }
    for (size_t i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
    return (double)(count * THREAD_ROUNDS * WINDOW) / ((now() - start) * 1e6);
}

static inline void pass_words(const struct side *from, const struct side *to, size_t count)
{
    for (uint64_t word = 0, received; word < count; word++) {
        ucs_status_ptr_t receive = ucp_tag_recv_nbx(to->worker, &received, 8, 1, UINT64_MAX, &PLAIN);
        ucs_status_ptr_t send = ucp_tag_send_nbx(from->ep, &word, 8, 1, &PLAIN);
        while (UCS_PTR_IS_PTR(send) && ucp_request_check_status(send) == UCS_INPROGRESS) {
            progress(from);
            progress(to);
        }
        await(from, send);
        await(to, receive);
        if (received != word) {
            die("a word arrived corrupt");
        }
    }
}

/* What callgrind's --toggle-collect is given. */
__attribute__((noipa)) void counted_messages(const struct side *from, const struct side *to,
                                             size_t count)
{
    pass_words(from, to, count);
}

static double message_microseconds(struct side *side, size_t count)
{
    struct side receiver = {0};
    side->context = link_context(UCP_FEATURE_TAG);
    side->worker = link_worker(side->context, UCS_THREAD_MODE_SINGLE);
    receiver.worker = link_worker(side->context, UCS_THREAD_MODE_SINGLE);
    connect_to(side, receiver.worker);
    pass_words(side, &receiver, 1000);
    double start = now();
    counted_messages(side, &receiver, count);
    return (now() - start) * 1e6 / (double)count;
}

const struct test init_time = {.name = "init_time",
                               .summary = "ucp_init and one worker, in a fresh process",
                               .figure = LATENCY,
                               .medium = ALONE,
                               .evaluate = start_microseconds};

const struct test init_memory = {.name = "init_memory",
                                 .summary = "the resident memory that they take",
                                 .figure = FOOTPRINT,
                                 .medium = ALONE,
                                 .evaluate = start_kibibytes};

const struct test thread_rate = {.name = "thread_rate",
                                 .summary = "messages a second of SIZE threads on one worker",
                                 .figure = RATE,
                                 .medium = ALONE,
                                 .evaluate = threads_rate};

const struct test one_message = {.name = "one_message",
                                 .summary = "one of SIZE words between two workers of one thread",
                                 .figure = LATENCY,
                                 .medium = ALONE,
                                 .evaluate = message_microseconds};
