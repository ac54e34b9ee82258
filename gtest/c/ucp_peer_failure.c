/* A peer is killed, stopped, or leaves: what the survivor's requests, handler and log say. */
#include "fixture.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

static struct outcome failure;
static pid_t peer;

#define WATCHED watching((ucp_ep_params_t){0}, &failure)

/* Waits are timed in naps, of which a busy machine fits fewer into a second, and never more. */
enum { NAP_MS = 50, NAPS_A_SECOND = 1000 / NAP_MS };
static unsigned naps;

/* For the cases that do not time the default. */
static const double INTERVAL = 0.02;

static void check_often(void)
{
    setenv("UCX_KEEPALIVE_INTERVAL", "20ms", true);
}

/* Starts a peer that takes one message, runs `then`, and waits to be killed. */
static void meet_peer(uint64_t features, ucp_ep_params_t params, void (*then)(void))
{
    only_on_rucx();
    peer = forked_start();
    here = node_open(features);
    void *theirs = channel_swap_addresses();
    here->ep = node_connect_with(here, theirs, params);
    free(theirs);
    if (peer != 0) {
        send_finish(send_start(here->ep, 1, 8, 1));
        return;
    }
    receive_finish(receive_start(here, 1, EXACT, 8), 1, 8, 1);
    then();
    pause();
}

static void report_ready(void)
{
    channel_write("", 1);
}

static void count_nap(void)
{
    CHECK(++naps < 30 * NAPS_A_SECOND);
}

static void poll_often(void)
{
    ucp_worker_progress(here->worker);
    usleep(2000);
}

static void poll_rarely(void)
{
    ucp_worker_progress(here->worker);
    usleep(NAP_MS * 1000);
    count_nap();
}

static void sleep_on_events(void)
{
    struct pollfd events = {.events = POLLIN};
    CHECK_OK(ucp_worker_get_efd(here->worker, &events.fd));
    if (ucp_worker_progress(here->worker) == 0 && try_to_arm(here)) {
        while (poll(&events, 1, NAP_MS) != 1) {
            count_nap();
        }
    }
}

static void progress_for(double seconds)
{
    for (double end = check_now() + seconds; check_now() < end; usleep(1000)) {
        for (int turn = 0; turn < 200; turn++) {
            progress_all();
        }
    }
}

static void offer_and_give_region(void)
{
    static char large[MIB];
    struct region region = region_open(here, HEAP, 8, NULL);
    region_give(&region);
    forget(ucp_tag_send_sync_nbx(here->ep, large, MIB, 2, PLAIN));
    forget(ucp_am_send_nbx(here->ep, 1, NULL, 0, large, MIB, WITH_FLAGS(UCP_AM_SEND_FLAG_RNDV)));
    channel_barrier();
    report_ready();
}

static ucs_status_t keep_offer(void *offer, UNUSED const void *header, UNUSED size_t header_size,
                               void *data, UNUSED size_t size,
                               UNUSED const ucp_am_recv_param_t *param)
{
    *(void **)offer = data;
    return UCS_INPROGRESS;
}

CASE(every_outstanding_request_fails_and_other_endpoints_go_on)
{
    static char buffer[24 * MIB], room[2][MIB];
    check_often();
    meet_peer(EVERYTHING, WATCHED, offer_and_give_region);
    void *offer = NULL;
    node_listen_am(here, 1, 0, keep_offer, &offer);
    struct region region = region_take();
    PROGRESS_UNTIL(offer != NULL);
    channel_barrier();
    free(channel_read());
    there = node_open(EVERYTHING);
    ucp_ep_h other = node_connect(here, there), ep = here->ep;
    check_delivery(other, there, MIB);

    uint64_t word = 1, old, got;
    size_t length;
    void *requests[13], **next = requests;
    *next++ = ucp_tag_send_sync_nbx(ep, buffer, 8, 3, PLAIN);
    *next++ = ucp_tag_send_nbx(ep, buffer, sizeof(buffer), 3, PLAIN);
    *next++ = ucp_am_send_nbx(ep, 1, NULL, 0, buffer, MIB, WITH_FLAGS(UCP_AM_SEND_FLAG_RNDV));
    *next++ = ucp_stream_recv_nbx(ep, room[0], 8, &length, PLAIN);
    *next++ = ucp_get_nbx(ep, &got, 8, region.address, region.key, PLAIN);
    *next++ = atomic_start(ep, UCP_ATOMIC_OP_ADD, &word, 8, region.address, region.key, &old);
    /* This fills the lane, so the rest wait in the queue. */
    *next++ = ucp_stream_send_nbx(ep, buffer, sizeof(buffer), PLAIN);
    *next++ = ucp_tag_send_nbx(ep, buffer, 8, 3, PLAIN);
    *next++ = ucp_put_nbx(ep, &word, 8, region.address, region.key, PLAIN);
    *next++ = ucp_ep_flush_nbx(ep, PLAIN);
    *next++ = ucp_worker_flush_nbx(here->worker, PLAIN);
    kill_and_reap(peer);
    *next++ = ucp_tag_recv_nbx(here->worker, room[0], MIB, 2, EXACT, PLAIN);
    *next++ = ucp_am_recv_data_nbx(here->worker, offer, room[1], MIB, PLAIN);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (finish(requests[i]) != UCS_ERR_CONNECTION_RESET) {
            FAIL("request %zu has not ended with the endpoint's error", i);
        }
    }
    CHECK_EQ(failure.calls, 1);
    CHECK_STATUS(finish(ucp_tag_send_nbx(ep, buffer, 8, 3, PLAIN)), failure.status);
    region_close(region);
    COMPLETE(ucp_ep_close_nbx(ep, WITH_FLAGS(UCP_EP_CLOSE_FLAG_FORCE)));
    here->ep = other;
    check_delivery(other, there, MIB);
    pair_close();
}

