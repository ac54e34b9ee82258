/* What UCP makes of xpmem, knem and an mlx5 adapter, all played by doubles, and of their faults. */
#include "fixture.h"

#include <dlfcn.h>
#include <sys/mman.h>

/* The doubles' threads read the variable, so it exists before they start. */
__attribute__((constructor)) static void declare_fault(void)
{
    setenv("DOUBLE_FAULT", "", true);
}

static void choose(const char *transports, const char *fault)
{
    only_on_rucx();
    setenv("UCX_TLS", transports, true);
    setenv("DOUBLE_FAULT", fault, true);
}

static void *from_double(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    CHECK(symbol != NULL);
    return symbol;
}

/* Sends small and large messages, and checks which transport came first, and which also served. */
static void expect_lanes(const char *first, const char *also)
{
    pair_join(node_open(TAG), node_open(TAG));
    check_delivery(here->ep, there, 8);
    check_delivery(here->ep, there, 3 * MIB);
    ucp_transport_entry_t lanes[8];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {lanes, COUNT_OF(lanes), sizeof lanes[0]}};
    CHECK_OK(ucp_ep_query(here->ep, &attr));
    CHECK_CONTAINS(lanes[0].transport_name, first);
    CHECK_CONTAINS(lanes[attr.transports.num_entries - 1].transport_name, also ?: first);
    pair_close();
}

/* The same, and returns what was logged. */
static const char *log_of_lanes(const char *first, const char *also)
{
    capture_start();
    expect_lanes(first, also);
    return capture_end();
}

CASE(aliases_choose_as_in_ucx)
{
    static const char *const choices[][2] = {
        {"ib", "rc_mlx5"},    {"rc", "rc_mlx5"},   {"rc_x", "rc_mlx5"},
        {"rc_v", "rc_verbs"}, {"dc", "dc_mlx5"},   {"dc_x", "dc_mlx5"},
        {"ud", "ud_mlx5"},    {"ud_x", "ud_mlx5"}, {"ud_v", "ud_verbs"},
    };
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        choose(choices[i][0], "");
        expect_lanes(choices[i][1], NULL);
    }
}

CASE(dc_is_preferred_for_many_endpoints)
{
    choose("ib", "");
    setenv("UCX_NUM_EPS", "16", true);
    expect_lanes("rc_mlx5", NULL);
    setenv("UCX_NUM_EPS", "256", true);
    expect_lanes("dc_mlx5", NULL);
}

CASE(an_adapter_without_dc_is_no_fault)
{
    choose("rc,dc", "no-dc");
    setenv("UCX_NUM_EPS", "256", true);
    expect_lanes("rc_mlx5", NULL);
}

static void add_to_the_peers_word(void)
{
    struct region region = region_open(there, HEAP, 8, here->ep);
    uint64_t one = 1, old = 0, before = *(uint64_t *)region.base;
    COMPLETE(atomic_start(here->ep, UCP_ATOMIC_OP_ADD, &one, 8, region.address, region.key, &old));
    CHECK_EQ(old, before);
    CHECK_EQ(*(uint64_t *)region.base, before + 1);
    region_close(region);
}

CASE(atomics_work_where_dc_has_none)
{
    choose("dc", "no-dc-atomics");
    pair_run(RMA, add_to_the_peers_word);
}

CASE(verbs_takes_over_from_direct_queues_that_fail_their_test)
{
    choose("ib", "garble");
    const char *log = log_of_lanes("rc_verbs", NULL);
    CHECK_CONTAINS(log, "rc_mlx5/mlx5_0:1");
    CHECK_CONTAINS(log, "dc_mlx5/mlx5_0:1");
    CHECK_CONTAINS(log, "ud_mlx5/mlx5_0:1");
    CHECK_CONTAINS(log, "self-test failed");
}

CASE(an_error_of_the_adapter_ends_the_endpoint_to_one_peer)
{
    choose("dc", "");
    /* The error hits the adapter's next request, which must not be a probe or an earlier one. */
    setenv("UCX_KEEPALIVE_INTERVAL", "inf", true);
    bool (*adapter_takes_turn)(void) = from_double("mlx5_model_take_turn");
    pair_join(node_open(TAG), node_open(TAG));
    struct outcome failure;
    struct node *other = node_open(TAG);
    void *address = node_address(other, NULL);
    ucp_ep_h ep = node_connect_with(here, address, watching((ucp_ep_params_t){0}, &failure));
    check_delivery(ep, other, 8);
    check_delivery(here->ep, there, 8);
    settle();
    POLL_UNTIL(1, !adapter_takes_turn() && progress_all() == 0);
    capture_start();
    *(volatile uint8_t *)from_double("mlx5_model_next_syndrome") = 0x15;
    struct message lost = send_start(ep, 1, MIB, 1);
    CHECK_STATUS(finish(lost.request), UCS_ERR_ENDPOINT_TIMEOUT);
    PROGRESS_UNTIL(failure.calls == 1);
    capture_end();
    check_delivery(here->ep, there, MIB);
    finish(ucp_ep_close_nbx(ep, WITH_FLAGS(UCP_EP_CLOSE_FLAG_FORCE)));
    free(lost.buffer);
    free(address);
    node_close(other);
    pair_close();
}

