#include "gpu.h"

enum { DATA_TAG = 0xda7a, AM_ID = 3 };

bool sends, receives;

static pid_t child;
static void *arrived;
static size_t arrivals;

static bool is_alone(void)
{
    return sends && receives;
}

static struct node *receiver(void)
{
    return is_alone() ? there : here;
}

static ucs_status_t on_message(UNUSED void *arg, UNUSED const void *header,
                               UNUSED size_t header_length, void *data, size_t length,
                               UNUSED const ucp_am_recv_param_t *param)
{
    arrivals++;
    arrived = data;
    return length > 0 ? UCS_INPROGRESS : UCS_OK;
}

static void listen_for_messages(void)
{
    node_listen_am(receiver(), AM_ID, UCP_AM_FLAG_PERSISTENT_DATA, on_message, NULL);
}

/* The driver does not survive a fork, so that comes first. */
static void run_forked(uint64_t features, bool with_context, void (*body)(void))
{
    child = forked_start();
    sends = child != 0;
    receives = !sends;
    gpu_load();
    if (with_context) {
        gpu_use(0);
    }
    forked_connect(features);
    listen_for_messages();
    body();
    forked_close();
    child == 0 ? exit(EXIT_SUCCESS) : check_join(child);
}

void between_processes(uint64_t features, void (*body)(void))
{
    run_forked(features, true, body);
}

void between_bare_processes(uint64_t features, void (*body)(void))
{
    run_forked(features, false, body);
}

void within_one_process(void (*body)(void))
{
    sends = receives = true;
    gpu_load();
    gpu_use(0);
    for (int workers = 2; workers > 0; workers--) {
        struct node *first = node_open(EVERYTHING);
        pair_join(first, workers == 2 ? node_open(EVERYTHING) : first);
        listen_for_messages();
        body();
        pair_close();
    }
}

void meet(void)
{
    if (!is_alone()) {
        channel_barrier();
    }
}

void skip_both(const char *reason)
{
    if (!is_alone()) {
        forked_close();
        child == 0 ? exit(EXIT_SUCCESS) : check_join(child);
    }
    check_skip(reason);
}

bool uses_transport(const char *name)
{
    const char *chosen = getenv("UCX_TLS");
    return chosen == NULL || strstr(chosen, name) != NULL;
}

struct region expose(struct buffer buffer, bool owns, bool named)
{
    if (!owns) {
        return region_take();
    }
    struct region region = {
        .owner = receiver(), .address = (uintptr_t)buffer.base, .size = buffer.size};
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 (named ? UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE : 0),
                                   .address = buffer.base,
                                   .length = buffer.size + GUARD,
                                   .memory_type = buffer_type(buffer)};
    CHECK_OK(ucp_mem_map(region.owner->context, &params, &region.memh));
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_MEM_TYPE};
    CHECK_OK(ucp_mem_query(region.memh, &attr));
    CHECK_EQ(attr.mem_type, buffer_type(buffer));
    if (is_alone()) {
        region.key = key_for(region.owner, region.memh, here->ep);
    } else {
        region_give(&region);
    }
    return region;
}

void withdraw(struct region region)
{
    if (region.key != NULL) {
        COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
        ucp_rkey_destroy(region.key);
    }
    meet();
    if (region.owner != NULL) {
        CHECK_OK(ucp_mem_unmap(region.owner->context, region.memh));
    }
}

static ucp_request_param_t about(struct buffer buffer, bool named)
{
    return (ucp_request_param_t){.op_attr_mask = named ? UCP_OP_ATTR_FIELD_MEMORY_TYPE : 0,
                                 .memory_type = buffer_type(buffer)};
}

static ucs_status_ptr_t start_send(enum operation operation, struct buffer from, bool named)
{
    ucp_request_param_t param = about(from, named);
    switch (operation) {
    case TAGGED:
        return ucp_tag_send_nbx(here->ep, from.base, from.size, DATA_TAG, &param);
    case SYNCHRONOUS:
        return ucp_tag_send_sync_nbx(here->ep, from.base, from.size, DATA_TAG, &param);
    case ACTIVE:
        return ucp_am_send_nbx(here->ep, AM_ID, NULL, 0, from.base, from.size, &param);
    default:
        return ucp_stream_send_nbx(here->ep, from.base, from.size, &param);
    }
}

static ucs_status_ptr_t start_receive(enum operation operation, struct buffer to, bool named)
{
    static size_t length, taken;
    ucp_request_param_t param = about(to, named);
    ucp_worker_h worker = receiver()->worker;
    switch (operation) {
    case ACTIVE:
        PROGRESS_UNTIL(arrivals > taken);
        taken++;
        return to.size > 0 ? ucp_am_recv_data_nbx(worker, arrived, to.base, to.size, &param) : NULL;
    case STREAMED:
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
        return to.size > 0 ? ucp_stream_recv_nbx(receiver()->ep, to.base, to.size, &length, &param)
                           : NULL;
    default:
        return ucp_tag_recv_nbx(worker, to.base, to.size, DATA_TAG, EXACT, &param);
    }
}

static void carry_message(enum operation operation, struct buffer from, struct buffer to,
                          bool named, bool receive_first)
{
    ucs_status_ptr_t send = NULL, receive = NULL;
    receive_first = receive_first && operation != ACTIVE;
    if (receives && receive_first) {
        receive = start_receive(operation, to, named);
    }
    meet();
    if (sends) {
        send = start_send(operation, from, named);
    }
    if (receives && !receive_first) {
        if (operation <= SYNCHRONOUS) {
            await_unexpected(receiver(), DATA_TAG);
        }
        receive = start_receive(operation, to, named);
    }
    COMPLETE(send);
    if (sends && from.size <= MIB) {
        /* The buffer is the sender's again, so a library that still reads it delivers rubbish. */
        buffer_wipe(from);
    }
    COMPLETE(receive);
}

static void carry_access(enum operation operation, struct buffer from, struct buffer to, bool named)
{
    bool is_put = operation == PUT;
    struct region far = expose(is_put ? to : from, is_put ? receives : sends, named);
    struct buffer near = is_put ? from : to;
    ucp_request_param_t param = about(near, named);
    if (far.key != NULL) {
        ucp_ep_h ep = here->ep;
        COMPLETE(is_put ? ucp_put_nbx(ep, near.base, near.size, far.address, far.key, &param)
                        : ucp_get_nbx(ep, near.base, near.size, far.address, far.key, &param));
    }
    withdraw(far);
}

void carry(enum operation operation, struct buffer from, struct buffer to, bool named)
{
    static uint64_t turns;
    uint64_t seed = check_random(&turns);
    if (getenv("RUCX_TEST_TRACE") != NULL) {
        printf("operation %d: %zu bytes from %d to %d\n", operation, to.size, from.place, to.place);
    }
    if (sends) {
        buffer_fill(from, seed);
    }
    if (receives) {
        buffer_wipe(to);
    }
    operation >= PUT ? carry_access(operation, from, to, named)
                     : carry_message(operation, from, to, named, seed % 2);
    if (receives) {
        buffer_check(to, seed);
    }
}

void carry_every_way(struct buffer buffer)
{
    const size_t sizes[] = {8, 20 * KIB + 1, buffer.size};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (enum operation operation = 0; operation < OPERATIONS; operation++) {
            struct buffer part = buffer_part(buffer, 0, sizes[i]);
            carry(operation, part, part, false);
        }
    }
}
