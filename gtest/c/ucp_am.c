/* Active messages. */
#include "fixture.h"

enum { ID = 3, MAX_ARRIVALS = 512, EAGER = UCP_AM_SEND_FLAG_EAGER, RNDV = UCP_AM_SEND_FLAG_RNDV };

/* What a handler was given. `data` is a copy, unless the library's own was kept. */
struct arrival {
    void *arg;
    char *header, *data;
    size_t header_size, size;
    uint64_t attributes;
    ucp_ep_h reply_ep;
    bool kept;
};

static struct arrival arrivals[MAX_ARRIVALS];
static size_t arrived, examined;
static bool keep_data;

static char *copy_of(const void *bytes, size_t size)
{
    char *copy = check_alloc(size);
    return size > 0 ? memcpy(copy, bytes, size) : copy;
}

static ucs_status_t record(void *arg, const void *header, size_t header_size, void *data,
                           size_t size, const ucp_am_recv_param_t *param)
{
    bool is_rendezvous = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    bool may_keep = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA;
    bool has_reply = param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP;
    bool kept = is_rendezvous || (may_keep && keep_data);
    CHECK(!(is_rendezvous && may_keep));
    CHECK(arrived - examined < MAX_ARRIVALS);
    arrivals[arrived++ % MAX_ARRIVALS] = (struct arrival){
        .arg = arg,
        .header = copy_of(header, header_size),
        .data = kept ? data : copy_of(data, size),
        .header_size = header_size,
        .size = size,
        .attributes = param->recv_attr,
        .reply_ep = has_reply ? param->reply_ep : NULL,
        .kept = kept,
    };
    return kept ? UCS_INPROGRESS : UCS_OK;
}

/* The header holds the pattern of `seed + 1`, and the data that of `seed`. */
static struct message am_start(ucp_ep_h ep, unsigned id, size_t header_size, size_t size,
                               uint32_t flags, uint64_t seed)
{
    char *data = check_alloc(size + header_size), *header = data + size;
    pattern_fill(data, size, seed);
    pattern_fill(header, header_size, seed + 1);
    void *request = ucp_am_send_nbx(ep, id, header, header_size, data, size, WITH_FLAGS(flags));
    return (struct message){request, data, size + header_size};
}

static struct arrival next_arrival(void)
{
    PROGRESS_UNTIL(arrived > examined);
    return arrivals[examined++ % MAX_ARRIVALS];
}

/* Checks an arrival at `node`, fetching its data if need be, and lets go of it. */
static void examine(const struct node *node, struct arrival arrival, size_t header_size,
                    size_t size, uint64_t seed)
{
    CHECK_EQ(arrival.header_size, header_size);
    CHECK_EQ(arrival.size, size);
    CHECK_PATTERN(arrival.header, header_size, seed + 1);
    free(arrival.header);
    if (arrival.attributes & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        struct outcome outcome;
        ucp_request_param_t param = record_length(&outcome);
        char *buffer = guarded_new(size);
        COMPLETE(ucp_am_recv_data_nbx(node->worker, arrival.data, buffer, size, &param));
        CHECK(outcome.calls == 1 && outcome.length == size);
        CHECK(is_filler(buffer + size, GUARD));
        arrival.data = buffer;
        arrival.kept = false;
    }
    CHECK_PATTERN(arrival.data, size, seed);
    arrival.kept ? ucp_am_data_release(node->worker, arrival.data) : free(arrival.data);
}

/* Returns the arrival, of which only the plain fields are still of use. */
static struct arrival deliver(size_t header_size, size_t size, uint32_t flags)
{
    struct message send = am_start(here->ep, ID, header_size, size, flags, size);
    struct arrival arrival = next_arrival();
    examine(there, arrival, header_size, size, size);
    send_finish(send);
    return arrival;
}

static void deliver_each_way(size_t size)
{
    CHECK(deliver(0, size, 0).arg == &arrived);
    CHECK(!(deliver(size % 41, size, EAGER).attributes & UCP_AM_RECV_ATTR_FLAG_RNDV));
    CHECK(size == 0 || deliver(24, size, RNDV).attributes & UCP_AM_RECV_ATTR_FLAG_RNDV);
}

PAIR_AND_LOOPBACK_CASE(AM, every_size)
{
    node_listen_am(there, ID, 0, record, &arrived);
    for_each_size(deliver_each_way);
}

