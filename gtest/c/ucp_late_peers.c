/* What must still work when one side acts late: after a close, or in the middle of a message. */
#include "fixture.h"

CASE(stream_data_waits_for_an_endpoint_that_is_made_after_the_sender_closed)
{
    only_on_rucx();
    struct node *sender = node_open(STREAM), *receiver = node_open(STREAM);
    sender->ep = node_connect(sender, receiver);
    COMPLETE(ucp_stream_send_nbx(sender->ep, "late", 5, PLAIN));
    node_hang_up(sender);
    settle();

    char text[5];
    size_t length;
    receiver->ep = node_connect(receiver, sender);
    COMPLETE(ucp_stream_recv_nbx(receiver->ep, text, 5, &length, PLAIN));
    CHECK_CONTAINS(text, "late");
    node_close(receiver);
    node_close(sender);
}

CASE(a_worker_flush_ends_while_a_close_is_still_flushing)
{
    struct node *origin = node_open(RMA), *target = node_open(RMA);
    ucp_ep_h ep = node_connect(origin, target);
    struct region region = region_open(target, HEAP, 8, ep);
    COMPLETE(ucp_put_nbx(ep, "written", 8, region.address, region.key, PLAIN));
    ucp_rkey_destroy(region.key);
    region.key = NULL;
    ucs_status_ptr_t closing = ucp_ep_close_nbx(ep, PLAIN);
    COMPLETE(ucp_worker_flush_nbx(origin->worker, PLAIN));
    COMPLETE(closing);
    CHECK_CONTAINS(region.base, "written");
    region_close(region);
    node_close(origin);
    node_close(target);
}

enum { ELEMENT = 12, PACKED_SIZE = 25000 * ELEMENT };

static void *start_pack(UNUSED void *context, const void *buffer, UNUSED size_t count)
{
    return (void *)buffer;
}

static void *start_unpack(UNUSED void *context, void *buffer, UNUSED size_t count)
{
    return buffer;
}

static size_t packed_size(UNUSED void *state)
{
    return PACKED_SIZE;
}

static size_t pack_whole_elements(void *state, size_t offset, void *room, size_t limit)
{
    size_t left = PACKED_SIZE - offset, size = (left < limit ? left : limit) / ELEMENT * ELEMENT;
    memcpy(room, (char *)state + offset, size);
    return size;
}

static ucs_status_t unpack_whole_elements(void *state, size_t offset, const void *bytes,
                                          size_t size)
{
    CHECK_EQ(offset % ELEMENT, 0);
    CHECK_EQ(size % ELEMENT, 0);
    memcpy((char *)state + offset, bytes, size);
    return UCS_OK;
}

static void finish_nothing(UNUSED void *state)
{
}

CASE(a_generic_receive_can_be_posted_between_two_fragments)
{
    only_on_rucx();
    setenv("UCX_RNDV_THRESH", "inf", 1);
    pair_join(node_open(TAG), node_open(TAG));
    check_delivery(here->ep, there, 8);
    ucp_generic_dt_ops_t ops = {start_pack,          start_unpack,          packed_size,
                                pack_whole_elements, unpack_whole_elements, finish_nothing};
    ucp_datatype_t type;
    CHECK_OK(ucp_dt_create_generic(&ops, NULL, &type));
    char *sent = pattern_new(PACKED_SIZE, 3), *received = check_alloc(PACKED_SIZE);

    ucs_status_ptr_t send = ucp_tag_send_nbx(here->ep, sent, 1, 5, WITH_TYPE(type));
    ucp_tag_recv_info_t info;
    POLL_UNTIL(ucp_worker_progress(there->worker),
               ucp_tag_probe_nb(there->worker, 5, EXACT, 0, &info) != NULL);
    COMPLETE(ucp_tag_recv_nbx(there->worker, received, 1, 5, EXACT, WITH_TYPE(type)));
    COMPLETE(send);
    CHECK_PATTERN(received, PACKED_SIZE, 3);
    ucp_dt_destroy(type);
    free(sent);
    free(received);
    pair_close();
}
