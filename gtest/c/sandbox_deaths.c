/* Senders in shared memory that are killed or stopped at the worst moment. */
#include "sandbox.h"

#include <pthread.h>
#include <signal.h>

enum { PRIVATE_RINGS = 16, RING_SLOTS = 256, EARNS_A_RING = 20 };

/* Returns the child's id, or 0 in the child, whose `here` is then connected to its parent's. */
static pid_t start_sender(unsigned walls)
{
    void *address = node_address(here, NULL);
    pid_t child = forked_start();
    if (child == 0) {
        nodes_disown();
        enter_sandbox(walls);
        here = node_open(TAG);
        here->ep = node_connect_with(here, address, (ucp_ep_params_t){0});
    }
    free(address);
    return child;
}

/* A datatype whose packing, which happens inside the ring, stops the process. */
static size_t stopping_size;

static void *start_pack(UNUSED void *context, UNUSED const void *buffer, UNUSED size_t count)
{
    return NULL;
}

static size_t packed_size(UNUSED void *state)
{
    return stopping_size;
}

static size_t stop_and_pack(UNUSED void *state, UNUSED size_t offset, void *room, size_t limit)
{
    CHECK(limit >= stopping_size);
    memset(room, 0xff, stopping_size);
    raise(SIGSTOP);
    pattern_fill(room, stopping_size, 5);
    return stopping_size;
}

static void finish_pack(UNUSED void *state)
{
}

/* Returns a process that has stopped with a slot of our shared ring half written. */
static pid_t start_stopped_writer(unsigned walls, size_t size)
{
    pid_t child = start_sender(walls);
    if (child == 0) {
        ucp_generic_dt_ops_t ops = {.start_pack = start_pack,
                                    .packed_size = packed_size,
                                    .pack = stop_and_pack,
                                    .finish = finish_pack};
        ucp_datatype_t type;
        CHECK_OK(ucp_dt_create_generic(&ops, NULL, &type));
        stopping_size = size;
        COMPLETE(ucp_tag_send_nbx(here->ep, "", 1, 5, WITH_TYPE(type)));
        pause();
    }
    await_stop(child);
    return child;
}

/* Gives every private ring of `here` to an endpoint of `there`. */
static void occupy_private_rings(void)
{
    for (size_t i = 0; i < PRIVATE_RINGS; i++) {
        ucp_ep_h ep = node_connect(there, here);
        for (size_t count = 0; count < EARNS_A_RING; count++) {
            check_delivery(ep, here, 8);
        }
    }
}

static void open_pair(uint64_t features)
{
    setenv("UCX_RNDV_THRESH", "inf", true);
    check_expect_log("the peer was killed");
    pair_join(node_open(features), node_open(TAG));
    check_delivery(there->ep, here, 8);
}

static void survive_writers(unsigned walls)
{
    open_pair(TAG);
    occupy_private_rings();
    /* Together the dead hold more space than the ring has. */
    for (size_t round = 0; round < 15; round++) {
        pid_t writer = start_stopped_writer(walls, round % 5 == 0 ? 8 : 24 * KIB);
        struct message behind = send_start(there->ep, 1, 3000, round);
        kill_and_reap(writer);
        receive_finish(receive_start(here, 1, EXACT, 3000), 1, 3000, round);
        send_finish(behind);
    }
    for (size_t i = 0; i < 2 * RING_SLOTS; i++) {
        check_delivery(there->ep, here, i * 50);
    }
    ucp_tag_recv_info_t info;
    CHECK(ucp_tag_probe_nb(here->worker, 0, ANY, false, &info) == NULL);
    pair_close();
}

CASE(senders_killed_in_mid_write_block_nobody)
{
    require_walls(0);
    survive_writers(0);
    setenv("UCX_TLS", "sysv", true);
    survive_writers(0);
}

CASE(senders_killed_in_mid_write_in_other_namespaces_block_nobody)
{
    require_walls(OWN_USERS);
    survive_writers(OWN_USERS | OWN_IPC | OWN_NETWORK);
    check_nothing_is_left();
}

static void *kill_soon(void *process)
{
    usleep(50000);
    kill_and_reap(*(pid_t *)process);
    return NULL;
}

CASE(a_sleeper_gets_what_waited_behind_a_killed_sender)
{
    require_walls(0);
    open_pair(TAG | WAKEUP);
    pid_t writer = start_stopped_writer(0, 1000);
    send_finish(send_start(there->ep, 1, 8, 1));
    struct message receive = receive_start(here, 1, EXACT, 8);
    pthread_t killer;
    CHECK_EQ(pthread_create(&killer, NULL, kill_soon, &writer), 0);
    sleep_on(receive.request);
    receive_finish(receive, 1, 8, 1);
    pthread_join(killer, NULL);
    pair_close();
}

