/* What a long backlog costs, and what happens when there is no memory for it. */
#include "fixture.h"

#include <malloc.h>
#include <sys/resource.h>

static const size_t HEADROOM = 6 * MIB;

static ucs_status_t receive_word(ucp_tag_t tag, ucp_tag_t mask, uint64_t *word)
{
    return finish(ucp_tag_recv_nbx(there->worker, word, sizeof(*word), tag, mask, PLAIN));
}

struct cost {
    double seconds;
    size_t bytes;
};

/* The tags differ only in their high bits, and are received last first, by two masks. */
static struct cost hold_and_receive(uint64_t count)
{
    double start = check_cpu_time();
    size_t heap = check_heap_size();
    for (uint64_t i = 0; i < count; i++) {
        COMPLETE(ucp_tag_send_nbx(here->ep, &i, sizeof(i), i << 40, PLAIN));
    }
    settle();
    size_t bytes = check_heap_size() - heap;
    for (uint64_t i = count, word; i-- > 0;) {
        CHECK_OK(receive_word(i << 40, i % 2 ? EXACT : EXACT << 8, &word));
        CHECK_EQ(word, i);
    }
    return (struct cost){check_cpu_time() - start, bytes};
}

PAIR_CASE(TAG, a_million_unexpected_messages_cost_linear_time_and_little_memory)
{
    only_on_rucx();
    size_t many = check_scale(1000000, 1600), heap = check_heap_size();
    struct cost few = hold_and_receive(many / 64), all = hold_and_receive(many);
    if (!check_light()) {
        /* Cache misses cost a small factor, and quadratic time would cost 64. */
        CHECK(all.seconds < 16 * 64 * few.seconds);
        CHECK(all.bytes < 80 * many);
        CHECK(check_heap_size() < heap + MIB);
    }
}

static void limit_memory(void)
{
    only_on_rucx();
    if (check_light()) {
        check_skip("valgrind needs the address space");
    }
    /* Another thread's arena is address space that is already mapped. */
    mallopt(M_ARENA_MAX, 1);
    pair_join(node_open(EVERYTHING), node_open(EVERYTHING));
    check_delivery(here->ep, there, MIB);
    size_t pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm != NULL && fscanf(statm, "%zu", &pages) == 1 && fclose(statm) == 0);
    capture_start();
    struct rlimit limit = {pages * getpagesize() + HEADROOM, RLIM_INFINITY};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

static const char *lift_limit(void)
{
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0);
    return capture_end();
}

static void recover(void)
{
    struct message send = send_start(here->ep, 1, 3000, 1);
    await_unexpected(there, 1);
    receive_finish(receive_start(there, 1, EXACT, 3000), 1, 3000, 1);
    send_finish(send);
    pair_close();
}

/* Each receive gets its own message or the error, and the log has the cause once. */
static void overflow(size_t size, size_t count)
{
    static char buffer[100 * KIB];
    setenv("UCX_RNDV_THRESH", "512k", true);
    limit_memory();
    for (size_t i = 0; i < count; i++) {
        pattern_fill(buffer, size, i);
        COMPLETE(ucp_tag_send_nbx(here->ep, buffer, size, 1, PLAIN));
    }
    settle();
    const char *log = lift_limit();
    CHECK_CONTAINS(log, "cannot hold more unexpected messages");
    CHECK(strchr(log, '\n') == strrchr(log, '\n'));
    size_t lost = 0;
    for (size_t i = 0; i < count; i++) {
        ucs_status_t status =
            finish(ucp_tag_recv_nbx(there->worker, buffer, size, 1, EXACT, PLAIN));
        if (status == UCS_OK) {
            CHECK_PATTERN(buffer, size, i);
        } else {
            CHECK_STATUS(status, UCS_ERR_NO_MEMORY);
            lost++;
        }
    }
    CHECK(lost > 0 && lost < count);
    recover();
}

CASE(tiny_messages_beyond_memory_fail_their_receives)
{
    overflow(8, 200000);
}

CASE(small_messages_beyond_memory_fail_their_receives)
{
    overflow(60, 200000);
}

