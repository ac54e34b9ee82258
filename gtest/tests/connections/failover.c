/* Endpoints that go on when their connection does not. */
#include "hosts.h"

#include <signal.h>

#define FAILOVER UCP_ERR_HANDLING_MODE_FAILOVER

enum { MESSAGES = 300 };

static unsigned resets;

static void start(int networks)
{
    hosts_start(networks);
    hosts_connect(FAILOVER, FAILOVER);
    both_run(greet);
}

static void converse_calmly(void)
{
    converse(MESSAGES, NULL);
}

static void converse_through(void (*fault)(unsigned number))
{
    far_start(converse_calmly);
    converse(MESSAGES, fault);
    far_finish();
}

static void reset_at_random(unsigned number)
{
    uint64_t state = 2 * number + is_near;
    if (check_random(&state) % 16 == 0) {
        resets += reset_connections();
    }
}

static void converse_with_resets(void)
{
    converse(MESSAGES, reset_at_random);
    CHECK(resets >= 3);
}

CASE(resets_on_one_network)
{
    start(1);
    both_run(converse_with_resets);
    hosts_finish();
}

/* Most of these come before the rails that the last one took have been dialled again. */
CASE(resets_on_two_networks)
{
    start(2);
    both_run(converse_with_resets);
    hosts_finish();
}

/* Waits until both networks have carried a stripe each way since the last reset. */
static void reset_when_striping(UNUSED unsigned number)
{
    static uint64_t at_reset[4];
    const uint64_t carried[] = {bytes_out(1), bytes_in(1), bytes_out(2), bytes_in(2)};
    for (size_t i = 0; i < COUNT_OF(carried); i++) {
        if (carried[i] - at_reset[i] < 256 * KIB) {
            return;
        }
    }
    resets += reset_connections() > 0;
    memcpy(at_reset, carried, sizeof(carried));
}

static void converse_with_resets_of_rails(void)
{
    converse_through(reset_when_striping);
}

static bool has_reset_often(void)
{
    return resets >= 10;
}

CASE(resets_while_striping)
{
    start(2);
    repeat_until(has_reset_often, converse_with_resets_of_rails);
    hosts_finish();
}

CASE(resets_with_the_setting)
{
    setenv("UCX_FAILOVER", "y", true);
    hosts_start(1);
    hosts_connect(UCP_ERR_HANDLING_MODE_NONE, UCP_ERR_HANDLING_MODE_NONE);
    both_run(greet);
    both_run(converse_with_resets);
    hosts_finish();
}

CASE(resets_when_only_one_side_asks_and_only_later)
{
    hosts_start(1);
    hosts_connect(UCP_ERR_HANDLING_MODE_PEER, UCP_ERR_HANDLING_MODE_PEER);
    both_run(converse_calmly);
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
                              .err_mode = FAILOVER};
    here->ep = node_connect_with(here, peer_address, params);
    both_run(greet);
    both_run(converse_with_resets);
    hosts_finish();
}

CASE(a_reset_fails_an_endpoint_that_did_not_ask)
{
    hosts_start(2);
    hosts_connect(UCP_ERR_HANDLING_MODE_PEER, UCP_ERR_HANDLING_MODE_PEER);
    both_run(greet);
    CHECK(reset_connections() > 0);
    expect_failure_within(1);
}

static void take_one_link_down_and_then_the_other(unsigned number)
{
    if (number == MESSAGES / 3) {
        near_shell("ip link set near1 down");
    } else if (number == 2 * MESSAGES / 3) {
        near_shell("ip link set near1 up");
        far_shell("ip link set far2 down");
    }
}

CASE(links_go_down)
{
    start(2);
    converse_through(take_one_link_down_and_then_the_other);
    hosts_finish();
}

static void filter_the_first_network(unsigned number)
{
    if (number == MESSAGES / 2) {
        filter(1, REJECT);
    }
}

CASE(a_firewall_closes_the_path_in_use)
{
    start(2);
    converse_through(filter_the_first_network);
    hosts_finish();
}

static void drop_everything_for_a_while(unsigned number)
{
    if (number == MESSAGES / 2) {
        filter(1, "drop");
        doze(2);
        unfilter();
    }
}

CASE(the_only_path_comes_back)
{
    start(1);
    converse_through(drop_everything_for_a_while);
    hosts_finish();
}

CASE(complete_sends_arrive_with_no_further_call)
{
    start(2);
    struct message stuck;
    unsigned count = flood(0.2, &stuck);
    CHECK(reset_connections() > 0);
    give_flood_count(count);
    channel_sleep();
    far_finish();
    /* The last send waits behind the repeated ones, until the peer reads those. */
    far_start(channel_barrier);
    send_finish(stuck);
    channel_barrier();
    far_finish();
}

CASE(a_stopped_peer_is_waited_for)
{
    setenv("UCX_TCP_KEEPIDLE", "1s", true);
    setenv("UCX_TCP_KEEPINTVL", "1s", true);
    setenv("UCX_TCP_KEEPCNT", "1", true);
    start(1);
    far_signal(SIGSTOP);
    CHECK(reset_connections() > 0);
    doze(2.5);
    far_signal(SIGCONT);
    both_run(greet);
    hosts_finish();
}

CASE(a_killed_peer_is_reported_in_a_second)
{
    start(3);
    filter(3, "drop");
    both_run(trade_large_messages);
    far_signal(SIGKILL);
    expect_failure_within(1);
}

static void destroy_worker(void)
{
    node_close(here);
}

CASE(a_peer_that_closes_is_not_sought)
{
    start(1);
    far_run(destroy_worker);
    expect_failure_within(0.45);
}

CASE(replay_takes_bounded_memory)
{
    start(1);
    size_t before = resident_bytes();
    while (bytes_out(1) < 20 * MIB) {
        struct message stuck;
        give_flood_count(flood(0.02, &stuck) + 1);
        send_finish(stuck);
        far_finish();
    }
    CHECK(resident_bytes() < before + 14 * MIB);
    hosts_finish();
}

CASE(the_connection_closes_with_its_endpoints)
{
    start(2);
    both_run(trade_large_messages);
    both_run(hang_up);
    hosts_finish();
}

static void converse_with_many_resets(void)
{
    converse(30 * MESSAGES, reset_at_random);
    printf("%u connections were reset\n", resets);
    CHECK(resets >= 200);
}

CASE(long_resets_and_packet_loss)
{
    start(2);
    filter(2, "numgen random mod 200 == 0 drop");
    unsigned descriptors = check_open_descriptors();
    both_run(converse_with_many_resets);
    PROGRESS_UNTIL(check_open_descriptors() <= descriptors + 2);
    hosts_finish();
}
