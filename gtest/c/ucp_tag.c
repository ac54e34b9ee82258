/* Tagged messages: sizes, truncation, synchronous sends and load. */
#include "fixture.h"

static void deliver_expected(size_t size)
{
    check_delivery(here->ep, there, size);
}

static void deliver_unexpected(size_t size)
{
    struct message send = send_start(here->ep, 7, size, size);
    await_unexpected(there, 7);
    receive_finish(receive_start(there, 7, EXACT, size), 7, size, size);
    send_finish(send);
}

PAIR_AND_LOOPBACK_CASE(TAG, every_size)
{
    for_each_size(deliver_expected);
    for_each_size(deliver_unexpected);
}

/* Thresholds lie wherever a header and its payload fill a slot. */
PAIR_CASE(TAG, every_length_near_a_threshold)
{
    size_t step = check_scale(1, 61);
    for (size_t size = 0; size < 2200; size += step) {
        deliver_expected(size);
        deliver_unexpected(size);
    }
    for (size_t power = 4 * KIB; power <= 64 * KIB; power *= 2) {
        for (size_t size = power - 130; size <= power + 70; size += step) {
            deliver_expected(size);
        }
    }
}

static void deliver_into_more_room(size_t size)
{
    struct message receive = receive_start(there, 1, EXACT, 2 * size + 100);
    send_finish(send_start(here->ep, 1, size, 5));
    receive_finish(receive, 1, size, 5);
}

PAIR_CASE(TAG, a_larger_buffer_keeps_its_tail)
{
    deliver_into_more_room(0);
    for_each_protocol(deliver_into_more_room);
}

PAIR_CASE(TAG, an_empty_message_needs_no_buffer)
{
    ucs_status_ptr_t receive = ucp_tag_recv_nbx(there->worker, NULL, 0, 1, EXACT, PLAIN);
    COMPLETE(ucp_tag_send_nbx(here->ep, NULL, 0, 1, PLAIN));
    COMPLETE(receive);
}

static void deliver_unaligned(size_t size)
{
    for (size_t offset = 1; offset < 16; offset += 6) {
        char *from = check_alloc(offset + size), *to = guarded_new(16 + size);
        char *target = to + 16 - offset;
        pattern_fill(from + offset, size, offset);
        ucs_status_ptr_t receive = ucp_tag_recv_nbx(there->worker, target, size, 1, EXACT, PLAIN);
        COMPLETE(ucp_tag_send_nbx(here->ep, from + offset, size, 1, PLAIN));
        COMPLETE(receive);
        CHECK_PATTERN(target, size, offset);
        CHECK(is_filler(to, 16 - offset) && is_filler(target + size, GUARD));
        free(from);
        free(to);
    }
}

PAIR_CASE(TAG, buffers_need_no_alignment)
{
    for_each_protocol(deliver_unaligned);
}

static void truncate_to(size_t size, size_t room, bool expected)
{
    struct message send = send_start(here->ep, 0x77, size, 1);
    if (!expected) {
        await_unexpected(there, 0x77);
    }
    struct outcome outcome;
    ucp_request_param_t param = record_tag(&outcome);
    char *buffer = guarded_new(room);
    void *receive = ucp_tag_recv_nbx(there->worker, buffer, room, 0, ANY, &param);
    CHECK_STATUS(finish(receive), UCS_ERR_MESSAGE_TRUNCATED);
    CHECK_STATUS(outcome.status, UCS_ERR_MESSAGE_TRUNCATED);
    /* MPICH takes the source rank of its error status from this tag. */
    CHECK_EQ(outcome.tag, 0x77);
    send_finish(send);
    check_delivery(here->ep, there, size);
    CHECK(is_filler(buffer + room, GUARD));
    free(buffer);
}

static void truncate_every_way(size_t size)
{
    for (int expected = 0; expected < 2; expected++) {
        truncate_to(size, size - 1, expected);
        truncate_to(size, size / 2, expected);
        truncate_to(size, 0, expected);
    }
}

PAIR_AND_LOOPBACK_CASE(TAG, truncation_spoils_only_its_receive)
{
    for_each_protocol(truncate_every_way);
}

static void send_synchronously(size_t size)
{
    char *data = pattern_new(size, 3);
    ucs_status_ptr_t send = ucp_tag_send_sync_nbx(here->ep, data, size, 4, PLAIN);
    await_unexpected(there, 4);
    settle();
    CHECK(is_pending(send));
    receive_finish(receive_start(there, 4, EXACT, size), 4, size, 3);
    COMPLETE(send);

    struct message receive = receive_start(there, 4, EXACT, size);
    COMPLETE(ucp_tag_send_sync_nbx(here->ep, data, size, 4, PLAIN));
    receive_finish(receive, 4, size, 3);
    free(data);
}

