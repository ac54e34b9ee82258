/* Requests: their callbacks, their memory and the flags that steer them. */
#include "fixture.h"

enum operation {
    TAG_SEND,
    SYNC_SEND,
    AM_SEND,
    STREAM_SEND,
    PUT,
    GET,
    FETCH_ADD,
    EP_FLUSH,
    WORKER_FLUSH,
    OPERATIONS
};

static struct region region;
static size_t active_messages;

static ucs_status_t count_message(UNUSED void *arg, UNUSED const void *header,
                                  UNUSED size_t header_size, UNUSED void *data, UNUSED size_t size,
                                  UNUSED const ucp_am_recv_param_t *param)
{
    active_messages++;
    return UCS_OK;
}

static ucs_status_ptr_t start(enum operation operation, char *data, size_t size,
                              ucp_request_param_t param)
{
    static const uint64_t one = 1;
    switch (operation) {
    case TAG_SEND:
        return ucp_tag_send_nbx(here->ep, data, size, 1, &param);
    case SYNC_SEND:
        return ucp_tag_send_sync_nbx(here->ep, data, size, 1, &param);
    case AM_SEND:
        return ucp_am_send_nbx(here->ep, 1, NULL, 0, data, size, &param);
    case STREAM_SEND:
        return ucp_stream_send_nbx(here->ep, data, size, &param);
    case PUT:
        return ucp_put_nbx(here->ep, data, size, region.address, region.key, &param);
    case GET:
        return ucp_get_nbx(here->ep, data, size, region.address, region.key, &param);
    case FETCH_ADD:
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param.datatype = ucp_dt_make_contig(8);
        param.reply_buffer = data;
        return ucp_atomic_op_nbx(here->ep, UCP_ATOMIC_OP_ADD, &one, 1, region.address, region.key,
                                 &param);
    case EP_FLUSH:
        return ucp_ep_flush_nbx(here->ep, &param);
    default:
        return ucp_worker_flush_nbx(here->worker, &param);
    }
}

/* Does the peer's part, and checks the effect of an operation that was given pattern 1. */
static void serve(enum operation operation, size_t size)
{
    if (operation == TAG_SEND || operation == SYNC_SEND) {
        receive_finish(receive_start(there, 1, EXACT, size), 1, size, 1);
    } else if (operation == AM_SEND) {
        PROGRESS_UNTIL(active_messages == 1);
        active_messages = 0;
    } else if (operation == STREAM_SEND) {
        size_t length;
        COMPLETE(ucp_stream_recv_nbx(there->ep, region.base, size, &length,
                                     WITH_FLAGS(UCP_STREAM_RECV_FLAG_WAITALL)));
    }
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    if (operation == STREAM_SEND || operation == PUT) {
        CHECK_PATTERN(region.base, size, 1);
        memset(region.base, 0, size);
    }
}

static void for_each_operation(void (*body)(enum operation operation, char *data, size_t size))
{
    static const size_t sizes[] = {8, 3000, 300 * KIB};
    node_listen_am(there, 1, 0, count_message, NULL);
    for (enum memory_kind kind = HEAP; kind <= ALLOCATED; kind++) {
        region = region_open(there, kind, 300 * KIB, here->ep);
        for (size_t i = 0; i < OPERATIONS * COUNT_OF(sizes); i++) {
            /* UCX 1.22 loses a short stream send that is denied immediate completion. */
            if (i % OPERATIONS == STREAM_SEND && !is_rucx()) {
                continue;
            }
            char *data = pattern_new(sizes[i / OPERATIONS], 1);
            body(i % OPERATIONS, data, sizes[i / OPERATIONS]);
            free(data);
        }
        region_close(region);
    }
}

static void complete_with_flags(enum operation operation, char *data, size_t size, uint32_t flags)
{
    struct outcome outcome;
    ucp_request_param_t param = record_send(&outcome);
    param.op_attr_mask = (param.op_attr_mask & ~UCP_OP_ATTR_FLAG_NO_IMM_CMPL) | flags;
    ucs_status_ptr_t request = start(operation, data, size, param);
    serve(operation, size);
    COMPLETE(request);
    CHECK_EQ(outcome.calls, request != NULL);
    CHECK(request == NULL || (outcome.request == request && outcome.status == UCS_OK));
    /* UCX lets a flush with nothing to do complete at once, whatever the flags. */
    CHECK(request != NULL || !(flags & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) || operation >= EP_FLUSH);
}

