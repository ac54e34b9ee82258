/* Which receive gets which tagged message: masks, order, probes and cancellation. */
#include "fixture.h"

enum { LARGE = 300 * KIB };

static ucp_tag_message_h probe(ucp_tag_t tag, ucp_tag_t mask, bool claim, ucp_tag_recv_info_t *info)
{
    return ucp_tag_probe_nb(there->worker, tag, mask, claim, info);
}

static ucp_tag_message_h claim(ucp_tag_t tag, ucp_tag_recv_info_t *info)
{
    await_unexpected(there, tag);
    ucp_tag_message_h claimed = probe(tag, EXACT, true, info);
    CHECK(claimed != NULL);
    return claimed;
}

static struct message receive_claimed(ucp_tag_message_h claimed, size_t size)
{
    char *buffer = guarded_new(size);
    void *request = ucp_tag_msg_recv_nbx(there->worker, buffer, size, claimed, TRACKED);
    CHECK(UCS_PTR_IS_PTR(request));
    return (struct message){request, buffer, size};
}

static void cancel(struct message receive)
{
    ucp_request_cancel(there->worker, receive.request);
    CHECK_STATUS(finish(receive.request), UCS_ERR_CANCELED);
    CHECK(is_filler(receive.buffer, receive.size));
    free(receive.buffer);
}

static void probe_then_claim(size_t size)
{
    ucp_tag_recv_info_t info;
    CHECK(probe(0, ANY, false, &info) == NULL);
    struct message send = send_start(here->ep, 0x123, size, 1);
    await_unexpected(there, 0x123);
    CHECK(probe(0x124, EXACT, true, &info) == NULL);
    CHECK(probe(0x100, 0xf00, false, &info) != NULL);
    CHECK_EQ(info.sender_tag, 0x123);
    CHECK_EQ(info.length, size);

    info = (ucp_tag_recv_info_t){0};
    ucp_tag_message_h claimed = claim(0x123, &info);
    CHECK_EQ(info.sender_tag, 0x123);
    CHECK_EQ(info.length, size);
    CHECK(probe(0, ANY, false, &info) == NULL);
    cancel(receive_start(there, 0, ANY, size));
    receive_finish(receive_claimed(claimed, size), 0x123, size, 1);
    send_finish(send);
}

PAIR_AND_LOOPBACK_CASE(TAG, a_probe_sees_a_message_and_a_claim_hides_it)
{
    for_each_size(probe_then_claim);
}

PAIR_CASE(TAG, claimed_messages_are_received_in_any_order)
{
    enum { COUNT = 12 };
    struct message sends[COUNT];
    ucp_tag_message_h claimed[COUNT];
    ucp_tag_recv_info_t info;
    for (size_t i = 0; i < COUNT; i++) {
        sends[i] = send_start(here->ep, 5, (size_t)200 << i, i);
    }
    for (size_t i = 0; i < COUNT; i++) {
        claimed[i] = claim(5, &info);
        CHECK_EQ(info.length, sends[i].size);
    }
    for (size_t i = COUNT; i-- > 0;) {
        receive_finish(receive_claimed(claimed[i], sends[i].size), 5, sends[i].size, i);
        send_finish(sends[i]);
    }
}

static void truncate_claimed(size_t size)
{
    ucp_tag_recv_info_t info;
    struct message send = send_start(here->ep, 5, size, 1);
    struct message receive = receive_claimed(claim(5, &info), size / 2);
    CHECK_STATUS(finish(receive.request), UCS_ERR_MESSAGE_TRUNCATED);
    send_finish(send);
    CHECK(is_filler(receive.buffer + receive.size, GUARD));
    free(receive.buffer);
}

PAIR_CASE(TAG, a_claimed_message_can_be_truncated)
{
    for_each_protocol(truncate_claimed);
}

PAIR_CASE(TAG, receiving_a_claimed_message_completes_a_synchronous_send)
{
    ucp_tag_recv_info_t info;
    ucs_status_ptr_t send = ucp_tag_send_sync_nbx(here->ep, NULL, 0, 5, PLAIN);
    receive_finish(receive_claimed(claim(5, &info), 0), 5, 0, 0);
    COMPLETE(send);
}

