/* Ranks that are refused system calls, rights, space or descriptors, and processes that fork. */
#include "sandbox.h"

#include <linux/capability.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static void check_no_signal_is_taken(void)
{
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL) {
            FAIL("signal %d has been taken", number);
        }
    }
    sigset_t blocked;
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    CHECK(sigisemptyset(&blocked));
}

static void work_quietly(void)
{
    sigset_t none;
    sigemptyset(&none);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, &none, NULL), 0);
    for (int number = 1; number <= SIGRTMAX; number++) {
        signal(number, SIG_DFL);
    }
    int real_errors = dup(STDERR_FILENO);
    capture_start();
    dup2(STDOUT_FILENO, STDERR_FILENO);
    forked_connect(EVERYTHING | WAKEUP);
    exchange_messages();
    exchange_memory();
    forked_close();
    dup2(real_errors, STDERR_FILENO);
    const char *output = capture_end();
    if (output[0] != '\0') {
        FAIL("the library printed:\n%s", output);
    }
    check_no_signal_is_taken();
}

CASE(a_job_prints_nothing_and_takes_no_signal)
{
    require_walls(ALL_NAMESPACES);
    unsetenv("UCX_LOG_LEVEL");
    run_ranks(0, 0, work_quietly);
    run_ranks(ALL_NAMESPACES, ALL_NAMESPACES, work_quietly);
}

static volatile sig_atomic_t signals_seen;

static void count_signal(UNUSED int number)
{
    signals_seen++;
}

/* The library's own thread is told of a peer's request by this signal. */
static void work_with_a_handler(void)
{
    signal(SIGURG, count_signal);
    forked_connect(TAG);
    exchange_messages();
    CHECK_TRANSPORTS(here->ep, "posix");
    CHECK_EQ(signals_seen, 0);
    raise(SIGURG);
    CHECK_EQ(signals_seen, 1);
    forked_close();
}

CASE(the_users_signal_handler_gets_only_the_users_signals)
{
    require_walls(OWN_USERS);
    run_ranks(OWN_USERS | OWN_NETWORK, OWN_USERS | OWN_NETWORK, work_with_a_handler);
}

CASE(seccomp_refuses_copies)
{
    require_walls(0);
    CHECK_MEETING(NO_COPIES | NO_MEMBARRIER, "posix", .asleep = true);
    check_meeting((struct meeting){.walls = {0, NO_COPIES}, .transports = {"posix,cma", "posix"}});
}

CASE(seccomp_refuses_each_kind_of_segment)
{
    require_walls(OWN_USERS);
    CHECK_MEETING(NO_MEMFD, "posix,cma");
    CHECK_MEETING(NO_MEMFD | ALL_NAMESPACES, "posix");
    check_expect_log("allow shmget");
    check_expect_log("allow memfd_create");
    CHECK_MEETING(NO_SYSV, "posix,cma");
    CHECK_MEETING(NO_MEMFD | READ_ONLY_SHM, "sysv,cma");
    CHECK_MEETING(NO_MEMFD | READ_ONLY_SHM | NO_SYSV, "tcp,cma");
    check_nothing_is_left();
}

CASE(seccomp_refuses_to_pass_descriptors)
{
    require_walls(OWN_USERS);
    static const unsigned filters[] = {NO_UNIX_SOCKETS, NO_SENDMSG};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        check_meeting((struct meeting){.walls = {OWN_USERS, OWN_USERS | filters[i]},
                                       .transports = BOTH("sysv")});
    }
}

/* Root could read any process, dumpable or not. */
static void drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {{0}};
    CHECK_EQ(syscall(SYS_capset, &header, none), 0);
}

CASE(not_dumpable_from_the_start)
{
    require_walls(0);
    drop_capabilities();
    CHECK_MEETING(NOT_DUMPABLE, "posix", .asleep = true);
    check_meeting(
        (struct meeting){.walls = {0, NOT_DUMPABLE}, .transports = {"posix", "posix,cma"}});
}

