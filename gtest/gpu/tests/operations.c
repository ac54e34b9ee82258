/* Vectors, truncation, atomics and ucp_mem_map, on GPU memory. */
#include "gpu.h"

#include <pthread.h>

static void for_each_gpu_place(void (*body)(enum place place, size_t size))
{
    static const size_t sizes[] = {30, 20 * KIB + 1, 2 * MIB + 4099};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        body(DEVICE, sizes[i]);
        body(MANAGED, sizes[i]);
    }
}

/* The sides cut the message differently, and each is in turn the one with a plain buffer. */
static void send_vectors(enum place place, size_t size)
{
    struct buffer buffer = buffer_new(place, size);
    size_t cut = sends ? 7 : size / 2;
    ucp_dt_iov_t parts[] = {
        {buffer.base, cut}, {buffer.base, 0}, {buffer.base + cut, size - cut}};
    for (int round = 0; round < 3; round++) {
        bool is_plain = round == sends;
        void *data = is_plain ? (void *)buffer.base : parts;
        size_t count = is_plain ? size : COUNT_OF(parts);
        ucp_datatype_t type = is_plain ? ucp_dt_make_contig(1) : ucp_dt_make_iov();
        if (sends) {
            buffer_fill(buffer, round);
            COMPLETE(ucp_tag_send_nbx(here->ep, data, count, 1, WITH_TYPE(type)));
        } else {
            buffer_wipe(buffer);
            COMPLETE(ucp_tag_recv_nbx(here->worker, data, count, 1, EXACT, WITH_TYPE(type)));
            buffer_check(buffer, round);
        }
    }
    buffer_free(buffer);
}

GPU_CASE(vectors)
{
    for_each_gpu_place(send_vectors);
}

static void truncate_one(enum place place, size_t size)
{
    struct buffer buffer = buffer_new(place, size);
    buffer_wipe(buffer);
    if (sends) {
        buffer_fill(buffer, 1);
        COMPLETE(ucp_tag_send_nbx(here->ep, buffer.base, size, 1, PLAIN));
    } else {
        size_t room = size - 9;
        CHECK_STATUS(finish(ucp_tag_recv_nbx(here->worker, buffer.base, room, 1, EXACT, PLAIN)),
                     UCS_ERR_MESSAGE_TRUNCATED);
        char beyond[GUARD];
        buffer_read(buffer_part(buffer, room, GUARD), beyond);
        CHECK(is_filler(beyond, GUARD));
    }
    carry(TAGGED, buffer, buffer, false);
    buffer_free(buffer);
}

GPU_CASE(truncation)
{
    for_each_gpu_place(truncate_one);
}

static uint64_t word_in(struct buffer buffer)
{
    uint64_t word = 0;
    buffer_read(buffer, &word);
    return word;
}

/* The target is in `far`, and the operand and the reply are in `near`. */
static void apply_atomics(enum place near, enum place far, size_t width)
{
    static const struct {
        ucp_atomic_op_t op;
        uint64_t operand, after;
    } steps[] = {{UCP_ATOMIC_OP_ADD, 5, 0x15},   {UCP_ATOMIC_OP_OR, 0x300, 0x315},
                 {UCP_ATOMIC_OP_AND, 0x1f0, 0x110}, {UCP_ATOMIC_OP_XOR, 0x11, 0x101},
                 {UCP_ATOMIC_OP_SWAP, 70, 70},   {UCP_ATOMIC_OP_CSWAP, 69, 70},
                 {UCP_ATOMIC_OP_CSWAP, 70, 99}};
    struct buffer word = buffer_new(sends ? near : far, width), reply = buffer_new(near, width);
    uint64_t value = 0x10;
    buffer_wipe(word);
    buffer_write(word, &value);
    struct region region = expose(word, receives, false);
    for (size_t i = 0; sends && i < COUNT_OF(steps); value = steps[i++].after) {
        buffer_write(word, &steps[i].operand);
        buffer_write(reply, &(uint64_t){99});
        COMPLETE(atomic_start(here->ep, steps[i].op, word.base, width, region.address, region.key,
                              reply.base));
        CHECK_EQ(word_in(reply), value);
    }
    if (sends) {
        COMPLETE(atomic_start(here->ep, UCP_ATOMIC_OP_ADD, word.base, width, region.address,
                              region.key, NULL));
    }
    withdraw(region);
    if (receives) {
        CHECK_EQ(word_in(word), 99 + 70);
        CHECK_EQ(word_in(buffer_part(word, width, 1)), FILLER);
    }
    buffer_free(word);
    buffer_free(reply);
}

GPU_CASE(atomics)
{
    static const enum place places[] = {PAGEABLE, DEVICE, MANAGED};
    for (size_t pair = 0; pair < 9; pair++) {
        apply_atomics(places[pair / 3], places[pair % 3], sizeof(uint32_t));
        apply_atomics(places[pair / 3], places[pair % 3], sizeof(uint64_t));
    }
}

