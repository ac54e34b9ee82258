/* A rank's operations. A message's size and bytes follow from its ends, its kind and its number. */
#include "soak.h"

enum { MAX_OPERATIONS = 512, MAX_MESSAGE = 2 * MIB };

#define TAG_OF(from, number) ((uint64_t)(number) << 32 | (from))
#define SLOT_MASK ((uint64_t)SLOTS - 1)

enum step { SEND, FETCH_DATA, PUT, FLUSH, GET, POST_ADD, FETCH_ADD };

static struct operation {
    /* Zero in a free place. */
    rank_id other;
    enum kind kind;
    enum step step;
    ucs_status_ptr_t request;
    char *buffer;
    size_t size;
    uint64_t seed, operand, old;
    enum memory_kind region;
} operations[MAX_OPERATIONS];

/* The next number of each kind, from the last rank in each seat. */
static struct {
    rank_id from;
    uint64_t next[NUMBERED_KINDS];
} inboxes[2 * SLOTS];

/* One receive for each slot, whichever rank has it. */
static struct {
    ucs_status_ptr_t request;
    char room[MAX_MESSAGE];
} receives[SLOTS];

struct header {
    uint64_t from, number;
};

static uint64_t seed_of(rank_id from, rank_id to, enum kind kind, uint64_t number)
{
    return (((board->seed * 65521 + from) * 65521 + to) * KINDS + kind) * 1000003 + number;
}

static size_t size_of(enum kind kind, uint64_t seed)
{
    bool is_large = kind != STREAMED && kind != PUT_AND_GET && check_random(&seed) % 16 == 0;
    return 1 + random_size(&seed, (is_large ? MAX_MESSAGE : WINDOW) - 1);
}

static struct operation *operation_new(rank_id other, enum kind kind, enum step step, uint64_t seed)
{
    struct operation *operation = operations;
    while (operation->other != 0) {
        CHECK(++operation < operations + MAX_OPERATIONS);
    }
    size_t size = kind == ATOMIC ? 0 : size_of(kind, seed);
    *operation =
        (struct operation){.other = other, .kind = kind, .step = step, .size = size, .seed = seed};
    operation->buffer = step == FETCH_DATA ? check_alloc(size) : pattern_new(size, seed);
    return operation;
}

unsigned traffic_outstanding(rank_id other)
{
    unsigned count = 0;
    for (size_t i = 0; other != 0 && i < MAX_OPERATIONS; i++) {
        count += operations[i].other == other;
    }
    return count;
}

uint64_t traffic_received(rank_id from, enum kind kind)
{
    if (kind == STREAMED) {
        return peers[SLOT_OF(from)].stream_received;
    }
    return inboxes[SEAT_OF(from)].from == from ? inboxes[SEAT_OF(from)].next[kind] : 0;
}

/* Even a rank that is killed may leave no hole, and no double. Returns the message's seed. */
static uint64_t count_in(rank_id from, enum kind kind, uint64_t number)
{
    __auto_type inbox = &inboxes[SEAT_OF(from)];
    if (inbox->from < from) {
        *inbox = (__typeof__(*inbox)){.from = from};
    }
    if (inbox->from != from || number != inbox->next[kind]++) {
        FAIL("rank %u: message %llu of kind %d from rank %u is out of order", me,
             (unsigned long long)number, kind, from);
    }
    return seed_of(from, me, kind, number);
}

static ucs_status_t on_message(UNUSED void *arg, const void *bytes, size_t header_size, void *data,
                               size_t size, const ucp_am_recv_param_t *param)
{
    struct header header;
    CHECK_EQ(header_size, sizeof(header));
    memcpy(&header, bytes, sizeof(header));
    uint64_t seed = count_in(header.from, ACTIVE, header.number);
    CHECK_EQ(size, size_of(ACTIVE, seed));
    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        CHECK_PATTERN(data, size, seed);
        return UCS_OK;
    }
    struct operation *fetch = operation_new(header.from, ACTIVE, FETCH_DATA, seed);
    fetch->request = ucp_am_recv_data_nbx(here->worker, data, fetch->buffer, size, PLAIN);
    return UCS_INPROGRESS;
}

void traffic_open(void)
{
    node_listen_am(here, 1, 0, on_message, NULL);
}

static void send_message(struct peer *peer, enum kind kind)
{
    enum kind numbering = kind == SYNCHRONOUS ? TAGGED : kind;
    struct header header = {me, peer->sent[numbering]++};
    struct operation *send =
        operation_new(peer->id, kind, SEND, seed_of(me, peer->id, numbering, header.number));
    ucp_tag_t tag = TAG_OF(me, header.number);
    void *data = send->buffer;
    size_t size = send->size;
    send->request = kind == TAGGED        ? ucp_tag_send_nbx(peer->ep, data, size, tag, PLAIN)
                    : kind == SYNCHRONOUS ? ucp_tag_send_sync_nbx(peer->ep, data, size, tag, PLAIN)
                    : kind == STREAMED
                        ? ucp_stream_send_nbx(peer->ep, data, size, PLAIN)
                        : ucp_am_send_nbx(peer->ep, 1, &header, sizeof(header), data, size, PLAIN);
}

void traffic_greet(struct peer *peer)
{
    send_message(peer, TAGGED);
}