static void complete_each_way(enum operation operation, char *data, size_t size)
{
    complete_with_flags(operation, data, size, 0);
    complete_with_flags(operation, data, size, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    complete_with_flags(operation, data, size, UCP_OP_ATTR_FLAG_FAST_CMPL);
    complete_with_flags(operation, data, size, UCP_OP_ATTR_FLAG_MULTI_SEND);
}

PAIR_AND_LOOPBACK_CASE(EVERYTHING, a_callback_runs_once_if_there_is_a_request)
{
    for_each_operation(complete_each_way);
}

static size_t request_size(void)
{
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    CHECK_OK(ucp_context_query(here->context, &attr));
    return attr.request_size;
}

/* A request in memory of ours, which holds rubbish and has a guard on each side. */
static char *own_request_new(void)
{
    return guarded_new(GUARD + request_size()) + GUARD + request_size();
}

static void own_request_free(char *request)
{
    char *memory = request - request_size() - GUARD;
    CHECK(is_filler(memory, GUARD) && is_filler(request, GUARD));
    free(memory);
}

static void complete_in_own_request(enum operation operation, char *data, size_t size)
{
    char *own = own_request_new();
    for (int use = 0; use < 2; use++) {
        ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = own};
        ucs_status_ptr_t request = start(operation, data, size, param);
        CHECK(request == NULL || request == own);
        serve(operation, size);
        PROGRESS_UNTIL(!is_pending(request));
        CHECK(request == NULL || ucp_request_check_status(request) == UCS_OK);
    }
    own_request_free(own);
}

PAIR_CASE(EVERYTHING, the_caller_may_supply_the_request)
{
    for_each_operation(complete_in_own_request);
}

static void receive_in_own_request(size_t size)
{
    char *own = own_request_new(), *buffer = check_alloc(size);
    ucp_request_param_t *param = WITH(.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = own);
    ucp_tag_recv_info_t info;
    CHECK(ucp_tag_recv_nbx(there->worker, buffer, size, 1, EXACT, param) == own);
    ucp_request_cancel(there->worker, own);
    PROGRESS_UNTIL(ucp_request_check_status(own) == UCS_ERR_CANCELED);

    CHECK(ucp_tag_recv_nbx(there->worker, buffer, size, 1, EXACT, param) == own);
    CHECK_STATUS(ucp_tag_recv_request_test(own, &info), UCS_INPROGRESS);
    send_finish(send_start(here->ep, 1, size, 1));
    PROGRESS_UNTIL(ucp_tag_recv_request_test(own, &info) == UCS_OK);
    CHECK_EQ(info.length, size);
    CHECK_PATTERN(buffer, size, 1);
    own_request_free(own);
    free(buffer);
}

PAIR_CASE(TAG, the_caller_may_supply_the_request_of_a_receive)
{
    for_each_protocol(receive_in_own_request);
}

static void free_early(enum operation operation, char *data, size_t size)
{
    struct outcome outcome;
    forget(start(operation, data, size, record_send(&outcome)));
    unsigned calls = outcome.calls;
    serve(operation, size);
    CHECK_EQ(outcome.calls, calls);
}

PAIR_CASE(EVERYTHING, a_freed_request_goes_on_without_its_callback)
{
    for_each_operation(free_early);
    settle();
}

PAIR_CASE(TAG, a_freed_receive_still_takes_its_message)
{
    struct outcome outcome;
    ucp_request_param_t param = record_tag(&outcome);
    char buffer[8];
    forget(ucp_tag_recv_nbx(there->worker, buffer, 8, 1, EXACT, &param));
    send_finish(send_start(here->ep, 1, 8, 1));
    check_delivery(here->ep, there, 8);
    CHECK_PATTERN(buffer, 8, 1);
    CHECK_EQ(outcome.calls, 0);
}

PAIR_CASE(TAG, a_forced_immediate_send_is_complete_or_not_sent)
{
    enum { TRIES = 3000, SIZE = 8 };
    ucp_request_param_t *forced = WITH(.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL);
    static bool sent[TRIES];
    char data[SIZE];
    check_delivery(here->ep, there, 8);
    for (size_t i = 0; i < check_scale(TRIES, 300); i++) {
        pattern_fill(data, SIZE, i);
        ucs_status_ptr_t request = ucp_tag_send_nbx(here->ep, data, SIZE, i, forced);
        sent[i] = request == NULL;
        CHECK(sent[i] || UCS_PTR_STATUS(request) == UCS_ERR_NO_RESOURCE);
    }
    struct message last = send_start(here->ep, TRIES, SIZE, 0);
    for (size_t i = 0; i < TRIES; i++) {
        if (sent[i]) {
            receive_finish(receive_start(there, 0, ANY, SIZE), i, SIZE, i);
        }
    }
    receive_finish(receive_start(there, 0, ANY, SIZE), TRIES, SIZE, 0);
    send_finish(last);
}

