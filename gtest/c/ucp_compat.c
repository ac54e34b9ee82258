/* The older entry points of ucp_compat.h. */
#include "fixture.h"

#define BYTES ucp_dt_make_contig(1)

static unsigned callbacks, requests;
static ucp_tag_recv_info_t last_info;
static size_t last_length;

static void on_done(UNUSED void *request, ucs_status_t status)
{
    CHECK_OK(status);
    callbacks++;
}

static void on_tag(void *request, ucs_status_t status, ucp_tag_recv_info_t *info)
{
    last_info = *info;
    on_done(request, status);
}

static void on_stream(void *request, ucs_status_t status, size_t length)
{
    last_length = length;
    on_done(request, status);
}

/* Waits in the old way. Each request, and nothing else, owes one callback. */
static void wait_for(ucs_status_ptr_t request)
{
    CHECK(!UCS_PTR_IS_ERR(request));
    if (request != NULL) {
        PROGRESS_UNTIL(ucp_request_is_completed(request));
        ucp_request_release(request);
        requests++;
    }
}

static void check_received(char *buffer, size_t size)
{
    CHECK_EQ(callbacks, requests);
    CHECK_PATTERN(buffer, size, size);
    memset(buffer, 0, size);
}

/* An old receive always returns a request, even if its message is there already. */
static void finish_receive(void *request, size_t size)
{
    ucp_tag_recv_info_t info;
    CHECK(UCS_PTR_IS_PTR(request));
    PROGRESS_UNTIL(ucp_request_test(request, &info) == UCS_OK);
    CHECK(info.sender_tag == 7 && info.length == size);
    CHECK(last_info.sender_tag == 7 && last_info.length == size);
    last_info.sender_tag = 0;
    wait_for(request);
}

static void tag_each_way(size_t size)
{
    char *data = pattern_new(size, size), *buffer = guarded_new(size);
    void *receive = ucp_tag_recv_nb(there->worker, buffer, size, BYTES, 0, ANY, on_tag);
    CHECK(!ucp_request_is_completed(receive));
    wait_for(ucp_tag_send_nb(here->ep, data, size, BYTES, 7, on_done));
    finish_receive(receive, size);
    check_received(buffer, size);

    ucp_dt_iov_t halves[] = {{data, size / 2}, {data + size / 2, size - size / 2}};
    void *send = ucp_tag_send_sync_nb(here->ep, halves, 2, ucp_dt_make_iov(), 7, on_done);
    await_unexpected(there, 7);
    CHECK(!ucp_request_is_completed(send));
    finish_receive(ucp_tag_recv_nb(there->worker, buffer, size, BYTES, 7, EXACT, on_tag), size);
    wait_for(send);
    check_received(buffer, size);

    ucp_tag_recv_info_t info;
    ucp_tag_message_h claimed;
    send = ucp_tag_send_nb(here->ep, data, 1, ucp_dt_make_contig(size), 7, on_done);
    PROGRESS_UNTIL((claimed = ucp_tag_probe_nb(there->worker, 7, EXACT, true, &info)) != NULL);
    finish_receive(ucp_tag_msg_recv_nb(there->worker, buffer, size, BYTES, claimed, on_tag), size);
    wait_for(send);
    check_received(buffer, size);
    free(data);
    free(buffer);
}

PAIR_AND_LOOPBACK_CASE(TAG, tagged_messages)
{
    for_each_protocol(tag_each_way);
}

/* As in Open MPI's blocking calls, which keep the request on the stack. */
static void tag_in_own_requests(size_t size)
{
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    CHECK_OK(ucp_context_query(here->context, &attr));
    char *send = guarded_new(attr.request_size) + attr.request_size;
    char *receive = guarded_new(attr.request_size) + attr.request_size;
    char *data = pattern_new(size, size), *buffer = guarded_new(size);
    for (int expected = 0; expected < 2; expected++) {
        ucs_status_t sent = ucp_tag_send_nbr(here->ep, data, size, BYTES, 7, send);
        CHECK(sent == UCS_OK || sent == UCS_INPROGRESS);
        if (!expected) {
            await_unexpected(there, 7);
        }
        CHECK(ucp_tag_recv_nbr(there->worker, buffer, size, BYTES, 0, ANY, receive) >= UCS_OK);
        ucp_tag_recv_info_t info;
        PROGRESS_UNTIL(ucp_tag_recv_request_test(receive, &info) == UCS_OK);
        PROGRESS_UNTIL(sent == UCS_OK || ucp_request_check_status(send) == UCS_OK);
        CHECK(info.sender_tag == 7 && info.length == size);
        check_received(buffer, size);
    }
    CHECK(is_filler(send, GUARD) && is_filler(receive, GUARD));
    free(send - attr.request_size);
    free(receive - attr.request_size);
    free(data);
    free(buffer);
}

