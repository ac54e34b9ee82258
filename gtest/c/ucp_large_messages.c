/* Large messages between two processes, when one of them computes, loses a right, or dies. */
#include "sandbox.h"

#include <signal.h>
#include <sys/syscall.h>

/* The last is split into several claims for each side. */
static const size_t SIZES[] = {60 * KIB + 1, 300 * KIB + 5, 5 * MIB + 3};

static void use_scheme(const char *scheme)
{
    setenv("UCX_RNDV_THRESH", "32k", true);
    setenv("UCX_RNDV_SCHEME", scheme, true);
}

/* Left alone, a message is pushed or split by which happens to be faster. */
#define CASE_WITH_BOTH_SCHEMES(name) \
    static void name(void);          \
    CASE(name##_by_choice)           \
    {                                \
        use_scheme("auto");          \
        name();                      \
    }                                \
    CASE(name##_when_split)          \
    {                                \
        only_with_direct_copies();   \
        use_scheme("split");         \
        name();                      \
    }                                \
    static void name(void)

static void only_with_direct_copies(void)
{
    only_on_rucx();
    const char *transports = getenv("UCX_TLS");
    if (transports != NULL && strstr(transports, "cma") == NULL) {
        check_skip("these transports make no direct copies");
    }
}

static void send_all(void)
{
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        send_finish(send_start(here->ep, i, SIZES[i], i));
    }
}

static void receive_all(void)
{
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        receive_finish(receive_start(here, i, EXACT, SIZES[i]), i, SIZES[i], i);
    }
}

static void send_and_compute(void)
{
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        struct message message = send_start(here->ep, i, SIZES[i], i);
        channel_sleep();
        free(channel_read());
        send_finish(message);
    }
}

static void receive_alone(void)
{
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        receive_finish(receive_start(here, i, EXACT, SIZES[i]), i, SIZES[i], i);
        channel_write("", 1);
    }
}

CASE_WITH_BOTH_SCHEMES(a_receive_finishes_while_its_sender_computes)
{
    only_with_direct_copies();
    forked_run(TAG, receive_alone, send_and_compute);
}

static void receive_and_lose_reading(void)
{
    receive_all();
    forbid_call(SYS_process_vm_readv);
    receive_all();
}

static void send_and_lose_writing(void)
{
    send_all();
    forbid_call(SYS_process_vm_writev);
    send_all();
}

static void send_twice(void)
{
    send_all();
    send_all();
}

CASE_WITH_BOTH_SCHEMES(messages_arrive_after_the_receiver_is_forbidden_to_read)
{
    only_with_direct_copies();
    forked_run(TAG, receive_and_lose_reading, send_twice);
}

CASE_WITH_BOTH_SCHEMES(messages_arrive_after_both_sides_are_forbidden_to_copy)
{
    only_with_direct_copies();
    forked_run(TAG, receive_and_lose_reading, send_and_lose_writing);
}

CASE(a_killed_peer_fails_what_waits_for_it)
{
    only_on_rucx();
    pid_t child = forked_start();
    forked_connect(TAG);
    if (child == 0) {
        receive_all();
        channel_barrier();
        pause();
    }
    send_all();
    channel_barrier();
    struct message unmatched = send_start(here->ep, 9, 5 * MIB, 0);
    check_expect_log("endpoint to worker");
    kill_and_reap(child);
    CHECK_STATUS(finish(unmatched.request), status_of_death());
    free(unmatched.buffer);
    node_close(here);
}

/* The kill falls wherever it may, often inside one of the sender's copies, unless it is stopped. */
static ucs_status_t receive_from_a_victim(bool stops_it)
{
    const size_t size = 32 * MIB;
    pid_t child = forked_start();
    forked_connect(TAG);
    char *buffer = pattern_new(size, 0);
    while (child == 0) {
        COMPLETE(ucp_tag_send_nbx(here->ep, buffer, size, 1, PLAIN));
    }
    COMPLETE(ucp_tag_recv_nbx(here->worker, buffer, size, 1, EXACT, PLAIN));
    await_unexpected(here, 1);
    if (stops_it) {
        CHECK_EQ(kill(child, SIGSTOP), 0);
        await_stop(child);
    }
    memset(buffer, 0, size);
    check_expect_log("endpoint to worker");
    ucs_status_ptr_t request = ucp_tag_recv_nbx(here->worker, buffer, size, 1, EXACT, PLAIN);
    usleep(500);
    kill_and_reap(child);
    ucs_status_t status = finish(request);
    if (status == UCS_OK) {
        CHECK_PATTERN(buffer, size, 0);
    }
    free(buffer);
    node_close(here);
    return status;
}

CASE_WITH_BOTH_SCHEMES(a_sender_killed_in_mid_copy_fails_the_receive)
{
    only_with_direct_copies();
    /* On a busy machine the kill may come after the last copy. In the last round it cannot. */
    ucs_status_t status = UCS_OK;
    for (int round = 0; round < 10 && status == UCS_OK; round++) {
        status = receive_from_a_victim(round == 9);
    }
    CHECK_STATUS(status, UCS_ERR_CONNECTION_RESET);
}