static void stop_being_dumpable(void)
{
    forked_connect(TAG | RMA);
    exchange_messages();
    CHECK_TRANSPORTS(here->ep, "posix,cma");
    channel_barrier();
    CHECK_EQ(prctl(PR_SET_DUMPABLE, 0), 0);
    channel_barrier();
    exchange_messages();
    CHECK(exchange_memory());
    CHECK_TRANSPORTS(here->ep, "posix");
    forked_close();
}

CASE(not_dumpable_after_connecting)
{
    require_walls(0);
    drop_capabilities();
    run_ranks(0, 0, stop_being_dumpable);
}

CASE(a_tiny_or_read_only_dev_shm)
{
    require_walls(OWN_USERS);
    replace_shm("1m");
    CHECK_MEETING(0, "posix,cma");
    CHECK_MEETING(ALL_NAMESPACES, "posix");
    CHECK_MEETING(READ_ONLY_SHM, "posix,cma");
    CHECK_MEETING(READ_ONLY_SHM | OWN_USERS | OWN_NETWORK, "sysv");
    check_expect_log("--shm-size");
    CHECK_MEETING(NO_MEMFD, "sysv,cma");
}

CASE(a_low_limit_on_file_size)
{
    require_walls(0);
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB}), 0);
    check_expect_log("ulimit -f");
    CHECK_MEETING(0, "sysv,cma");
}

static void connect_64_workers(unsigned walls)
{
    enum { WORKERS = 64, PEERS = 8 };
    require_walls(walls);
    replace_shm("64m");
    enter_sandbox(walls);
    struct node *nodes[WORKERS];
    for (size_t i = 0; i < WORKERS; i++) {
        nodes[i] = node_open(TAG);
    }
    for (size_t i = 0; i < WORKERS * PEERS; i++) {
        struct node *to = nodes[(i / PEERS + i % PEERS + 1) % WORKERS];
        ucp_ep_h ep = node_connect(nodes[i / PEERS], to);
        check_delivery(ep, to, i % 2 ? 8 : 300 * KIB);
        CHECK(strncmp(transports_of(ep), "posix", 5) == 0 ||
              (walls & NO_MEMFD && strncmp(transports_of(ep), "sysv", 4) == 0));
    }
    for (size_t i = 0; i < WORKERS; i++) {
        node_close(nodes[i]);
    }
}

CASE(sixty_four_workers_in_dockers_dev_shm)
{
    connect_64_workers(0);
}

CASE(sixty_four_workers_whose_segments_do_not_all_fit_in_dev_shm)
{
    check_expect_log("--shm-size");
    connect_64_workers(NO_MEMFD);
}

static rlim_t descriptor_limit;

/* Tells the other rank how this one is doing, and returns whether both are well. */
static bool agree(bool is_well, ucp_worker_h worker)
{
    channel_write(&is_well, sizeof(is_well));
    POLL_UNTIL(worker != NULL && ucp_worker_progress(worker), channel_has_record());
    bool *theirs = channel_read(), both = is_well && *theirs;
    free(theirs);
    return both;
}

/* TCP says so, and keeps a connection waiting until it can accept it. The log is being captured. */
static bool waits_for_a_descriptor(void)
{
    char log[16 * KIB] = "";
    CHECK(pread(STDOUT_FILENO, log, sizeof(log) - 1, 0) >= 0);
    return strstr(log, "cannot accept") != NULL;
}

