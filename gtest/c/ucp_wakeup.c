/* Sleeping workers. */
#include "fixture.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

enum { LONG_WAIT_MS = 30000 };

/* The checks on peers would end a sleep that has missed its event. */
__attribute__((constructor)) static void never_check_peers(void)
{
    setenv("UCX_KEEPALIVE_INTERVAL", "inf", true);
}

static int event_fd(const struct node *node)
{
    int fd;
    CHECK_OK(ucp_worker_get_efd(node->worker, &fd));
    return fd;
}

static bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

/* Leaves `there` connected and armed, with nothing left to wake it. */
static void put_to_sleep(int fd)
{
    check_delivery(here->ep, there, 8);
    settle();
    PROGRESS_UNTIL(ucp_worker_progress(there->worker) == 0 && try_to_arm(there) &&
                   !is_readable(fd, 2));
}

static void check_message_wakes(int fd, size_t size)
{
    struct message send = send_start(here->ep, 1, size, 1);
    POLL_UNTIL(ucp_worker_progress(here->worker), is_readable(fd, 0));
    receive_finish(receive_start(there, 1, EXACT, size), 1, size, 1);
    send_finish(send);
}

static void wake_with_message(size_t size)
{
    put_to_sleep(event_fd(there));
    check_message_wakes(event_fd(there), size);
}

PAIR_CASE(TAG | WAKEUP, a_message_makes_the_descriptor_readable)
{
    for_each_protocol(wake_with_message);
}

CASE(the_first_message_of_a_stranger_wakes_a_worker)
{
    there = node_open(TAG | WAKEUP);
    int fd = event_fd(there);
    PROGRESS_UNTIL(try_to_arm(there));
    here = node_open(TAG);
    here->ep = node_connect(here, there);
    check_message_wakes(fd, 8);
    pair_close();
}

PAIR_CASE(TAG | WAKEUP, a_message_that_came_before_arming_is_not_slept_through)
{
    check_delivery(here->ep, there, 8);
    settle();
    struct message send = send_start(here->ep, 1, 8, 1);
    POLL_UNTIL(ucp_worker_progress(here->worker), !is_pending(send.request));
    CHECK(!try_to_arm(there) || is_readable(event_fd(there), LONG_WAIT_MS));
    receive_finish(receive_start(there, 1, EXACT, 8), 1, 8, 1);
    send_finish(send);
}

PAIR_CASE(TAG | WAKEUP, a_signal_wakes_once)
{
    int fd = event_fd(there);
    put_to_sleep(fd);
    CHECK_OK(ucp_worker_signal(there->worker));
    CHECK_OK(ucp_worker_signal(there->worker));
    CHECK(is_readable(fd, LONG_WAIT_MS));
    put_to_sleep(fd);

    CHECK_OK(ucp_worker_signal(there->worker));
    CHECK(!try_to_arm(there) || is_readable(fd, 0));
    CHECK_OK(ucp_worker_signal(there->worker));
    CHECK_OK(ucp_worker_wait(there->worker));
}

static size_t signals_sent, signals_seen;

static void *keep_signalling(UNUSED void *arg)
{
    for (size_t count = 1; count <= check_scale(300, 20); count++) {
        __atomic_store_n(&signals_sent, count, __ATOMIC_SEQ_CST);
        CHECK_OK(ucp_worker_signal(there->worker));
        POLL_UNTIL(0, __atomic_load_n(&signals_seen, __ATOMIC_SEQ_CST) == count);
    }
    return NULL;
}

PAIR_CASE(TAG | WAKEUP, any_thread_may_signal_a_single_threaded_worker)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_signalling, NULL) == 0);
    for (size_t count = 1; count <= check_scale(300, 20); count++) {
        while (__atomic_load_n(&signals_sent, __ATOMIC_SEQ_CST) < count) {
            if (ucp_worker_progress(there->worker) == 0) {
                CHECK_OK(ucp_worker_wait(there->worker));
            }
        }
        __atomic_store_n(&signals_seen, count, __ATOMIC_SEQ_CST);
    }
    CHECK(pthread_join(thread, NULL) == 0);
}

static void wake_through_own_epoll_set(unsigned events)
{
    static int cookie;
    int set = epoll_create1(EPOLL_CLOEXEC), refused;
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_EVENT_FD |
                                                UCP_WORKER_PARAM_FIELD_USER_DATA |
                                                UCP_WORKER_PARAM_FIELD_EVENTS,
                                  .event_fd = set,
                                  .user_data = &cookie,
                                  .events = events};
    pair_join(node_open(TAG), node_open_with((ucp_params_t){.features = TAG | WAKEUP}, params));
    capture_start();
    CHECK_ERROR(ucp_worker_get_efd(there->worker, &refused));
    capture_end();

    for (int round = 0; round < 3; round++) {
        put_to_sleep(set);
        struct message send = send_start(here->ep, 1, 8, 1);
        struct epoll_event event;
        POLL_UNTIL(ucp_worker_progress(here->worker), epoll_wait(set, &event, 1, 0) == 1);
        CHECK(event.data.ptr == &cookie);
        receive_finish(receive_start(there, 1, EXACT, 8), 1, 8, 1);
        send_finish(send);
    }
    pair_close();
    CHECK(close(set) == 0);
}

