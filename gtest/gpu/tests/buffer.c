#include "gpu.h"

enum { CHUNK = 16 * MIB, ROW = 1000, PIECE = 2 * MIB };

struct cuda cu;

void gpu_load(void)
{
    const char *failure = cuda_load(&cu);
    if (failure != NULL) {
        check_skip(failure);
    }
}

CUcontext gpu_use(int device)
{
    CUcontext context;
    CHECK_CUDA(cu.DevicePrimaryCtxRetain(&context, device));
    CHECK_CUDA(cu.CtxSetCurrent(context));
    return context;
}

void gpu_reset(void)
{
    CHECK_CUDA(cu.DevicePrimaryCtxReset(0));
}

int gpu_count(void)
{
    int count;
    CHECK_CUDA(cu.DeviceGetCount(&count));
    return count;
}

static bool is_double(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    return library != NULL && dlsym(library, "cuda_double_live") != NULL;
}

void only_on_the_double(void)
{
    if (!is_double()) {
        check_skip("only the driver's double can show this");
    }
}

void only_on_a_gpu(void)
{
    if (is_double()) {
        check_skip("needs a real GPU: make test-gpu");
    }
}

static size_t mapped_size(size_t size)
{
    return (size + GUARD + PIECE - 1) / PIECE * PIECE;
}

/* From separate pieces, so that a large buffer spans several. */
static CUdeviceptr map_pieces(size_t size)
{
    CUmemAllocationProp kind = {.type = CU_MEM_PINNED, .location.type = CU_MEM_ON_DEVICE};
    CHECK_CUDA(cu.CtxGetDevice(&kind.location.device));
    CUdeviceptr address;
    CHECK_CUDA(cu.MemAddressReserve(&address, size, 0, 0, 0));
    for (size_t at = 0; at < size; at += PIECE) {
        CUphysical piece;
        CHECK_CUDA(cu.MemCreate(&piece, PIECE, &kind, 0));
        CHECK_CUDA(cu.MemMap(address + at, PIECE, 0, piece, 0));
        CHECK_CUDA(cu.MemRelease(piece));
    }
    CUmemAccessDesc access = {kind.location, CU_MEM_READ_WRITE};
    CHECK_CUDA(cu.MemSetAccess(address, size, &access, 1));
    return address;
}

struct buffer buffer_new(enum place place, size_t size)
{
    CUdeviceptr address = 0;
    void *host = NULL;
    size_t pitch, all = size + GUARD;
    switch (place) {
    case PAGEABLE:
        host = check_alloc(all);
        break;
    case PINNED:
        CHECK_CUDA(cu.MemAllocHost(&host, all));
        break;
    case DEVICE:
        CHECK_CUDA(cu.MemAlloc(&address, all));
        break;
    case MANAGED:
        CHECK_CUDA(cu.MemAllocManaged(&address, all, CU_MEM_ATTACH_GLOBAL));
        break;
    case PITCHED:
        CHECK_CUDA(cu.MemAllocPitch(&address, &pitch, ROW, all / ROW + 1, 4));
        break;
    case POOLED:
        CHECK_CUDA(cu.MemAllocAsync(&address, all, NULL));
        CHECK_CUDA(cu.CtxSynchronize());
        break;
    case MAPPED:
        address = map_pieces(mapped_size(size));
    }
    return (struct buffer){place, host != NULL ? host : (char *)address, size};
}

void buffer_free(struct buffer buffer)
{
    CUdeviceptr address = (CUdeviceptr)buffer.base;
    switch (buffer.place) {
    case PAGEABLE:
        free(buffer.base);
        break;
    case PINNED:
        CHECK_CUDA(cu.MemFreeHost(buffer.base));
        break;
    case POOLED:
        CHECK_CUDA(cu.MemFreeAsync(address, NULL));
        CHECK_CUDA(cu.CtxSynchronize());
        break;
    case MAPPED:
        CHECK_CUDA(cu.MemUnmap(address, mapped_size(buffer.size)));
        CHECK_CUDA(cu.MemAddressFree(address, mapped_size(buffer.size)));
        break;
    default:
        CHECK_CUDA(cu.MemFree(address));
    }
}

struct buffer buffer_part(struct buffer buffer, size_t offset, size_t size)
{
    return (struct buffer){buffer.place, buffer.base + offset, size};
}

ucs_memory_type_t buffer_type(struct buffer buffer)
{
    return buffer.place <= PINNED    ? UCS_MEMORY_TYPE_HOST
           : buffer.place == MANAGED ? UCS_MEMORY_TYPE_CUDA_MANAGED
                                     : UCS_MEMORY_TYPE_CUDA;
}

/* Programs send device memory straight after a copy that may not have landed, and so do we. */
static void settle_unless_plain(struct buffer buffer)
{
    if (buffer.place != DEVICE) {
        CHECK_CUDA(cu.CtxSynchronize());
    }
}

void buffer_write(struct buffer buffer, const void *bytes)
{
    if (buffer.place <= PINNED) {
        memcpy(buffer.base, bytes, buffer.size);
    } else {
        CHECK_CUDA(cu.Memcpy((CUdeviceptr)buffer.base, (CUdeviceptr)bytes, buffer.size));
        settle_unless_plain(buffer);
    }
}

void buffer_read(struct buffer buffer, void *bytes)
{
    if (buffer.place <= PINNED) {
        memcpy(bytes, buffer.base, buffer.size);
    } else {
        CHECK_CUDA(cu.Memcpy((CUdeviceptr)bytes, (CUdeviceptr)buffer.base, buffer.size));
    }
}

void buffer_wipe(struct buffer buffer)
{
    if (buffer.place <= PINNED) {
        memset(buffer.base, FILLER, buffer.size + GUARD);
    } else {
        CHECK_CUDA(cu.MemsetD8((CUdeviceptr)buffer.base, FILLER, buffer.size + GUARD));
        settle_unless_plain(buffer);
    }
}

static char scratch[CHUNK];

static struct buffer chunk_at(struct buffer buffer, size_t at)
{
    return buffer_part(buffer, at, buffer.size - at < CHUNK ? buffer.size - at : CHUNK);
}

void buffer_fill(struct buffer buffer, uint64_t seed)
{
    for (size_t at = 0; at < buffer.size; at += CHUNK) {
        pattern_fill(scratch, chunk_at(buffer, at).size, seed + at);
        buffer_write(chunk_at(buffer, at), scratch);
    }
}

void buffer_check(struct buffer buffer, uint64_t seed)
{
    for (size_t at = 0; at < buffer.size; at += CHUNK) {
        buffer_read(chunk_at(buffer, at), scratch);
        CHECK_PATTERN(scratch, chunk_at(buffer, at).size, seed + at);
    }
    buffer_read(buffer_part(buffer, buffer.size, GUARD), scratch);
    CHECK(is_filler(scratch, GUARD));
}