/* Returns false if it failed here. A failure of the other rank only cuts it short. */
static bool try_to_talk(ucp_worker_h worker)
{
    const size_t size = 300 * KIB;
    size_t length;
    void *mine = node_address(&(struct node){.worker = worker}, &length);
    channel_write(mine, length);
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = channel_read()};
    ucp_ep_h ep;
    bool is_well = ucp_ep_create(worker, &params, &ep) == UCS_OK;
    if (!agree(is_well, worker)) {
        return is_well;
    }
    /* The short one finds out whether there is a way. */
    for (size_t part = 8; part <= size; part += size - 8) {
        struct message send = send_start(ep, 1, part, rank);
        while (part == 8 && !agree(!is_pending(send.request), worker)) {
            ucp_worker_progress(worker);
            is_well = !waits_for_a_descriptor();
            if (!agree(is_well, worker)) {
                return is_well;
            }
        }
        is_well = part > 8 || finish(send.request) == UCS_OK;
        if (!agree(is_well, worker)) {
            return is_well;
        }
        struct message receive = receive_start(&(struct node){.worker = worker}, 1, EXACT, part);
        POLL_UNTIL(ucp_worker_progress(worker),
                   !is_pending(receive.request) && (part == 8 || !is_pending(send.request)));
        receive_finish(receive, 1, part, !rank);
    }
    agree(true, worker);
    return true;
}

static void work_or_name_the_limit(void)
{
    struct rlimit before;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
    capture_start();
    /* The test's own descriptors, beyond the standard three, do not count. */
    rlim_t limit = descriptor_limit + check_open_descriptors() - 3;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, before.rlim_max}), 0);

    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = TAG};
    ucp_context_h context;
    ucp_worker_h worker = NULL;
    bool is_well = ucp_init(&params, NULL, &context) == UCS_OK &&
                   ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK;
    if (agree(is_well, NULL)) {
        is_well = try_to_talk(worker);
    }
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
    const char *log = capture_end();
    printf("rank %d %s\n", rank, is_well ? "did not fail" : "failed");
    if (!is_well) {
        CHECK_CONTAINS(log, "ulimit -n");
        CHECK(descriptor_limit < 32);
    }
    /* Neither may leave while the other could blame that. */
    channel_barrier();
    if (worker != NULL) {
        ucp_worker_destroy(worker);
    }
}

static void try_every_descriptor_limit(unsigned walls)
{
    require_walls(walls);
    for (descriptor_limit = 4; descriptor_limit <= 40; descriptor_limit++) {
        printf("limit %d\n", (int)descriptor_limit);
        run_ranks(walls, walls, work_or_name_the_limit);
    }
    check_nothing_is_left();
}

CASE(every_descriptor_limit_works_or_is_named)
{
    try_every_descriptor_limit(0);
}

CASE(every_descriptor_limit_works_or_is_named_in_user_namespaces)
{
    try_every_descriptor_limit(OWN_USERS | OWN_IPC);
}

CASE(every_descriptor_limit_works_or_is_named_in_all_namespaces)
{
    try_every_descriptor_limit(ALL_NAMESPACES);
}

/* The child talks to its parent, who goes on with the other rank during and after that. */
static void fork_in_mid_job(void)
{
    forked_connect(TAG | RMA | WAKEUP);
    exchange_messages();
    void *address = node_address(here, NULL);
    pid_t child = check_fork();
    if (child == 0) {
        nodes_disown();
        here = node_open(TAG | WAKEUP);
        here->ep = node_connect_with(here, address, (ucp_ep_params_t){0});
        send_finish(send_start(here->ep, 9, MIB, 9));
        CHECK_TRANSPORTS(here->ep, "posix,cma");
        node_hang_up(here);
        node_close(here);
        exit(EXIT_SUCCESS);
    }
    exchange_messages();
    receive_finish(receive_start(here, 9, EXACT, MIB), 9, MIB, 9);
    check_join(child);
    exchange_messages();
    CHECK(exchange_memory());
    free(address);
    forked_close();
}

CASE(a_forked_child_makes_a_context_of_its_own)
{
    require_walls(ALL_NAMESPACES);
    run_ranks(0, 0, fork_in_mid_job);
    run_ranks(OWN_USERS, OWN_USERS, fork_in_mid_job);
    run_ranks(ALL_NAMESPACES, ALL_NAMESPACES, fork_in_mid_job);
}
