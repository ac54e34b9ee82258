/* Allocation, keys, put, get and atomics, on each transport that has them. */
#include "transports.h"

#include <sys/mman.h>

enum { SIZE = 100000 };

static void unpack_into(void *into, const void *data, size_t length)
{
    memcpy(into, data, length);
}

static void flush_after(struct pair *pair, ssize_t result)
{
    CHECK(result >= 0);
    pair_flush(pair);
}

static void copy_each_way(struct pair *pair)
{
    const uct_iface_attr_t *attr = &pair->near->attr;
    struct target target = target_open(pair, SIZE);
    uct_allocated_memory_t local;
    CHECK_OK(
        uct_iface_mem_alloc(pair->near->iface, 2 * SIZE, UCT_MD_MEM_ACCESS_ALL, "local", &local));
    uint8_t *out = local.address, *back = out + SIZE;
    uint64_t at = target.address + 1, has = attr->cap.flags;
    uct_rkey_t key = target.key.rkey;
    uct_ep_h ep = pair->ep;

    size_t length = smaller(attr->cap.put.max_short, 100);
    if (has & UCT_IFACE_FLAG_PUT_SHORT) {
        pattern_fill(out, length, 1);
        flush_after(pair, WITH_ROOM(pair, uct_ep_put_short(ep, out, length, at, key)));
        CHECK_PATTERN(target.bytes + 1, length, 1);
    }
    length = smaller(attr->cap.put.max_bcopy, SIZE - 2);
    if (has & UCT_IFACE_FLAG_PUT_BCOPY) {
        uct_iov_t whole = iov_of(out, length);
        pattern_fill(out, length, 2);
        CHECK_EQ(WITH_ROOM(pair, uct_ep_put_bcopy(ep, pack_iov, &whole, at, key)), length);
        pair_flush(pair);
        CHECK_PATTERN(target.bytes + 1, length, 2);
    }
    if (has & UCT_IFACE_FLAG_PUT_ZCOPY) {
        uct_iov_t parts[] = {iov_in(&local, 0, 77), iov_in(&local, 77, SIZE - 79)};
        pattern_fill(out, SIZE - 2, 3);
        flush_after(pair, WITH_ROOM(pair, uct_ep_put_zcopy(ep, parts, 2, at, key, NULL)));
        CHECK_PATTERN(target.bytes + 1, SIZE - 2, 3);
    }
    CHECK(target.bytes[0] == 0 && target.bytes[SIZE - 1] == 0);

    length = smaller(attr->cap.get.max_short, 100);
    if (has & UCT_IFACE_FLAG_GET_SHORT) {
        pattern_fill(target.bytes + 1, length, 4);
        CHECK_OK(WITH_ROOM(pair, uct_ep_get_short(ep, back, length, at, key)));
        CHECK_PATTERN(back, length, 4);
    }
    length = smaller(attr->cap.get.max_bcopy, SIZE - 2);
    if (has & UCT_IFACE_FLAG_GET_BCOPY) {
        pattern_fill(target.bytes + 1, length, 5);
        flush_after(
            pair, WITH_ROOM(pair, uct_ep_get_bcopy(ep, unpack_into, back, length, at, key, NULL)));
        CHECK_PATTERN(back, length, 5);
    }
    if (has & UCT_IFACE_FLAG_GET_ZCOPY) {
        uct_iov_t parts[] = {iov_in(&local, SIZE, 77), iov_in(&local, SIZE + 77, SIZE - 79)};
        pattern_fill(target.bytes + 1, SIZE - 2, 6);
        flush_after(pair, WITH_ROOM(pair, uct_ep_get_zcopy(ep, parts, 2, at, key, NULL)));
        CHECK_PATTERN(back, SIZE - 2, 6);
    }
    CHECK_OK(uct_ep_fence(ep, 0));
    CHECK_OK(uct_iface_fence(pair->near->iface, 0));
    target_close(pair, &target);
    uct_iface_mem_free(&local);
}

CASE(each_advertised_put_and_get_moves_its_bytes)
{
    on_each_transport(0, copy_each_way);
}

static unsigned completions, packs;

static void count_completion(uct_completion_t *completion)
{
    CHECK_OK(completion->status);
    completions++;
}

static size_t pack_next_word(void *into, void *unused UNUSED)
{
    *(uint64_t *)into = ++packs;
    return 8;
}