CASE(events_go_to_the_callers_epoll_set)
{
    wake_through_own_epoll_set(UCP_WAKEUP_RX | UCP_WAKEUP_TX);
    wake_through_own_epoll_set(UCP_WAKEUP_RX | UCP_WAKEUP_TX | UCP_WAKEUP_EDGE);
}

static void send_asleep(size_t size, uint64_t seed)
{
    struct message send = send_start(here->ep, 1, size, seed);
    sleep_on(send.request);
    send_finish(send);
}

static void receive_asleep(size_t size, uint64_t seed)
{
    struct message receive = receive_start(here, 1, EXACT, size);
    sleep_on(receive.request);
    receive_finish(receive, 1, size, seed);
}

/* Both sides sleep whenever they can, and the delays move each send across the other's arming. */
static void rally(bool serves)
{
    uint64_t random = 1;
    for (size_t i = 0; i < check_scale(2000, 60); i++) {
        size_t size = i % 50 < 2 ? 300 * KIB : random_size(&random, 10 * KIB);
        for (volatile uint64_t spin = check_random(&random) % 2000; spin > 0; spin--) {
        }
        i % 2 == serves ? receive_asleep(size, i) : send_asleep(size, i);
    }
}

static void serve_rally(void)
{
    rally(true);
}

static void return_rally(void)
{
    rally(false);
}

CASE(two_sleeping_processes_miss_no_event)
{
    forked_run(TAG | WAKEUP, serve_rally, return_rally);
}

static size_t flood_count(void)
{
    return check_scale(3000, 300);
}

static void flood_asleep(void)
{
    for (size_t i = 0; i < flood_count(); i++) {
        send_asleep(3000, i);
    }
}

static void drain_late(void)
{
    receive_asleep(3000, 0);
    usleep(30000);
    for (size_t i = 1; i < flood_count(); i++) {
        receive_asleep(3000, i);
    }
}

CASE(a_sender_that_sleeps_on_a_full_queue_is_woken)
{
    forked_run(TAG | WAKEUP, flood_asleep, drain_late);
}

enum { NAP_US = 200000 };

static void wait_through_nap(void)
{
    receive_asleep(8, 1);
    struct message receive = receive_start(here, 1, EXACT, 8);
    send_asleep(8, 2);
    double before = check_cpu_time();
    size_t wakes = 0;
    while (is_pending(receive.request)) {
        if (ucp_worker_progress(here->worker) == 0) {
            CHECK_OK(ucp_worker_wait(here->worker));
            wakes++;
        }
    }
    CHECK(wakes < 50);
    CHECK(check_light() || check_cpu_time() - before < NAP_US * 1e-6 / 10);
    receive_finish(receive, 1, 8, 3);
}

static void nap_then_send(void)
{
    send_asleep(8, 1);
    receive_asleep(8, 2);
    usleep(NAP_US);
    send_asleep(8, 3);
}

CASE(a_waiting_worker_uses_no_cpu)
{
    forked_run(TAG | WAKEUP, wait_through_nap, nap_then_send);
}

static void access_asleep(void)
{
    struct region region = region_take();
    char *data = pattern_new(region.size, 1), *copy = check_alloc(region.size);
    forget(ucp_put_nbx(here->ep, data, region.size, region.address, region.key, PLAIN));
    ucs_status_ptr_t request = ucp_ep_flush_nbx(here->ep, PLAIN);
    sleep_on(request);
    COMPLETE(request);
    request = ucp_get_nbx(here->ep, copy, region.size, region.address, region.key, PLAIN);
    sleep_on(request);
    COMPLETE(request);
    CHECK_PATTERN(copy, region.size, 1);
    send_asleep(8, 1);
    region_close(region);
    free(data);
    free(copy);
}

static void be_accessed_asleep(void)
{
    struct region region = region_open(here, HEAP, 100 * KIB, NULL);
    region_give(&region);
    receive_asleep(8, 1);
    region_close(region);
}

CASE(a_sleeping_target_serves_puts_and_gets)
{
    only_on_rucx();
    forked_run(TAG | RMA | WAKEUP, access_asleep, be_accessed_asleep);
}

static void set_flag(void)
{
    struct region flag = region_take();
    COMPLETE(ucp_put_nbx(here->ep, "!", 1, flag.address, flag.key, PLAIN));
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    region_close(flag);
    channel_barrier();
}

static void wait_for_flag(void)
{
    struct region flag = region_open(here, ALLOCATED, 8, NULL);
    region_give(&flag);
    while (*(volatile char *)flag.base != '!') {
        if (ucp_worker_progress(here->worker) == 0) {
            ucp_worker_wait_mem(here->worker, flag.base);
        }
    }
    channel_barrier();
    region_close(flag);
}

CASE(waiting_on_memory_ends_with_a_put)
{
    forked_run(RMA | WAKEUP, set_flag, wait_for_flag);
}
