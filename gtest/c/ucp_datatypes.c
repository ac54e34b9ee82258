/* Contiguous, scattered and generic data, in each pairing and by each kind of message. */
#include "fixture.h"

enum shape { BYTES, WORDS, FEW_PIECES, MANY_PIECES, GENERIC, SHAPES };
enum { WORD = 4, GAP = 3, SCRAMBLE = 0xa7 };

/* `size` bytes in one shape. A generic buffer holds them scrambled, so a plain copy is wrong. */
struct data {
    enum shape shape;
    size_t size;
    char *storage;
    void *buffer;
    size_t count;
    ucp_datatype_t type;
    unsigned starts, finishes;
    size_t pack_unit;
    ucs_status_t unpack_status;
};

static void *start_pack(void *context, const void *buffer, size_t count)
{
    struct data *data = context;
    CHECK(buffer == data->buffer);
    CHECK_EQ(count, data->count);
    data->starts++;
    return data;
}

static void *start_unpack(void *context, void *buffer, size_t count)
{
    return start_pack(context, buffer, count);
}

static size_t packed_size(void *state)
{
    return ((struct data *)state)->size;
}

static void scramble(char *to, const char *from, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        to[i] = (char)(from[i] ^ SCRAMBLE);
    }
}

static size_t pack(void *state, size_t offset, void *to, size_t room)
{
    struct data *data = state;
    CHECK(data->starts > data->finishes && offset <= data->size);
    size_t left = data->size - offset;
    size_t length = left <= room ? left : room - room % data->pack_unit;
    scramble(to, data->storage + offset, length);
    return length;
}

static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t length)
{
    struct data *data = state;
    CHECK(data->starts > data->finishes && offset + length <= data->size);
    scramble(data->storage + offset, from, length);
    return data->unpack_status;
}

static void finish_state(void *state)
{
    ((struct data *)state)->finishes++;
}

/* Cuts the storage into pieces with gaps between them. Some pieces are empty. */
static void scatter(struct data *data, size_t pieces, uint64_t seed)
{
    ucp_dt_iov_t *iov = check_alloc(pieces * sizeof(*iov));
    size_t done = 0;
    for (size_t i = 0; i < pieces; i++) {
        size_t left = data->size - done, share = left / (pieces - i);
        size_t length = i % 4 == 1 ? 0 : share / 2 + check_random(&seed) % (share + 1);
        iov[i].length = i + 1 < pieces ? length : left;
        iov[i].buffer = data->storage + done + i * GAP;
        done += iov[i].length;
    }
    data->buffer = iov;
    data->count = pieces;
    data->type = ucp_dt_make_iov();
}

static struct data *data_new(enum shape shape, size_t size)
{
    static const ucp_generic_dt_ops_t ops = {start_pack, start_unpack, packed_size,
                                             pack,       unpack,       finish_state};
    static uint64_t seed;
    size_t pieces = shape == FEW_PIECES ? 3 : 1500;
    struct data *data = check_alloc(sizeof(*data));
    char *storage = guarded_new(size + pieces * GAP);
    *data = (struct data){shape, size, storage, storage, size, ucp_dt_make_contig(1), 0, 0, 1, 0};
    if (shape == WORDS && size % WORD == 0) {
        data->count = size / WORD;
        data->type = ucp_dt_make_contig(WORD);
    } else if (shape == FEW_PIECES || shape == MANY_PIECES) {
        scatter(data, pieces, seed++);
    } else if (shape == GENERIC) {
        data->count = 42;
        CHECK_OK(ucp_dt_create_generic(&ops, data, &data->type));
    }
    return data;
}

static void data_free(struct data *data)
{
    if (data->shape == GENERIC) {
        CHECK_EQ(data->finishes, data->starts);
        ucp_dt_destroy(data->type);
    } else if (data->buffer != data->storage) {
        free(data->buffer);
    }
    free(data->storage);
    free(data);
}

