/* Tagged messages. */
#include "bench.h"

enum { DATA_TAG = 1, ACK_TAG = 2 };

static ucs_status_ptr_t post_receive(struct side *side, unsigned slot)
{
    struct span room = span_of(side, inbox_slot(side, slot), false, slot);
    return ucp_tag_recv_nbx(side->worker, room.start, room.count, DATA_TAG, UINT64_MAX,
                            &side->typed);
}

static ucs_status_ptr_t post_send(struct side *side, unsigned slot)
{
    struct span data = span_of(side, produce(side, slot), true, slot);
    return ucp_tag_send_nbx(side->ep, data.start, data.count, DATA_TAG, &side->typed);
}

static void send_in_sync(struct side *side)
{
    struct span data = span_of(side, produce(side, 0), true, 0);
    await(side, ucp_tag_send_sync_nbx(side->ep, data.start, data.count, DATA_TAG, &side->typed));
}

static void send_one(struct side *side)
{
    await(side, post_send(side, 0));
}

static void receive_one(struct side *side)
{
    await(side, post_receive(side, 0));
    consume(side, 0);
}

static void ping_pong(struct side *side, uint64_t rounds)
{
    take_turns(side, rounds, send_one, receive_one);
}

static void ping_pong_in_sync(struct side *side, uint64_t rounds)
{
    take_turns(side, rounds, send_in_sync, receive_one);
}

static void send_windows(struct side *side, uint64_t rounds)
{
    ucs_status_ptr_t sends[WINDOW];
    for (uint64_t round = 0; round < rounds; round++) {
        for (unsigned slot = 0; slot < side->window; slot++) {
            sends[slot] = post_send(side, slot);
        }
        ucs_status_ptr_t ack = ucp_tag_recv_nbx(side->worker, NULL, 0, ACK_TAG, UINT64_MAX, &PLAIN);
        for (unsigned slot = 0; slot < side->window; slot++) {
            await(side, sends[slot]);
        }
        await(side, ack);
    }
}

static void receive_windows(struct side *side, uint64_t rounds)
{
    ucs_status_ptr_t receives[WINDOW];
    for (unsigned slot = 0; slot < side->window; slot++) {
        receives[slot] = post_receive(side, slot);
    }
    while (rounds-- > 0) {
        for (unsigned slot = 0; slot < side->window; slot++) {
            await(side, receives[slot]);
            consume(side, slot);
            receives[slot] = rounds > 0 ? post_receive(side, slot) : NULL;
        }
        await(side, ucp_tag_send_nbx(side->ep, NULL, 0, ACK_TAG, &PLAIN));
    }
}

static void stream(struct side *side, uint64_t rounds)
{
    side->rank == 0 ? send_windows(side, rounds) : receive_windows(side, rounds);
}

const struct test tag_lat = {.name = "tag_lat",
                             .summary = "half the round trip of a tagged message",
                             .figure = LATENCY,
                             .medium = UCP,
                             .features = UCP_FEATURE_TAG,
                             .run = ping_pong};

const struct test tag_sync_lat = {.name = "tag_sync_lat",
                                  .summary = "the same with synchronous sends",
                                  .figure = LATENCY,
                                  .medium = UCP,
                                  .features = UCP_FEATURE_TAG,
                                  .run = ping_pong_in_sync};

const struct test tag_rate = {.name = "tag_rate",
                              .summary = "tagged messages a second, in acknowledged windows of 32",
                              .figure = RATE,
                              .medium = UCP,
                              .features = UCP_FEATURE_TAG,
                              .run = stream};

const struct test tag_bw = {.name = "tag_bw",
                            .summary = "the same in bytes; large messages get a smaller window",
                            .figure = BANDWIDTH,
                            .medium = UCP,
                            .features = UCP_FEATURE_TAG,
                            .run = stream};
