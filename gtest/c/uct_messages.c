/* Active messages, pending requests, flush, progress and wake-up, on each transport. */
#include "transports.h"

#include <poll.h>

enum { ID = 7, MESSAGES = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY };

static size_t received, expected_length;

static ucs_status_t take_pattern(void *arg UNUSED, void *data, size_t length, unsigned flags UNUSED)
{
    CHECK_EQ(length, expected_length);
    CHECK_PATTERN(data, length, length);
    received++;
    return UCS_OK;
}

enum way { SHORT, SHORT_IOV, BCOPY, ZCOPY };

static ssize_t send_by(enum way way, uct_ep_h ep, uint8_t *data, size_t length)
{
    uint64_t header;
    memcpy(&header, data, 8);
    uct_iov_t whole = iov_of(data, length),
              parts[] = {iov_of(data, 8), iov_of(data + 8, length - 8)};
    switch (way) {
    case SHORT:
        return uct_ep_am_short(ep, ID, header, data + 8, length - 8);
    case SHORT_IOV:
        return uct_ep_am_short_iov(ep, ID, parts, 2);
    case BCOPY:
        return uct_ep_am_bcopy(ep, ID, pack_iov, &whole, 0);
    default:
        return uct_ep_am_zcopy(ep, ID, data, 8, &parts[1], 1, 0, NULL);
    }
}

static void send_each_way(struct pair *pair)
{
    const uct_iface_attr_t *attr = &pair->near->attr;
    size_t limits[] = {attr->cap.am.max_short, attr->cap.am.max_short, attr->cap.am.max_bcopy,
                       attr->cap.flags & UCT_IFACE_FLAG_AM_ZCOPY ? attr->cap.am.max_zcopy : 0};
    CHECK_OK(uct_iface_set_am_handler(pair->far->iface, ID, take_pattern, NULL, 0));
    for (enum way way = SHORT; way <= ZCOPY && limits[way] > 0; way++) {
        size_t lengths[] = {8, 9, limits[way] / 2, limits[way]};
        for (size_t i = 0; i < COUNT_OF(lengths); i++) {
            received = 0, expected_length = lengths[i];
            uint8_t *data = pattern_new(lengths[i], lengths[i]);
            ssize_t sent = WITH_ROOM(pair, send_by(way, pair->ep, data, lengths[i]));
            CHECK(way == BCOPY ? sent == (ssize_t)lengths[i] : sent >= 0);
            POLL_UNTIL(pair_progress(pair), received == 1);
            pair_flush(pair);
            free(data);
        }
    }
}

CASE(each_kind_of_message_arrives_whole_up_to_its_limit)
{
    on_each_transport(MESSAGES, send_each_way);
}

static ucs_status_t take_next(void *arg UNUSED, void *data, size_t length UNUSED,
                              unsigned flags UNUSED)
{
    CHECK_EQ(*(uint64_t *)data, received++);
    return UCS_OK;
}

/* Sends long messages, numbered from `*next`. */
static size_t pack_next(void *into, void *next)
{
    memset(into, 0, 4000);
    *(uint64_t *)into = (*(uint64_t *)next)++;
    return 4000;
}

struct retry {
    uct_pending_req_t request;
    uct_ep_h ep;
    uint64_t *next;
    unsigned left;
};

static ucs_status_t send_again(uct_pending_req_t *request)
{
    struct retry *retry = (struct retry *)request;
    ssize_t sent = uct_ep_am_bcopy(retry->ep, ID, pack_next, retry->next, 0);
    return sent < 0 ? (ucs_status_t)sent : --retry->left > 0 ? UCS_INPROGRESS : UCS_OK;
}

/* Returns false if the transport delivers at once, and so is never full. */
static bool fill(struct pair *pair, uint64_t *next)
{
    received = *next = 0;
    CHECK_OK(uct_iface_set_am_handler(pair->far->iface, ID, take_next, NULL, 0));
    CHECK(WITH_ROOM(pair, uct_ep_am_bcopy(pair->ep, ID, pack_next, next, 0)) > 0);
    POLL_UNTIL(pair_progress(pair), received == 1);
    while (uct_ep_am_bcopy(pair->ep, ID, pack_next, next, 0) > 0) {
        if (received > 1) {
            return false;
        }
    }
    return true;
}

static void count_purged(uct_pending_req_t *request, void *count)
{
    CHECK(request->func == send_again);
    ++*(unsigned *)count;
}

static void wait_in_line(struct pair *pair)
{
    uint64_t next;
    if (!fill(pair, &next)) {
        return;
    }
    uint64_t before = next;
    unsigned purged = 0;
    struct retry first = {{.func = send_again}, pair->ep, &next, 3}, second = first, third = first;
    CHECK_OK(uct_ep_pending_add(pair->ep, &third.request, 0));
    uct_ep_pending_purge(pair->ep, count_purged, &purged);
    CHECK_EQ(purged, 1);

    CHECK_OK(uct_ep_pending_add(pair->ep, &first.request, 0));
    CHECK_OK(uct_ep_pending_add(pair->ep, &second.request, 0));
    CHECK_STATUS(uct_ep_am_short(pair->ep, ID, 0, NULL, 0), UCS_ERR_NO_RESOURCE);
    POLL_UNTIL(pair_progress(pair), (CHECK(first.left == 0 || second.left == 3), second.left == 0));
    POLL_UNTIL(pair_progress(pair), received == before + 6);
    pair_flush(pair);
    CHECK_EQ(third.left, 3);
    CHECK_STATUS(uct_ep_pending_add(pair->ep, &third.request, 0), UCS_ERR_BUSY);
}

