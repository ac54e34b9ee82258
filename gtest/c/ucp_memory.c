/* Mapping memory, and its keys. */
#include "fixture.h"

#include <sys/mman.h>

enum { SIZE = 256 * KIB };

static ucp_mem_attr_t query(ucp_mem_h memh)
{
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH |
                                         UCP_MEM_ATTR_FIELD_MEM_TYPE};
    CHECK_OK(ucp_mem_query(memh, &attr));
    CHECK_EQ(attr.mem_type, UCS_MEMORY_TYPE_HOST);
    return attr;
}

/* Puts through the key, and sees the bytes at `base`. */
static void check_key(ucp_rkey_h key, char *base, size_t size)
{
    static uint64_t seed;
    char *data = pattern_new(size, ++seed);
    COMPLETE(ucp_put_nbx(here->ep, data, size, (uintptr_t)base, key, PLAIN));
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    CHECK_PATTERN(base, size, seed);
    free(data);
}

/* Maps memory of `there`, uses it from `here`, unmaps it, and returns where it was. */
static char *map_and_use(char *address, size_t size, unsigned flags)
{
    ucp_mem_h memh;
    CHECK_OK(map_memory(there, address, size, flags, &memh));
    ucp_mem_attr_t attr = query(memh);
    char *start = attr.address, *base = flags & UCP_MEM_MAP_ALLOCATE ? start : address;
    CHECK(base != NULL && start <= base && base + size <= start + attr.length);
    ucp_rkey_h key = key_for(there, memh, here->ep);
    check_key(key, base, size);
    ucp_rkey_destroy(key);
    CHECK_OK(ucp_mem_unmap(there->context, memh));
    return base;
}

static char *reserve_pages(int protection)
{
    char *pages = mmap(NULL, SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

PAIR_CASE(RMA, every_flag_gives_usable_memory)
{
    static const unsigned flags[] = {
        0,
        UCP_MEM_MAP_NONBLOCK,
#if UCP_API_VERSION >= UCP_VERSION(1, 22)
        UCP_MEM_MAP_SYMMETRIC_RKEY,
        UCP_MEM_MAP_LOCK,
#endif
    };
    char *heap = guarded_new(SIZE);
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        for (size_t size = 1; size < SIZE; size *= 37) {
            map_and_use(heap + i, size, flags[i]);
            map_and_use(NULL, size, flags[i] | UCP_MEM_MAP_ALLOCATE);
        }
    }
    free(heap);
}

PAIR_CASE(RMA, any_kind_of_memory_can_be_registered)
{
    static char in_the_program[5000];
    char on_the_stack[5000], *pages = reserve_pages(PROT_READ | PROT_WRITE);
    memset(on_the_stack, 0, sizeof(on_the_stack));
    map_and_use(in_the_program, sizeof(in_the_program), 0);
    map_and_use(on_the_stack, sizeof(on_the_stack), 0);
    map_and_use(pages, SIZE, 0);
    munmap(pages, SIZE);
}

PAIR_CASE(RMA, a_hint_does_not_replace_memory_that_is_in_use)
{
    only_on_rucx();
    char *in_use = reserve_pages(PROT_READ | PROT_WRITE);
    memset(in_use, FILLER, SIZE);
    CHECK(map_and_use(in_use, SIZE, UCP_MEM_MAP_ALLOCATE) != in_use);
    CHECK(is_filler(in_use, SIZE));
    munmap(in_use, SIZE);
}

PAIR_CASE(RMA, a_fixed_address_is_obeyed)
{
    /* Like OpenSHMEM's heap: far from where the system places mappings of its own accord. */
    char *wanted = (char *)0x3f00000000;
    CHECK(map_and_use(wanted, SIZE, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED) == wanted);
}

CASE(contradictory_parameters_are_refused)
{
    enum { FIXED = UCP_MEM_MAP_FIXED, ALLOCATE = UCP_MEM_MAP_ALLOCATE };
    struct node *node = node_open(RMA);
    char *pages = reserve_pages(PROT_READ | PROT_WRITE);
    ucp_mem_h memh;
    capture_start();
    CHECK_ERROR(map_memory(node, NULL, SIZE, 0, &memh));
    CHECK_ERROR(map_memory(node, NULL, SIZE, FIXED, &memh));
    CHECK_ERROR(map_memory(node, NULL, SIZE, FIXED | ALLOCATE, &memh));
    CHECK_ERROR(map_memory(node, pages, SIZE, FIXED, &memh));
    CHECK_ERROR(map_memory(node, pages + 1, SIZE / 2, FIXED | ALLOCATE, &memh));
#if UCP_API_VERSION >= UCP_VERSION(1, 22)
    CHECK_ERROR(map_memory(node, pages, SIZE, UCP_MEM_MAP_LOCK | UCP_MEM_MAP_NONBLOCK, &memh));
#endif
    capture_end();
    munmap(pages, SIZE);
    node_close(node);
}

/* MPI windows may be empty, and their keys are exchanged all the same. */
PAIR_CASE(RMA, an_empty_region_has_a_key)
{
    char byte;
    for (int way = 0; way < 3; way++) {
        ucp_mem_h memh;
        unsigned flags = way == 2 ? UCP_MEM_MAP_ALLOCATE : 0;
        CHECK_OK(map_memory(there, way == 1 ? &byte : NULL, 0, flags, &memh));
        ucp_rkey_destroy(key_for(there, memh, here->ep));
        CHECK_OK(ucp_mem_unmap(there->context, memh));
    }
}

PAIR_CASE(RMA, overlapping_regions_end_separately)
{
    struct region whole = region_open(there, HEAP, SIZE, here->ep);
    map_and_use(whole.base, SIZE, 0);
    map_and_use(whole.base + 100, 5000, 0);
    check_key(whole.key, whole.base, SIZE);
    region_close(whole);

    whole = region_open(there, ALLOCATED, SIZE, here->ep);
    map_and_use(whole.base + 5000, 5000, 0);
    check_key(whole.key, whole.base, SIZE);
    region_close(whole);
}

MEMORY_CASE(RMA, many_regions_live_at_once_and_leave_nothing_behind)
{
    enum { COUNT = 100 };
    struct region regions[COUNT];
    unsigned descriptors = 0;
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT; i++) {
            regions[i] = region_open(there, kind, 100 + i, here->ep);
        }
        for (size_t i = 0; i < COUNT; i++) {
            struct region region = regions[i * 37 % COUNT];
            check_key(region.key, region.base, region.size);
            region_close(region);
        }
        settle();
        CHECK(round == 0 || check_open_descriptors() <= descriptors);
        descriptors = check_open_descriptors();
    }
}