CASE(a_worker_that_rarely_polls_gets_what_waited_behind_a_killed_sender)
{
    require_walls(0);
    open_pair(TAG);
    pid_t writer = start_stopped_writer(0, 1000);
    send_finish(send_start(there->ep, 1, 8, 1));
    struct message receive = receive_start(here, 1, EXACT, 8);
    kill_and_reap(writer);
    for (int turn = 0; is_pending(receive.request); turn++) {
        CHECK(turn < 150);
        usleep(10000);
        ucp_worker_progress(here->worker);
    }
    receive_finish(receive, 1, 8, 1);
    pair_close();
}

CASE(a_sender_stopped_in_mid_write_loses_nothing)
{
    require_walls(0);
    open_pair(TAG);
    pid_t writer = start_stopped_writer(0, 1000);
    struct message behind = send_start(there->ep, 1, 8, 1);
    run_for(1.2);
    CHECK_EQ(kill(writer, SIGCONT), 0);
    receive_finish(receive_start(here, 5, EXACT, 1000), 5, 1000, 5);
    receive_finish(receive_start(here, 1, EXACT, 8), 1, 8, 1);
    send_finish(behind);
    kill_and_reap(writer);
    pair_close();
}

/* Whether a new endpoint's messages get past a shared ring that a stopped sender blocks. */
static void check_newcomer_gets_a_private_ring(void)
{
    ucp_ep_h ep = node_connect(there, here);
    for (size_t count = 0; count < EARNS_A_RING; count++) {
        check_delivery(ep, here, 8);
    }
    pid_t writer = start_stopped_writer(0, 8);
    check_delivery(ep, here, 8);
    kill_and_reap(writer);
}

CASE(the_rings_of_killed_senders_are_emptied_and_given_to_others)
{
    require_walls(0);
    open_pair(TAG);
    pid_t senders[PRIVATE_RINGS];
    for (size_t i = 0; i < PRIVATE_RINGS; i++) {
        if ((senders[i] = start_sender(0)) == 0) {
            for (size_t count = 0; count < 2 * EARNS_A_RING; count++) {
                send_finish(send_start(here->ep, i, 100, count));
            }
            raise(SIGSTOP);
        }
        await_stop(senders[i]);
    }
    for (size_t i = 0; i < PRIVATE_RINGS; i++) {
        kill_and_reap(senders[i]);
        for (size_t count = 0; count < 2 * EARNS_A_RING; count++) {
            receive_finish(receive_start(here, i, EXACT, 100), i, 100, count);
        }
    }
    for (size_t turn = 0; turn < 10000; turn++) {
        progress_all();
    }
    check_newcomer_gets_a_private_ring();
    pair_close();
}

static size_t size_of_message(uint64_t serial)
{
    return random_size(&serial, 16 * KIB);
}

/* Takes the next message with this tag, if it has come. */
static bool take_next(ucp_tag_t tag, uint64_t *serial)
{
    ucp_tag_recv_info_t info;
    if (ucp_tag_probe_nb(here->worker, tag, EXACT, false, &info) == NULL) {
        return false;
    }
    size_t size = size_of_message(*serial);
    receive_finish(receive_start(here, tag, EXACT, size), tag, size, (*serial)++);
    return true;
}

static pid_t start_flood(ucp_tag_t tag)
{
    pid_t child = start_sender(0);
    for (uint64_t serial = 0; child == 0; serial++) {
        send_finish(send_start(here->ep, tag, size_of_message(serial), serial));
    }
    return child;
}

CASE(senders_killed_at_random_leave_a_shared_ring_whole)
{
    require_walls(0);
    open_pair(TAG);
    occupy_private_rings();
    pid_t survivor = start_flood(0);
    uint64_t dice = 1, from_survivor = 0;
    for (ucp_tag_t round = 1; round <= 30; round++) {
        pid_t victim = start_flood(round);
        uint64_t from_victim = 0, last = 1 + check_random(&dice) % 200;
        POLL_UNTIL(take_next(0, &from_survivor) | take_next(round, &from_victim) || progress_all(),
                   from_victim >= last);
        kill_and_reap(victim);
        while (take_next(0, &from_survivor)) {
        }
        /* More than the ring can have held. */
        last = from_survivor + RING_SLOTS + 1;
        POLL_UNTIL(take_next(0, &from_survivor) | take_next(round, &from_victim) || progress_all(),
                   from_survivor >= last);
    }
    kill_and_reap(survivor);
    pair_close();
}
