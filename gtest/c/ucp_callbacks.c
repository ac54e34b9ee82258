/* Callbacks that call back into the library. */
#include "fixture.h"

#define CALLING(member, function, data)                                                            \
    WITH(.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |                \
                         UCP_OP_ATTR_FLAG_NO_IMM_CMPL,                                             \
         .cb.member = (function), .user_data = (data))

enum { HOPS = 40 };

/* The state of a chain of callbacks. Every message holds the pattern of its size. */
static size_t size, steps;
static char *outgoing, *incoming;
static ucs_status_ptr_t closing;

static void chain_start(size_t message_size)
{
    size = message_size;
    steps = 0;
    outgoing = pattern_new(size, size);
    incoming = guarded_new(size);
}

static void chain_finish(size_t expected_steps)
{
    PROGRESS_UNTIL(steps >= expected_steps);
    settle();
    CHECK_EQ(steps, expected_steps);
    free(outgoing);
    free(incoming);
}

static void take_incoming(ucs_status_t status)
{
    CHECK_OK(status);
    CHECK_PATTERN(incoming, size, size);
    memset(incoming, 0, size);
    steps++;
}

static void bounce(struct node *from, struct node *to);

static void on_bounce(void *request, ucs_status_t status, UNUSED const ucp_tag_recv_info_t *info,
                      void *node)
{
    ucp_request_free(request);
    take_incoming(status);
    if (steps < HOPS) {
        bounce(node, node == here ? there : here);
    }
}

static void bounce(struct node *from, struct node *to)
{
    CHECK(UCS_PTR_IS_PTR(
        ucp_tag_recv_nbx(to->worker, incoming, size, 1, EXACT, CALLING(recv, on_bounce, to))));
    forget(ucp_tag_send_nbx(from->ep, outgoing, size, 1, PLAIN));
}

static void play_ping_pong(size_t message_size)
{
    chain_start(message_size);
    bounce(here, there);
    chain_finish(HOPS);
}

PAIR_AND_LOOPBACK_CASE(TAG, a_receive_callback_frees_receives_and_sends)
{
    for_each_protocol(play_ping_pong);
}

static void on_drained(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                       UNUSED void *user_data)
{
    CHECK_EQ(info->sender_tag, steps);
    take_incoming(status);
    ucp_request_free(request);
    if (steps < HOPS) {
        ucp_tag_recv_nbx(there->worker, incoming, size, 0, ANY, CALLING(recv, on_drained, NULL));
    }
}

static void drain_backlog(size_t message_size)
{
    chain_start(message_size);
    for (ucp_tag_t tag = 0; tag < HOPS; tag++) {
        forget(ucp_tag_send_nbx(here->ep, outgoing, size, tag, PLAIN));
    }
    await_unexpected(there, HOPS / 2);
    ucp_tag_recv_nbx(there->worker, incoming, size, 0, ANY, CALLING(recv, on_drained, NULL));
    chain_finish(HOPS);
}

PAIR_CASE(TAG, a_receive_callback_takes_the_next_unexpected_message)
{
    for_each_protocol(drain_backlog);
}

static ucp_tag_t next_tag, last_tag;

static void on_sent(void *request, ucs_status_t status, void *user_data);

static void send_next(void)
{
    if (next_tag < last_tag) {
        ucp_tag_t tag = next_tag++;
        CHECK(UCS_PTR_IS_PTR(
            ucp_tag_send_nbx(here->ep, outgoing, size, tag, CALLING(send, on_sent, NULL))));
    }
}

/* Two for one, so that the queue grows while it is being served. */
static void on_sent(void *request, ucs_status_t status, UNUSED void *user_data)
{
    CHECK_OK(status);
    ucp_request_free(request);
    steps++;
    send_next();
    send_next();
}

static void send_from_callbacks(size_t message_size)
{
    chain_start(message_size);
    next_tag = 0;
    last_tag = size < 4 * KIB ? 300 : 12;
    send_next();
    for (ucp_tag_t tag = 0; tag < last_tag; tag++) {
        receive_finish(receive_start(there, 0, ANY, size), tag, size, size);
    }
    chain_finish(last_tag);
}

