/* The life of endpoints, workers and contexts. */
#include "fixture.h"

#include <fcntl.h>

#define FORCE WITH_FLAGS(UCP_EP_CLOSE_FLAG_FORCE)

static void send_and_close_at_once(size_t size)
{
    ucp_ep_h ep = node_connect(here, there);
    struct message receive = receive_start(there, 1, EXACT, size);
    struct message send = send_start(ep, 1, size, 1);
    /* Only eager data is sure to be covered by the flush of a close. */
    if (size > 200) {
        PROGRESS_UNTIL(!is_pending(send.request));
    }
    COMPLETE(ucp_ep_close_nbx(ep, PLAIN));
    send_finish(send);
    receive_finish(receive, 1, size, 1);
}

PAIR_AND_LOOPBACK_CASE(TAG, an_endpoint_can_be_opened_used_and_closed_at_once)
{
    for_each_protocol(send_and_close_at_once);
    COMPLETE(ucp_ep_close_nbx(node_connect(here, there), PLAIN));
    check_delivery(here->ep, there, 100);
}

PAIR_CASE(TAG, closing_first_sends_what_is_queued)
{
    enum { COUNT = 2000 };
    static struct message sends[COUNT];
    size_t count = check_scale(COUNT, 200);
    for (size_t i = 0; i < count; i++) {
        sends[i] = send_start(here->ep, i, 100, i);
    }
    node_hang_up(here);
    for (size_t i = 0; i < count; i++) {
        CHECK(!is_pending(sends[i].request));
        send_finish(sends[i]);
        receive_finish(receive_start(there, 0, ANY, 100), i, 100, i);
    }
}

PAIR_CASE(TAG, closing_one_direction_leaves_the_other)
{
    check_delivery(here->ep, there, 8);
    check_delivery(there->ep, here, 8);
    node_hang_up(here);
    settle();
    check_delivery(there->ep, here, 8);
    check_delivery(there->ep, here, MIB);
    here->ep = node_connect(here, there);
    check_delivery(here->ep, there, MIB);
}

CASE(a_receiver_needs_no_endpoint)
{
    here = node_open(TAG);
    there = node_open(TAG);
    here->ep = node_connect(here, there);
    check_delivery(here->ep, there, MIB);
    ucs_status_ptr_t send = ucp_tag_send_sync_nbx(here->ep, NULL, 0, 1, PLAIN);
    receive_finish(receive_start(there, 1, EXACT, 0), 1, 0, 0);
    COMPLETE(send);
    pair_close();
}

PAIR_CASE(TAG, many_endpoints_lead_to_one_worker)
{
    enum { COUNT = 40 };
    ucp_ep_h eps[COUNT];
    ucs_status_ptr_t closings[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        eps[i] = node_connect(here, there);
    }
    for (size_t i = 0; i < 2 * COUNT; i++) {
        check_delivery(eps[i * 7 % COUNT], there, i * 500);
    }
    for (size_t i = 0; i < COUNT; i++) {
        closings[i] = ucp_ep_close_nbx(eps[i], PLAIN);
    }
    for (size_t i = 0; i < COUNT; i++) {
        COMPLETE(closings[i]);
    }
}

/* Everyone connects and sends before anyone calls progress, so each pair connects at once. */
CASE(workers_connect_all_to_all)
{
    enum { RANKS = 6 };
    struct node *ranks[RANKS];
    ucp_ep_h eps[RANKS * RANKS];
    struct message sends[RANKS * RANKS];
    for (size_t rank = 0; rank < RANKS; rank++) {
        ranks[rank] = node_open(TAG);
    }
    for (size_t i = 0; i < RANKS * RANKS; i++) {
        eps[i] = node_connect(ranks[i / RANKS], ranks[i % RANKS]);
        sends[i] = send_start(eps[i], i, i * i * 50, i);
    }
    for (size_t i = 0; i < RANKS * RANKS; i++) {
        receive_finish(receive_start(ranks[i % RANKS], i, EXACT, sends[i].size), i, sends[i].size,
                       i);
        send_finish(sends[i]);
    }
    for (size_t i = 0; i < RANKS * RANKS; i++) {
        COMPLETE(ucp_ep_close_nbx(eps[i], PLAIN));
    }
    for (size_t rank = 0; rank < RANKS; rank++) {
        node_close(ranks[rank]);
    }
}

PAIR_CASE(TAG, workers_of_one_context_keep_their_messages_apart)
{
    struct node sibling = {.context = there->context};
    CHECK_OK(ucp_worker_create(sibling.context, &(ucp_worker_params_t){0}, &sibling.worker));
    ucp_ep_h ep = node_connect(here, &sibling);
    struct message for_there = receive_start(there, 1, EXACT, 8);
    struct message for_sibling = receive_start(&sibling, 1, EXACT, 8);
    struct message send = send_start(ep, 1, 8, 1);
    POLL_UNTIL(progress_all() + ucp_worker_progress(sibling.worker),
               !is_pending(for_sibling.request));
    send_finish(send);
    receive_finish(for_sibling, 1, 8, 1);
    send_finish(send_start(here->ep, 1, 8, 2));
    receive_finish(for_there, 1, 8, 2);

    ucs_status_ptr_t closing = ucp_ep_close_nbx(ep, PLAIN);
    POLL_UNTIL(progress_all() + ucp_worker_progress(sibling.worker), !is_pending(closing));
    COMPLETE(closing);
    ucp_worker_destroy(sibling.worker);
}