CASE(fragmented_messages_beyond_memory_fail_their_receives)
{
    overflow(100 * KIB, 200);
}

enum { MAX_REQUESTS = 200000 };
static void *requests[MAX_REQUESTS];
static uint64_t words[MAX_REQUESTS];

/* Starts operations until one is refused, and returns how many were not. */
static size_t exhaust(void *(*start)(size_t index))
{
    limit_memory();
    size_t count = 0;
    while (!UCS_PTR_IS_ERR(requests[count] = start(count))) {
        CHECK(++count < MAX_REQUESTS);
    }
    CHECK_STATUS(UCS_PTR_STATUS(requests[count]), UCS_ERR_NO_MEMORY);
    return count;
}

static void *send_word(size_t index)
{
    words[index] = index;
    return ucp_tag_send_nbx(here->ep, &words[index], 8, 1, PLAIN);
}

static void *offer_word(size_t index)
{
    progress_all();
    words[index] = index;
    return ucp_tag_send_sync_nbx(here->ep, &words[index], 8, 1, PLAIN);
}

CASE(a_send_that_cannot_be_queued_is_refused_and_harms_no_other)
{
    size_t count = exhaust(send_word);
    CHECK_CONTAINS(lift_limit(), "cannot allocate");
    for (uint64_t i = 0, word; i < count; i++) {
        CHECK_OK(receive_word(1, EXACT, &word));
        CHECK_EQ(word, i);
        COMPLETE(requests[i]);
    }
    recover();
}

CASE(an_offer_beyond_memory_fails_its_send)
{
    limit_memory();
    size_t count = 0;
    while (is_pending(requests[count] = offer_word(count)) &&
           (count < 4 || is_pending(requests[count - 4]))) {
        CHECK(++count < MAX_REQUESTS);
    }
    CHECK_CONTAINS(lift_limit(), "cannot allocate");
    for (uint64_t i = 0, word; i + 4 < count; i++) {
        CHECK_OK(receive_word(1, EXACT, &word));
        CHECK_EQ(word, i);
        COMPLETE(requests[i]);
    }
    CHECK_STATUS(finish(requests[is_pending(requests[count]) ? count - 4 : count]),
                 UCS_ERR_NO_MEMORY);
}

static void *post_word(size_t index)
{
    return ucp_tag_recv_nbx(there->worker, &words[index], 8, index, EXACT, PLAIN);
}

CASE(receives_match_and_cancel_without_memory_for_an_index)
{
    size_t count = exhaust(post_word);
    for (uint64_t i = count; i-- > count - 5;) {
        COMPLETE(ucp_tag_send_nbx(here->ep, &i, sizeof(i), i, PLAIN));
        COMPLETE(requests[i]);
        CHECK_EQ(words[i], i);
    }
    ucp_request_cancel(there->worker, requests[count / 2]);
    CHECK_STATUS(finish(requests[count / 2]), UCS_ERR_CANCELED);
    CHECK_CONTAINS(lift_limit(), "cannot allocate");
}

CASE(a_stream_beyond_memory_ends_without_a_hole)
{
    enum { SIZE = 4000, COUNT = 5000 };
    static char buffer[SIZE];
    limit_memory();
    for (size_t i = 0; i < COUNT; i++) {
        pattern_fill(buffer, SIZE, i);
        COMPLETE(ucp_stream_send_nbx(here->ep, buffer, SIZE, PLAIN));
    }
    CHECK_CONTAINS(lift_limit(), "cannot hold stream data");
    COMPLETE(ucp_stream_send_nbx(here->ep, buffer, SIZE, PLAIN));
    settle();
    size_t count = 0, length;
    ucs_status_t status;
    while ((status = finish(ucp_stream_recv_nbx(there->ep, buffer, SIZE, &length,
                                                WITH_FLAGS(UCP_STREAM_RECV_FLAG_WAITALL)))) ==
           UCS_OK) {
        CHECK_PATTERN(buffer, SIZE, count++);
    }
    CHECK_STATUS(status, UCS_ERR_NO_MEMORY);
    CHECK(count > 0);
}
