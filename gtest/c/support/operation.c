#include "fixture.h"

#include <poll.h>

enum { SLEEP_LIMIT_MS = 30000 };

bool is_pending(ucs_status_ptr_t request)
{
    return UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS;
}

ucs_status_t finish(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    PROGRESS_UNTIL(!is_pending(request));
    ucs_status_t status = ucp_request_check_status(request);
    ucp_request_free(request);
    return status;
}

void forget(ucs_status_ptr_t request)
{
    CHECK(!UCS_PTR_IS_ERR(request));
    if (request != NULL) {
        ucp_request_free(request);
    }
}

void sleep_on(ucs_status_ptr_t request)
{
    struct pollfd event = {.events = POLLIN};
    CHECK_OK(ucp_worker_get_efd(here->worker, &event.fd));
    while (is_pending(request)) {
        if (ucp_worker_progress(here->worker) == 0 && is_pending(request) && try_to_arm(here)) {
            CHECK_EQ(poll(&event, 1, SLEEP_LIMIT_MS), 1);
        }
    }
}

static void on_send(void *request, ucs_status_t status, void *user_data)
{
    struct outcome *outcome = user_data;
    outcome->calls++;
    outcome->request = request;
    outcome->status = status;
}

static void on_length(void *request, ucs_status_t status, size_t length, void *user_data)
{
    on_send(request, status, user_data);
    ((struct outcome *)user_data)->length = length;
}

static void on_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                   void *user_data)
{
    struct outcome *outcome = user_data;
    on_send(request, status, outcome);
    if (status != UCS_ERR_CANCELED) {
        outcome->length = info->length;
        outcome->tag = info->sender_tag;
    }
}

ucp_request_param_t record_send(struct outcome *outcome)
{
    *outcome = (struct outcome){.status = UCS_INPROGRESS};
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
                                 .cb.send = on_send,
                                 .user_data = outcome};
}

ucp_request_param_t record_tag(struct outcome *outcome)
{
    ucp_request_param_t param = record_send(outcome);
    param.cb.recv = on_tag;
    return param;
}

ucp_request_param_t record_length(struct outcome *outcome)
{
    ucp_request_param_t param = record_send(outcome);
    param.cb.recv_stream = on_length;
    return param;
}

void record_failure(void *outcome, ucp_ep_h ep, ucs_status_t status)
{
    on_send(ep, status, outcome);
}

ucp_ep_params_t watching(ucp_ep_params_t params, struct outcome *failure)
{
    *failure = (struct outcome){0};
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler = (ucp_err_handler_t){record_failure, failure};
    return params;
}

char *guarded_new(size_t size)
{
    return memset(check_alloc(size + GUARD), FILLER, size + GUARD);
}

bool is_filler(const char *bytes, size_t size)
{
    return size == 0 || (bytes[0] == FILLER && memcmp(bytes, bytes + 1, size - 1) == 0);
}

struct message send_start(ucp_ep_h ep, ucp_tag_t tag, size_t size, uint64_t seed)
{
    char *buffer = pattern_new(size, seed);
    return (struct message){ucp_tag_send_nbx(ep, buffer, size, tag, PLAIN), buffer, size};
}

void send_finish(struct message message)
{
    COMPLETE(message.request);
    /* The buffer is the sender's again, so a library that still reads it delivers rubbish. */
    explicit_bzero(message.buffer, message.size);
    free(message.buffer);
}

struct message receive_start(const struct node *node, ucp_tag_t tag, ucp_tag_t mask, size_t size)
{
    char *buffer = guarded_new(size);
    ucs_status_ptr_t request = ucp_tag_recv_nbx(node->worker, buffer, size, tag, mask, TRACKED);
    CHECK(UCS_PTR_IS_PTR(request));
    return (struct message){request, buffer, size};
}

void receive_finish(struct message message, ucp_tag_t tag, size_t size, uint64_t seed)
{
    ucp_tag_recv_info_t info;
    PROGRESS_UNTIL(!is_pending(message.request));
    CHECK_OK(ucp_tag_recv_request_test(message.request, &info));
    CHECK_EQ(info.sender_tag, tag);
    CHECK_EQ(info.length, size);
    CHECK_PATTERN(message.buffer, size, seed);
    CHECK(is_filler(message.buffer + size, message.size - size + GUARD));
    ucp_request_free(message.request);
    free(message.buffer);
}

void check_delivery(ucp_ep_h ep, const struct node *receiver, size_t size)
{
    static const ucp_tag_t tag = 0xde11000000000001;
    struct message receive = receive_start(receiver, tag, EXACT, size);
    send_finish(send_start(ep, tag, size, size));
    receive_finish(receive, tag, size, size);
}

void await_unexpected(const struct node *node, ucp_tag_t tag)
{
    ucp_tag_recv_info_t info;
    PROGRESS_UNTIL(ucp_tag_probe_nb(node->worker, tag, EXACT, false, &info) != NULL);
}

void for_each_size(void (*body)(size_t size))
{
    body(0);
    for (size_t power = 2; power <= 256 * KIB; power *= check_scale(2, 8)) {
        body(power - 1);
        body(power);
        body(power + 1);
    }
    body(MIB);
    if (!check_light()) {
        body(5 * MIB + 3);
    }
}

void for_each_protocol(void (*body)(size_t size))
{
    static const size_t sizes[] = {8, 200, 3000, 20 * KIB + 1, 100 * KIB + 3, MIB + 5};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        body(sizes[i]);
    }
}

size_t random_size(uint64_t *state, size_t limit)
{
    size_t scale = limit >> check_random(state) % 16;
    return check_random(state) % (scale + 1);
}
