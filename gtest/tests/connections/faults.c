/* Peers that die, go silent or are only slow. */
#include "hosts.h"

#include <signal.h>

#define PEER UCP_ERR_HANDLING_MODE_PEER

/* Until a silent peer must have been reported. */
static double limit = 30;

/* Peers are given up after 2 s, and not 20. */
static void be_impatient(void)
{
    setenv("UCX_TCP_KEEPIDLE", "1s", true);
    setenv("UCX_TCP_KEEPINTVL", "1s", true);
    setenv("UCX_TCP_KEEPCNT", "1", true);
    setenv("UCX_TCP_CONN_TIMEOUT", "1s", true);
    limit = 4.5;
}

static void start(int networks, ucp_err_handling_mode_t mode)
{
    hosts_start(networks);
    hosts_connect(mode, mode);
    both_run(greet);
}

CASE(a_killed_peer_is_reported_in_a_second)
{
    start(2, PEER);
    both_run(trade_large_messages);
    struct message send = send_start(here->ep, 0, LARGE, 0);
    far_signal(SIGKILL);
    expect_failure_within(1);
    CHECK_ERROR(finish(send.request));
}

/* A case with the default settings, which is long, and a short twin. */
#define PARTITION_CASE(name)                                                                       \
    static void name(void);                                                                        \
    CASE(long_##name)                                                                              \
    {                                                                                              \
        name();                                                                                    \
    }                                                                                              \
    CASE(name)                                                                                     \
    {                                                                                              \
        be_impatient();                                                                            \
        name();                                                                                    \
    }                                                                                              \
    static void name(void)

PARTITION_CASE(a_pulled_cable_while_idle)
{
    start(1, PEER);
    far_shell("ip link set far1 down");
    expect_failure_within(limit);
}

PARTITION_CASE(a_partition_while_sending)
{
    start(1, PEER);
    filter(1, "drop");
    struct message send = send_start(here->ep, 0, LARGE, 0);
    expect_failure_within(limit);
    CHECK_ERROR(finish(send.request));
}

PARTITION_CASE(a_partition_while_connecting)
{
    hosts_start(2);
    filter(1, "drop");
    /* Here the host accepts, and only then falls silent. */
    filter(2, "tcp flags & psh != 0 drop");
    hosts_connect(PEER, PEER);
    struct message send = send_start(here->ep, 0, 8, 0);
    expect_failure_within(limit);
    CHECK_ERROR(finish(send.request));
}

/* By the end of the wait, the kernel's next two probes of the window are past the limit. */
PARTITION_CASE(a_partition_while_a_stopped_peer_has_its_window_full)
{
    start(1, PEER);
    far_signal(SIGSTOP);
    struct message stuck;
    flood(0.2, &stuck);
    doze(limit);
    CHECK_EQ(failure.calls, 0);
    filter(1, "drop");
    /* The peer's kernel may have found room for the stuck one meanwhile. */
    struct message send = send_start(here->ep, 0, LARGE, 0);
    expect_failure_within(limit);
    CHECK_ERROR(finish(send.request));
    finish(stuck.request);
}

CASE(long_a_partition_of_every_path_with_failover)
{
    start(2, UCP_ERR_HANDLING_MODE_FAILOVER);
    filter(1, "drop");
    filter(2, "drop");
    expect_failure_within(limit);
}

CASE(a_slow_receiver_holds_the_sender_back)
{
    start(1, PEER);
    size_t before = resident_bytes();
    struct message stuck;
    unsigned count = flood(0.3, &stuck);
    CHECK(resident_bytes() < before + 2 * MIB);
    give_flood_count(count + 1);
    send_finish(stuck);
    far_finish();
    hosts_finish();
}

static void flood_and_exit(void)
{
    struct message stuck;
    unsigned count = flood(0.2, &stuck);
    channel_write(&count, sizeof(count));
    channel_sleep();
    exit(0);
}

static void complete_sends_outlive_their_sender(ucp_err_handling_mode_t mode)
{
    /* Most of what the sender's kernel takes has to wait there. */
    setenv("UCX_TCP_SNDBUF", "2m", true);
    setenv("UCX_TCP_RCVBUF", "32k", true);
    start(1, mode);
    far_start(flood_and_exit);
    channel_sleep();
    unsigned *count = channel_read();
    send_finish(send_start(here->ep, 5, 8, 0));
    channel_write("", 1);
    far_reap();
    for (unsigned seed = 0; seed < *count; seed++) {
        receive_finish(receive_start(here, 0, EXACT, FLOOD_SIZE), 0, FLOOD_SIZE, seed);
    }
}

CASE(complete_sends_outlive_a_sender_that_exits_with_unread_input)
{
    complete_sends_outlive_their_sender(PEER);
}

/* Here the receiver also confirms what it reads, to a socket that is closed. */
CASE(complete_sends_outlive_a_sender_with_failover)
{
    complete_sends_outlive_their_sender(UCP_ERR_HANDLING_MODE_FAILOVER);
}