PAIR_CASE(TAG, each_bit_counts_unless_it_is_masked)
{
    const ucp_tag_t wanted = 0x0123456789abcdef;
    for (int bit = 0; bit < 64; bit++) {
        ucp_tag_t flip = (ucp_tag_t)1 << bit;
        struct message strict = receive_start(there, wanted, EXACT, 8);
        struct message narrow = receive_start(there, wanted, flip, 8);
        struct message lenient = receive_start(there, wanted, ~flip, 8);
        send_finish(send_start(here->ep, wanted ^ flip, 8, bit));
        receive_finish(lenient, wanted ^ flip, 8, bit);
        cancel(narrow);
        cancel(strict);
    }
}

PAIR_CASE(TAG, the_extreme_tags_are_ordinary)
{
    struct message ones = receive_start(there, UINT64_MAX, EXACT, 8);
    struct message zeros = receive_start(there, 0, EXACT, 8);
    send_finish(send_start(here->ep, 0, 8, 1));
    send_finish(send_start(here->ep, UINT64_MAX, 8, 2));
    receive_finish(zeros, 0, 8, 1);
    receive_finish(ones, UINT64_MAX, 8, 2);
}

/* Whatever their masks and sizes, the oldest receive takes the oldest message. */
static void match_in_order(bool expected)
{
    static const ucp_tag_t masks[] = {EXACT, ANY, 0xff, EXACT, EXACT, 0xf0, ANY};
    enum { COUNT = 28 };
    struct message sends[COUNT], receives[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        sends[i] = send_start(here->ep, 9, i % 3 == 0 ? LARGE : i * i * i, i);
    }
    if (!expected) {
        settle();
    }
    for (size_t i = 0; i < COUNT; i++) {
        receives[i] = receive_start(there, 9, masks[i % COUNT_OF(masks)], LARGE);
    }
    for (size_t i = 0; i < COUNT; i++) {
        receive_finish(receives[i], 9, sends[i].size, i);
        send_finish(sends[i]);
    }
}

PAIR_AND_LOOPBACK_CASE(TAG, messages_do_not_overtake_each_other)
{
    match_in_order(true);
    match_in_order(false);
}

PAIR_CASE(TAG, a_wildcard_takes_the_oldest_message_that_is_left)
{
    static const ucp_tag_t tags[] = {30, 10, 20, 10, 30};
    struct message sends[COUNT_OF(tags) + 1];
    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        sends[i] = send_start(here->ep, i < COUNT_OF(tags) ? tags[i] : 99, 8, i);
    }
    await_unexpected(there, 99);
    receive_finish(receive_start(there, 10, EXACT, 8), 10, 8, 1);
    receive_finish(receive_start(there, 0, ANY, 8), 30, 8, 0);
    receive_finish(receive_start(there, 30, EXACT, 8), 30, 8, 4);
    receive_finish(receive_start(there, 0, ANY, 8), 20, 8, 2);
    receive_finish(receive_start(there, 0, ANY, 8), 10, 8, 3);
    receive_finish(receive_start(there, 0, ANY, 8), 99, 8, 5);
    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        send_finish(sends[i]);
    }
}

PAIR_CASE(TAG, thousands_of_tags_wait_at_once)
{
    size_t count = check_scale(4000, 200);
    struct message *waiting = check_alloc(count * sizeof(*waiting));
    for (size_t i = 0; i < count; i++) {
        waiting[i] = receive_start(there, i << 24, EXACT, 16);
    }
    for (size_t i = count; i-- > 0;) {
        send_finish(send_start(here->ep, i << 24, 16, i));
        receive_finish(waiting[i], i << 24, 16, i);
    }
    for (size_t i = 0; i < count; i++) {
        waiting[i] = send_start(here->ep, i << 24, 16, i);
    }
    for (size_t i = count; i-- > 0;) {
        receive_finish(receive_start(there, i << 24, EXACT, 16), i << 24, 16, i);
        send_finish(waiting[i]);
    }
    free(waiting);
}

