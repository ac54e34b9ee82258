/* Allocations. Device memory is a file that is mapped somewhere else than at its address. */
#include "double.h"

#include <sys/mman.h>

enum { PITCH = 512, POISON = 0xcd, POISONED_BYTES = 64 << 10 };
static const size_t ARENA_SIZE = (size_t)16 << 30;

struct block *blocks;

/* The addresses in use, in rising order. */
static struct span {
    CUdeviceptr start, end;
    struct span *next;
} *spans;

static size_t round_up(size_t value, size_t step)
{
    return (value + step - 1) / step * step;
}

/* The lowest gap wins, so a freed address is the next to be used. */
CUdeviceptr addresses_take(size_t size, size_t alignment)
{
    static CUdeviceptr arena;
    if (arena == 0) {
        void *mapped =
            mmap(NULL, ARENA_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped == MAP_FAILED) {
            misuse("there is no room for the device's addresses");
        }
        arena = (CUdeviceptr)mapped;
    }
    struct span **place = &spans;
    CUdeviceptr start = round_up(arena, alignment);
    for (; *place != NULL && start + size > (*place)->start; place = &(*place)->next) {
        start = round_up((*place)->end, alignment);
    }
    if (size > ARENA_SIZE || start + size > arena + ARENA_SIZE) {
        return 0;
    }
    struct span *span = new_zeroed(sizeof(*span));
    *span = (struct span){start, start + size, *place};
    *place = span;
    return start;
}

void addresses_around(CUdeviceptr address, CUdeviceptr *start, size_t *size)
{
    for (const struct span *span = spans; span != NULL; span = span->next) {
        if (span->start <= address && address < span->end) {
            *start = span->start;
            *size = span->end - span->start;
        }
    }
}

bool addresses_give_back(CUdeviceptr start)
{
    for (struct span **place = &spans, *span; (span = *place) != NULL; place = &span->next) {
        if (span->start == start) {
            *place = span->next;
            free(span);
            return true;
        }
    }
    return false;
}

int file_new(size_t size)
{
    int file = memfd_create("device-memory", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)size) != 0) {
        misuse("there is no file for device memory");
    }
    return file;
}

bool is_on_host(const struct block *block)
{
    return block == NULL || block->kind == HOST_ALLOCATED || block->kind == HOST_REGISTERED;
}

static unsigned long *count_of(enum kind kind)
{
    return kind == IMPORTED ? &live.imports
                            : kind == HOST_REGISTERED ? &live.pins : &live.allocations;
}

struct block *block_new(enum kind kind, CUdeviceptr start, size_t size, int file)
{
    static unsigned long long last_id;
    struct block *block = new_zeroed(sizeof(*block));
    *block = (struct block){.kind = kind,
                            .start = start,
                            .size = size,
                            .bytes = (char *)start,
                            .file = file,
                            .context = kind == POOLED || kind == MAPPED ? NULL : current(),
                            .device = current() != NULL ? current()->device : 0,
                            .id = ++last_id,
                            .accessible = kind != MAPPED,
                            .next = blocks};
    if (file >= 0) {
        block->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    } else if (kind != HOST_REGISTERED) {
        mprotect(block->bytes, size, PROT_READ | PROT_WRITE);
    }
    if (block->bytes == MAP_FAILED) {
        misuse("device memory cannot be mapped");
    }
    ++*count_of(kind);
    return blocks = block;
}

void block_free(struct block *block)
{
    struct block **place = &blocks;
    while (*place != block) {
        place = &(*place)->next;
    }
    *place = block->next;
    if (block->file >= 0) {
        munmap(block->bytes, block->size);
        close(block->file);
    } else if (block->kind != HOST_REGISTERED) {
        madvise(block->bytes, block->size, MADV_DONTNEED);
        mprotect(block->bytes, block->size, PROT_NONE);
    }
    if (block->kind != HOST_REGISTERED && block->kind != MAPPED) {
        addresses_give_back(block->start);
    }
    --*count_of(block->kind);
    free(block);
}

