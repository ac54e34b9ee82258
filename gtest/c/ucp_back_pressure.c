/* UCX_MAX_UNEXPECTED: senders wait, and the receiver still gets whatever it waits for. */
#include "fixture.h"

enum { LIMIT = 64 * KIB, SIZE = 1000, COUNT = 1500, FLOOD = 1, LATE = 2 };

static struct message sends[COUNT];
static size_t count;

/* Only the receiver has the setting. */
static void open_pair(uint64_t features)
{
    only_on_rucx();
    count = check_scale(COUNT, 500);
    struct node *sender = node_open(features);
    setenv("UCX_MAX_UNEXPECTED", "64k", true);
    pair_join(sender, node_open(features));
    check_delivery(here->ep, there, 8);
}

static size_t completed(void)
{
    size_t done = 0;
    while (done < count && !is_pending(sends[done].request)) {
        done++;
    }
    return done;
}

static void check_held_back(size_t size)
{
    PROGRESS_UNTIL(completed() * (size + 64) >= LIMIT / 4);
    settle();
    CHECK(completed() * size < 2 * LIMIT && completed() < count);
}

/* The sender calls no progress, so it hears nothing of a receiver that takes all it is given. */
static void flood(size_t size)
{
    for (size_t i = 0; i < count; i++) {
        sends[i] = send_start(here->ep, FLOOD, size, i);
        ucp_worker_progress(there->worker);
    }
    check_held_back(size);
}

static void drain(size_t size)
{
    for (size_t i = 0; i < count; i++) {
        receive_finish(receive_start(there, FLOOD, EXACT, size), FLOOD, size, i);
        send_finish(sends[i]);
    }
}

CASE(senders_wait_at_the_limit_and_go_on_in_order)
{
    open_pair(TAG);
    for (size_t size = 100; size <= SIZE; size *= 10) {
        flood(size * check_scale(1, 3));
        drain(size * check_scale(1, 3));
    }
    /* Under the limit a send ends without its receive, unless it is larger than the limit. */
    send_finish(send_start(here->ep, LATE, 8, 1));
    struct message large = send_start(here->ep, LATE, LIMIT + 1, 2);
    settle();
    CHECK(is_pending(large.request));
    receive_finish(receive_start(there, LATE, EXACT, 8), LATE, 8, 1);
    receive_finish(receive_start(there, LATE, EXACT, LIMIT + 1), LATE, LIMIT + 1, 2);
    send_finish(large);
    pair_close();
}

CASE(a_later_message_can_be_received_or_probed_at_the_limit)
{
    open_pair(TAG);
    for (int probes = 0; probes < 2; probes++) {
        flood(SIZE);
        struct message late = send_start(here->ep, LATE, SIZE, 7);
        if (probes) {
            await_unexpected(there, LATE);
        }
        receive_finish(receive_start(there, LATE, EXACT, SIZE), LATE, SIZE, 7);
        send_finish(late);
        check_held_back(SIZE);
        drain(SIZE);
    }
    pair_close();
}

static ucs_status_t note_message(void *arrived, UNUSED const void *header,
                                 UNUSED size_t header_size, UNUSED void *data, UNUSED size_t size,
                                 UNUSED const ucp_am_recv_param_t *param)
{
    *(bool *)arrived = true;
    return UCS_OK;
}

static void check_active_message_passes(void)
{
    static bool arrived;
    node_listen_am(there, 1, 0, note_message, &arrived);
    COMPLETE(ucp_am_send_nbx(here->ep, 1, NULL, 0, NULL, 0, PLAIN));
    PROGRESS_UNTIL(arrived);
}

CASE(other_operations_pass_the_messages_that_wait)
{
    open_pair(EVERYTHING);
    struct region region = region_open(there, HEAP, 8, here->ep);
    flood(SIZE);
    check_active_message_passes();
    COMPLETE(ucp_put_nbx(here->ep, "written", 8, region.address, region.key, PLAIN));
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    CHECK_CONTAINS(region.base, "written");
    check_delivery(there->ep, here, MIB);
    check_held_back(SIZE);
    drain(SIZE);
    region_close(region);
    pair_close();
}

