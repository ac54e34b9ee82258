/* Cancelling sends: each ends once, and is received whole or not at all. */
#include "fixture.h"

enum { MAX_SENDS = 400, LAST = MAX_SENDS };

static struct send {
    struct message message;
    struct outcome outcome;
} sends[MAX_SENDS];

typedef __typeof__(ucp_tag_send_nbx) send_function;

static void start(size_t index, size_t size, send_function *function)
{
    struct send *send = &sends[index];
    ucp_request_param_t param = record_send(&send->outcome);
    char *buffer = pattern_new(size, index);
    send->message = (struct message){function(here->ep, buffer, size, index, &param), buffer, size};
    CHECK(UCS_PTR_IS_PTR(send->message.request));
}

static void cancel(size_t index)
{
    ucp_request_cancel(here->worker, sends[index].message.request);
}

/* Returns whether it was cancelled. */
static bool end(size_t index)
{
    struct send *send = &sends[index];
    ucs_status_t status = finish(send->message.request);
    CHECK(status == UCS_OK || status == UCS_ERR_CANCELED);
    CHECK_EQ(send->outcome.calls, 1);
    CHECK_STATUS(send->outcome.status, status);
    free(send->message.buffer);
    return status == UCS_ERR_CANCELED;
}

static void check_nothing_else_came(void)
{
    struct message last = send_start(here->ep, LAST, 8, 0);
    receive_finish(receive_start(there, 0, ANY, 8), LAST, 8, 0);
    send_finish(last);
}

static void cancel_offers(size_t size)
{
    ucp_tag_recv_info_t info;
    for (size_t i = 0; i < 4; i++) {
        start(i, size, ucp_tag_send_sync_nbx);
    }
    await_unexpected(there, 3);
    ucp_tag_message_h claimed = ucp_tag_probe_nb(there->worker, 1, EXACT, true, &info);
    struct message matched = receive_start(there, 2, EXACT, size);
    for (size_t i = 0; i < 8; i++) {
        cancel(i % 4);
    }
    CHECK(end(0) && end(3));
    receive_finish(matched, 2, size, 2);
    char *buffer = guarded_new(size);
    COMPLETE(ucp_tag_msg_recv_nbx(there->worker, buffer, size, claimed, PLAIN));
    CHECK_PATTERN(buffer, size, 1);
    CHECK(!end(1) && !end(2));
    free(buffer);
    check_nothing_else_came();
}

PAIR_AND_LOOPBACK_CASE(TAG, an_offer_is_cancelled_unless_it_has_matched_or_been_claimed)
{
    only_on_rucx();
    cancel_offers(MIB + 5);
}

PAIR_AND_LOOPBACK_CASE(TAG, a_synchronous_send_whose_data_has_left_goes_on)
{
    start(0, 8, ucp_tag_send_sync_nbx);
    await_unexpected(there, 0);
    cancel(0);
    check_delivery(here->ep, there, 8);
    receive_finish(receive_start(there, 0, EXACT, 8), 0, 8, 0);
    CHECK(!end(0));
}

static ucs_status_t refuse_message(UNUSED void *arg, UNUSED const void *header,
                                   UNUSED size_t header_size, UNUSED void *data, UNUSED size_t size,
                                   UNUSED const ucp_am_recv_param_t *param)
{
    FAIL("a cancelled active message has arrived");
}

CASE(queued_sends_are_cancelled_at_once_and_one_that_has_begun_goes_on)
{
    only_on_rucx();
    setenv("UCX_RNDV_THRESH", "inf", true);
    pair_join(node_open(EVERYTHING), node_open(EVERYTHING));
    node_listen_am(there, 1, 0, refuse_message, NULL);
    check_delivery(here->ep, there, 8);
    /* More than any transport takes while its peer calls no progress. */
    const size_t size = 24 * MIB;
    start(0, size, ucp_tag_send_nbx);
    for (size_t i = 1; i < 4; i++) {
        start(i, 100, ucp_tag_send_nbx);
    }
    void *others[] = {sends[1].message.request, sends[3].message.request,
                      ucp_am_send_nbx(here->ep, 1, "head", 4, "data", 4, PLAIN),
                      ucp_stream_send_nbx(here->ep, "lost", 4, PLAIN)};
    ucs_status_ptr_t kept = ucp_stream_send_nbx(here->ep, "kept", 5, PLAIN);
    cancel(0);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        CHECK(is_pending(others[i]));
        ucp_request_cancel(here->worker, others[i]);
        CHECK_STATUS(ucp_request_check_status(others[i]), UCS_ERR_CANCELED);
    }
    ucp_request_free(others[2]);
    ucp_request_free(others[3]);

    receive_finish(receive_start(there, 0, ANY, size), 0, size, 0);
    receive_finish(receive_start(there, 0, ANY, 100), 2, 100, 2);
    CHECK(!end(0) && end(1) && !end(2) && end(3));
    char text[5];
    size_t length;
    COMPLETE(ucp_stream_recv_nbx(there->ep, text, 5, &length, PLAIN));
    CHECK_CONTAINS(text, "kept");
    COMPLETE(kept);
    check_nothing_else_came();
    pair_close();
}

/* Sends, receives, cancels and each side's progress fall in a random order. */
PAIR_CASE(TAG, racing_cancels_agree_with_what_is_received)
{
    only_on_rucx();
    static struct message receives[MAX_SENDS];
    size_t count = check_scale(MAX_SENDS, 60), cancelled = 0;
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++) {
        size_t size = random_size(&random, 300 * KIB), earlier = i - i % 4;
        start(i, size, check_random(&random) % 2 ? ucp_tag_send_nbx : ucp_tag_send_sync_nbx);
        if (check_random(&random) % 2) {
            receives[i] = receive_start(there, i, EXACT, size);
        }
        ucp_worker_progress((check_random(&random) % 2 ? here : there)->worker);
        cancel(check_random(&random) % 2 ? i : earlier);
    }
    for (size_t i = 0; i < count; i++) {
        size_t size = sends[i].message.size;
        if (receives[i].buffer == NULL) {
            receives[i] = receive_start(there, i, EXACT, size);
        }
        if (!end(i)) {
            receive_finish(receives[i], i, size, i);
            continue;
        }
        cancelled++;
        ucp_request_cancel(there->worker, receives[i].request);
        CHECK_STATUS(finish(receives[i].request), UCS_ERR_CANCELED);
        CHECK(is_filler(receives[i].buffer, size));
        free(receives[i].buffer);
    }
    CHECK(cancelled > 0 && cancelled < count);
    check_nothing_else_came();
}
