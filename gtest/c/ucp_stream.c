/* Byte streams. */
#include "fixture.h"

#define WAIT_ALL WITH_FLAGS(UCP_STREAM_RECV_FLAG_WAITALL)

static void write_all(ucp_ep_h ep, const void *bytes, size_t size)
{
    COMPLETE(ucp_stream_send_nbx(ep, bytes, size, PLAIN));
}

/* Receives once, and returns the length in bytes. */
static size_t read_once(ucp_ep_h ep, void *buffer, size_t count, const ucp_request_param_t *param)
{
    size_t length = SIZE_MAX;
    ucs_status_ptr_t request = ucp_stream_recv_nbx(ep, buffer, count, &length, param);
    if (UCS_PTR_IS_PTR(request)) {
        PROGRESS_UNTIL(ucp_stream_recv_request_test(request, &length) != UCS_INPROGRESS);
    }
    COMPLETE(request);
    return length;
}

static void transfer(ucp_ep_h from, ucp_ep_h to, size_t size)
{
    char *data = pattern_new(size, size), *buffer = guarded_new(size);
    ucs_status_ptr_t send = ucp_stream_send_nbx(from, data, size, PLAIN);
    if (size > 0) {
        CHECK_EQ(read_once(to, buffer, size, WAIT_ALL), size);
    }
    COMPLETE(send);
    CHECK_PATTERN(buffer, size, size);
    CHECK(is_filler(buffer + size, GUARD));
    free(data);
    free(buffer);
}

static void transfer_both_ways(size_t size)
{
    transfer(here->ep, there->ep, size);
    transfer(there->ep, here->ep, size);
}

PAIR_AND_LOOPBACK_CASE(STREAM, every_size)
{
    for_each_size(transfer_both_ways);
}

/* Reads in one of the three ways, and returns how much came. */
static size_t read_somehow(char *to, size_t left, uint64_t *random)
{
    size_t room = 1 + random_size(random, left - 1 < 200 * KIB ? left - 1 : 200 * KIB), length;
    void *lent;
    switch (check_random(random) % 3) {
    case 0:
        CHECK_EQ(read_once(there->ep, to, room, WAIT_ALL), room);
        return room;
    case 1:
        length = read_once(there->ep, to, room, PLAIN);
        CHECK(length > 0 && length <= room);
        return length;
    default:
        PROGRESS_UNTIL((lent = ucp_stream_recv_data_nb(there->ep, &length)) != NULL);
        CHECK(UCS_PTR_IS_PTR(lent) && length <= left);
        memcpy(to, lent, length);
        ucp_stream_data_release(there->ep, lent);
        return length;
    }
}

PAIR_CASE(STREAM, reads_need_not_line_up_with_writes)
{
    enum { WRITES = 500 };
    size_t writes = check_scale(WRITES, 50), limit = 100 * KIB, total = 0;
    char *data = pattern_new(writes * limit / 2, 1);
    ucs_status_ptr_t sends[WRITES];
    uint64_t random = 1;
    for (size_t i = 0; i < writes; i++) {
        size_t size = random_size(&random, limit);
        sends[i] = ucp_stream_send_nbx(here->ep, data + total, size, PLAIN);
        total += size;
    }
    char *buffer = guarded_new(total);
    for (size_t done = 0; done < total;) {
        done += read_somehow(buffer + done, total - done, &random);
    }
    CHECK_PATTERN(buffer, total, 1);
    for (size_t i = 0; i < writes; i++) {
        COMPLETE(sends[i]);
    }
    size_t length;
    CHECK(ucp_stream_recv_data_nb(there->ep, &length) == NULL);
    free(data);
    free(buffer);
}

PAIR_CASE(STREAM, posted_receives_fill_in_order)
{
    char parts[3][4];
    struct outcome outcomes[3];
    ucs_status_ptr_t receives[3];
    for (size_t i = 0, length; i < 3; i++) {
        ucp_request_param_t param = record_length(&outcomes[i]);
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
        receives[i] = ucp_stream_recv_nbx(there->ep, parts[i], 4, &length, &param);
    }
    write_all(here->ep, "abcdef", 6);
    COMPLETE(receives[0]);
    settle();
    CHECK_EQ(outcomes[1].calls, 0);
    write_all(here->ep, "ghijkl", 6);
    COMPLETE(receives[1]);
    COMPLETE(receives[2]);
    CHECK(memcmp(parts, "abcdefghijkl", 12) == 0);
    for (size_t i = 0; i < 3; i++) {
        CHECK(outcomes[i].calls == 1 && outcomes[i].length == 4);
    }
}