CASE(unread_stream_data_counts_and_holds_nothing_else_up)
{
    open_pair(EVERYTHING);
    for (size_t i = 0; i < count; i++) {
        char *buffer = pattern_new(SIZE, i);
        sends[i] =
            (struct message){ucp_stream_send_nbx(here->ep, buffer, SIZE, PLAIN), buffer, SIZE};
    }
    check_held_back(SIZE);
    check_active_message_passes();
    for (int i = 0; i < 20; i++) {
        check_delivery(here->ep, there, SIZE);
    }
    check_held_back(SIZE);

    ucp_request_cancel(here->worker, sends[--count].request);
    CHECK_STATUS(finish(sends[count].request), UCS_ERR_CANCELED);
    free(sends[count].buffer);
    ucs_status_ptr_t closing = ucp_ep_close_nbx(here->ep, PLAIN);
    here->ep = NULL;
    settle();
    CHECK(is_pending(closing));
    for (size_t i = 0, length; i < count; i++) {
        char buffer[SIZE];
        COMPLETE(ucp_stream_recv_nbx(there->ep, buffer, SIZE, &length,
                                     WITH_FLAGS(UCP_STREAM_RECV_FLAG_WAITALL)));
        CHECK_PATTERN(buffer, SIZE, i);
        send_finish(sends[i]);
    }
    COMPLETE(closing);
    pair_close();
}

CASE(a_stream_that_is_read_flows_while_messages_fill_the_limit)
{
    open_pair(EVERYTHING);
    flood(SIZE);
    size_t length;
    char *sent = pattern_new(MIB, 1), *received = check_alloc(MIB);
    ucs_status_ptr_t send = ucp_stream_send_nbx(here->ep, sent, MIB, PLAIN);
    COMPLETE(ucp_stream_recv_nbx(there->ep, received, MIB, &length,
                                 WITH_FLAGS(UCP_STREAM_RECV_FLAG_WAITALL)));
    CHECK_PATTERN(received, MIB, 1);
    send_finish((struct message){send, sent, MIB});
    free(received);
    drain(SIZE);
    pair_close();
}

CASE(the_stream_of_a_lost_peer_that_nobody_can_read_stops_counting)
{
    setenv("UCX_KEEPALIVE_INTERVAL", "10ms", true);
    open_pair(EVERYTHING);
    struct node *stranger = node_open(EVERYTHING);
    stranger->ep = node_connect(stranger, there);
    static char bytes[2 * LIMIT];
    forget(ucp_stream_send_nbx(stranger->ep, bytes, sizeof(bytes), PLAIN));
    check_delivery(stranger->ep, there, 8);
    settle();
    node_close(stranger);
    /* With the stream's bytes, these would pass the limit. */
    for (size_t i = 0; i < LIMIT / 2 / SIZE; i++) {
        send_finish(send_start(here->ep, FLOOD, SIZE, i));
    }
    pair_close();
}

static void send_asleep(void)
{
    for (size_t i = 0; i < count; i++) {
        sends[i] = send_start(here->ep, i + 1 < count ? FLOOD : LATE, SIZE, i);
    }
    for (size_t i = 0; i < count; i++) {
        sleep_on(sends[i].request);
        send_finish(sends[i]);
    }
}

static void receive_asleep(void)
{
    for (size_t step = 0; step < count; step++) {
        size_t i = (step + count - 1) % count;
        struct message receive = receive_start(here, step == 0 ? LATE : FLOOD, EXACT, SIZE);
        sleep_on(receive.request);
        receive_finish(receive, step == 0 ? LATE : FLOOD, SIZE, i);
    }
}

CASE(both_sides_may_sleep_even_with_a_limit_of_zero)
{
    only_on_rucx();
    count = check_scale(300, 30);
    setenv("UCX_MAX_UNEXPECTED", "0", true);
    setenv("UCX_KEEPALIVE_INTERVAL", "inf", true);
    forked_run(TAG | WAKEUP, receive_asleep, send_asleep);
}