/* A small put must not be overtaken by, or overtake, a large one that goes another way. */
GPU_CASE(a_fence_orders_puts)
{
    struct buffer buffer = buffer_new(DEVICE, 3 * MIB), small = buffer_new(PAGEABLE, 8);
    sends ? buffer_fill(buffer, 1) : buffer_wipe(buffer);
    struct region region = expose(buffer, receives, false);
    uint64_t last = region.address + buffer.size - small.size;
    if (sends) {
        buffer_fill(small, 2);
        forget(ucp_put_nbx(here->ep, buffer.base, buffer.size, region.address, region.key, PLAIN));
        CHECK_OK(ucp_worker_fence(here->worker));
        COMPLETE(ucp_put_nbx(here->ep, small.base, small.size, last, region.key, PLAIN));
    }
    withdraw(region);
    if (receives) {
        buffer_check(buffer_part(buffer, buffer.size - small.size, small.size), 2);
    }
    buffer_free(buffer);
    buffer_free(small);
}

struct allocation {
    struct buffer buffer;
    ucp_mem_h memh;
};

static CUcontext current_context(void)
{
    CUcontext context;
    CHECK_CUDA(cu.CtxGetCurrent(&context));
    return context;
}

static void *allocate(void *wanted)
{
    struct allocation *allocation = wanted;
    CUcontext before = current_context();
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                                                 UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                   .length = allocation->buffer.size + GUARD,
                                   .flags = UCP_MEM_MAP_ALLOCATE,
                                   .memory_type = buffer_type(allocation->buffer)};
    CHECK_OK(ucp_mem_map(here->context, &params, &allocation->memh));
    allocation->buffer.base = mapped_address(allocation->memh);
    CHECK(current_context() == before);
    return NULL;
}

static unsigned attribute_of(struct buffer buffer, int attribute)
{
    unsigned value = 0;
    void *place = &value;
    CHECK_CUDA(cu.PointerGetAttributes(1, &attribute, &place, (CUdeviceptr)buffer.base));
    return value;
}

static void use_and_unmap(struct allocation allocation)
{
    struct buffer buffer = allocation.buffer;
    CHECK_EQ(attribute_of(buffer, CU_POINTER_MEMORY_TYPE), CU_MEMORYTYPE_DEVICE);
    CHECK_EQ(attribute_of(buffer, CU_POINTER_IS_MANAGED), buffer.place == MANAGED);
    if (sends) {
        struct region region = region_take();
        buffer_fill(buffer, 7);
        COMPLETE(
            ucp_put_nbx(here->ep, buffer.base, buffer.size, region.address, region.key, PLAIN));
        withdraw(region);
    } else {
        buffer_wipe(buffer);
        region_give(&(struct region){.memh = allocation.memh, .address = (uintptr_t)buffer.base});
        meet();
        buffer_check(buffer, 7);
    }
    carry_every_way(buffer);
    CHECK_OK(ucp_mem_unmap(here->context, allocation.memh));
    CHECK_EQ(attribute_of(buffer, CU_POINTER_MEMORY_TYPE), 0);
}

/* As Go and Java do: first where the process has no context, then where another thread has. */
static void allocate_on_bare_threads(void)
{
    for (enum place place = DEVICE; place <= MANAGED; place++) {
        struct allocation allocation = {.buffer = {.place = place, .size = MIB}};
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, allocate, &allocation), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
        gpu_use(0);
        use_and_unmap(allocation);
    }
}

CASE(allocation_without_a_context)
{
    between_bare_processes(EVERYTHING, allocate_on_bare_threads);
}

GPU_CASE(allocation_on_the_current_gpu)
{
    int device = gpu_count() - 1;
    struct allocation allocation = {.buffer = {.place = DEVICE, .size = MIB}};
    gpu_use(device);
    allocate(&allocation);
    CHECK_EQ(attribute_of(allocation.buffer, CU_POINTER_DEVICE_ORDINAL), device);
    use_and_unmap(allocation);
}

GPU_CASE(messages_on_a_thread_without_a_context)
{
    static const size_t sizes[] = {8, 3 * MIB};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        struct buffer buffer = buffer_new(i % 2 ? DEVICE : POOLED, sizes[i / 2]);
        sends ? buffer_fill(buffer, i) : buffer_wipe(buffer);
        CUcontext context;
        CHECK_CUDA(cu.CtxPopCurrent(&context));
        COMPLETE(sends ? ucp_tag_send_nbx(here->ep, buffer.base, buffer.size, 1, PLAIN)
                       : ucp_tag_recv_nbx(here->worker, buffer.base, buffer.size, 1, EXACT, PLAIN));
        CHECK(current_context() == NULL);
        CHECK_CUDA(cu.CtxPushCurrent(context));
        if (receives) {
            buffer_check(buffer, i);
        }
        buffer_free(buffer);
    }
}

/* The driver frees it, and ucp_mem_unmap must not free what has taken its address since. */
GPU_CASE(allocation_across_a_reset)
{
    struct allocation allocation = {.buffer = {.place = DEVICE, .size = MIB}};
    allocate(&allocation);
    gpu_reset();
    struct allocation after = allocation;
    allocate(&after);
    gpu_use(0);
    CHECK_OK(ucp_mem_unmap(here->context, allocation.memh));
    use_and_unmap(after);
}
