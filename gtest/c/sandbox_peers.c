/* Peers behind walls that are killed or stopped, before or after they share their memory. */
#include "sandbox.h"

#include <signal.h>

/* How peers come by each other's segments: through /proc, a socket, and a directory. */
static const unsigned WAYS[] = {0, OWN_USERS | OWN_IPC, OWN_USERS | OWN_IPC | OWN_NETWORK};

/* Until the child has run, it holds the library's descriptors, and so hides its parent's death. */
static void leave_a_child(void)
{
    int started[2];
    CHECK_EQ(pipe(started), 0);
    pid_t child = fork();
    CHECK(child >= 0);
    close(started[1]);
    if (child == 0) {
        pause();
    }
    CHECK_EQ(read(started[0], &(char){0}, 1), 0);
    close(started[0]);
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
        if (leaves_a_child) {
            leave_a_child();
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
    ucp_ep_h ep = node_connect_with(here, address, watching((ucp_ep_params_t){0}, failure));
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
