/* One rank: it keeps an endpoint to each slot, starts operations at a gentle pace, and rests. */
#include "soak.h"

#include <poll.h>

enum { TICK_MS = 3, MAX_OUTSTANDING_FOR_PEER = 12 };

/* Shared memory joins the first six, and TCP all the other pairs. */
static const struct {
    const char *transports, *max_unexpected;
    bool sleeps;
} HABITS[SLOTS] = {
    {"all", "inf", true},           {"all", "256k", false},     {"all", "inf", false},
    {"posix,sysv,tcp", "inf", true}, {"sysv,cma,tcp", "inf", true}, {"sysv,tcp", "256k", true},
    {"tcp", "inf", false},          {"tcp", "256k", true},
};

rank_id me;
struct peer peers[SLOTS];

bool went_well(ucs_status_t status, rank_id other, const char *what)
{
    if (status != UCS_OK && board->slots[SLOT_OF(other)].current == other && !board->is_over) {
        FAIL("rank %u: %s with the living rank %u: %s", me, what, other, ucs_status_string(status));
    }
    board->failed += status != UCS_OK;
    return status == UCS_OK;
}

static void copy_packed(char *room, const void *packed, size_t size)
{
    CHECK(size <= MAX_PACKED);
    memcpy(room, packed, size);
}

static void publish_card(void)
{
    struct card *card = &board->cards[SEAT_OF(me)];
    size_t size;
    void *packed = node_address(here, &size);
    copy_packed(card->address, packed, size);
    free(packed);
    for (enum memory_kind kind = HEAP; kind <= ALLOCATED; kind++) {
        struct region region = region_open(here, kind, 2 * SLOTS * sizeof(struct window), NULL);
        CHECK_OK(ucp_rkey_pack(here->context, region.memh, &packed, &size));
        copy_packed(card->regions[kind].key, packed, size);
        card->regions[kind].address = region.address;
        ucp_rkey_buffer_release(packed);
    }
    card->id = me;
}

static void on_failure(void *arg, UNUSED ucp_ep_h ep, ucs_status_t status)
{
    struct peer *peer = arg;
    CHECK(!went_well(status, peer->id, "the endpoint") && !peer->has_failed);
    peer->has_failed = true;
}

static void connect_to(struct peer *peer, rank_id id)
{
    const struct card *card = &board->cards[SEAT_OF(id)];
    if (card->id != id) {
        return;
    }
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .address = (const ucp_address_t *)card->address,
                              .err_mode = UCP_ERR_HANDLING_MODE_FAILOVER,
                              .err_handler = {on_failure, peer}};
    memset(peer, 0, offsetof(struct peer, stream_room));
    if (!went_well(ucp_ep_create(here->worker, &params, &peer->ep), id, "connecting")) {
        return;
    }
    peer->id = id;
    for (size_t kind = 0; kind < COUNT_OF(peer->keys); kind++) {
        CHECK_OK(ucp_ep_rkey_unpack(peer->ep, card->regions[kind].key, &peer->keys[kind]));
        peer->windows[kind] = card->regions[kind].address + SEAT_OF(me) * sizeof(struct window);
    }
    /* So the gauges count a connection to each peer, even to one that starts during a pause. */
    traffic_greet(peer);
}

/* The failure itself must end every operation, so nothing is closed before that. */
static void tend_endpoint(size_t slot)
{
    struct peer *peer = &peers[slot];
    if (peer->has_failed && traffic_outstanding(peer->id) == 0 && peer->stream_receive == NULL) {
        ucp_rkey_destroy(peer->keys[HEAP]);
        ucp_rkey_destroy(peer->keys[ALLOCATED]);
        COMPLETE(ucp_ep_close_nbx(peer->ep, WITH_FLAGS(UCP_EP_CLOSE_FLAG_FORCE)));
        peer->id = peer->has_failed = 0;
    }
    if (peer->id == 0 && slot != SLOT_OF(me)) {
        connect_to(peer, board->slots[slot].current);
    }
}

static void report(unsigned pause)
{
    struct slot *own = &board->slots[SLOT_OF(me)];
    for (size_t slot = 0; slot < SLOTS; slot++) {
        const struct peer *peer = &peers[slot];
        struct account *account = &own->accounts[slot];
        account->outstanding = traffic_outstanding(peer->id);
        for (enum kind kind = 0; kind < (enum kind)NUMBERED_KINDS; kind++) {
            account->sent[kind] = peer->sent[kind];
            account->received[kind] = traffic_received(peer->id, kind);
        }
        account->with = peer->id;
    }
    own->paused_for = pause;
    if (board->reading == pause && own->read_for != pause) {
        own->gauges[HEAP_BYTES] = check_heap_size();
        own->gauges[DESCRIPTORS] = check_open_descriptors();
        own->gauges[SHARED_MAPPINGS] = check_shared_mappings();
        own->read_for = pause;
    }
}

static void work_until(double end, uint64_t *random)
{
    for (double now; (now = check_now()) < end;) {
        unsigned events = ucp_worker_progress(here->worker);
        traffic_advance(random);
        struct pollfd wait = {.events = POLLIN};
        if (events > 0) {
            continue;
        } else if (!HABITS[SLOT_OF(me)].sleeps) {
            usleep(1000);
        } else if (ucp_worker_arm(here->worker) == UCS_OK) {
            CHECK_OK(ucp_worker_get_efd(here->worker, &wait.fd));
            poll(&wait, 1, (int)((end - now) * 1000) + 1);
        }
    }
}

void rank_run(rank_id id)
{
    uint64_t random = board->seed << 32 | (me = id);
    setenv("UCX_TLS", HABITS[SLOT_OF(me)].transports, true);
    setenv("UCX_MAX_UNEXPECTED", HABITS[SLOT_OF(me)].max_unexpected, true);
    setenv("UCX_KEEPALIVE_INTERVAL", "100ms", false);
    here = node_open(EVERYTHING | (HABITS[SLOT_OF(me)].sleeps ? WAKEUP : 0));
    traffic_open();
    publish_card();
    while (!board->is_over) {
        for (size_t slot = 0; slot < SLOTS; slot++) {
            tend_endpoint(slot);
        }
        unsigned pause = board->pause;
        struct peer *peer = &peers[check_random(&random) % SLOTS];
        for (uint64_t burst = 1 + check_random(&random) % 4; pause == 0 && burst > 0; burst--) {
            if (peer->id != 0 && !peer->has_failed &&
                traffic_outstanding(peer->id) < MAX_OUTSTANDING_FOR_PEER) {
                traffic_start(peer, &random);
            }
        }
        if (pause != 0) {
            report(pause);
        }
        work_until(check_now() + TICK_MS / 1000.0, &random);
    }
    ucp_worker_destroy(here->worker);
    exit(EXIT_SUCCESS);
}
