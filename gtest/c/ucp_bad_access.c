/* Damaged addresses and keys, and remote accesses that a key does not cover. */
#include "fixture.h"

#include <sys/mman.h>

/* A copy that ends where an unreadable page starts, so that reading past it is a crash. */
static unsigned char *copy_before_cliff(const void *bytes, size_t size)
{
    size_t page = sysconf(_SC_PAGESIZE), readable = (size / page + 1) * page;
    unsigned char *pages =
        mmap(NULL, readable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + readable, page, PROT_NONE) == 0);
    return memcpy(pages + readable - size, bytes, size);
}

static void check_refused(ucs_status_t (*use)(const void *bytes), const void *bytes,
                          const char *noun, const char *damage, size_t where)
{
    capture_start();
    ucs_status_t status = use(bytes);
    const char *log = capture_end();
    if (status >= UCS_OK) {
        FAIL("the %s was accepted with %s %zu", noun, damage, where);
    }
    CHECK_CONTAINS(log, noun);
}

/* The API takes no length, so a truncated copy is one whose tail is whatever was there before. */
static void damage_every_way(ucs_status_t (*use)(const void *bytes), const void *intact,
                             size_t size, const char *noun)
{
    unsigned char *copy = copy_before_cliff(intact, size);
    for (size_t bit = 0; bit < size * 8; bit += check_scale(1, 13)) {
        copy[bit / 8] ^= 1 << bit % 8;
        check_refused(use, copy, noun, "a flip of bit", bit);
        copy[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t kept = 0; kept < size; kept += check_scale(1, 5)) {
        for (int leftover = 0; leftover <= 0xff; leftover += 0xff) {
            memset(copy + kept, leftover, size - kept);
            if (memcmp(copy, intact, size) != 0) {
                check_refused(use, copy, noun, "a cut at byte", kept);
            }
            memcpy(copy, intact, size);
        }
    }
    CHECK_OK(use(copy));
}

static ucs_status_t connect_to(const void *address)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    ucp_ep_h ep;
    ucs_status_t status = ucp_ep_create(here->worker, &params, &ep);
    if (status == UCS_OK) {
        COMPLETE(ucp_ep_close_nbx(ep, PLAIN));
    }
    return status;
}

static ucs_status_t unpack_key(const void *packed)
{
    ucp_rkey_h key;
    ucs_status_t status = ucp_ep_rkey_unpack(here->ep, packed, &key);
    if (status == UCS_OK) {
        ucp_rkey_destroy(key);
    }
    return status;
}

PAIR_CASE(TAG, every_damaged_address_is_refused)
{
    only_on_rucx();
    size_t size;
    void *address = node_address(there, &size);
    damage_every_way(connect_to, address, size, "address");
    check_delivery(here->ep, there, 8);
    free(address);
}

MEMORY_CASE(RMA, every_damaged_key_is_refused)
{
    only_on_rucx();
    struct region region = region_open(there, kind, 4 * KIB, NULL);
    void *packed;
    size_t size;
    CHECK_OK(ucp_rkey_pack(there->context, region.memh, &packed, &size));
    damage_every_way(unpack_key, packed, size, "key");
    ucp_rkey_buffer_release(packed);
    region_close(region);
}

PAIR_CASE(RMA, foreign_bytes_are_neither_an_address_nor_a_key)
{
    only_on_rucx();
    char noise[256];
    for (uint64_t seed = 0; seed < 100; seed++) {
        pattern_fill(noise, sizeof(noise), seed);
        /* UCX's addresses start with a small version number and a few flags. */
        noise[0] = (char)seed;
        check_refused(connect_to, noise, "address", "noise of seed", seed);
        check_refused(unpack_key, noise, "key", "noise of seed", seed);
    }

    struct region region = region_open(there, HEAP, 8, NULL);
    void *address = node_address(there, NULL), *key;
    size_t size;
    CHECK_OK(ucp_rkey_pack(there->context, region.memh, &key, &size));
    check_refused(connect_to, key, "address", "a key of size", size);
    check_refused(unpack_key, address, "key", "an address at offset", 0);
    ucp_rkey_buffer_release(key);
    free(address);
    region_close(region);
}

CASE(a_peer_with_no_transport_in_common_is_unreachable)
{
    here = node_open(TAG);
    choose_transports("self");
    there = node_open(TAG);
    void *address = node_address(there, NULL);
    capture_start();
    CHECK_STATUS(connect_to(address), UCS_ERR_UNREACHABLE);
    CHECK_CONTAINS(capture_end(), "ERROR");
    free(address);
    pair_close();
}

enum access { PUT, GET, ADD, FETCH_ADD, ACCESSES };