/* Each kind of operation fills the queue, with no progress until it is refused. */
static void overfill(struct pair *pair)
{
    enum { WORDS = 1500, PARTS = 3 };
    struct target target = target_open(pair, WORDS * 8);
    uct_allocated_memory_t local;
    CHECK_OK(
        uct_iface_mem_alloc(pair->near->iface, WORDS * 8, UCT_MD_MEM_ACCESS_ALL, "local", &local));
    uint64_t *back = memset(local.address, 0, WORDS * 8), at = target.address;
    uct_rkey_t key = target.key.rkey;
    uct_ep_h ep = pair->ep;
    completions = packs = 0;
    for (size_t i = 0; i < WORDS; i++) {
        CHECK_EQ(WITH_ROOM(pair, uct_ep_put_bcopy(ep, pack_next_word, NULL, at + 8 * i, key)), 8);
    }
    pair_flush(pair);

    /* One more than there are operations, so that it cannot reach zero early. */
    uct_completion_t all = {count_completion, 1, UCS_OK};
    for (size_t i = 0; i < WORDS; i += PARTS) {
        uct_iov_t parts[PARTS];
        for (size_t part = 0; part < PARTS; part++) {
            parts[part] = iov_in(&local, 8 * (i + part), 8);
        }
        size_t count = smaller(PARTS, pair->near->attr.cap.get.max_iov);
        CHECK_EQ(count, PARTS);
        ssize_t status = WITH_ROOM(pair, uct_ep_get_zcopy(ep, parts, count, at + 8 * i, key, &all));
        CHECK(status == UCS_OK || status == UCS_INPROGRESS);
        all.count += status == UCS_INPROGRESS;
    }
    POLL_UNTIL(pair_progress(pair), all.count == 1);
    CHECK_EQ(completions, 0);
    for (size_t i = 0; i < WORDS; i++) {
        CHECK_EQ(back[i], i + 1);
    }
    target_close(pair, &target);
    uct_iface_mem_free(&local);
}

CASE(a_full_queue_loses_no_packed_bytes_and_no_completion)
{
    only_on_rucx();
    on_each_transport(UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY, overfill);
}

static void add_and_swap(struct pair *pair)
{
    struct target target = target_open(pair, 8);
    uint64_t *word = (uint64_t *)target.bytes, at = target.address, old = 1;
    uct_completion_t done = {count_completion, 1, UCS_OK};
    uct_rkey_t key = target.key.rkey;
    CHECK_OK(uct_ep_atomic64_post(pair->ep, UCT_ATOMIC_OP_ADD, 5, at, key));
    CHECK_OK(uct_ep_fence(pair->ep, 0));
    CHECK_STATUS(uct_ep_atomic64_fetch(pair->ep, UCT_ATOMIC_OP_ADD, 2, &old, at, key, &done),
                 UCS_INPROGRESS);
    POLL_UNTIL(pair_progress(pair), done.count == 0);
    CHECK(old == 5 && *word == 7);
    done.count = 1;
    CHECK_STATUS(uct_ep_atomic_cswap64(pair->ep, 7, 9, at, key, &old, &done), UCS_INPROGRESS);
    POLL_UNTIL(pair_progress(pair), done.count == 0);
    CHECK(old == 7 && *word == 9);
    target_close(pair, &target);
}

CASE(a_device_fetches_before_the_completion)
{
    on_each_transport(UCT_IFACE_FLAG_ATOMIC_DEVICE, add_and_swap);
}