/* Copies between the data and its flat form, and checks what must stay untouched. */
static void data_copy(struct data *data, char *flat, bool into_data)
{
    bool scattered = data->type == ucp_dt_make_iov();
    ucp_dt_iov_t whole = {data->storage, data->size}, *iov = scattered ? data->buffer : &whole;
    for (size_t i = 0; i < (scattered ? data->count : 1); flat += iov[i++].length) {
        char *to = into_data ? iov[i].buffer : flat, *from = into_data ? flat : iov[i].buffer;
        data->shape == GENERIC ? scramble(to, from, iov[i].length)
                               : (void)memcpy(to, from, iov[i].length);
        CHECK(is_filler((char *)iov[i].buffer + iov[i].length, GAP));
    }
}

static struct data *data_with_pattern(enum shape shape, size_t size)
{
    struct data *data = data_new(shape, size);
    char *flat = pattern_new(size, 1);
    data_copy(data, flat, true);
    free(flat);
    return data;
}

static void data_check_and_free(struct data *data, size_t length)
{
    char *flat = check_alloc(data->size);
    data_copy(data, flat, false);
    CHECK_PATTERN(flat, length, 1);
    free(flat);
    data_free(data);
}

static ucs_status_ptr_t send_tagged(struct data *from)
{
    return ucp_tag_send_nbx(here->ep, from->buffer, from->count, 1, WITH_TYPE(from->type));
}

static ucs_status_ptr_t receive_tagged(struct data *to)
{
    return ucp_tag_recv_nbx(there->worker, to->buffer, to->count, 1, EXACT, WITH_TYPE(to->type));
}

static void carry_expected(struct data *from, struct data *to)
{
    ucs_status_ptr_t receive = receive_tagged(to);
    COMPLETE(send_tagged(from));
    COMPLETE(receive);
}

static void carry_unexpected(struct data *from, struct data *to)
{
    void *send =
        ucp_tag_send_sync_nbx(here->ep, from->buffer, from->count, 1, WITH_TYPE(from->type));
    await_unexpected(there, 1);
    COMPLETE(receive_tagged(to));
    COMPLETE(send);
}

static ucs_status_t keep_descriptor(void *arg, UNUSED const void *header, UNUSED size_t header_size,
                                    void *data, UNUSED size_t size,
                                    UNUSED const ucp_am_recv_param_t *param)
{
    *(void **)arg = data;
    return UCS_INPROGRESS;
}

static void carry_active_message(struct data *from, struct data *to)
{
    static void *descriptor;
    descriptor = NULL;
    node_listen_am(there, 1, UCP_AM_FLAG_PERSISTENT_DATA, keep_descriptor, &descriptor);
    void *send =
        ucp_am_send_nbx(here->ep, 1, "hi", 2, from->buffer, from->count, WITH_TYPE(from->type));
    PROGRESS_UNTIL(descriptor != NULL);
    COMPLETE(ucp_am_recv_data_nbx(there->worker, descriptor, to->buffer, to->count,
                                  WITH_TYPE(to->type)));
    COMPLETE(send);
}

static void carry_stream(struct data *from, struct data *to)
{
    size_t length;
    ucp_request_param_t param = *WITH_TYPE(to->type);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    void *send = ucp_stream_send_nbx(here->ep, from->buffer, from->count, WITH_TYPE(from->type));
    COMPLETE(ucp_stream_recv_nbx(there->ep, to->buffer, to->count, &length, &param));
    COMPLETE(send);
}

static void carry_every_pairing(void (*carry)(struct data *, struct data *))
{
    static const size_t sizes[] = {4, 200, 3000, 20004, 100004, 600004};
    for (size_t i = 0; i < COUNT_OF(sizes); i += check_scale(1, 2)) {
        for (int pairing = 0; pairing < SHAPES * SHAPES; pairing++) {
            struct data *from = data_with_pattern(pairing / SHAPES, sizes[i]);
            struct data *to = data_new(pairing % SHAPES, sizes[i]);
            carry(from, to);
            data_check_and_free(from, sizes[i]);
            data_check_and_free(to, sizes[i]);
        }
    }
}

PAIR_AND_LOOPBACK_CASE(TAG, expected_tagged_messages)
{
    carry_every_pairing(carry_expected);
}

PAIR_CASE(TAG, unexpected_synchronous_messages)
{
    carry_every_pairing(carry_unexpected);
}

PAIR_CASE(AM, active_messages)
{
    carry_every_pairing(carry_active_message);
}

