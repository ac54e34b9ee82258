/* Copies, each as late as the driver's rules of synchronisation allow. */
#include "double.h"

/* A range lies in one allocation, in adjoining mappings, or wholly outside the driver's memory. */
static CUresult check_range(CUdeviceptr address, size_t size)
{
    const struct block *block = block_at(address);
    REQUIRE(address != 0 && (block == NULL || block->accessible), INVALID_VALUE);
    if (block == NULL || size <= block->start + block->size - address) {
        return CUDA_SUCCESS;
    }
    CUdeviceptr end = block->start + block->size;
    REQUIRE(block->kind == MAPPED && !is_on_host(block_at(end)), INVALID_VALUE);
    return check_range(end, size - (end - address));
}

/* Cuts `size` down to what is contiguous for the CPU. */
static char *bytes_at(CUdeviceptr address, size_t *size)
{
    const struct block *block = block_at(address);
    if (block == NULL) {
        return (char *)address;
    }
    size_t offset = address - block->start;
    *size = *size < block->size - offset ? *size : block->size - offset;
    return block->bytes + offset;
}

void copy_now(const struct work *work)
{
    CUdeviceptr source = work->snapshot != NULL ? (CUdeviceptr)work->snapshot : work->from;
    for (size_t done = 0, size; done < work->size; done += size) {
        size = work->size - done;
        char *to = bytes_at(work->to + done, &size), *from = bytes_at(source + done, &size);
        memmove(to, from, size);
    }
}

static bool is_at_home(const struct block *block, CUcontext context)
{
    return !is_on_host(block) &&
           (block->context != NULL ? block->context == context : block->device == context->device);
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    TRY(check_range(to, size));
    TRY(check_range(from, size));
    const struct block *target = block_at(to), *source = block_at(from);
    bool is_host_only = is_on_host(target) && is_on_host(source);
    if (!is_host_only && stream != stream->context->default_stream &&
        !is_at_home(target, stream->context) && !is_at_home(source, stream->context)) {
        misuse("a stream was given a copy between buffers of other contexts");
    }
    struct work work = {.to = to, .from = from, .size = size};
    if (source == NULL) {
        work.snapshot = memcpy(new_zeroed(size), (void *)from, size);
    }
    stream_add(stream, work);
    if (target == NULL || is_host_only) {
        stream_finish(stream);
    }
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, unsigned char value, size_t size, CUstream stream)
{
    REQUIRE(block_at(to) != NULL, INVALID_VALUE);
    TRY(check_range(to, size));
    char *snapshot = memset(new_zeroed(size), value, size);
    stream_add(stream, (struct work){.to = to, .size = size, .snapshot = snapshot});
    return CUDA_SUCCESS;
}

/* Otherwise even the calls without "Async" return before the device has been written. */
static bool is_synchronous(const struct block *block)
{
    return block != NULL && (block->synchronous || block->kind == MANAGED || is_on_host(block) ||
                             (current()->flags & CU_CTX_SYNC_MEMOPS));
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    ENTER_CONTEXT();
    if (size == 0) {
        return CUDA_SUCCESS;
    }
    TRY(copy(to, from, size, current()->default_stream));
    if (is_synchronous(block_at(to)) || is_synchronous(block_at(from))) {
        stream_finish(current()->default_stream);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER_CONTEXT();
    TRY(stream_resolve(&stream));
    return size > 0 ? copy(to, from, size, stream) : CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync_v2(const CUmemcpy2D *rows, CUstream stream)
{
    ENTER_CONTEXT();
    TRY(stream_resolve(&stream));
    REQUIRE(rows->from.memory_type == CU_MEMORYTYPE_UNIFIED, NOT_SUPPORTED);
    REQUIRE(rows->to.memory_type == CU_MEMORYTYPE_UNIFIED, NOT_SUPPORTED);
    REQUIRE((rows->from.x | rows->from.y | rows->to.x | rows->to.y) == 0, NOT_SUPPORTED);
    REQUIRE(rows->width <= rows->from.pitch && rows->width <= rows->to.pitch, INVALID_VALUE);
    TRY(check_range(rows->to.address, rows->to.pitch * (rows->height - 1) + rows->width));
    TRY(check_range(rows->from.address, rows->from.pitch * (rows->height - 1) + rows->width));
    for (size_t row = 0; row < rows->height; row++) {
        TRY(copy(rows->to.address + row * rows->to.pitch,
                 rows->from.address + row * rows->from.pitch, rows->width, stream));
    }
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t size)
{
    ENTER_CONTEXT();
    if (size == 0) {
        return CUDA_SUCCESS;
    }
    TRY(fill(to, value, size, current()->default_stream));
    if (is_synchronous(block_at(to))) {
        stream_finish(current()->default_stream);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream)
{
    ENTER_CONTEXT();
    TRY(stream_resolve(&stream));
    return size > 0 ? fill(to, value, size, stream) : CUDA_SUCCESS;
}