/* Senders share a receiver, and their fragments interleave. The low byte of a tag is the sender. */
CASE(each_sender_keeps_its_own_order)
{
    enum { SENDERS = 4, EACH = 20, SENDER_BITS = 0xff };
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_TAG_SENDER_MASK,
                           .features = TAG,
                           .tag_sender_mask = SENDER_BITS};
    struct node *receiver = node_open_with(params, (ucp_worker_params_t){0}), *senders[SENDERS];
    struct message sends[SENDERS][EACH];
    uint64_t random = 3;
    for (size_t sender = 0; sender < SENDERS; sender++) {
        senders[sender] = node_open_with(params, (ucp_worker_params_t){0});
        senders[sender]->ep = node_connect(senders[sender], receiver);
        for (size_t i = 0; i < EACH; i++) {
            size_t size = random_size(&random, LARGE);
            sends[sender][i] = send_start(senders[sender]->ep, i << 8 | sender, size, i + sender);
        }
    }
    for (size_t i = 0; i < EACH; i++) {
        for (size_t sender = SENDERS; sender-- > 0;) {
            size_t size = sends[sender][i].size;
            struct message receive = receive_start(receiver, sender, SENDER_BITS, size);
            receive_finish(receive, i << 8 | sender, size, i + sender);
            send_finish(sends[sender][i]);
        }
    }
    for (size_t sender = 0; sender < SENDERS; sender++) {
        node_hang_up(senders[sender]);
        node_close(senders[sender]);
    }
    node_close(receiver);
}

PAIR_CASE(TAG, a_cancelled_receive_leaves_its_message_to_the_next)
{
    struct outcome outcome;
    ucp_request_param_t param = record_tag(&outcome);
    struct message first = receive_start(there, 1, EXACT, 8);
    void *middle = ucp_tag_recv_nbx(there->worker, NULL, 0, 1, EXACT, &param);
    struct message last = receive_start(there, 1, ANY, 8);
    ucp_request_cancel(there->worker, middle);
    CHECK_STATUS(finish(middle), UCS_ERR_CANCELED);
    CHECK_STATUS(outcome.status, UCS_ERR_CANCELED);

    send_finish(send_start(here->ep, 1, 8, 1));
    send_finish(send_start(here->ep, 1, 8, 2));
    receive_finish(first, 1, 8, 1);
    receive_finish(last, 1, 8, 2);
    CHECK_EQ(outcome.calls, 1);
}

static void cancel_after_match(size_t size)
{
    struct message send = send_start(here->ep, 1, size, 1);
    await_unexpected(there, 1);
    struct message receive = receive_start(there, 1, EXACT, size);
    ucp_request_cancel(there->worker, receive.request);
    send_finish(send);
    PROGRESS_UNTIL(!is_pending(receive.request));
    ucp_request_cancel(there->worker, receive.request);
    receive_finish(receive, 1, size, 1);
}

PAIR_CASE(TAG, cancelling_a_matched_receive_loses_nothing)
{
    for_each_protocol(cancel_after_match);
}

/* MPICH 5 cancels a send to its own rank, which never came here, with a pointer of its own. */
PAIR_CASE(TAG, cancelling_what_is_no_request_does_nothing)
{
    only_on_rucx();
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    CHECK_OK(ucp_context_query(there->context, &attr));
    size_t size = attr.request_size;
    char *own = guarded_new(size), *foreign = guarded_new(size), buffer[8];
    void *request =
        ucp_tag_recv_nbx(there->worker, buffer, 8, 1, EXACT,
                         WITH(.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = own + size));

    ucp_request_cancel(there->worker, foreign + size);
    CHECK(is_filler(foreign, size + GUARD));
    memset(foreign, 0, size);
    ucp_request_cancel(there->worker, foreign + size);
    /* Not even the very bytes of a request make one. */
    memcpy(foreign, own, size);
    ucp_request_cancel(there->worker, foreign + size);

    send_finish(send_start(here->ep, 1, 8, 1));
    PROGRESS_UNTIL(!is_pending(request));
    CHECK_OK(ucp_request_check_status(request));
    CHECK_PATTERN(buffer, 8, 1);
    free(own);
    free(foreign);
}

PAIR_CASE(TAG, a_send_is_either_cancelled_or_delivered)
{
    struct message send = send_start(here->ep, 1, MIB, 1);
    if (is_pending(send.request)) {
        ucp_request_cancel(here->worker, send.request);
    }
    settle();
    struct message receive = receive_start(there, 1, EXACT, MIB);
    ucs_status_t status = finish(send.request);
    if (status == UCS_ERR_CANCELED) {
        settle();
        cancel(receive);
    } else {
        CHECK_OK(status);
        receive_finish(receive, 1, MIB, 1);
    }
    free(send.buffer);
}