MEMORY_CASE(RMA, memory_may_be_mapped_before_any_worker_exists)
{
    struct node early = {0};
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = RMA};
    CHECK_OK(ucp_init(&params, NULL, &early.context));
    struct region region = region_open(&early, kind, SIZE, NULL);
    CHECK_OK(ucp_worker_create(early.context, &(ucp_worker_params_t){0}, &early.worker));

    ucp_ep_h ep = node_connect(here, &early);
    ucp_rkey_h key = key_for(&early, region.memh, ep);
    forget(ucp_put_nbx(ep, "early", 5, region.address, key, PLAIN));
    ucs_status_ptr_t flush = ucp_ep_flush_nbx(ep, PLAIN);
    POLL_UNTIL(progress_all() + ucp_worker_progress(early.worker), !is_pending(flush));
    COMPLETE(flush);
    CHECK(memcmp(region.base, "early", 5) == 0);

    ucp_rkey_destroy(key);
    ucs_status_ptr_t closing = ucp_ep_close_nbx(ep, PLAIN);
    POLL_UNTIL(progress_all() + ucp_worker_progress(early.worker), !is_pending(closing));
    COMPLETE(closing);
    ucp_worker_destroy(early.worker);
    region_close(region);
    ucp_cleanup(early.context);
}

MEMORY_CASE(RMA, advice_keeps_the_contents)
{
    struct region region = region_open(there, kind, SIZE, NULL);
    ucp_mem_advise_params_t params = {.field_mask = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS |
                                                    UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                                                    UCP_MEM_ADVISE_PARAM_FIELD_ADVICE,
                                      .address = region.base + 100,
                                      .length = SIZE / 2};
    for (params.advice = UCP_MADV_NORMAL; params.advice <= UCP_MADV_WILLNEED; params.advice++) {
        CHECK_OK(ucp_mem_advise(there->context, region.memh, &params));
    }
    CHECK(is_filler(region.base, SIZE));

    params.advice = UCP_MADV_WILLNEED;
    params.length = 1024 * MIB;
    capture_start();
    CHECK_ERROR(ucp_mem_advise(there->context, region.memh, &params));
    capture_end();
    region_close(region);
}