PAIR_CASE(STREAM, streams)
{
    carry_every_pairing(carry_stream);
}

static void receive_with_room_to_spare(size_t size)
{
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        struct data *from = data_with_pattern(shape, size), *to = data_new(shape, 2 * size + 4);
        struct outcome outcome;
        ucp_request_param_t param = record_tag(&outcome);
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = to->type;
        void *receive = ucp_tag_recv_nbx(there->worker, to->buffer, to->count, 1, EXACT, &param);
        COMPLETE(send_tagged(from));
        COMPLETE(receive);
        CHECK_EQ(outcome.length, size);
        data_free(from);
        data_check_and_free(to, size);
    }
}

PAIR_CASE(TAG, the_received_length_is_in_bytes)
{
    receive_with_room_to_spare(0);
    for_each_protocol(receive_with_room_to_spare);
}

static void truncate_each_shape(size_t size)
{
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        struct data *from = data_with_pattern(shape, size), *to = data_new(shape, size - 4);
        ucs_status_ptr_t send = send_tagged(from);
        CHECK_STATUS(finish(receive_tagged(to)), UCS_ERR_MESSAGE_TRUNCATED);
        COMPLETE(send);
        data_free(from);
        data_check_and_free(to, 0);
    }
}

PAIR_CASE(TAG, truncation_stays_inside_each_shape)
{
    for_each_protocol(truncate_each_shape);
}

PAIR_CASE(TAG, a_list_may_have_no_pieces)
{
    ucp_request_param_t *list = WITH_TYPE(ucp_dt_make_iov());
    ucs_status_ptr_t receive = ucp_tag_recv_nbx(there->worker, NULL, 0, 1, EXACT, list);
    COMPLETE(ucp_tag_send_nbx(here->ep, NULL, 0, 1, list));
    COMPLETE(receive);
}

/* MPI's packers stop at the last whole element that fits. */
static void pack_whole_elements(size_t size)
{
    struct data *from = data_with_pattern(GENERIC, size), *to = data_new(BYTES, size);
    from->pack_unit = 24;
    carry_expected(from, to);
    data_free(from);
    data_check_and_free(to, size);
}

PAIR_CASE(TAG, pack_may_leave_room_unused)
{
    for_each_protocol(pack_whole_elements);
}

static void fail_to_unpack(size_t size)
{
    struct data *from = data_with_pattern(BYTES, size), *to = data_new(GENERIC, size);
    to->unpack_status = UCS_ERR_MESSAGE_TRUNCATED;
    ucs_status_ptr_t receive = receive_tagged(to);
    COMPLETE(send_tagged(from));
    CHECK_STATUS(finish(receive), UCS_ERR_MESSAGE_TRUNCATED);
    check_delivery(here->ep, there, size);
    data_free(from);
    data_free(to);
}

/* MPICH reports a mismatch of types in this way. */
PAIR_CASE(TAG, an_error_from_unpack_fails_the_receive)
{
    only_on_rucx();
    for_each_protocol(fail_to_unpack);
}

PAIR_CASE(TAG, a_cancelled_receive_finishes_its_state)
{
    only_on_rucx();
    struct data *to = data_new(GENERIC, 100);
    ucs_status_ptr_t receive = receive_tagged(to);
    ucp_request_cancel(there->worker, receive);
    CHECK_STATUS(finish(receive), UCS_ERR_CANCELED);
    data_free(to);
}

#if UCP_API_VERSION >= UCP_VERSION(1, 22)
CASE(the_packed_size_can_be_queried)
{
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        struct data *data = data_new(shape, 5000);
        ucp_datatype_attr_t attr = {.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE |
                                                  UCP_DATATYPE_ATTR_FIELD_BUFFER |
                                                  UCP_DATATYPE_ATTR_FIELD_COUNT,
                                    .buffer = data->buffer,
                                    .count = data->count};
        CHECK_OK(ucp_dt_query(data->type, &attr));
        CHECK_EQ(attr.packed_size, 5000);
        data_free(data);
    }
    ucp_datatype_attr_t one = {.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE};
    CHECK_OK(ucp_dt_query(ucp_dt_make_contig(24), &one));
    CHECK_EQ(one.packed_size, 24);
}
#endif
