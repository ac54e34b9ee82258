/* What the machine does without any library. */
#include "bench.h"

#include <errno.h>
#include <sys/socket.h>

static uint64_t strokes;

static void hit_ball(struct side *side)
{
    strokes++;
    atomic_store_explicit(&side->meeting->ball[side->rank].value, strokes, memory_order_release);
}

static void watch_ball(struct side *side)
{
    uint64_t expected = strokes + side->rank;
    _Atomic uint64_t *ball = &side->meeting->ball[!side->rank].value;
    while (atomic_load_explicit(ball, memory_order_acquire) != expected) {
        relax(side);
    }
}

static void line_ping_pong(struct side *side, uint64_t rounds)
{
    take_turns(side, rounds, hit_ball, watch_ball);
}

static void copy(struct side *side, uint64_t rounds)
{
    /* Called through a volatile pointer, so that the compiler keeps every copy. */
    void *(*volatile copy_bytes)(void *, const void *, size_t) = memcpy;
    for (uint64_t i = 0; side->rank == 0 && i < rounds * side->window; i++) {
        copy_bytes(side->inbox, produce(side, 0), side->size);
        consume(side, 0);
    }
}

static void send_all(struct side *side, const char *bytes, size_t size)
{
    for (ssize_t count; size > 0; bytes += count, size -= count) {
        count = send(side->socket, bytes, size, MSG_NOSIGNAL);
        require(count > 0, "send");
    }
}

static void receive_all(struct side *side, char *bytes, size_t size, int flags)
{
    while (size > 0) {
        ssize_t count = recv(side->socket, bytes, size, flags);
        if (count > 0) {
            bytes += count;
            size -= count;
        } else {
            require(count < 0 && errno == EAGAIN, "recv");
            relax(side);
        }
    }
}

static void send_one(struct side *side)
{
    send_all(side, produce(side, 0), side->size);
}

static void poll_for_one(struct side *side)
{
    receive_all(side, side->inbox, side->size, MSG_DONTWAIT);
    consume(side, 0);
}

static void socket_ping_pong(struct side *side, uint64_t rounds)
{
    take_turns(side, rounds, send_one, poll_for_one);
}

static void socket_stream(struct side *side, uint64_t rounds)
{
    for (uint64_t i = 0; i < rounds * side->window; i++) {
        side->rank == 0 ? send_one(side) : poll_for_one(side);
    }
    char done = 0;
    side->rank == 0 ? receive_all(side, &done, 1, 0) : send_all(side, &done, 1);
}

const struct test line_lat = {.name = "line_lat",
                              .summary = "half the round trip of a cache line, at any size",
                              .figure = LATENCY,
                              .medium = MEMORY,
                              .run = line_ping_pong};

const struct test memcpy_bw = {.name = "memcpy_bw",
                               .summary = "memcpy on one core",
                               .figure = BANDWIDTH,
                               .medium = MEMORY,
                               .run = copy};

const struct test socket_lat = {.name = "socket_lat",
                                .summary = "half the round trip on a polled loopback TCP socket",
                                .figure = LATENCY,
                                .medium = SOCKET,
                                .run = socket_ping_pong};

const struct test socket_bw = {.name = "socket_bw",
                               .summary = "a stream on the same socket",
                               .figure = BANDWIDTH,
                               .medium = SOCKET,
                               .run = socket_stream};