static void write_through_pointer(void)
{
    struct region region = region_take();
    void *local;
    ucs_status_t status = ucp_rkey_ptr(region.key, region.address + 100, &local);
    if (strcmp(getenv("UCX_TLS") ?: "", "tcp") == 0 || is_over_rdma()) {
        CHECK_ERROR(status);
        COMPLETE(ucp_put_nbx(here->ep, "direct", 6, region.address + 100, region.key, PLAIN));
        COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    } else {
        CHECK_OK(status);
        CHECK(is_filler(local, SIZE - 100));
        memcpy(local, "direct", 6);
    }
    region_close(region);
    channel_barrier();
}

static void lend_allocated_memory(void)
{
    struct region region = region_open(here, ALLOCATED, SIZE, NULL);
    region_give(&region);
    channel_barrier();
    CHECK(memcmp(region.base + 100, "direct", 6) == 0);
    region_close(region);
}

CASE(allocated_memory_has_a_pointer_over_shared_memory)
{
    forked_run(RMA, write_through_pointer, lend_allocated_memory);
}

#if UCP_API_VERSION >= UCP_VERSION(1, 22)
MEMORY_CASE(RMA, a_packed_handle_is_a_key)
{
    only_on_rucx();
    struct region region = region_open(there, kind, SIZE, NULL);
    void *packed;
    size_t size;
    CHECK_OK(ucp_memh_pack(region.memh, &(ucp_memh_pack_params_t){0}, &packed, &size));
    /* A key arrives in some message, at any alignment, and is of no use after the unpacking. */
    char *moved = check_alloc(size + 1);
    memcpy(moved + 1, packed, size);
    ucp_memh_buffer_release(packed, &(ucp_memh_buffer_release_params_t){0});
    CHECK_OK(ucp_ep_rkey_unpack(here->ep, moved + 1, &region.key));
    explicit_bzero(moved, size + 1);
    free(moved);
    check_key(region.key, region.base, SIZE);
    region_close(region);
}

static int compare(ucp_rkey_h left, ucp_rkey_h right)
{
    int order;
    CHECK_OK(ucp_rkey_compare(here->worker, left, right, &(ucp_rkey_compare_params_t){0}, &order));
    return (order > 0) - (order < 0);
}

MEMORY_CASE(RMA, keys_that_compare_equal_are_interchangeable)
{
    struct region first = region_open(there, kind, SIZE, here->ep);
    struct region second = region_open(there, kind, SIZE, here->ep);
    CHECK_EQ(compare(first.key, first.key), 0);
    CHECK_EQ(compare(first.key, second.key), -compare(second.key, first.key));
    check_key(compare(first.key, second.key) == 0 ? first.key : second.key, second.base, SIZE);
    region_close(first);
    region_close(second);
}

/* Only some devices can export memory, so a refusal is as valid as a handle that works. */
CASE(an_exported_handle_can_be_imported)
{
    here = node_open(RMA | UCP_FEATURE_EXPORTED_MEMH);
    there = node_open(RMA | UCP_FEATURE_EXPORTED_MEMH);
    struct region region = region_open(there, ALLOCATED, SIZE, NULL);
    ucp_memh_pack_params_t export = {UCP_MEMH_PACK_PARAM_FIELD_FLAGS, UCP_MEMH_PACK_FLAG_EXPORT};
    void *packed;
    size_t size;
    capture_start();
    ucs_status_t status = ucp_memh_pack(region.memh, &export, &packed, &size);
    capture_end();
    if (status == UCS_ERR_UNSUPPORTED) {
        check_skip("these transports cannot export memory");
    }
    CHECK_OK(status);

    ucp_mem_h imported;
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER,
                                   .exported_memh_buffer = packed};
    CHECK_OK(ucp_mem_map(here->context, &params, &imported));
    ucp_memh_buffer_release(packed, &(ucp_memh_buffer_release_params_t){0});
    CHECK(query(imported).length >= SIZE);
    CHECK_OK(ucp_mem_unmap(here->context, imported));
    region_close(region);
    pair_close();
}
#endif