PAIR_CASE(AM, every_header_size)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    CHECK_OK(ucp_worker_query(here->worker, &attr));
    CHECK(attr.max_am_header >= 256);
    node_listen_am(there, ID, 0, record, NULL);
    for (size_t header = attr.max_am_header; header > 0; header = header * 3 / 4) {
        deliver(header, 0, 0);
        deliver(header, 8, UCP_AM_SEND_FLAG_REPLY);
        deliver(header, 70 * KIB, EAGER | UCP_AM_SEND_FLAG_REPLY);
        deliver(header, 70 * KIB, RNDV | UCP_AM_SEND_FLAG_REPLY);
    }
}

PAIR_CASE(AM, each_id_has_its_own_handler)
{
    static unsigned ids[] = {0, 1, 31, 32, 255, 256, 4000, 65535};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        node_listen_am(there, ids[i], 0, record, NULL);
        node_listen_am(there, ids[i], 0, record, &ids[i]);
    }
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        send_finish(am_start(here->ep, ids[i], 4, 4, EAGER, i));
        struct arrival arrival = next_arrival();
        CHECK(arrival.arg == &ids[i]);
        examine(there, arrival, 4, 4, i);
    }
}

PAIR_CASE(AM, a_message_without_a_handler_is_dropped)
{
    node_listen_am(there, ID, 0, record, NULL);
    node_listen_am(there, ID + 1, 0, record, NULL);
    node_listen_am(there, ID + 1, 0, NULL, NULL);
    capture_start();
    send_finish(am_start(here->ep, ID + 1, 0, 8, EAGER, 0));
    send_finish(am_start(here->ep, ID + 1000, 0, 8, EAGER, 0));
    deliver(0, 100, 0);
    capture_end();
}

static void answer_through_reply_endpoint(size_t size)
{
    ucp_ep_h reply_ep = deliver(8, size, UCP_AM_SEND_FLAG_REPLY).reply_ep;
    CHECK(reply_ep != NULL);
    struct message answer = am_start(reply_ep, ID + 1, 8, size, 0, 9);
    examine(here, next_arrival(), 8, size, 9);
    send_finish(answer);
}

PAIR_AND_LOOPBACK_CASE(AM, the_reply_endpoint_leads_to_the_sender)
{
    node_listen_am(there, ID, 0, record, NULL);
    node_listen_am(here, ID + 1, 0, record, NULL);
    for_each_protocol(answer_through_reply_endpoint);
}

CASE(a_receiver_can_reply_without_having_connected)
{
    here = node_open(AM);
    there = node_open(AM);
    here->ep = node_connect(here, there);
    the_reply_endpoint_leads_to_the_sender();
    pair_close();
}

PAIR_CASE(AM, persistent_data_outlives_later_messages)
{
    enum { COUNT = 300 };
    struct arrival held[COUNT];
    size_t count = check_scale(COUNT, 40);
    uint64_t random = 1;
    keep_data = true;
    node_listen_am(there, ID, UCP_AM_FLAG_PERSISTENT_DATA, record, NULL);
    for (size_t i = 0; i < count; i++) {
        size_t size = 1 + random_size(&random, 100 * KIB);
        send_finish(am_start(here->ep, ID, 5, size, EAGER, i));
        held[i] = next_arrival();
        CHECK(held[i].kept && held[i].size == size);
    }
    for (size_t i = count; i-- > 0;) {
        examine(there, held[i], 5, held[i].size, i);
    }
}

static void unpack_persistent_data(size_t size)
{
    send_finish(am_start(here->ep, ID, 0, size, EAGER, 4));
    struct arrival arrival = next_arrival();
    char *buffer = guarded_new(size);
    size_t length = 0;
    void *request = ucp_am_recv_data_nbx(
        there->worker, arrival.data, buffer, size,
        WITH(.op_attr_mask = UCP_OP_ATTR_FIELD_RECV_INFO, .recv_info.length = &length));
    CHECK(request != NULL || length == size);
    COMPLETE(request);
    CHECK_PATTERN(buffer, size, 4);
    free(buffer);
    free(arrival.header);
}

PAIR_CASE(AM, persistent_data_can_be_received_like_a_rendezvous)
{
    keep_data = true;
    node_listen_am(there, ID, UCP_AM_FLAG_PERSISTENT_DATA, record, NULL);
    for_each_protocol(unpack_persistent_data);
}

PAIR_CASE(AM, rendezvous_data_waits_until_it_is_asked_for)
{
    enum { COUNT = 6 };
    struct message sends[COUNT];
    struct arrival offers[COUNT];
    node_listen_am(there, ID, 0, record, NULL);
    for (size_t i = 0; i < COUNT; i++) {
        sends[i] = am_start(here->ep, ID, 0, (size_t)100 << 2 * i, RNDV, i);
        offers[i] = next_arrival();
    }
    settle();
    for (size_t i = COUNT; i-- > 0;) {
        CHECK(is_pending(sends[i].request));
        examine(there, offers[i], 0, sends[i].size, i);
        send_finish(sends[i]);
    }
}