static void apply_each_atomic(struct pair *pair)
{
    static const struct {
        uct_atomic_op_t op;
        uint32_t operand, result;
    } steps[] = {{UCT_ATOMIC_OP_ADD, 5, 17},
                 {UCT_ATOMIC_OP_AND, 6, 4},
                 {UCT_ATOMIC_OP_OR, 5, 13},
                 {UCT_ATOMIC_OP_XOR, 5, 9},
                 {UCT_ATOMIC_OP_SWAP, 5, 5}};
    struct target target = target_open(pair, 16);
    uint64_t *wide = (uint64_t *)target.bytes, at = target.address, old_wide = 0;
    uint32_t *narrow = (uint32_t *)(wide + 1), old_narrow = 0;
    uct_rkey_t key = target.key.rkey;
    uct_ep_h ep = pair->ep;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        uct_atomic_op_t op = steps[i].op;
        *wide = *narrow = 12;
        CHECK(pair->near->attr.cap.atomic64.fop_flags & (1u << op));
        flush_after(pair,
                    uct_ep_atomic64_fetch(ep, op, steps[i].operand, &old_wide, at, key, NULL));
        flush_after(
            pair, uct_ep_atomic32_fetch(ep, op, steps[i].operand, &old_narrow, at + 8, key, NULL));
        CHECK(old_wide == 12 && old_narrow == 12);
        CHECK(*wide == steps[i].result && *narrow == steps[i].result);
        if (pair->near->attr.cap.atomic64.op_flags & (1u << op)) {
            *wide = *narrow = 12;
            flush_after(pair, uct_ep_atomic64_post(ep, op, steps[i].operand, at, key));
            flush_after(pair, uct_ep_atomic32_post(ep, op, steps[i].operand, at + 8, key));
            CHECK(*wide == steps[i].result && *narrow == steps[i].result);
        }
    }
    for (uint32_t guess = 4; guess <= 5; guess++) {
        flush_after(pair, uct_ep_atomic_cswap64(ep, guess, UINT64_MAX, at, key, &old_wide, NULL));
        flush_after(pair,
                    uct_ep_atomic_cswap32(ep, guess, UINT32_MAX, at + 8, key, &old_narrow, NULL));
        CHECK(old_wide == 5 && old_narrow == 5);
    }
    CHECK(*wide == UINT64_MAX && narrow[0] == UINT32_MAX && narrow[1] == 0);

    if (pair->md_attr.cap.flags & UCT_MD_FLAG_RKEY_PTR) {
        void *mapped;
        CHECK_OK(uct_rkey_ptr(pair->component, &target.key, at + 8, &mapped));
        *(uint32_t *)mapped = 99;
        CHECK_EQ(*(volatile uint32_t *)narrow, 99);
    }
    target_close(pair, &target);
}

CASE(atomics_and_pointers_reach_the_peers_word)
{
    on_each_transport(UCT_IFACE_FLAG_ATOMIC_CPU, apply_each_atomic);
}

static void allocate_each_way(struct pair *pair)
{
    uct_mem_alloc_params_t params = {
        .field_mask = UCT_MEM_ALLOC_PARAM_FIELD_MDS | UCT_MEM_ALLOC_PARAM_FIELD_FLAGS |
                      UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE | UCT_MEM_ALLOC_PARAM_FIELD_NAME,
        .flags = UCT_MD_MEM_ACCESS_ALL,
        .mem_type = UCS_MEMORY_TYPE_HOST,
        .mds = {&pair->md, 1},
        .name = "test",
    };
    bool allocates = pair->md_attr.cap.flags & UCT_MD_FLAG_ALLOC;
    uct_allocated_memory_t memory;
    for (uct_alloc_method_t first = 0; first < UCT_ALLOC_METHOD_LAST; first++) {
        uct_alloc_method_t methods[] = {first, UCT_ALLOC_METHOD_HEAP};
        CHECK_OK(uct_mem_alloc(SIZE, methods, 2, &params, &memory));
        CHECK(memory.length >= SIZE && memory.mem_type == UCS_MEMORY_TYPE_HOST);
        CHECK_EQ(memory.method == UCT_ALLOC_METHOD_MD, first == UCT_ALLOC_METHOD_MD && allocates);
        memset(memory.address, 1, SIZE);
        CHECK_OK(uct_mem_free(&memory));
    }

    bool is_fixed = pair->md_attr.cap.flags & UCT_MD_FLAG_FIXED;
    uct_alloc_method_t method = is_fixed ? UCT_ALLOC_METHOD_MD : UCT_ALLOC_METHOD_MMAP;
    params.field_mask |= UCT_MEM_ALLOC_PARAM_FIELD_ADDRESS;
    params.flags |= UCT_MD_MEM_FLAG_FIXED;
    params.address = mmap(NULL, 4 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_OK(uct_mem_alloc(SIZE, &method, 1, &params, &memory));
    CHECK(memory.address == params.address);
    memset(memory.address, 1, SIZE);
    CHECK_OK(uct_mem_free(&memory));
}

CASE(allocation_takes_the_first_method_that_works)
{
    on_each_transport(0, allocate_each_way);
}
