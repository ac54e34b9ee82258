/* What one process can count on while the other calls no progress, or is gone. */
#include "fixture.h"

enum kind { TAGGED, ACTIVE, STREAMED, KINDS };
enum { BURST = 300 };

static const size_t SIZES[] = {8, 3000, 100 * KIB, MIB};

static size_t active_messages;

static ucs_status_t count_message(UNUSED void *arg, UNUSED const void *header,
                                  UNUSED size_t header_size, void *data, size_t size,
                                  UNUSED const ucp_am_recv_param_t *param)
{
    CHECK_PATTERN(data, size, size);
    active_messages++;
    return UCS_OK;
}

static size_t count_for(size_t size)
{
    return size < 4 * KIB ? check_scale(BURST, 20) : 2;
}

/* Returns as soon as the last send is reported complete. */
static void send_burst(enum kind kind, size_t size)
{
    ucs_status_ptr_t sends[BURST];
    char *data = pattern_new(size, size);
    for (size_t i = 0; i < count_for(size); i++) {
        sends[i] = kind == TAGGED     ? ucp_tag_send_nbx(here->ep, data, size, 1, PLAIN)
                   : kind == STREAMED ? ucp_stream_send_nbx(here->ep, data, size, PLAIN)
                                      : ucp_am_send_nbx(here->ep, 1, NULL, 0, data, size,
                                                        WITH_FLAGS(UCP_AM_SEND_FLAG_EAGER));
    }
    for (size_t i = 0; i < count_for(size); i++) {
        COMPLETE(sends[i]);
    }
    explicit_bzero(data, size);
    free(data);
}

static void receive_burst(enum kind kind, size_t size)
{
    char *buffer = check_alloc(size);
    for (size_t i = 0, length; i < count_for(size); i++) {
        if (kind == TAGGED) {
            receive_finish(receive_start(here, 1, EXACT, size), 1, size, size);
        } else if (kind == STREAMED) {
            COMPLETE(ucp_stream_recv_nbx(here->ep, memset(buffer, 0, size), size, &length,
                                         WITH_FLAGS(UCP_STREAM_RECV_FLAG_WAITALL)));
            CHECK_PATTERN(buffer, size, size);
        } else {
            PROGRESS_UNTIL(active_messages > 0);
            active_messages--;
        }
    }
    free(buffer);
}

static void send_then_sleep(void)
{
    for (size_t i = 0; i < KINDS * COUNT_OF(SIZES); i++) {
        send_burst(i % KINDS, SIZES[i / KINDS]);
        channel_sleep();
        free(channel_read());
    }
}

static void receive_then_wake(void)
{
    node_listen_am(here, 1, 0, count_message, NULL);
    for (size_t i = 0; i < KINDS * COUNT_OF(SIZES); i++) {
        receive_burst(i % KINDS, SIZES[i / KINDS]);
        channel_write("", 1);
    }
}

CASE(completed_sends_arrive_although_the_sender_calls_no_progress)
{
    forked_run(EVERYTHING, receive_then_wake, send_then_sleep);
}

/* The sender ends without closing anything, while the receiver is still at work. */
static void outlive_sender(enum kind kind, size_t size)
{
    pid_t child = forked_start();
    forked_connect(EVERYTHING);
    if (child == 0) {
        /* The receiver makes its endpoint first: none can be made to a process that has ended. */
        channel_barrier();
        send_burst(kind, size);
        _exit(EXIT_SUCCESS);
    }
    node_listen_am(here, 1, 0, count_message, NULL);
    /* The loss of the peer may be reported. */
    capture_start();
    channel_barrier();
    receive_burst(kind, size);
    check_join(child);
    node_close(here);
    capture_end();
}

/* Each round has a new process, since the library does not carry over into a forked child. */
static void outlive_senders(enum kind kind)
{
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        pid_t round = check_fork();
        if (round == 0) {
            outlive_sender(kind, SIZES[i]);
            exit(EXIT_SUCCESS);
        }
        check_join(round);
    }
}

CASE(completed_tagged_sends_arrive_although_the_sender_exits)
{
    outlive_senders(TAGGED);
}

CASE(completed_active_messages_arrive_although_the_sender_exits)
{
    outlive_senders(ACTIVE);
}

CASE(completed_stream_sends_arrive_although_the_sender_exits)
{
    outlive_senders(STREAMED);
}

static void greet(void)
{
    struct message receive = receive_start(here, 1, EXACT, 8);
    send_finish(send_start(here->ep, 1, 8, 1));
    receive_finish(receive, 1, 8, 1);
}

/* Like an MPI rank in its launcher's barrier. */
static void greet_then_sleep(void)
{
    greet();
    channel_write("", 1);
    channel_sleep();
}

static void greet_then_close(void)
{
    greet();
    free(channel_read());
    node_hang_up(here);
}

CASE(closing_does_not_wait_for_a_peer_that_calls_no_progress)
{
    only_on_rucx();
    forked_run(TAG, greet_then_close, greet_then_sleep);
}

CASE(connecting_and_sending_do_not_wait_for_the_peer)
{
    pid_t child = forked_start();
    here = node_open(TAG);
    if (child == 0) {
        size_t size;
        void *address = node_address(here, &size);
        channel_write(address, size);
        free(address);
        channel_sleep();
        free(channel_read());
        receive_finish(receive_start(here, 1, EXACT, 8), 1, 8, 1);
        receive_finish(receive_start(here, 1, EXACT, MIB), 1, MIB, 2);
        forked_close();
        return;
    }
    void *address = channel_read();
    here->ep = node_connect_with(here, address, (ucp_ep_params_t){0});
    struct message small = send_start(here->ep, 1, 8, 1), large = send_start(here->ep, 1, MIB, 2);
    settle();
    channel_write("", 1);
    send_finish(small);
    send_finish(large);
    free(address);
    forked_close();
    check_join(child);
}