PAIR_AND_LOOPBACK_CASE(TAG, sends_from_send_callbacks_keep_their_order)
{
    for_each_protocol(send_from_callbacks);
}

static void cancel_other(UNUSED void *request, ucs_status_t status,
                         UNUSED const ucp_tag_recv_info_t *info, void *other)
{
    CHECK_OK(status);
    ucp_request_cancel(there->worker, *(void **)other);
}

PAIR_CASE(TAG, a_receive_callback_cancels_the_next_receive)
{
    void *second, *first = ucp_tag_recv_nbx(there->worker, NULL, 0, 1, EXACT,
                                            CALLING(recv, cancel_other, &second));
    second = ucp_tag_recv_nbx(there->worker, NULL, 0, 1, EXACT, PLAIN);
    forget(ucp_tag_send_nbx(here->ep, NULL, 0, 1, PLAIN));
    forget(ucp_tag_send_nbx(here->ep, NULL, 0, 1, PLAIN));
    COMPLETE(first);
    CHECK_STATUS(finish(second), UCS_ERR_CANCELED);
    receive_finish(receive_start(there, 1, EXACT, 0), 1, 0, 0);
}

static void start_closing(struct node *node)
{
    closing = ucp_ep_close_nbx(node->ep, PLAIN);
    node->ep = NULL;
    steps++;
}

static void close_after_receive(void *request, ucs_status_t status,
                                UNUSED const ucp_tag_recv_info_t *info, UNUSED void *user_data)
{
    ucp_request_free(request);
    take_incoming(status);
    start_closing(there);
}

static void close_after_send(void *request, ucs_status_t status, UNUSED void *user_data)
{
    CHECK_OK(status);
    ucp_request_free(request);
    start_closing(here);
}

static void close_from_callbacks(size_t message_size)
{
    chain_start(message_size);
    check_delivery(there->ep, here, 8);
    ucp_tag_recv_nbx(there->worker, incoming, size, 1, EXACT,
                     CALLING(recv, close_after_receive, NULL));
    COMPLETE(ucp_tag_send_nbx(here->ep, outgoing, size, 1, PLAIN));
    PROGRESS_UNTIL(there->ep == NULL);
    COMPLETE(closing);
    node_hang_up(here);
    pair_join(here, there);

    struct message receive = receive_start(there, 1, EXACT, size);
    ucp_tag_send_nbx(here->ep, outgoing, size, 1, CALLING(send, close_after_send, NULL));
    PROGRESS_UNTIL(here->ep == NULL);
    COMPLETE(closing);
    receive_finish(receive, 1, size, size);
    chain_finish(3);
    node_hang_up(there);
    pair_join(here, there);
}

PAIR_CASE(TAG, callbacks_close_the_endpoint_in_use)
{
    for_each_protocol(close_from_callbacks);
}

static void on_fetched(void *request, ucs_status_t status, UNUSED size_t length,
                       UNUSED void *user_data)
{
    ucp_request_free(request);
    take_incoming(status);
}

static ucs_status_t take_answer(UNUSED void *arg, UNUSED const void *header,
                                UNUSED size_t header_size, void *data, size_t length,
                                const ucp_am_recv_param_t *param)
{
    CHECK_EQ(length, size);
    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        memcpy(incoming, data, length);
        take_incoming(UCS_OK);
        return UCS_OK;
    }
    CHECK(UCS_PTR_IS_PTR(ucp_am_recv_data_nbx(here->worker, data, incoming, length,
                                              CALLING(recv_am, on_fetched, NULL))));
    return UCS_INPROGRESS;
}

static ucs_status_t answer(UNUSED void *arg, const void *header, UNUSED size_t header_size,
                           UNUSED void *data, UNUSED size_t length,
                           const ucp_am_recv_param_t *param)
{
    uint32_t flags;
    memcpy(&flags, header, sizeof(flags));
    forget(ucp_am_send_nbx(param->reply_ep, 2, NULL, 0, outgoing, size, WITH_FLAGS(flags)));
    /* The header is still ours, although the send has used the library's buffers. */
    CHECK(memcmp(&flags, header, sizeof(flags)) == 0);
    return UCS_OK;
}