PAIR_CASE(STREAM, a_receive_ends_on_a_whole_element)
{
    enum { ELEMENT = 8, COUNT = 22, PIECE = 11 };
    char *data = pattern_new(ELEMENT * COUNT, 1), buffer[ELEMENT * COUNT];
    for (size_t written = 0; written < sizeof(buffer); written += PIECE) {
        write_all(here->ep, data + written, PIECE);
    }
    for (size_t done = 0; done < sizeof(buffer);) {
        size_t room = (sizeof(buffer) - done) / ELEMENT;
        done += read_once(there->ep, buffer + done, room, WITH_TYPE(ucp_dt_make_contig(ELEMENT)));
        CHECK_EQ(done % ELEMENT, 0);
    }
    CHECK_PATTERN(buffer, sizeof(buffer), 1);
    free(data);
}

PAIR_CASE(STREAM, lent_data_outlives_later_traffic)
{
    size_t length;
    char *lent;
    write_all(here->ep, "!", 1);
    PROGRESS_UNTIL((lent = ucp_stream_recv_data_nb(there->ep, &length)) != NULL);
    for (size_t i = 0; i < check_scale(2000, 100); i++) {
        transfer(here->ep, there->ep, 1 + i % 300);
    }
    CHECK(length == 1 && *lent == '!');
    ucp_stream_data_release(there->ep, lent);
}

/* Endpoints between two workers pair up in the order in which each side creates them. */
CASE(polling_names_the_endpoints_that_have_data)
{
    enum { STREAMS = 3 };
    here = node_open(STREAM);
    there = node_open(STREAM);
    ucp_ep_h writers[STREAMS], readers[STREAMS];
    void *address = node_address(here, NULL);
    for (size_t i = 0; i < STREAMS; i++) {
        ucp_ep_params_t named = {.field_mask = UCP_EP_PARAM_FIELD_USER_DATA,
                                 .user_data = &readers[i]};
        writers[i] = node_connect(here, there);
        readers[i] = node_connect_with(there, address, named);
    }
    ucp_stream_poll_ep_t ready[STREAMS];
    CHECK_EQ(ucp_stream_worker_poll(there->worker, ready, STREAMS, 0), 0);

    write_all(writers[2], "2", 1);
    write_all(writers[0], "0", 1);
    settle();
    for (size_t found = 0; found < 2; found++) {
        ssize_t count;
        PROGRESS_UNTIL((count = ucp_stream_worker_poll(there->worker, ready, 1, 0)) != 0);
        CHECK_EQ(count, 1);
        char digit;
        CHECK_EQ(read_once(ready[0].ep, &digit, 1, PLAIN), 1);
        CHECK(ready[0].ep == readers[digit - '0'] && ready[0].user_data == &readers[digit - '0']);
    }
    CHECK_EQ(ucp_stream_worker_poll(there->worker, ready, STREAMS, 0), 0);

    for (size_t i = 0; i < STREAMS; i++) {
        COMPLETE(ucp_ep_close_nbx(writers[i], PLAIN));
        COMPLETE(ucp_ep_close_nbx(readers[i], PLAIN));
    }
    free(address);
    pair_close();
}

CASE(data_waits_for_an_endpoint_that_is_created_later)
{
    here = node_open(STREAM);
    there = node_open(STREAM);
    here->ep = node_connect(here, there);
    write_all(here->ep, "early", 5);
    settle();
    there->ep = node_connect(there, here);
    char buffer[5];
    read_once(there->ep, buffer, 5, WAIT_ALL);
    CHECK(memcmp(buffer, "early", 5) == 0);
    pair_close();
}

PAIR_CASE(STREAM, closing_ends_a_posted_receive_and_drops_unread_data)
{
    char byte;
    size_t length;
    write_all(there->ep, "unread", 6);
    ucs_status_ptr_t receive = ucp_stream_recv_nbx(there->ep, &byte, 1, &length, PLAIN);
    settle();
    node_hang_up(there);
    CHECK_ERROR(finish(receive));
}

static void swap_one(size_t size)
{
    transfer(here->ep, here->ep, size);
}

static void swap_each_protocol(void)
{
    for_each_protocol(swap_one);
}

CASE(two_processes_exchange_streams)
{
    forked_run(STREAM, swap_each_protocol, swap_each_protocol);
}