PAIR_AND_LOOPBACK_CASE(TAG, a_synchronous_send_waits_for_its_match)
{
    send_synchronously(0);
    for_each_protocol(send_synchronously);
}

static void truncate_synchronous_send(size_t size)
{
    char *data = pattern_new(size, 3), room[4];
    ucs_status_ptr_t send = ucp_tag_send_sync_nbx(here->ep, data, size, 4, PLAIN);
    void *receive = ucp_tag_recv_nbx(there->worker, room, sizeof(room), 4, EXACT, PLAIN);
    CHECK_STATUS(finish(receive), UCS_ERR_MESSAGE_TRUNCATED);
    COMPLETE(send);
    free(data);
}

PAIR_CASE(TAG, a_truncated_synchronous_send_completes)
{
    for_each_protocol(truncate_synchronous_send);
}

PAIR_CASE(TAG, synchronous_sends_complete_as_they_are_matched)
{
    ucs_status_ptr_t sends[4];
    for (ucp_tag_t tag = 0; tag < COUNT_OF(sends); tag++) {
        sends[tag] = ucp_tag_send_sync_nbx(here->ep, NULL, 0, tag, PLAIN);
    }
    for (ucp_tag_t tag = COUNT_OF(sends); tag-- > 0;) {
        CHECK(is_pending(sends[0]));
        receive_finish(receive_start(there, tag, EXACT, 0), tag, 0, 0);
        COMPLETE(sends[tag]);
    }
}

PAIR_AND_LOOPBACK_CASE(TAG, synchronous_sends_keep_their_order_past_a_full_lane)
{
    static uint64_t words[1000];
    static ucs_status_ptr_t sends[COUNT_OF(words)];
    check_delivery(here->ep, there, 1);
    struct message large = send_start(here->ep, 2, MIB, 2);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        words[i] = i;
        sends[i] = ucp_tag_send_sync_nbx(here->ep, &words[i], 8, 1, PLAIN);
    }
    receive_finish(receive_start(there, 2, EXACT, MIB), 2, MIB, 2);
    send_finish(large);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        uint64_t word;
        CHECK(is_pending(sends[i]));
        COMPLETE(ucp_tag_recv_nbx(there->worker, &word, 8, 1, EXACT, PLAIN));
        CHECK_EQ(word, i);
        COMPLETE(sends[i]);
    }
}

static void flood(size_t count, size_t limit)
{
    struct message *sends = check_alloc(count * sizeof(*sends));
    uint64_t random = 1;
    check_delivery(here->ep, there, 1);
    for (size_t i = 0; i < count; i++) {
        sends[i] = send_start(here->ep, i, random_size(&random, limit), i);
    }
    for (size_t i = 0; i < count; i++) {
        receive_finish(receive_start(there, 0, ANY, sends[i].size), i, sends[i].size, i);
        send_finish(sends[i]);
    }
    free(sends);
}

PAIR_AND_LOOPBACK_CASE(TAG, sends_queue_in_order_while_the_receiver_is_busy)
{
    flood(check_scale(10000, 600), 64);
    flood(check_scale(1500, 100), 128 * KIB);
}

/* Both processes send and receive at once, with a sliding window of messages of any size. */
static void exchange_both_ways(void)
{
    enum { WINDOW = 24 };
    struct message sends[WINDOW], receives[WINDOW];
    size_t count = check_scale(1000, 60);
    uint64_t random = 2;
    for (size_t i = 0; i < count + WINDOW; i++) {
        size_t slot = i % WINDOW;
        if (i >= WINDOW) {
            receive_finish(receives[slot], i - WINDOW, sends[slot].size, i - WINDOW);
            send_finish(sends[slot]);
        }
        if (i < count) {
            sends[slot] = send_start(here->ep, i, random_size(&random, 512 * KIB), i);
            receives[slot] = receive_start(here, 0, ANY, sends[slot].size);
        }
    }
}

CASE(two_processes_exchange_mixed_sizes)
{
    forked_run(TAG, exchange_both_ways, exchange_both_ways);
}

static void swap_one(size_t size)
{
    struct message receive = receive_start(here, 1, EXACT, size);
    send_finish(send_start(here->ep, 1, size, size));
    receive_finish(receive, 1, size, size);
}

static void swap_every_size(void)
{
    for_each_size(swap_one);
}

CASE(two_processes_exchange_every_size)
{
    forked_run(TAG, swap_every_size, swap_every_size);
}

CASE(any_rendezvous_threshold_works)
{
    static const char *const thresholds[] = {"0", "1k", "inf"};
    for (size_t i = 0; i < COUNT_OF(thresholds); i++) {
        setenv("UCX_RNDV_THRESH", thresholds[i], true);
        pair_run(TAG, every_size);
    }
}