CASE(the_cheapest_copy_is_taken)
{
    choose("sm", "");
    expect_lanes("posix", "xpmem");
    choose("posix,knem,cma", "");
    expect_lanes("posix", "knem");
}

CASE(cma_takes_over_from_drivers_that_fail_their_test)
{
    choose("sm", "garble");
    const char *log = log_of_lanes("posix", "cma");
    CHECK_CONTAINS(log, "xpmem: its loop-back test failed");
    CHECK_CONTAINS(log, "knem: its loop-back test failed");
    choose("posix,knem,cma", "old");
    CHECK_CONTAINS(log_of_lanes("posix", "cma"), "version 11");
}

CASE(an_absent_driver_is_mentioned_only_to_those_who_ask)
{
    choose("sm", "absent");
    expect_lanes("posix", "knem");
    choose("posix,xpmem,cma", "absent");
    CHECK_CONTAINS(log_of_lanes("posix", "cma"), "modprobe xpmem");
}

CASE(a_copy_that_knem_fails_is_made_another_way)
{
    choose("posix,knem", "refuse");
    capture_start();
    pair_join(node_open(TAG), node_open(TAG));
    check_delivery(here->ep, there, 5 * MIB);
    check_delivery(here->ep, there, 5 * MIB);
    pair_close();
    capture_end();
}

static void lend_heap(void)
{
    struct region region = region_open(here, HEAP, 100 * KIB, NULL);
    region_give(&region);
    channel_barrier();
    CHECK(memcmp(region.base + 100, "direct", 6) == 0);
    region_close(region);
}

static void write_through_pointer(void)
{
    struct region region = region_take();
    void *local;
    CHECK_OK(ucp_rkey_ptr(region.key, region.address + 100, &local));
    CHECK(is_filler(local, 100));
    memcpy(local, "direct", 6);
    region_close(region);
    channel_barrier();
}

CASE(xpmem_gives_a_pointer_to_a_peers_heap)
{
    choose("posix,xpmem", "");
    forked_run(RMA, lend_heap, write_through_pointer);
}

CASE(attachments_are_reused_and_bounded)
{
    enum { LIMIT = 8, PLACES = 3 * LIMIT, SIZE = 300 * KIB, GAP = 16 * MIB };
    const unsigned *attached = from_double("xpmem_double_attached");
    const unsigned *attachments = from_double("xpmem_double_attachments");
    choose("posix,xpmem", "");
    setenv("UCX_XPMEM_MAX_ATTACHMENTS", "8", true);
    setenv("UCX_RNDV_SCHEME", "get_zcopy", true);
    pair_join(node_open(TAG), node_open(TAG));
    char *places =
        mmap(NULL, PLACES * GAP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (unsigned turn = 0; turn < 2 * PLACES; turn++) {
        char *buffer = places + turn / 2 * GAP;
        unsigned before = *attachments;
        pattern_fill(buffer, SIZE, turn);
        struct message message = receive_start(there, 1, EXACT, SIZE);
        COMPLETE(ucp_tag_send_nbx(here->ep, buffer, SIZE, 1, PLAIN));
        receive_finish(message, 1, SIZE, turn);
        CHECK_EQ(*attachments > before, turn % 2 == 0);
        /* Each of the two contexts has one peer. */
        CHECK(*attached <= 2 * LIMIT);
    }
    pair_close();
    CHECK_EQ(*attached, 0);
}

CASE(a_sender_that_is_killed_does_not_take_its_receiver_along)
{
    choose("posix,xpmem", "");
    pid_t sender = forked_start();
    forked_connect(TAG);
    if (sender == 0) {
        send_finish(send_start(here->ep, 1, MIB, 1));
        send_start(here->ep, 2, MIB, 2);
        pause();
    }
    receive_finish(receive_start(here, 1, EXACT, MIB), 1, MIB, 1);
    await_unexpected(here, 2);
    kill_and_reap(sender);
    capture_start();
    CHECK_ERROR(finish(receive_start(here, 2, EXACT, MIB).request));
    capture_end();
}