struct block *block_at(CUdeviceptr address)
{
    struct block *block = blocks;
    while (block != NULL && address - block->start >= block->size) {
        block = block->next;
    }
    return block;
}

static CUresult allocate(enum kind kind, CUdeviceptr *address, size_t size)
{
    REQUIRE(size > 0, INVALID_VALUE);
    CUdeviceptr start = size <= ARENA_SIZE ? addresses_take(size, getpagesize()) : 0;
    REQUIRE(start != 0, OUT_OF_MEMORY);
    bool is_hidden = kind == PLAIN || kind == POOLED;
    struct block *block = block_new(kind, start, size, is_hidden ? file_new(size) : -1);
    /* The driver does not clear memory. */
    memset(block->bytes, POISON, size < POISONED_BYTES ? size : POISONED_BYTES);
    *address = start;
    return CUDA_SUCCESS;
}

static CUresult release(CUdeviceptr address, unsigned kinds)
{
    streams_finish(NULL);
    struct block *block = block_at(address);
    REQUIRE(block != NULL && block->start == address && (kinds >> block->kind & 1), INVALID_VALUE);
    block_free(block);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    ENTER_CONTEXT();
    return allocate(PLAIN, address, size);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element)
{
    ENTER_CONTEXT();
    REQUIRE(element == 4 || element == 8 || element == 16, INVALID_VALUE);
    *pitch = round_up(width, PITCH);
    return allocate(PLAIN, address, *pitch * height);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(flags == 1 || flags == 2, INVALID_VALUE);
    return allocate(MANAGED, address, size);
}

CUresult cuDeviceGetDefaultMemPool(void **pool, int device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    *pool = &device_numbers[device];
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
    ENTER_CONTEXT();
    TRY(stream_resolve(&stream));
    return allocate(POOLED, address, size);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, void *pool, CUstream stream)
{
    ENTER_CONTEXT();
    TRY(stream_resolve(&stream));
    TRY(allocate(POOLED, address, size));
    block_at(*address)->device = (int)((int *)pool - device_numbers);
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER();
    return release(address, 1 << PLAIN | 1 << MANAGED | 1 << POOLED);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    ENTER_CONTEXT();
    TRY(stream_resolve(&stream));
    return release(address, 1 << PLAIN | 1 << POOLED);
}

CUresult cuMemAllocHost_v2(void **address, size_t size)
{
    ENTER_CONTEXT();
    return allocate(HOST_ALLOCATED, (CUdeviceptr *)address, size);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(flags < 8, INVALID_VALUE);
    return allocate(HOST_ALLOCATED, (CUdeviceptr *)address, size);
}

CUresult cuMemFreeHost(void *address)
{
    ENTER();
    return release((CUdeviceptr)address, 1 << HOST_ALLOCATED);
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned flags)
{
    ENTER_CONTEXT();
    CUdeviceptr start = (CUdeviceptr)address;
    REQUIRE(address != NULL && size > 0 && flags < 16, INVALID_VALUE);
    for (const struct block *block = blocks; block != NULL; block = block->next) {
        if (start < block->start + block->size && block->start < start + size) {
            REQUIRE(block->kind == HOST_REGISTERED, INVALID_VALUE);
            return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
        }
    }
    block_new(HOST_REGISTERED, start, size, -1);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address)
{
    ENTER();
    const struct block *block = block_at((CUdeviceptr)address);
    REQUIRE(block != NULL && block->kind == HOST_REGISTERED, HOST_MEMORY_NOT_REGISTERED);
    return release((CUdeviceptr)address, 1 << HOST_REGISTERED);
}

void *cuda_double_bytes(CUdeviceptr address, size_t size)
{
    pthread_mutex_lock(&driver_lock);
    const struct block *block = block_at(address);
    bool fits = block != NULL && size <= block->start + block->size - address;
    void *bytes = fits ? block->bytes + (address - block->start) : NULL;
    pthread_mutex_unlock(&driver_lock);
    return bytes;
}
