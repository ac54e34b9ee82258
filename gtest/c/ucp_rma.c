/* Put, get, fence and flush. */
#include "fixture.h"

static struct region target;

static ucs_status_ptr_t put(const void *from, size_t size, size_t offset)
{
    return ucp_put_nbx(here->ep, from, size, target.address + offset, target.key, PLAIN);
}

static ucs_status_ptr_t get(void *to, size_t size, size_t offset)
{
    return ucp_get_nbx(here->ep, to, size, target.address + offset, target.key, PLAIN);
}

static void flush(void)
{
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
}

static void put_pattern(size_t size, size_t offset, uint64_t seed)
{
    char *data = pattern_new(size, seed);
    send_finish((struct message){put(data, size, offset), data, size});
}

static void get_pattern(size_t size, size_t offset, uint64_t seed)
{
    char *buffer = guarded_new(size);
    COMPLETE(get(buffer, size, offset));
    CHECK_PATTERN(buffer, size, seed);
    CHECK(is_filler(buffer + size, GUARD));
    free(buffer);
}

static void put_then_get(size_t size)
{
    size_t offset = size % 13;
    put_pattern(size, offset, 1);
    flush();
    CHECK_PATTERN(target.base + offset, size, 1);
    CHECK(is_filler(target.base, offset) && is_filler(target.base + offset + size, GUARD));
    pattern_fill(target.base + offset, size, 2);
    get_pattern(size, offset, 2);
    memset(target.base + offset, FILLER, size);
}

MEMORY_CASE(RMA, every_size)
{
    target = region_open(there, kind, check_scale(6, 2) * MIB, here->ep);
    for_each_size(put_then_get);
    region_close(target);
}

CASE(every_size_to_itself)
{
    loopback_run(RMA, every_size_on_heap);
    loopback_run(RMA, every_size_on_allocated);
}

MEMORY_CASE(RMA, a_region_is_usable_to_its_last_byte)
{
    enum { SIZE = 10001 };
    target = region_open(there, kind, SIZE, here->ep);
    put_pattern(SIZE, 0, 1);
    flush();
    get_pattern(SIZE, 0, 1);
    put_pattern(1, SIZE - 1, 2);
    put_pattern(0, SIZE, 0);
    flush();
    get_pattern(1, SIZE - 1, 2);
    region_close(target);
}

MEMORY_CASE(RMA, a_flush_completes_every_earlier_put_and_get)
{
    enum { PIECE = 1000 };
    size_t half = check_scale(3000, 100) * PIECE;
    char *data = pattern_new(half, 1), *copy = guarded_new(half);
    target = region_open(there, kind, 2 * half, here->ep);
    for (int whole_worker = 0; whole_worker < 2; whole_worker++) {
        memset(target.base, 0, half);
        pattern_fill(target.base + half, half, whole_worker);
        for (size_t at = 0; at < half; at += PIECE) {
            forget(put(data + at, PIECE, at));
            forget(get(copy + at, PIECE, half + at));
        }
        whole_worker ? COMPLETE(ucp_worker_flush_nbx(here->worker, PLAIN)) : flush();
        CHECK_PATTERN(target.base, half, 1);
        CHECK_PATTERN(copy, half, whole_worker);
    }
    region_close(target);
    free(data);
    free(copy);
}

PAIR_CASE(RMA, a_worker_flush_covers_all_endpoints)
{
    enum { PEERS = 3, SIZE = 200 * KIB };
    struct node *peers[PEERS];
    struct region regions[PEERS];
    ucp_ep_h eps[PEERS];
    char *data = pattern_new(SIZE, 1);
    for (size_t i = 0; i < PEERS; i++) {
        peers[i] = node_open(RMA);
        eps[i] = node_connect(here, peers[i]);
        regions[i] = region_open(peers[i], i % 2 ? ALLOCATED : HEAP, SIZE, eps[i]);
        forget(ucp_put_nbx(eps[i], data, SIZE, regions[i].address, regions[i].key, PLAIN));
    }
    COMPLETE(ucp_worker_flush_nbx(here->worker, PLAIN));
    for (size_t i = 0; i < PEERS; i++) {
        CHECK_PATTERN(regions[i].base, SIZE, 1);
    }
    for (size_t i = 0; i < PEERS; i++) {
        region_close(regions[i]);
        COMPLETE(ucp_ep_close_nbx(eps[i], PLAIN));
        node_close(peers[i]);
    }
    free(data);
}

