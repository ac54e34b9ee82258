/* Large messages over several networks. */
#include "hosts.h"

#include <sched.h>

static void start_trading(void)
{
    hosts_connect(UCP_ERR_HANDLING_MODE_NONE, UCP_ERR_HANDLING_MODE_NONE);
    both_run(greet);
    both_run(trade_large_messages);
}

/* How many of the networks carried a fair share, which must hold for both directions. */
static int busy_networks(int networks)
{
    int out = 0, in = 0;
    for (int network = 1; network <= networks; network++) {
        out += bytes_out(network) > LARGE;
        in += bytes_in(network) > LARGE;
    }
    CHECK_EQ(in, out);
    return out;
}

static void converse_at_length(void)
{
    converse(400, NULL);
}

CASE(two_of_three_networks_by_default)
{
    hosts_start(3);
    start_trading();
    CHECK_EQ(busy_networks(3), 2);
    both_run(converse_at_length);
    hosts_finish();
}

CASE(as_many_as_the_setting_allows)
{
    setenv("UCX_MAX_RNDV_RAILS", "3", true);
    hosts_start(4);
    start_trading();
    CHECK_EQ(busy_networks(4), 3);
    both_run(converse_at_length);
    hosts_finish();
}

CASE(none_if_the_setting_says_so)
{
    setenv("UCX_MAX_RNDV_RAILS", "1", true);
    hosts_start(2);
    start_trading();
    CHECK_EQ(busy_networks(2), 1);
    hosts_finish();
}

CASE(past_a_network_that_does_not_work)
{
    hosts_start(3);
    filter(2, "drop");
    start_trading();
    PROGRESS_UNTIL(count_connections() == 3);
    both_run(trade_large_messages);
    CHECK_EQ(busy_networks(3), 2);
    hosts_finish();
}

CASE(none_over_two_names_for_one_path)
{
    static const char names[] = "ip address add 10.0.8.%d/24 dev %s1 label %s1:alias;"
                                "ip address add 2001:db8::%d/64 dev %s1 nodad || true";
    hosts_start(1);
    near_shell(names, 1, "near", "near", 1, "near");
    far_shell(names, 2, "far", "far", 2, "far");
    start_trading();
    CHECK_EQ(count_connections(), 1);
    hosts_finish();
}

/* The far host's second device is reached through the near host's only one. */
CASE(none_from_a_host_with_one_device)
{
    hosts_start(2);
    near_shell("ip address flush dev near2; ip route add 10.0.2.0/24 via 10.0.1.2");
    start_trading();
    CHECK_EQ(count_connections(), 1);
    hosts_finish();
}

CASE(none_inside_one_host)
{
    hosts_start(2);
    setenv("UCX_TLS", "tcp", true);
    setenv("UCX_NET_DEVICES", "near1,near2", true);
    struct node *first = node_open(TAG);
    pair_join(first, node_open(TAG));
    for (int i = 0; i < 4; i++) {
        check_delivery(here->ep, there, LARGE);
    }
    CHECK_EQ(count_connections(), 2);
    pair_close();
}

static void hang_up(void)
{
    node_hang_up(here);
    PROGRESS_UNTIL(count_connections() == 0);
}

CASE(rails_close_with_their_endpoints)
{
    hosts_start(2);
    start_trading();
    CHECK_EQ(count_connections(), 3);
    both_run(hang_up);
    hosts_finish();
}

static double seconds_to_trade(const char *rails)
{
    static const char shape[] =
        "for n in 1 2; do tc qdisc add dev %s$n root tbf rate 100mbit burst 128k limit 1m; done";
    int results[2];
    double seconds;
    CHECK(pipe(results) == 0);
    pid_t run = check_fork();
    if (run == 0) {
        CHECK(unshare(CLONE_NEWNET) == 0);
        setenv("UCX_MAX_RNDV_RAILS", rails, true);
        hosts_start(2);
        near_shell(shape, "near");
        far_shell(shape, "far");
        start_trading();
        double start = check_now();
        both_run(trade_large_messages);
        seconds = check_now() - start;
        hosts_finish();
        exit(write(results[1], &seconds, sizeof(seconds)) != sizeof(seconds));
    }
    check_join(run);
    CHECK_EQ(read(results[0], &seconds, sizeof(seconds)), sizeof(seconds));
    printf("%s rails: %.2f s\n", rails, seconds);
    return seconds;
}

/* The cables are slowed down so far that the processors do not matter. */
CASE(long_two_slow_networks_work_at_once)
{
    CHECK(seconds_to_trade("2") < 0.8 * seconds_to_trade("1"));
}