static void time_report(uint64_t features, void (*wait)(void))
{
    meet_peer(features, WATCHED, report_ready);
    free(channel_read());
    kill_and_reap(peer);
    POLL_UNTIL((wait(), 1), failure.calls > 0);
    CHECK_STATUS(failure.status, status_of_death());
    CHECK(naps <= NAPS_A_SECOND || check_light());
    node_close(here);
}

CASE(a_worker_that_rarely_polls_hears_of_a_kill_within_a_second)
{
    time_report(TAG, poll_rarely);
}

CASE(a_sleeping_worker_hears_of_a_kill_within_a_second)
{
    time_report(TAG | WAKEUP, sleep_on_events);
}

static void receive_after_stop(void)
{
    report_ready();
    receive_finish(receive_start(here, 2, EXACT, MIB), 2, MIB, 2);
}

CASE(a_stopped_peer_is_not_declared_dead)
{
    check_often();
    meet_peer(TAG, WATCHED, receive_after_stop);
    free(channel_read());
    CHECK(kill(peer, SIGSTOP) == 0);
    CHECK_EQ(waitpid(peer, NULL, WUNTRACED), peer);
    struct message send = send_start(here->ep, 2, MIB, 2);
    progress_for(5 * INTERVAL);
    CHECK(kill(peer, SIGCONT) == 0);
    send_finish(send);
    CHECK_EQ(failure.calls, 0);
    node_close(here);
    kill_and_reap(peer);
}

static bool has_logged(void)
{
    return lseek(STDOUT_FILENO, 0, SEEK_CUR) > 0;
}

static void check_one_line(const char *log)
{
    CHECK_CONTAINS(log, "endpoint to worker");
    CHECK(strchr(log, '\n') == strrchr(log, '\n'));
}

static void wait_in_vain(uint64_t features, void (*wait)(void))
{
    check_often();
    meet_peer(features, (ucp_ep_params_t){0}, report_ready);
    free(channel_read());
    static char room[8];
    forget(ucp_tag_recv_nbx(here->worker, room, 8, 2, EXACT, PLAIN));
    capture_start();
    kill_and_reap(peer);
    POLL_UNTIL((wait(), 0), has_logged());
    for (int i = 0; i < 10; i++) {
        CHECK_ERROR(finish(ucp_tag_send_nbx(here->ep, room, 8, 1, PLAIN)));
    }
    progress_for(3 * INTERVAL);
    check_one_line(capture_end());
    node_close(here);
}

CASE(without_error_mode_a_receive_does_not_spin_in_silence)
{
    wait_in_vain(TAG, poll_often);
}

CASE(without_error_mode_a_receive_does_not_sleep_in_silence)
{
    wait_in_vain(TAG | WAKEUP, sleep_on_events);
}

CASE(without_error_mode_failed_sends_log_the_cause_once)
{
    check_often();
    meet_peer(TAG, (ucp_ep_params_t){0}, report_ready);
    free(channel_read());
    capture_start();
    kill_and_reap(peer);
    for (int i = 0; i < 10; i++) {
        CHECK_ERROR(finish(ucp_tag_send_sync_nbx(here->ep, NULL, 0, 1, PLAIN)));
    }
    progress_for(3 * INTERVAL);
    check_one_line(capture_end());
    node_close(here);
}

static void leave(void)
{
    node_close(here);
    exit(EXIT_SUCCESS);
}

static void answer_and_leave(void)
{
    send_finish(send_start(here->ep, 1, 8, 1));
    leave();
}

static void answer_close_and_exit(void)
{
    send_finish(send_start(here->ep, 1, 8, 1));
    node_hang_up(here);
    settle();
    _exit(EXIT_SUCCESS);
}

static bool has_failed(void)
{
    ucp_ep_print_info(here->ep, paper());
    return strstr(reading(), "failed:") != NULL;
}

CASE(a_peer_that_leaves_in_good_order_causes_no_output)
{
    void (*const ways[])(void) = {leave, answer_and_leave, answer_close_and_exit};
    only_on_rucx();
    check_often();
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        pid_t round = check_fork();
        if (round == 0) {
            static char room[8];
            meet_peer(TAG, (ucp_ep_params_t){0}, ways[i]);
            forget(ucp_tag_recv_nbx(here->worker, room, 8, 2, EXACT, PLAIN));
            PROGRESS_UNTIL(waitpid(peer, NULL, WNOHANG) == peer);
            PROGRESS_UNTIL(has_failed());
            progress_for(3 * INTERVAL);
            leave();
        }
        check_join(round);
    }
}