static void access_window(struct operation *operation, enum step step)
{
    struct peer *peer = &peers[SLOT_OF(operation->other)];
    ucp_rkey_h key = peer->keys[operation->region];
    uint64_t counter = peer->windows[operation->region];
    uint64_t bytes = counter + offsetof(struct window, bytes);
    switch (operation->step = step) {
    case PUT:
        operation->request =
            ucp_put_nbx(peer->ep, operation->buffer, operation->size, bytes, key, PLAIN);
        break;
    case FLUSH:
        operation->request = ucp_ep_flush_nbx(peer->ep, PLAIN);
        break;
    case GET:
        memset(operation->buffer, 0, operation->size);
        operation->request =
            ucp_get_nbx(peer->ep, operation->buffer, operation->size, bytes, key, PLAIN);
        break;
    default:
        operation->request = atomic_start(peer->ep, UCP_ATOMIC_OP_ADD, &operation->operand, 8,
                                          counter, key, step == FETCH_ADD ? &operation->old : NULL);
    }
}

void traffic_start(struct peer *peer, uint64_t *random)
{
    enum kind kind = check_random(random) % KINDS;
    if (kind < PUT_AND_GET) {
        send_message(peer, kind);
    } else if (!peer->is_accessing) {
        peer->is_accessing = true;
        struct operation *access = operation_new(peer->id, kind, PUT, check_random(random));
        access->region = check_random(random) % 2;
        access->operand = 1 + check_random(random) % 1000;
        access_window(access, kind == ATOMIC ? POST_ADD : PUT);
    }
}

/* A put is flushed and read back. An add is posted, flushed, and made again with a fetch. */
static bool take_next_step(struct operation *operation)
{
    uint64_t *counter = &peers[SLOT_OF(operation->other)].counters[operation->region];
    switch (operation->step) {
    case PUT:
    case POST_ADD:
        access_window(operation, FLUSH);
        return true;
    case FLUSH:
        access_window(operation, operation->kind == ATOMIC ? FETCH_ADD : GET);
        return true;
    case FETCH_ADD:
        /* The first fetch finds what earlier ranks in this seat have left. */
        CHECK(*counter == 0 || operation->old == *counter + operation->operand);
        *counter = operation->old + operation->operand;
        return false;
    case SEND:
        return false;
    default:
        CHECK_PATTERN(operation->buffer, operation->size, operation->seed);
        return false;
    }
}

static void advance_operation(struct operation *operation)
{
    while (operation->other != 0 && !is_pending(operation->request)) {
        bool is_well = went_well(finish(operation->request), operation->other, "an operation");
        if (!is_well || !take_next_step(operation)) {
            board->completed[operation->kind] += is_well;
            if (operation->kind >= PUT_AND_GET) {
                peers[SLOT_OF(operation->other)].is_accessing = false;
            }
            explicit_bzero(operation->buffer, operation->size);
            free(operation->buffer);
            operation->other = 0;
        }
    }
}

static void advance_tagged(size_t slot, bool may_post)
{
    __auto_type receive = &receives[slot];
    if (receive->request != NULL && !is_pending(receive->request)) {
        ucp_tag_recv_info_t info;
        ucs_status_t status = ucp_tag_recv_request_test(receive->request, &info);
        rank_id from = (rank_id)info.sender_tag;
        uint64_t seed = count_in(from, TAGGED, info.sender_tag >> 32);
        CHECK_EQ(info.length, size_of(TAGGED, seed));
        if (went_well(status, from, "a tagged receive")) {
            CHECK_PATTERN(receive->room, info.length, seed);
        }
        ucp_request_free(receive->request);
        receive->request = NULL;
    }
    if (receive->request == NULL && may_post) {
        receive->request =
            ucp_tag_recv_nbx(here->worker, receive->room, MAX_MESSAGE, slot, SLOT_MASK, TRACKED);
        CHECK(UCS_PTR_IS_PTR(receive->request));
    }
}

static void advance_stream(struct peer *peer, bool may_post)
{
    static size_t length;
    uint64_t seed = seed_of(peer->id, me, STREAMED, peer->stream_received);
    if (peer->stream_receive != NULL && !is_pending(peer->stream_receive)) {
        if (went_well(finish(peer->stream_receive), peer->id, "a stream receive")) {
            CHECK_PATTERN(peer->stream_room, size_of(STREAMED, seed), seed);
            peer->stream_received++;
        }
        peer->stream_receive = NULL;
    } else if (peer->stream_receive == NULL && peer->id != 0 && !peer->has_failed && may_post) {
        ucp_request_param_t whole = *WITH_FLAGS(UCP_STREAM_RECV_FLAG_WAITALL);
        whole.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        peer->stream_receive = ucp_stream_recv_nbx(peer->ep, peer->stream_room,
                                                   size_of(STREAMED, seed), &length, &whole);
        CHECK(peer->stream_receive != NULL);
    }
}

/* Receives are posted after a random delay, so that some messages are expected and some are not. */
void traffic_advance(uint64_t *random)
{
    for (size_t i = 0; i < MAX_OPERATIONS; i++) {
        advance_operation(&operations[i]);
    }
    for (size_t slot = 0; slot < SLOTS; slot++) {
        advance_tagged(slot, check_random(random) % 4 == 0);
        advance_stream(&peers[slot], check_random(random) % 4 == 0);
    }
}
