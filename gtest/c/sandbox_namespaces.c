/* Two ranks with default settings, in namespaces of their own and as different users. */
#include "sandbox.h"

#include <sys/stat.h>

CASE(with_no_wall_ranks_share_memory_and_copy_directly)
{
    only_on_rucx();
    CHECK_MEETING(0, "posix,cma");
}

/* The kernel allows no copy between sibling user or PID namespaces. */
static const char *best_for(unsigned walls)
{
    return walls & (OWN_USERS | OWN_PIDS) ? "posix" : "posix,cma";
}

static void meet_in_every_combination(bool asleep)
{
    require_walls(ALL_NAMESPACES);
    for (unsigned walls = 1; walls <= ALL_NAMESPACES; walls++) {
        CHECK_MEETING(walls, best_for(walls), .asleep = asleep);
    }
    check_nothing_is_left();
}

CASE(every_combination_of_namespaces_keeps_shared_memory)
{
    meet_in_every_combination(false);
}

CASE(sleepers_are_woken_in_every_combination_of_namespaces)
{
    meet_in_every_combination(true);
}

static const char *best_without_shared_directory(unsigned walls)
{
    bool sees_peer_in_proc = !(walls & (OWN_USERS | OWN_PIDS));
    if (sees_peer_in_proc || !(walls & OWN_NETWORK)) {
        return best_for(walls);
    }
    return walls & OWN_IPC ? NULL : "sysv";
}

CASE(with_a_dev_shm_each_any_way_that_is_left_is_taken)
{
    require_walls(ALL_NAMESPACES);
    setenv("UCX_TLS", "sm", true);
    for (unsigned walls = 0; walls <= ALL_NAMESPACES; walls++) {
        if (walls & OWN_MOUNTS) {
            CHECK_MEETING(walls | OWN_SHM, best_without_shared_directory(walls));
        }
    }
}

CASE(sleepers_with_a_network_and_a_dev_shm_each_find_each_other_through_proc)
{
    require_walls(0);
    CHECK_MEETING(OWN_NETWORK | OWN_SHM | OWN_IPC, "posix,cma", .asleep = true);
}

CASE(ranks_that_share_nothing_are_told_each_remedy)
{
    require_walls(ALL_NAMESPACES);
    CHECK_MEETING(ALL_NAMESPACES | OWN_SHM, NULL,
                  .why = {"--pid=host", "--network=host", "UCX_POSIX_DIR", "--ipc=host"});
}

CASE(ranks_that_share_only_a_network_and_have_no_unix_sockets_take_tcp)
{
    require_walls(OWN_USERS);
    CHECK_MEETING(OWN_USERS | OWN_IPC | NO_UNIX_SOCKETS, "tcp");
}

CASE(any_shared_directory_will_do)
{
    require_walls(ALL_NAMESPACES);
    char directory[] = "/tmp/rucx-test-XXXXXX";
    CHECK(mkdtemp(directory) != NULL);
    setenv("UCX_POSIX_DIR", directory, true);
    CHECK_MEETING(ALL_NAMESPACES | OWN_SHM, "posix", .asleep = true);
    CHECK_EQ(rmdir(directory), 0);
}

CASE(an_outer_rank_copies_directly_with_one_in_a_nested_namespace)
{
    require_walls(OWN_USERS);
    static const unsigned nested[] = {OWN_PIDS, OWN_PIDS | OWN_MOUNTS, OWN_USERS,
                                      OWN_USERS | OWN_PIDS};
    for (size_t i = 0; i < COUNT_OF(nested); i++) {
        check_meeting(
            (struct meeting){.walls = {0, nested[i]}, .transports = {"posix,cma", "posix"}});
    }
    check_meeting((struct meeting){
        .walls = {0, ALL_NAMESPACES}, .transports = BOTH("posix"), .asleep = true});
}

/* Both are PID 1, with the same descriptors and addresses, and nothing tells them so. */
CASE(ranks_with_equal_pids_and_no_proc_do_not_take_themselves_for_each_other)
{
    require_walls(0);
    CHECK_MEETING(OWN_PIDS | NO_PROC_OR_SYS, "posix");
    CHECK_MEETING(OWN_PIDS | NO_PROC_OR_SYS | OWN_NETWORK, "posix");
}

/* The child has its parent's PID, and a copy of every token in its parent's memory. */
static void connect_to_parent_with_its_pid(void)
{
    struct node *parent = node_open(TAG);
    void *address = node_address(parent, NULL);
    pid_t child = check_fork();
    if (child == 0) {
        nodes_disown();
        enter_sandbox(OWN_PIDS | OWN_NETWORK);
        CHECK_EQ(getpid(), 1);
        here = node_open(TAG);
        here->ep = node_connect_with(here, address, (ucp_ep_params_t){0});
        send_finish(send_start(here->ep, 1, MIB, 1));
        CHECK_TRANSPORTS(here->ep, "posix");
        send_finish(send_start(here->ep, 2, 8, 2));
        pause();
    }
    CHECK_EQ(getpid(), 1);
    receive_finish(receive_start(parent, 1, EXACT, MIB), 1, MIB, 1);
    receive_finish(receive_start(parent, 2, EXACT, 8), 2, 8, 2);
    _exit(EXIT_SUCCESS);
}

CASE(a_forked_child_with_its_parents_pid_does_not_take_itself_for_its_parent)
{
    require_walls(0);
    enter_sandbox(OWN_PIDS | NO_PROC_OR_SYS);
    connect_to_parent_with_its_pid();
}

CASE(no_proc_and_no_sys)
{
    require_walls(0);
    CHECK_MEETING(NO_PROC_OR_SYS, "posix,cma", .asleep = true);
    check_meeting((struct meeting){.walls = {0, NO_PROC_OR_SYS}, .transports = BOTH("posix,cma")});
}

CASE(different_users)
{
    require_walls(OWN_UID);
    umask(077);
    CHECK_MEETING(OWN_UID, "posix", .asleep = true);
    CHECK_MEETING(OWN_UID | (ALL_NAMESPACES & ~OWN_USERS), "posix", .asleep = true);
    check_meeting((struct meeting){.walls = {0, OWN_UID}, .transports = {"posix,cma", "posix"}});
    check_nothing_is_left();
}

/* Without the proc link, only a Unix socket leads to a posix segment. */
CASE(the_proc_link_can_be_turned_off)
{
    require_walls(0);
    CHECK_MEETING(NO_UNIX_SOCKETS, "posix,cma");
    setenv("UCX_POSIX_USE_PROC_LINK", "n", true);
    CHECK_MEETING(0, "posix,cma");
    CHECK_MEETING(NO_UNIX_SOCKETS, "sysv,cma");
}