static ucs_status_t decline(void *arg, UNUSED const void *header, UNUSED size_t header_size,
                            UNUSED void *data, UNUSED size_t size,
                            UNUSED const ucp_am_recv_param_t *param)
{
    return *(ucs_status_t *)arg;
}

PAIR_CASE(AM, a_declined_rendezvous_completes_its_send)
{
    static ucs_status_t verdict = UCS_OK;
    node_listen_am(there, ID, 0, decline, &verdict);
    send_finish(am_start(here->ep, ID, 0, MIB, RNDV, 0));

    verdict = UCS_ERR_REJECTED;
    struct message refused = am_start(here->ep, ID, 0, MIB, RNDV, 0);
    CHECK_STATUS(finish(refused.request), UCS_ERR_REJECTED);
    free(refused.buffer);

    node_listen_am(there, ID, 0, record, NULL);
    struct message send = am_start(here->ep, ID, 0, MIB, RNDV, 0);
    struct arrival offer = next_arrival();
    ucp_am_data_release(there->worker, offer.data);
    free(offer.header);
    send_finish(send);
}

PAIR_AND_LOOPBACK_CASE(AM, queued_messages_arrive_in_order)
{
    enum { COUNT = 400 };
    struct message sends[COUNT];
    node_listen_am(there, ID, 0, record, NULL);
    for (size_t i = 0; i < COUNT; i++) {
        sends[i] = am_start(here->ep, ID, 0, i * 7 % 500, 0, i);
    }
    for (size_t i = 0; i < COUNT; i++) {
        examine(there, next_arrival(), 0, sends[i].size, i);
        send_finish(sends[i]);
    }
}

enum { ALIGNMENT = 256 };

static ucs_status_t check_alignment(void *arg, const void *header, size_t header_size, void *data,
                                    size_t size, const ucp_am_recv_param_t *param)
{
    CHECK_EQ((uintptr_t)data % ALIGNMENT, 0);
    return record(arg, header, header_size, data, size, param);
}

static void deliver_eagerly(size_t size)
{
    deliver(0, size, EAGER);
    deliver(13, size, EAGER | UCP_AM_SEND_FLAG_REPLY);
}

CASE(data_has_the_alignment_that_the_worker_asked_for)
{
    only_on_rucx();
    ucp_worker_params_t aligned = {.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT,
                                   .am_alignment = ALIGNMENT};
    pair_join(node_open(AM), node_open_with((ucp_params_t){.features = AM}, aligned));
    node_listen_am(there, ID, 0, check_alignment, NULL);
    for_each_protocol(deliver_eagerly);
    keep_data = true;
    node_listen_am(there, ID, UCP_AM_FLAG_PERSISTENT_DATA, check_alignment, NULL);
    for_each_protocol(deliver_eagerly);
    pair_close();
}

#if UCP_API_VERSION >= UCP_VERSION(1, 22)
PAIR_CASE(AM, a_copied_header_may_change_while_its_send_waits)
{
    enum { COUNT = 400, SIZE = 4000 };
    ucs_status_ptr_t sends[COUNT];
    char header[32], *data = pattern_new(SIZE, 0);
    node_listen_am(there, ID, 0, record, NULL);
    for (size_t i = 0; i < COUNT; i++) {
        uint32_t flags = UCP_AM_SEND_FLAG_COPY_HEADER | (i % 8 == 0 ? RNDV : EAGER);
        pattern_fill(header, sizeof(header), 1);
        sends[i] =
            ucp_am_send_nbx(here->ep, ID, header, sizeof(header), data, SIZE, WITH_FLAGS(flags));
        explicit_bzero(header, sizeof(header));
    }
    for (size_t i = 0; i < COUNT; i++) {
        examine(there, next_arrival(), sizeof(header), SIZE, 0);
        COMPLETE(sends[i]);
    }
    free(data);
}
#endif

static void swap_one(size_t size)
{
    struct message send = am_start(here->ep, ID, 16, size, 0, size);
    examine(here, next_arrival(), 16, size, size);
    send_finish(send);
    channel_barrier();
}

static void swap_each_protocol(void)
{
    node_listen_am(here, ID, 0, record, NULL);
    channel_barrier();
    for_each_protocol(swap_one);
}

CASE(two_processes_exchange_messages)
{
    forked_run(AM, swap_each_protocol, swap_each_protocol);
}
