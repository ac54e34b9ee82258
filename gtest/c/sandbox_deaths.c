/* Peers in shared memory that are killed or stopped at the worst moment. */
#include "sandbox.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { PRIVATE_RINGS = 16, RING_SLOTS = 256, EARNS_A_RING = 20 };

/* How peers come by each other's segments: through /proc, a socket, and a directory. */
static const unsigned WAYS[] = {0, OWN_USERS | OWN_IPC, OWN_USERS | OWN_IPC | OWN_NETWORK};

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

static void kill_and_reap(pid_t child)
{
    CHECK_EQ(kill(child, SIGKILL), 0);
    CHECK_EQ(waitpid(child, NULL, 0), child);
}

static void await_stop(pid_t child)
{
    int status = 0;
    PROGRESS_UNTIL(waitpid(child, &status, WUNTRACED | WNOHANG) == child);
    CHECK(WIFSTOPPED(status));
}

static void run_for(double seconds)
{
    double end = check_now() + seconds;
    PROGRESS_UNTIL(check_now() > end);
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
    survive_writers(WAYS[2]);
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
    struct pollfd event = {.events = POLLIN};
    CHECK_OK(ucp_worker_get_efd(here->worker, &event.fd));
    while (ucp_worker_progress(here->worker), is_pending(receive.request)) {
        CHECK(ucp_worker_arm(here->worker) != UCS_OK || poll(&event, 1, 20000) == 1);
    }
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

/* Returns a process that waits for one message and then for ever, and gives its address. */
static pid_t start_receiver(unsigned walls, bool leaves_a_child, void **address)
{
    pid_t child = forked_start();
    if (child == 0) {
        nodes_disown();
        enter_sandbox(walls);
        here = node_open(TAG | RMA | WAKEUP);
        region_open(here, ALLOCATED, MIB, NULL);
        if (leaves_a_child && fork() == 0) {
            pause();
        }
        size_t size;
        void *mine = node_address(here, &size);
        channel_write(mine, size);
        receive_finish(receive_start(here, 1, EXACT, MIB), 1, MIB, 1);
        channel_write("", 1);
        pause();
    }
    *address = channel_read();
    return child;
}

static ucp_ep_h watch(void *address, struct outcome *failure)
{
    *failure = (struct outcome){0};
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {record_failure, failure}};
    ucp_ep_h ep = node_connect_with(here, address, params);
    free(address);
    return ep;
}

/* Time for which a busy machine did not let us run does not count. */
static void check_reported_within_a_second(const struct outcome *failure)
{
    for (double spent = 0, last = check_now(); failure->calls == 0; usleep(100)) {
        for (int turn = 0; turn < 64; turn++) {
            progress_all();
        }
        double now = check_now();
        spent += now - last < 0.005 ? now - last : 0.005;
        last = now;
        CHECK(spent < 1);
    }
    CHECK_STATUS(failure->status, UCS_ERR_CONNECTION_RESET);
}

CASE(a_killed_peer_is_reported_within_a_second_and_leaves_nothing)
{
    require_walls(OWN_USERS);
    for (size_t i = 0; i < COUNT_OF(WAYS); i++) {
        setenv("UCX_POSIX_USE_PROC_LINK", i == 0 ? "y" : "n", true);
        here = node_open(TAG);
        void *address;
        struct outcome failure;
        pid_t peer = start_receiver(WAYS[i], false, &address);
        ucp_ep_h ep = watch(address, &failure);
        send_finish(send_start(ep, 1, MIB, 1));
        free(channel_read());
        CHECK_CONTAINS(transports_of(ep), "posix");
        struct message unmatched = send_start(ep, 2, MIB, 2);
        kill_and_reap(peer);
        check_reported_within_a_second(&failure);
        CHECK_STATUS(finish(unmatched.request), UCS_ERR_CONNECTION_RESET);
        free(unmatched.buffer);
        node_close(here);
        check_nothing_is_left();
    }
}

/* An outer process may open an inner one's descriptors, and these cases need it to ask. */
static void open_without_proc_link(void)
{
    require_walls(OWN_USERS);
    setenv("UCX_POSIX_USE_PROC_LINK", "n", true);
    here = node_open(TAG);
}

CASE(a_peer_that_is_stopped_before_it_is_first_asked_is_waited_for)
{
    open_without_proc_link();
    for (size_t i = 1; i < COUNT_OF(WAYS); i++) {
        void *address;
        struct outcome failure;
        pid_t peer = start_receiver(WAYS[i], false, &address);
        CHECK_EQ(kill(peer, SIGSTOP), 0);
        await_stop(peer);
        ucp_ep_h ep = watch(address, &failure);
        struct message message = send_start(ep, 1, MIB, 1);
        run_for(1.2);
        CHECK_EQ(kill(peer, SIGCONT), 0);
        send_finish(message);
        free(channel_read());
        CHECK_CONTAINS(transports_of(ep), "posix");
        CHECK_EQ(failure.calls, 0);
        COMPLETE(ucp_ep_close_nbx(ep, PLAIN));
        kill_and_reap(peer);
    }
    node_close(here);
    check_nothing_is_left();
}

CASE(a_peer_that_is_killed_before_it_answers_is_reported_although_its_child_lives)
{
    open_without_proc_link();
    for (size_t i = 1; i < COUNT_OF(WAYS); i++) {
        void *address;
        struct outcome failure;
        pid_t peer = start_receiver(WAYS[i], true, &address);
        CHECK_EQ(kill(peer, SIGSTOP), 0);
        await_stop(peer);
        struct message message = send_start(watch(address, &failure), 1, 8, 1);
        run_for(0.05);
        kill_and_reap(peer);
        check_reported_within_a_second(&failure);
        CHECK_STATUS(finish(message.request), UCS_ERR_CONNECTION_RESET);
        free(message.buffer);
    }
    node_close(here);
}

CASE(a_peer_that_is_killed_while_it_asks_leaves_nothing)
{
    require_walls(OWN_USERS);
    void *address;
    pid_t asked = start_receiver(WAYS[2], false, &address);
    CHECK_EQ(kill(asked, SIGSTOP), 0);
    await_stop(asked);
    pid_t asking = check_fork();
    if (asking == 0) {
        enter_sandbox(WAYS[2]);
        here = node_open(TAG);
        send_start(node_connect_with(here, address, (ucp_ep_params_t){0}), 1, 8, 1);
        raise(SIGSTOP);
    }
    await_stop(asking);
    kill_and_reap(asking);
    CHECK(files_in_dev_shm() > 0);
    CHECK_EQ(kill(asked, SIGCONT), 0);
    POLL_UNTIL(0, files_in_dev_shm() == 0);
    kill_and_reap(asked);
    check_nothing_is_left();
    free(address);
}