PAIR_CASE(TAG, tagged_messages_in_the_callers_requests)
{
    for_each_protocol(tag_in_own_requests);
    CHECK(ucp_request_alloc(here->worker) == NULL);
}

static void stream_once(size_t size)
{
    char *data = pattern_new(size, size), *buffer = guarded_new(size);
    size_t length;
    void *receive = ucp_stream_recv_nb(there->ep, buffer, size, BYTES, on_stream, &length,
                                       UCP_STREAM_RECV_FLAG_WAITALL);
    wait_for(ucp_stream_send_nb(here->ep, data, size, BYTES, on_done, 0));
    wait_for(receive);
    CHECK_EQ(last_length, size);
    check_received(buffer, size);
    free(data);
    free(buffer);
}

PAIR_CASE(STREAM, streams)
{
    for_each_protocol(stream_once);
}

static ucp_ep_h last_reply_ep;
static void *kept;

static ucs_status_t on_active_message(void *arg, void *data, size_t length, ucp_ep_h reply_ep,
                                      unsigned flags)
{
    CHECK(arg == &kept);
    CHECK_PATTERN(data, length, length);
    last_length = length;
    last_reply_ep = reply_ep;
    kept = flags & UCP_CB_PARAM_FLAG_DATA ? data : NULL;
    return kept != NULL ? UCS_INPROGRESS : UCS_OK;
}

static void send_active_message(ucp_ep_h ep, const struct node *to, size_t size, unsigned flags)
{
    char *data = pattern_new(size, size);
    last_length = 0;
    wait_for(ucp_am_send_nb(ep, 5, data, size, BYTES, on_done, flags));
    PROGRESS_UNTIL(last_length == size);
    CHECK_EQ(callbacks, requests);
    CHECK_EQ(last_reply_ep != NULL, flags != 0);
    if (kept != NULL) {
        CHECK_PATTERN(kept, size, size);
        ucp_am_data_release(to->worker, kept);
    }
    free(data);
}

static void ask_and_answer(size_t size)
{
    send_active_message(here->ep, there, size, UCP_AM_SEND_REPLY);
    send_active_message(last_reply_ep, here, size, 0);
}

/* The old handler cannot fetch data, so it gets all of it at any size. */
PAIR_CASE(AM, active_messages)
{
    CHECK_OK(ucp_worker_set_am_handler(here->worker, 5, on_active_message, &kept,
                                       UCP_AM_FLAG_WHOLE_MSG));
    CHECK_OK(ucp_worker_set_am_handler(there->worker, 5, on_active_message, &kept,
                                       UCP_AM_FLAG_WHOLE_MSG));
    for_each_protocol(ask_and_answer);
}

static struct region target;

static void put_and_get_each_way(size_t size)
{
    char *data = pattern_new(size, size), *buffer = guarded_new(size);
    CHECK_OK(ucp_put(here->ep, data, size, target.address, target.key));
    CHECK_OK(ucp_ep_flush(here->ep));
    CHECK_OK(ucp_get(here->ep, buffer, size, target.address, target.key));
    check_received(buffer, size);

    CHECK(ucp_put_nbi(here->ep, data, size, target.address + 1, target.key) >= UCS_OK);
    CHECK_OK(ucp_worker_flush(here->worker));
    CHECK(ucp_get_nbi(here->ep, buffer, size, target.address + 1, target.key) >= UCS_OK);
    wait_for(ucp_worker_flush_nb(here->worker, 0, on_done));
    check_received(buffer, size);

    wait_for(ucp_put_nb(here->ep, data, size, target.address + 2, target.key, on_done));
    wait_for(ucp_ep_flush_nb(here->ep, 0, on_done));
    wait_for(ucp_get_nb(here->ep, buffer, size, target.address + 2, target.key, on_done));
    check_received(buffer, size);
    free(data);
    free(buffer);
}

static void put_and_get_each_protocol(void)
{
    for_each_protocol(put_and_get_each_way);
}

static void post(ucp_atomic_post_op_t op, uint64_t value, size_t width)
{
    CHECK_OK(ucp_atomic_post(here->ep, op, value, width, target.address, target.key));
    CHECK_OK(ucp_ep_flush(here->ep));
}

