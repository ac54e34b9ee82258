/* Active messages. The handler copies the data out, as a program that keeps it must. */
#include "bench.h"

enum { AM_ID = 1 };

static bool arrived;
static ucs_status_ptr_t transfer;

static ucs_status_t on_message(void *arg, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    (void)header, (void)header_length;
    struct side *side = arg;
    if (length != side->size) {
        die("a message of %zu bytes arrived with %zu", side->size, length);
    }
    arrived = true;
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        transfer = ucp_am_recv_data_nbx(side->worker, data, side->inbox, length, &PLAIN);
        return UCS_INPROGRESS;
    }
    transfer = NULL;
    if (length > 0) {
        memcpy(side->inbox, data, length);
    }
    return UCS_OK;
}

static void install_handler(struct side *side)
{
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = AM_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = side};
    require_ok(ucp_worker_set_am_recv_handler(side->worker, &handler), "installing the handler");
}

static void send_one(struct side *side)
{
    await(side, ucp_am_send_nbx(side->ep, AM_ID, NULL, 0, produce(side, 0), side->size, &PLAIN));
}

static void receive_one(struct side *side)
{
    while (!arrived) {
        progress(side);
    }
    arrived = false;
    await(side, transfer);
    consume(side, 0);
}

static void ping_pong(struct side *side, uint64_t rounds)
{
    take_turns(side, rounds, send_one, receive_one);
}

const struct test am_lat = {.name = "am_lat",
                            .summary = "half the round trip of an active message",
                            .figure = LATENCY,
                            .medium = UCP,
                            .features = UCP_FEATURE_AM,
                            .run = ping_pong,
                            .open = install_handler};