static void ask_for_answers(size_t message_size)
{
    static const uint32_t ways[] = {UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV};
    chain_start(message_size);
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        COMPLETE(ucp_am_send_nbx(here->ep, 1, &ways[i], sizeof(ways[i]), NULL, 0,
                                 WITH_FLAGS(UCP_AM_SEND_FLAG_REPLY)));
        PROGRESS_UNTIL(steps > i);
    }
    chain_finish(COUNT_OF(ways));
}

PAIR_AND_LOOPBACK_CASE(AM, a_handler_replies_and_fetches_data)
{
    node_listen_am(there, 1, 0, answer, NULL);
    node_listen_am(here, 2, 0, take_answer, NULL);
    for_each_protocol(ask_for_answers);
}

/* Each message installs the handler for the next, under an id that makes the table grow. */
static ucs_status_t install_next(void *arg, UNUSED const void *header, UNUSED size_t header_size,
                                 UNUSED void *data, UNUSED size_t length,
                                 UNUSED const ucp_am_recv_param_t *param)
{
    CHECK_EQ((uintptr_t)arg, steps++);
    node_listen_am(there, steps * 100, 0, install_next, (void *)steps);
    if (steps == HOPS) {
        start_closing(there);
    }
    return UCS_OK;
}

PAIR_CASE(AM, a_handler_installs_handlers_and_closes_its_endpoint)
{
    node_listen_am(there, 0, 0, install_next, NULL);
    for (unsigned i = 0; i < HOPS; i++) {
        forget(ucp_am_send_nbx(here->ep, i * 100, NULL, 0, NULL, 0, PLAIN));
    }
    PROGRESS_UNTIL(there->ep == NULL);
    COMPLETE(closing);
}

static void read_next(void);

static void on_read(void *request, ucs_status_t status, size_t length, UNUSED void *user_data)
{
    ucp_request_free(request);
    CHECK_EQ(length, size);
    take_incoming(status);
    if (steps < HOPS) {
        read_next();
    }
}

static void read_next(void)
{
    size_t length;
    ucp_request_param_t *param = CALLING(recv_stream, on_read, NULL);
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param->flags = UCP_STREAM_RECV_FLAG_WAITALL;
    CHECK(UCS_PTR_IS_PTR(ucp_stream_recv_nbx(there->ep, incoming, size, &length, param)));
}

static void read_from_callbacks(size_t message_size)
{
    chain_start(message_size / 8);
    read_next();
    for (size_t i = 0; i < HOPS; i++) {
        forget(ucp_stream_send_nbx(here->ep, outgoing, size, PLAIN));
    }
    chain_finish(HOPS);
}

PAIR_CASE(STREAM, a_stream_callback_posts_the_next_receive)
{
    for_each_protocol(read_from_callbacks);
}

/* A put, a flush and a get, each started by the completion of the one before. */
static void next_remote_step(void *request, ucs_status_t status, void *user_data)
{
    struct region *region = user_data;
    ucp_request_param_t *again = CALLING(send, next_remote_step, region);
    CHECK_OK(status);
    forget(request);
    switch (steps++) {
    case 0:
        ucp_put_nbx(here->ep, outgoing, size, region->address, region->key, again);
        break;
    case 1:
        if (ucp_ep_flush_nbx(here->ep, again) == NULL) {
            next_remote_step(NULL, UCS_OK, region);
        }
        break;
    case 2:
        ucp_get_nbx(here->ep, incoming, size, region->address, region->key, again);
        break;
    default:
        take_incoming(status);
    }
}

MEMORY_CASE(RMA, completions_start_the_next_remote_access)
{
    for (size_t message_size = 8; message_size < MIB; message_size *= 30) {
        struct region region = region_open(there, kind, message_size, here->ep);
        chain_start(message_size);
        next_remote_step(NULL, UCS_OK, &region);
        chain_finish(5);
        region_close(region);
    }
}