static uint64_t fetch(ucp_atomic_fetch_op_t op, uint64_t value, uint64_t swap, size_t width)
{
    uint32_t narrow = (uint32_t)swap;
    void *result = width == 4 ? (void *)&narrow : &swap;
    wait_for(ucp_atomic_fetch_nb(here->ep, op, value, result, width, target.address, target.key,
                                 on_done));
    CHECK_EQ(callbacks, requests);
    return width == 4 ? narrow : swap;
}

static void use_nonblocking_atomics(void)
{
    for (size_t width = 4; width <= 8; width += 4) {
        fetch(UCP_ATOMIC_FETCH_OP_SWAP, 0x0f, 0, width);
        post(UCP_ATOMIC_POST_OP_ADD, 0x101, width);
        post(UCP_ATOMIC_POST_OP_OR, 0x113, width);
        post(UCP_ATOMIC_POST_OP_XOR, 0x3001, width);
        post(UCP_ATOMIC_POST_OP_AND, 0x1fff, width);
        CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_FADD, 0x0e, 0, width), 0x1112);
        CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_FOR, 0x25, 0, width), 0x1120);
        CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_FXOR, 0x0f, 0, width), 0x1125);
        CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_FAND, 0xff, 0, width), 0x112a);
        CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_CSWAP, 0x2b, 1, width), 0x2a);
        CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_CSWAP, 0x2a, 2, width), 0x2a);
        CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_SWAP, 3, 0, width), 2);
    }
}

#define USE_BLOCKING_ATOMICS(bits, start)                                                          \
    do {                                                                                           \
        uint##bits##_t old;                                                                        \
        uint64_t word = target.address;                                                            \
        CHECK_OK(ucp_atomic_swap##bits(here->ep, start, word, target.key, &old));                  \
        CHECK_OK(ucp_atomic_add##bits(here->ep, 1, word, target.key));                             \
        CHECK_OK(ucp_ep_flush(here->ep));                                                          \
        CHECK_OK(ucp_atomic_fadd##bits(here->ep, 2, word, target.key, &old));                      \
        CHECK_EQ(old, start + 1);                                                                  \
        CHECK_OK(ucp_atomic_cswap##bits(here->ep, start, 7, word, target.key, &old));              \
        CHECK_EQ(old, start + 3);                                                                  \
        CHECK_OK(ucp_atomic_cswap##bits(here->ep, start + 3, 8, word, target.key, &old));          \
        CHECK_OK(ucp_atomic_swap##bits(here->ep, 9, word, target.key, &old));                      \
        CHECK_EQ(old, 8);                                                                          \
    } while (0)

static void use_blocking_atomics(void)
{
    USE_BLOCKING_ATOMICS(32, 0x80000000);
    USE_BLOCKING_ATOMICS(64, 0x80000000ffffffff);
}

/* Blocking calls progress only their own worker, so the target is another process. */
static void on_remote_memory(void (*body)(void))
{
    pid_t child = forked_start();
    forked_connect(RMA);
    for (enum memory_kind kind = HEAP; kind <= ALLOCATED; kind++) {
        target = child == 0 ? region_open(here, kind, 2 * MIB, NULL) : region_take();
        child == 0 ? region_give(&target) : body();
        channel_barrier();
        region_close(target);
    }
    forked_close();
    if (child != 0) {
        check_join(child);
    }
}

CASE(puts_gets_and_flushes)
{
    on_remote_memory(put_and_get_each_protocol);
}

CASE(nonblocking_atomics)
{
    on_remote_memory(use_nonblocking_atomics);
}

CASE(blocking_atomics)
{
    on_remote_memory(use_blocking_atomics);
}

static void close_each_way(void)
{
    void *address = channel_read();
    for (ucp_tag_t way = 0; way < 3; way++) {
        ucp_ep_h ep = node_connect_with(here, address, (ucp_ep_params_t){0});
        struct message send = send_start(ep, way, 100, way);
        if (way == 0) {
            COMPLETE(ucp_ep_close_nb(ep, UCP_EP_CLOSE_MODE_FLUSH));
        } else if (way == 1) {
            COMPLETE(ucp_disconnect_nb(ep));
        } else {
            ucp_ep_destroy(ep);
        }
        send_finish(send);
    }
    free(address);
}

static void outlast_closes(void)
{
    ucp_address_t *address;
    size_t size;
    CHECK_OK(ucp_worker_get_address(here->worker, &address, &size));
    channel_write(address, size);
    ucp_worker_release_address(here->worker, address);
    for (ucp_tag_t way = 0; way < 3; way++) {
        receive_finish(receive_start(here, way, EXACT, 100), way, 100, way);
    }
}

CASE(each_way_of_closing_delivers_what_was_sent)
{
    forked_run(TAG, close_each_way, outlast_closes);
}