PAIR_CASE(RMA, flushes_overlap_and_need_no_traffic)
{
    enum { FLUSHES = 8, SIZE = 30 * KIB };
    flush();
    COMPLETE(ucp_worker_flush_nbx(here->worker, PLAIN));

    ucs_status_ptr_t flushes[FLUSHES];
    char *data = pattern_new(SIZE, 1);
    target = region_open(there, HEAP, FLUSHES * SIZE, here->ep);
    for (size_t i = 0; i < FLUSHES; i++) {
        forget(put(data, SIZE, i * SIZE));
        flushes[i] =
            i % 2 ? ucp_worker_flush_nbx(here->worker, PLAIN) : ucp_ep_flush_nbx(here->ep, PLAIN);
    }
    for (size_t i = 0; i < FLUSHES; i++) {
        COMPLETE(flushes[i]);
        CHECK_PATTERN(target.base + i * SIZE, SIZE, 1);
    }
    region_close(target);
    free(data);
}

PAIR_CASE(RMA, closing_completes_earlier_puts)
{
    target = region_open(there, HEAP, 100 * KIB, here->ep);
    put_pattern(target.size, 0, 1);
    ucp_rkey_destroy(target.key);
    target.key = NULL;
    node_hang_up(here);
    CHECK_PATTERN(target.base, target.size, 1);
    region_close(target);
}

/* Large and small operations may take different lanes, and the fence must order those too. */
static void overwrite_behind_fence(size_t size)
{
    static const uint64_t last_word = 40, two = 2;
    char *data = pattern_new(size, 1);
    size_t offset = (size - 8) / 8 * 8;
    uint64_t seen;
    forget(put(data, size, 0));
    CHECK_OK(ucp_worker_fence(here->worker));
    forget(put(&last_word, 8, offset));
    CHECK_OK(ucp_worker_fence(here->worker));
    forget(atomic_start(here->ep, UCP_ATOMIC_OP_ADD, &two, 8, target.address + offset, target.key,
                        NULL));
    CHECK_OK(ucp_worker_fence(here->worker));
    COMPLETE(get(&seen, 8, offset));
    CHECK_EQ(seen, 42);
    flush();
    get_pattern(offset, 0, 1);
    COMPLETE(get(&seen, 8, offset));
    CHECK_EQ(seen, 42);
    free(data);
}

/* A fence may block until the target has answered, so the target needs its own process. */
static void serve_regions(void)
{
    for (enum memory_kind kind = HEAP; kind <= ALLOCATED; kind++) {
        struct region region = region_open(here, kind, 2 * MIB, NULL);
        region_give(&region);
        channel_barrier();
        region_close(region);
    }
}

static void visit_regions(void (*body)(size_t size))
{
    for (enum memory_kind kind = HEAP; kind <= ALLOCATED; kind++) {
        target = region_take();
        for_each_protocol(body);
        region_close(target);
        channel_barrier();
    }
}

static void fence_each_protocol(void)
{
    visit_regions(overwrite_behind_fence);
}

CASE(a_fence_orders_puts_atomics_and_gets)
{
    forked_run(RMA, fence_each_protocol, serve_regions);
}

/* The way OpenSHMEM signals: data, a fence, then a flag that the target watches. */
enum { SIGNAL_ROUNDS = 24, SIGNAL_SIZE = 400 * KIB };

static void put_data_then_flag(void)
{
    for (uint64_t round = 1; round <= SIGNAL_ROUNDS; round++) {
        target = region_take();
        struct region flag = region_take();
        char *data = pattern_new(target.size, round);
        forget(put(data, target.size, 0));
        CHECK_OK(ucp_worker_fence(here->worker));
        forget(ucp_put_nbx(here->ep, &round, 8, flag.address, flag.key, PLAIN));
        flush();
        region_close(flag);
        region_close(target);
        channel_barrier();
        free(data);
    }
}

