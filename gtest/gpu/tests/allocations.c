/* Each way to get GPU memory, and addresses that come back as something else. */
#include "gpu.h"

enum { SIZE = 2 * MIB + 100 * KIB };

static void use_and_free(struct buffer buffer)
{
    carry_every_way(buffer);
    buffer_free(buffer);
}

GPU_CASE(pitched_pooled_and_mapped)
{
    for (enum place place = PITCHED; place <= MAPPED; place++) {
        use_and_free(buffer_new(place, SIZE));
        use_and_free(buffer_new(sends ? place : DEVICE, SIZE));
        use_and_free(buffer_new(sends ? DEVICE : place, SIZE));
    }
}

/* The last offset puts even the smallest message across two mapped pieces. */
GPU_CASE(inside_an_allocation)
{
    for (enum place place = DEVICE; place <= MAPPED; place += MAPPED - DEVICE) {
        struct buffer whole = buffer_new(place, 3 * MIB);
        carry_every_way(buffer_part(whole, sends ? 1 : 4098, 700 * KIB));
        carry_every_way(buffer_part(whole, 2 * MIB - 3, 700 * KIB));
        buffer_free(whole);
    }
}

/* Small blocks share their pages, and with them their IPC mapping. */
GPU_CASE(neighbours)
{
    enum { COUNT = 4, SMALL = 400 * KIB };
    struct buffer buffers[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        carry_every_way(buffers[i] = buffer_new(DEVICE, SMALL));
    }
    buffer_free(buffers[1]);
    buffers[1] = buffer_new(DEVICE, SMALL);
    for (size_t i = 0; i < COUNT; i++) {
        use_and_free(buffers[i]);
    }
}

static void reallocate(void)
{
    static const enum place places[] = {DEVICE, POOLED, MAPPED};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        /* The first rounds may move things, as the library makes what it keeps. */
        unsigned repeats = 0;
        char *last = NULL;
        for (int round = 0; round < 4; round++) {
            struct buffer buffer = buffer_new(places[i], SIZE);
            repeats += buffer.base == last;
            last = buffer.base;
            use_and_free(buffer);
            meet();
        }
        CHECK(repeats > 0);
    }
}

CASE(freed_and_allocated_at_the_same_address)
{
    between_processes(EVERYTHING, reallocate);
}

CASE(freed_and_allocated_without_hooks)
{
    setenv("UCX_MEM_CUDA_HOOK_MODE", "none", true);
    between_processes(EVERYTHING, reallocate);
}

CASE(freed_and_allocated_without_caches)
{
    setenv("UCX_MEMTYPE_CACHE", "n", true);
    setenv("UCX_CUDA_IPC_CACHE", "n", true);
    between_processes(EVERYTHING, reallocate);
}

GPU_CASE(an_address_changes_its_type)
{
    static const enum place places[] = {DEVICE, PINNED, DEVICE, MANAGED, POOLED, PINNED, MAPPED};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        use_and_free(buffer_new(places[i], 500 * KIB + i));
    }
}

/* The driver refuses a copy that starts in pinned memory and ends outside it. */
GPU_CASE(partly_pinned_memory)
{
    struct buffer buffer = buffer_new(sends ? PAGEABLE : DEVICE, SIZE);
    if (sends) {
        CHECK_CUDA(cu.MemHostRegister(buffer.base, 10 * KIB, 0));
    }
    carry_every_way(buffer);
    if (sends) {
        CHECK_CUDA(cu.MemHostUnregister(buffer.base));
    }
    buffer_free(buffer);
}

GPU_CASE(contexts_of_the_programs_own)
{
    for (int round = 0; round < 2; round++) {
        CUcontext context;
        CHECK_CUDA(cu.CtxCreate(&context, 0, 0));
        carry_every_way(buffer_new(DEVICE, SIZE));
        meet();
        CHECK_CUDA(cu.CtxDestroy(context));
    }
    use_and_free(buffer_new(DEVICE, SIZE));
}

/* The buffers are on the second GPU, or on both, while the first stays current. */
GPU_CASE(several_gpus)
{
    if (gpu_count() < 2) {
        skip_both("needs two GPUs");
    }
    for (int round = 0; round < 3; round++) {
        gpu_use(round == 0 || sends);
        struct buffer buffer = buffer_new(round == 2 ? POOLED : DEVICE, SIZE);
        CUcontext first = gpu_use(0), after;
        use_and_free(buffer);
        CHECK_CUDA(cu.CtxGetCurrent(&after));
        CHECK(after == first);
    }
}