CASE(without_loopback_an_endpoint_joins_the_next_one)
{
    struct node *node = node_open(STREAM);
    void *address = node_address(node, NULL);
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_FLAGS,
                              .flags = UCP_EP_PARAMS_FLAGS_NO_LOOPBACK};
    ucp_ep_h first = node_connect_with(node, address, params);
    ucp_ep_h second = node_connect_with(node, address, params);
    char byte;
    size_t length;
    COMPLETE(ucp_stream_send_nbx(first, "1", 1, PLAIN));
    COMPLETE(ucp_stream_send_nbx(second, "2", 1, PLAIN));
    COMPLETE(ucp_stream_recv_nbx(first, &byte, 1, &length, PLAIN));
    CHECK_EQ(byte, '2');
    COMPLETE(ucp_stream_recv_nbx(second, &byte, 1, &length, PLAIN));
    CHECK_EQ(byte, '1');
    COMPLETE(ucp_ep_close_nbx(first, PLAIN));
    COMPLETE(ucp_ep_close_nbx(second, PLAIN));
    free(address);
    node_close(node);
}

CASE(a_forced_close_ends_sends_that_wait_for_the_peer)
{
    allow_tcp();
    here = node_open(TAG);
    there = node_open(TAG);
    void *address = node_address(there, NULL);
    struct outcome failure;
    ucp_ep_h ep = node_connect_with(here, address, watching((ucp_ep_params_t){0}, &failure));
    check_delivery(ep, there, 8);
    char *data = pattern_new(MIB, 1);
    ucs_status_ptr_t small = ucp_tag_send_sync_nbx(ep, data, 8, 1, PLAIN);
    ucs_status_ptr_t large = ucp_tag_send_sync_nbx(ep, data, MIB, 2, PLAIN);
    await_unexpected(there, 2);
    COMPLETE(ucp_ep_close_nbx(ep, FORCE));
    CHECK_STATUS(finish(small), UCS_ERR_CANCELED);
    CHECK_STATUS(finish(large), UCS_ERR_CANCELED);
    settle();

    here->ep = node_connect(here, there);
    check_delivery(here->ep, there, MIB);
    /* The two messages that nobody received may be reported. */
    capture_start();
    pair_close();
    capture_end();
    free(address);
    free(data);
}

CASE(destroying_a_worker_releases_its_endpoints)
{
    pair_join(node_open(TAG), node_open(TAG));
    check_delivery(here->ep, there, MIB);
    check_delivery(there->ep, here, MIB);
    settle();
    node_close(here);
    node_close(there);
}

static void use_everything(void)
{
    int event_fd;
    CHECK_OK(ucp_worker_get_efd(here->worker, &event_fd));
    struct region region = region_open(there, ALLOCATED, MIB, here->ep);
    check_delivery(here->ep, there, MIB);
    check_delivery(there->ep, here, 8);
    COMPLETE(ucp_put_nbx(here->ep, "put", 3, region.address, region.key, PLAIN));
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    region_close(region);
}

CASE(cleanup_leaves_no_descriptor_or_segment)
{
    /* valgrind has a shared mapping of its own. */
    size_t mappings = check_shared_mappings();
    /* The first round starts whatever lasts as long as the process. */
    pair_run(EVERYTHING | WAKEUP, use_everything);
    unsigned descriptors = check_open_descriptors();
    for (int round = 0; round < 3; round++) {
        pair_run(EVERYTHING | WAKEUP, use_everything);
    }
    POLL_UNTIL(0, check_open_descriptors() <= descriptors && check_shared_mappings() == mappings);
}

PAIR_CASE(TAG, closed_endpoints_do_not_pile_up_descriptors)
{
    enum { ROUNDS = 60, SLACK = 8 };
    check_delivery(here->ep, there, 8);
    unsigned descriptors = check_open_descriptors();
    for (int round = 0; round < ROUNDS; round++) {
        send_and_close_at_once(8);
    }
    PROGRESS_UNTIL(check_open_descriptors() <= descriptors + SLACK);
}

static unsigned inheritable_descriptors(void)
{
    unsigned count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        count += fcntl(fd, F_GETFD) == 0;
    }
    return count;
}

CASE(descriptors_are_closed_on_exec)
{
    only_on_rucx();
    unsigned before = inheritable_descriptors();
    pair_join(node_open(EVERYTHING | WAKEUP), node_open(EVERYTHING | WAKEUP));
    use_everything();
    CHECK_EQ(inheritable_descriptors(), before);
    pair_close();
}

PAIR_CASE(TAG, a_forked_child_that_exits_harms_nothing)
{
    check_delivery(here->ep, there, MIB);
    if (check_light()) {
        check_skip("valgrind would count the parent's memory as the child's leaks");
    }
    pid_t child = check_fork();
    if (child == 0) {
        exit(EXIT_SUCCESS);
    }
    check_join(child);
    check_delivery(here->ep, there, MIB);
    send_and_close_at_once(8);
}