static void watch_flag_then_data(void)
{
    for (uint64_t round = 1; round <= SIGNAL_ROUNDS; round++) {
        struct region data = region_open(here, round % 2, SIGNAL_SIZE >> round / 4 * 2, NULL);
        struct region flag = region_open(here, round / 2 % 2, 8, NULL);
        region_give(&data);
        region_give(&flag);
        PROGRESS_UNTIL(__atomic_load_n((uint64_t *)flag.base, __ATOMIC_ACQUIRE) == round);
        CHECK_PATTERN(data.base, data.size, round);
        channel_barrier();
        region_close(flag);
        region_close(data);
    }
}

CASE(a_flag_behind_a_fence_shows_that_the_data_is_there)
{
    forked_run(RMA, put_data_then_flag, watch_flag_then_data);
}

static void put_and_read_back(size_t size)
{
    put_pattern(size, 3, size);
    flush();
    get_pattern(size, 3, size);
}

static void access_each_protocol(void)
{
    visit_regions(put_and_read_back);
}

CASE(two_processes_put_and_get)
{
    forked_run(RMA, access_each_protocol, serve_regions);
}

MEMORY_CASE(RMA, the_local_buffer_may_come_with_its_handle)
{
    enum { SIZE = 300 * KIB, OFFSET = 100 };
    struct region local = region_open(here, kind, OFFSET + 2 * SIZE, NULL);
    ucp_request_param_t *registered =
        WITH(.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
             .memh = local.memh, .memory_type = UCS_MEMORY_TYPE_HOST);
    char *from = local.base + OFFSET, *to = from + SIZE;
    target = region_open(there, kind, SIZE, here->ep);
    pattern_fill(from, SIZE, 1);
    COMPLETE(ucp_put_nbx(here->ep, from, SIZE, target.address, target.key, registered));
    flush();
    COMPLETE(ucp_get_nbx(here->ep, to, SIZE, target.address, target.key, registered));
    CHECK_PATTERN(to, SIZE, 1);
    region_close(target);
    region_close(local);
}

#if UCP_API_VERSION >= UCP_VERSION(1, 22)
static void gather_put(size_t size)
{
    char *data = pattern_new(size, size);
    ucp_dt_iov_t pieces[] = {{data, 3}, {data + 3, 0}, {data + 3, size - 3}};
    COMPLETE(ucp_put_nbx(here->ep, pieces, COUNT_OF(pieces), target.address, target.key,
                         WITH_TYPE(ucp_dt_make_iov())));
    flush();
    CHECK_PATTERN(target.base, size, size);
    free(data);
}

MEMORY_CASE(RMA, a_put_gathers_pieces)
{
    target = region_open(there, kind, 2 * MIB, here->ep);
    for_each_protocol(gather_put);
    region_close(target);
}

MEMORY_CASE(RMA, a_put_scatters_a_list_over_regions)
{
    enum { PARTS = 3 };
    only_on_rucx();
    size_t lengths[PARTS] = {8, 70 * KIB, 1000};
    struct region regions[PARTS];
    void *buffers[PARTS];
    uint64_t addresses[PARTS];
    ucp_rkey_h keys[PARTS];
    for (size_t i = 0; i < PARTS; i++) {
        regions[i] = region_open(there, kind, lengths[i], here->ep);
        buffers[i] = pattern_new(lengths[i], i);
        addresses[i] = regions[i].address;
        keys[i] = regions[i].key;
    }
    ucp_dt_local_sgl_t local = {.field_mask =
                                    UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS,
                                .buffers = buffers,
                                .lengths = lengths};
    ucp_dt_remote_sgl_t remote = {UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS |
                                      UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                                      UCP_DT_REMOTE_SGL_FIELD_RKEYS,
                                  addresses, lengths, keys};
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                        UCP_OP_ATTR_FIELD_REMOTE | UCP_OP_ATTR_FIELD_REMOTE_COUNT,
        .datatype = ucp_dt_make_sgl(),
        .remote_datatype = ucp_dt_make_sgl(),
        .remote = &remote,
        .remote_count = PARTS};
    COMPLETE(
        ucp_put_nbx(here->ep, &local, PARTS, UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param));
    flush();
    for (size_t i = 0; i < PARTS; i++) {
        CHECK_PATTERN(regions[i].base, lengths[i], i);
        region_close(regions[i]);
        free(buffers[i]);
    }
}
#endif