PAIR_CASE(TAG, a_forced_immediate_receive_is_not_posted)
{
    only_on_rucx();
    char buffer[8];
    void *request = ucp_tag_recv_nbx(there->worker, buffer, 8, 1, EXACT,
                                     WITH(.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL));
    CHECK(UCS_PTR_IS_ERR(request));
    send_finish(send_start(here->ep, 1, 8, 1));
    receive_finish(receive_start(there, 1, EXACT, 8), 1, 8, 1);
}

static void receive_what_has_arrived(size_t size)
{
    struct message send = send_start(here->ep, 0x55, size, 1);
    await_unexpected(there, 0x55);
    struct outcome outcome;
    ucp_tag_recv_info_t info = {0};
    ucp_request_param_t param = record_tag(&outcome);
    param.op_attr_mask ^= UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.tag_info = &info;
    char *buffer = check_alloc(size + 1);
    ucs_status_ptr_t request = ucp_tag_recv_nbx(there->worker, buffer, size + 1, 0, ANY, &param);
    COMPLETE(request);
    CHECK_EQ(outcome.calls, request != NULL);
    CHECK_EQ(request == NULL ? info.sender_tag : outcome.tag, 0x55);
    CHECK_EQ(request == NULL ? info.length : outcome.length, size);
    CHECK_PATTERN(buffer, size, 1);
    send_finish(send);
    free(buffer);
}

PAIR_CASE(TAG, a_receive_reports_at_once_or_by_callback)
{
    for_each_protocol(receive_what_has_arrived);
}

/* Open MPI builds its own request in this space once, and reuses it. */
struct user_space {
    uint64_t mark;
    char bytes[200];
};
static const uint64_t INITIALISED = 0x1217;
static size_t initialised, cleaned;

static void initialise(void *request)
{
    ((struct user_space *)request)->mark = INITIALISED;
    initialised++;
}

static void clean(void *request)
{
    CHECK_EQ(((struct user_space *)request)->mark, INITIALISED);
    ((struct user_space *)request)->mark = 0;
    cleaned++;
}

CASE(requests_carry_the_space_that_the_context_asked_for)
{
    enum { COUNT = 300 };
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_REQUEST_SIZE |
                                         UCP_PARAM_FIELD_REQUEST_INIT |
                                         UCP_PARAM_FIELD_REQUEST_CLEANUP,
                           .features = TAG,
                           .request_size = sizeof(struct user_space),
                           .request_init = initialise,
                           .request_cleanup = clean};
    struct node *node = node_open_with(params, (ucp_worker_params_t){0});
    pair_join(node, node);
    struct user_space *requests[COUNT];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT; i++) {
            requests[i] = i % 2 ? ucp_tag_recv_nbx(node->worker, NULL, 0, i, EXACT, TRACKED)
                                : ucp_tag_send_sync_nbx(node->ep, NULL, 0, i + 1, TRACKED);
            CHECK_EQ((uintptr_t)requests[i] % sizeof(void *), 0);
            pattern_fill(requests[i]->bytes, sizeof(requests[i]->bytes), i);
        }
        for (size_t i = 0; i < COUNT; i++) {
            PROGRESS_UNTIL(!is_pending(requests[i]));
            CHECK_EQ(requests[i]->mark, INITIALISED);
            CHECK_PATTERN(requests[i]->bytes, sizeof(requests[i]->bytes), i);
            COMPLETE(requests[i]);
        }
    }
    pair_close();
    CHECK(initialised >= COUNT);
    CHECK_EQ(cleaned, initialised);
}

CASE(a_worker_may_be_told_to_ignore_leaked_requests)
{
    ucp_worker_params_t forgiving = {.field_mask = UCP_WORKER_PARAM_FIELD_FLAGS,
                                     .flags = UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK};
    struct node *node = node_open_with((ucp_params_t){.features = TAG}, forgiving);
    CHECK(is_pending(ucp_tag_recv_nbx(node->worker, NULL, 0, 1, EXACT, PLAIN)));
    capture_start();
    node_close(node);
    CHECK(strstr(capture_end(), "WARN") == NULL);
}