CASE(pending_requests_run_in_order_or_are_purged)
{
    on_each_transport(MESSAGES | UCT_IFACE_FLAG_PENDING, wait_in_line);
}

static unsigned completions;

static void count_completion(uct_completion_t *completion)
{
    CHECK_OK(completion->status);
    completions++;
}

static void flush_when_full(struct pair *pair)
{
    uint64_t next;
    fill(pair, &next);
    uct_completion_t completion = {count_completion, 1, UCS_OK};
    completions = 0;
    ucs_status_t status = WITH_ROOM(pair, uct_ep_flush(pair->ep, 0, &completion));
    CHECK(status == UCS_OK || status == UCS_INPROGRESS);
    POLL_UNTIL(pair_progress(pair), completions == (status == UCS_INPROGRESS));
    /* What is flushed needs no more of the sender. */
    POLL_UNTIL(uct_worker_progress(pair->far->worker), received == next);
    POLL_UNTIL(pair_progress(pair), uct_iface_flush(pair->near->iface, 0, NULL) == UCS_OK);
    CHECK_EQ(completion.count, status == UCS_OK);
}

CASE(a_flush_covers_all_that_was_sent)
{
    on_each_transport(MESSAGES, flush_when_full);
}

static void sleep_until_a_message(struct pair *pair)
{
    struct side *far = pair->far;
    struct pollfd waited = {.events = POLLIN};
    if (!(far->attr.cap.event_flags & UCT_IFACE_FLAG_EVENT_FD)) {
        return;
    }
    received = 0;
    CHECK_OK(uct_iface_set_am_handler(far->iface, ID, take_next, NULL, 0));
    CHECK_OK(uct_iface_event_fd_get(far->iface, &waited.fd));
    for (uint64_t round = 0; round < 3; round++) {
        POLL_UNTIL(pair_progress(pair), uct_iface_event_arm(far->iface, UCT_EVENT_RECV) == UCS_OK &&
                                            poll(&waited, 1, 0) == 0);
        CHECK_OK(WITH_ROOM(pair, uct_ep_am_short(pair->ep, ID, round, NULL, 0)));
        if (round > 0) {
            POLL_UNTIL(uct_worker_progress(pair->near->worker), poll(&waited, 1, 0) == 1);
        }
        POLL_UNTIL(pair_progress(pair), received == round + 1);
    }
}

CASE(an_armed_interface_wakes_for_a_message)
{
    on_each_transport(MESSAGES, sleep_until_a_message);
}

static unsigned count_call(void *calls)
{
    ++*(unsigned *)calls;
    return 1;
}

static void switch_progress(struct pair *pair)
{
    struct side *far = pair->far;
    unsigned calls = 0;
    uct_worker_cb_id_t id = UCS_CALLBACKQ_ID_NULL;
    uct_worker_progress_register_safe(far->worker, count_call, &calls, 0, &id);
    uct_worker_progress_register_safe(far->worker, count_call, &calls, 0, &id);
    POLL_UNTIL(uct_worker_progress(far->worker), calls > 0);
    calls = 0;
    CHECK(uct_worker_progress(far->worker) >= 1 && calls == 1);
    uct_worker_progress_unregister_safe(far->worker, &id);
    CHECK_EQ(id, UCS_CALLBACKQ_ID_NULL);

    received = 0;
    CHECK_OK(uct_iface_set_am_handler(far->iface, ID, take_next, NULL, 0));
    CHECK_OK(WITH_ROOM(pair, uct_ep_am_short(pair->ep, ID, 0, NULL, 0)));
    POLL_UNTIL(pair_progress(pair), received == 1);
    uct_iface_progress_disable(far->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    CHECK_OK(WITH_ROOM(pair, uct_ep_am_short(pair->ep, ID, 1, NULL, 0)));
    size_t before = received;
    for (int turn = 0; turn < 100; turn++) {
        pair_progress(pair);
    }
    CHECK(received == before && calls == 1);
    POLL_UNTIL(uct_iface_progress(far->iface), received == 2);
}

CASE(progress_runs_what_is_registered_and_enabled)
{
    on_each_transport(MESSAGES, switch_progress);
}

static void outlive_the_peer(struct pair *pair)
{
    uint64_t next;
    fill(pair, &next);
    side_close(pair->far);
    POLL_UNTIL((uct_ep_check(pair->ep, 0, NULL), pair_progress(pair)), pair->near->failures > 0);
    CHECK_EQ(pair->near->failures, 1);
}

CASE(the_error_handler_hears_of_a_peer_that_is_gone)
{
    only_on_rucx();
    on_each_transport(MESSAGES | UCT_IFACE_FLAG_EP_CHECK | UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE,
                      outlive_the_peer);
}
