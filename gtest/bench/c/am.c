/* Active messages. The handler copies the data out, as a program that keeps it must. */
#include "bench.h"

enum { AM_ID = 1 };

/* The messages of a window that have arrived, and the transfers of those that need one. */
static unsigned arrived;
static ucs_status_ptr_t transfers[WINDOW];

static ucs_status_t on_message(void *arg, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    (void)header;
    struct side *side = arg;
    /* An acknowledgement is all header. */
    if (length != (header_length > 0 ? 0 : side->size)) {
        die("a message of %zu bytes arrived with %zu", side->size, length);
    }
    unsigned slot = arrived++;
    char *room = inbox_slot(side, slot);
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        transfers[slot] = ucp_am_recv_data_nbx(side->worker, data, room, length, &PLAIN);
        return UCS_INPROGRESS;
    }
    transfers[slot] = NULL;
    if (length > 0) {
        memcpy(room, data, length);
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

static ucs_status_ptr_t post_send(struct side *side, unsigned slot)
{
    return ucp_am_send_nbx(side->ep, AM_ID, NULL, 0, produce(side, slot), side->size, &PLAIN);
}

static void wait_for(struct side *side, unsigned count)
{
    while (arrived < count) {
        progress(side);
    }
    arrived = 0;
}

static void receive(struct side *side, unsigned count)
{
    wait_for(side, count);
    for (unsigned slot = 0; slot < count; slot++) {
        await(side, transfers[slot]);
        consume(side, slot);
    }
}

static void send_one(struct side *side)
{
    await(side, post_send(side, 0));
}

static void receive_one(struct side *side)
{
    receive(side, 1);
}

static void send_window(struct side *side)
{
    ucs_status_ptr_t sends[WINDOW];
    for (unsigned slot = 0; slot < side->window; slot++) {
        sends[slot] = post_send(side, slot);
    }
    for (unsigned slot = 0; slot < side->window; slot++) {
        await(side, sends[slot]);
    }
    wait_for(side, 1);
}

static void receive_window(struct side *side)
{
    receive(side, side->window);
    await(side, ucp_am_send_nbx(side->ep, AM_ID, "", 1, NULL, 0, &PLAIN));
}

static void stream(struct side *side, uint64_t rounds)
{
    while (rounds-- > 0) {
        side->rank == 0 ? send_window(side) : receive_window(side);
    }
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

const struct test am_bw = {.name = "am_bw",
                           .summary = "active messages in acknowledged windows",
                           .figure = BANDWIDTH,
                           .medium = UCP,
                           .features = UCP_FEATURE_AM,
                           .run = stream,
                           .open = install_handler};