/* The error may come from the call, from its request or from the next flush. */
static void check_denied(enum access access, const void *packed_key, uint64_t address, size_t size)
{
    void *peer = node_address(there, NULL);
    ucp_ep_params_t watched = {.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLER,
                               .err_handler = {record_failure, &(struct outcome){0}}};
    ucp_ep_h ep = node_connect_with(here, peer, watched);
    char *data = pattern_new(size, 1), *reply = pattern_new(size, 2);
    ucp_rkey_h key;
    capture_start();
    ucs_status_t status = ucp_ep_rkey_unpack(ep, packed_key, &key);
    if (status == UCS_OK) {
        status = finish(access == PUT   ? ucp_put_nbx(ep, data, size, address, key, PLAIN)
                        : access == GET ? ucp_get_nbx(ep, reply, size, address, key, PLAIN)
                                        : atomic_start(ep, UCP_ATOMIC_OP_ADD, data, size, address,
                                                       key, access == ADD ? NULL : reply));
        ucs_status_t flushed = finish(ucp_ep_flush_nbx(ep, PLAIN));
        status = status == UCS_OK ? flushed : status;
        ucp_rkey_destroy(key);
    }
    finish(ucp_ep_close_nbx(ep, PLAIN));
    capture_end();
    if (status == UCS_OK) {
        FAIL("access %d of %zu bytes was allowed", access, size);
    }
    CHECK_PATTERN(reply, size, 2);
    free(peer);
    free(data);
    free(reply);
}

enum { SIZE = 128 * KIB };

static void *packed_key_of(const struct region *region)
{
    void *packed;
    size_t size;
    CHECK_OK(ucp_rkey_pack(there->context, region->memh, &packed, &size));
    return packed;
}

MEMORY_CASE(TAG | RMA, an_access_outside_the_region_changes_nothing)
{
    only_on_rucx();
    struct region region = region_open(there, kind, SIZE, NULL);
    struct region neighbour = region_open(there, kind, SIZE, NULL);
    void *key = packed_key_of(&region);
    uint64_t start = region.address, end = start + SIZE;
    for (enum access access = 0; access < ACCESSES; access++) {
        check_denied(access, key, start - 8, 8);
        check_denied(access, key, end, 8);
        check_denied(access, key, neighbour.address, 8);
        check_denied(access, key, 0, 8);
        check_denied(access, key, UINT64_MAX - 7, 8);
    }
    for (enum access access = PUT; access <= GET; access++) {
        check_denied(access, key, start - 1, 2);
        check_denied(access, key, end - 1, 2);
        check_denied(access, key, start, SIZE + 1);
        check_denied(access, key, UINT64_MAX - 7, 16);
    }
    CHECK(is_filler(region.base, SIZE) && is_filler(neighbour.base, SIZE));
    check_delivery(here->ep, there, 8);
    ucp_rkey_buffer_release(key);
    region_close(neighbour);
    region_close(region);
}

MEMORY_CASE(RMA, a_misaligned_atomic_changes_nothing)
{
    only_on_rucx();
    struct region region = region_open(there, kind, SIZE, NULL);
    void *key = packed_key_of(&region);
    check_denied(ADD, key, region.address + 4, 8);
    check_denied(FETCH_ADD, key, region.address + 1, 4);
    CHECK(is_filler(region.base, SIZE));
    ucp_rkey_buffer_release(key);
    region_close(region);
}

/* The cases below need the target to carry out the access, which it does over TCP. */
static void emulate(void (*body)(void))
{
    only_on_rucx();
    choose_transports("tcp");
    pair_run(RMA, body);
}

static void use_stale_key(void)
{
    struct region region = region_open(there, HEAP, SIZE, NULL);
    void *key = packed_key_of(&region);
    CHECK_OK(ucp_mem_unmap(there->context, region.memh));
    for (enum access access = 0; access < ACCESSES; access++) {
        check_denied(access, key, region.address, 8);
    }
    check_denied(PUT, key, region.address, SIZE);
    check_denied(GET, key, region.address, SIZE);
    CHECK(is_filler(region.base, SIZE));
    ucp_rkey_buffer_release(key);
    free(region.base);
}

CASE(a_key_ends_with_its_region)
{
    emulate(use_stale_key);
}

static void write_to_read_only_region(void)
{
    struct region region = {.owner = there, .base = guarded_new(SIZE), .size = SIZE};
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_PROT,
        .address = region.base,
        .length = SIZE,
        .prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ};
    CHECK_OK(ucp_mem_map(there->context, &params, &region.memh));
    void *key = packed_key_of(&region);
    check_denied(PUT, key, (uintptr_t)region.base, 8);
    check_denied(ADD, key, (uintptr_t)region.base, 8);
    CHECK(is_filler(region.base, SIZE));

    char copy[8] = {0};
    CHECK_OK(ucp_ep_rkey_unpack(here->ep, key, &region.key));
    COMPLETE(ucp_get_nbx(here->ep, copy, sizeof(copy), (uintptr_t)region.base, region.key, PLAIN));
    CHECK(is_filler(copy, sizeof(copy)));
    ucp_rkey_buffer_release(key);
    region_close(region);
}

CASE(a_read_only_region_can_only_be_read)
{
    emulate(write_to_read_only_region);
}
