/* Large messages over several networks. */
#include "hosts.h"

#include <sched.h>

static void start_trading(void)
{
    hosts_connect(UCP_ERR_HANDLING_MODE_NONE, UCP_ERR_HANDLING_MODE_NONE);
    both_run(greet);
    both_run(trade_large_messages);
}

static int networks, rails;

/* How many of the networks have carried a fair share in one direction. */
static int busy_networks(uint64_t (*bytes)(int network))
{
    int count = 0;
    for (int network = 1; network <= networks; network++) {
        count += bytes(network) > LARGE;
    }
    return count;
}

static bool are_rails_busy(void)
{
    return busy_networks(bytes_out) >= rails && busy_networks(bytes_in) >= rails;
}

static void trade_some_more(void)
{
    doze(0.02);
    both_run(trade_large_messages);
}

/* Messages do not wait for rails, so any number may pass before one is in use. */
static void check_stripes(int expected, int of_networks)
{
    rails = expected;
    networks = of_networks;
    start_trading();
    repeat_until(are_rails_busy, trade_some_more);
    trade_some_more();
    CHECK_EQ(busy_networks(bytes_out), rails);
    CHECK_EQ(busy_networks(bytes_in), rails);
    /* The first connection carries both directions. */
    CHECK_EQ(count_connections(), 2 * rails - 1);
}

static void converse_at_length(void)
{
    converse(400, NULL);
}

CASE(two_of_three_networks_by_default)
{
    hosts_start(3);
    check_stripes(2, 3);
    both_run(converse_at_length);
    hosts_finish();
}

CASE(as_many_as_the_setting_allows)
{
    setenv("UCX_MAX_RNDV_RAILS", "3", true);
    hosts_start(4);
    check_stripes(3, 4);
    both_run(converse_at_length);
    hosts_finish();
}

CASE(none_if_the_setting_says_so)
{
    setenv("UCX_MAX_RNDV_RAILS", "1", true);
    hosts_start(2);
    check_stripes(1, 2);
    hosts_finish();
}

CASE(past_a_network_that_does_not_work)
{
    hosts_start(3);
    filter(2, "drop");
    check_stripes(2, 3);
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

CASE(rails_close_with_their_endpoints)
{
    hosts_start(2);
    check_stripes(2, 2);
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
