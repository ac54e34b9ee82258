/* Byte streams. */
#include "bench.h"

static void send_one(struct side *side)
{
    await(side, ucp_stream_send_nbx(side->ep, produce(side, 0), side->size, &PLAIN));
}

static void receive_one(struct side *side)
{
    static const ucp_request_param_t ALL = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                            .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    size_t length;
    await(side, ucp_stream_recv_nbx(side->ep, side->inbox, side->size, &length, &ALL));
    consume(side, 0);
}

static void ping_pong(struct side *side, uint64_t rounds)
{
    take_turns(side, rounds, send_one, receive_one);
}

const struct test stream_lat = {.name = "stream_lat",
                                .summary = "half the round trip of as many bytes of a stream",
                                .figure = LATENCY,
                                .medium = UCP,
                                .features = UCP_FEATURE_STREAM,
                                .run = ping_pong};
