/* Matching by exact tag, in no order, among as many waiting receives or messages as the size says.
 * Each message is one word: its own tag. */
#include "bench.h"

static const uint64_t PING = UINT64_MAX;

static struct waiting {
    ucs_status_ptr_t request;
    uint64_t word;
} *waiting;
/* Both sides draw the same tags, for each direction. */
static uint64_t send_seed, receive_seed;

static uint64_t draw(const struct side *side, uint64_t *seed)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (*seed >> 32) * side->size >> 32;
}

static void send_word(struct side *side, uint64_t tag)
{
    await(side, ucp_tag_send_nbx(side->ep, &tag, sizeof(tag), tag, &PLAIN));
}

static ucs_status_ptr_t post(struct side *side, uint64_t tag, uint64_t *word)
{
    *word = ~tag;
    return ucp_tag_recv_nbx(side->worker, word, sizeof(*word), tag, UINT64_MAX, &PLAIN);
}

static void verify(uint64_t word, uint64_t tag)
{
    if (word != tag) {
        die("the receive for tag %lu got the message with %lu", tag, word);
    }
}

static void receive_word(struct side *side, uint64_t tag)
{
    uint64_t word;
    await(side, post(side, tag, &word));
    verify(word, tag);
}

static void send_all(struct side *side)
{
    for (uint64_t tag = 0; tag < side->size; tag++) {
        send_word(side, tag);
    }
    send_word(side, PING);
    receive_word(side, PING);
}

static void post_all(struct side *side)
{
    require(side->size > 0 && (waiting = calloc(side->size, sizeof(*waiting))), "calloc");
    for (uint64_t tag = 0; tag < side->size; tag++) {
        waiting[tag].request = post(side, tag, &waiting[tag].word);
    }
}

static void finish_posted(struct side *side)
{
    send_all(side);
    for (uint64_t tag = 0; tag < side->size; tag++) {
        await(side, waiting[tag].request);
    }
    free(waiting);
}

static void send_any(struct side *side)
{
    send_word(side, draw(side, &send_seed));
}

static void finish_and_repost(struct side *side)
{
    uint64_t tag = draw(side, &receive_seed);
    await(side, waiting[tag].request);
    verify(waiting[tag].word, tag);
    waiting[tag].request = post(side, tag, &waiting[tag].word);
}

static void posted_ping_pong(struct side *side, uint64_t rounds)
{
    take_turns(side, rounds, send_any, finish_and_repost);
}

static void take_all(struct side *side)
{
    for (uint64_t tag = 0; tag < side->size; tag++) {
        receive_word(side, tag);
    }
}

static void refill_and_ping(struct side *side)
{
    send_any(side);
    send_word(side, PING);
}

static void take_oldest_of_tag(struct side *side)
{
    receive_word(side, PING);
    receive_word(side, draw(side, &receive_seed));
}

static void unexpected_ping_pong(struct side *side, uint64_t rounds)
{
    take_turns(side, rounds, refill_and_ping, take_oldest_of_tag);
}

const struct test match_posted = {.name = "match_posted",
                                  .summary = "8-byte latency among SIZE posted receives",
                                  .figure = LATENCY,
                                  .medium = UCP,
                                  .features = UCP_FEATURE_TAG,
                                  .run = posted_ping_pong,
                                  .open = post_all,
                                  .close = finish_posted};

const struct test match_unexpected = {.name = "match_unexpected",
                                      .summary = "the same with one of SIZE unexpected messages",
                                      .figure = LATENCY,
                                      .medium = UCP,
                                      .features = UCP_FEATURE_TAG,
                                      .run = unexpected_ping_pong,
                                      .open = send_all,
                                      .close = take_all};
