/* What the driver tells about an address. */
#include "double.h"

#define ANSWER(type, answer) (*(type *)value = (answer), CUDA_SUCCESS)

/* An address that the driver does not know gets null answers, and no range. */
static CUresult describe(void *value, int attribute, CUdeviceptr address)
{
    const struct block *found = block_at(address), *block = found ? found : &(struct block){0};
    bool is_managed = block->kind == MANAGED;
    /* The range of a mapped piece is its whole reservation. */
    CUdeviceptr start = block->start;
    size_t size = block->size;
    if (block->kind == MAPPED) {
        addresses_around(address, &start, &size);
    }
    switch (attribute) {
    case CU_POINTER_CONTEXT:
        return ANSWER(CUcontext, block->context);
    case CU_POINTER_MEMORY_TYPE:
        return ANSWER(unsigned, !found              ? 0
                                : is_on_host(block) ? CU_MEMORYTYPE_HOST
                                                    : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_DEVICE_POINTER:
        return ANSWER(CUdeviceptr, found ? address : 0);
    case CU_POINTER_HOST_POINTER:
        return ANSWER(CUdeviceptr, is_on_host(found) || is_managed ? address : 0);
    case CU_POINTER_SYNC_MEMOPS:
        return ANSWER(unsigned, block->synchronous || is_managed);
    case CU_POINTER_BUFFER_ID:
        return ANSWER(unsigned long long, block->id);
    case CU_POINTER_IS_MANAGED:
        return ANSWER(unsigned, is_managed);
    case CU_POINTER_DEVICE_ORDINAL:
        return ANSWER(int, found ? block->device : -2);
    case CU_POINTER_IS_IPC_CAPABLE:
        return ANSWER(unsigned, found && block->kind == PLAIN);
    case CU_POINTER_RANGE_START:
        return found ? ANSWER(CUdeviceptr, start) : CUDA_SUCCESS;
    case CU_POINTER_RANGE_SIZE:
        return found ? ANSWER(size_t, size) : CUDA_SUCCESS;
    case CU_POINTER_MAPPING_START:
        return ANSWER(CUdeviceptr, block->start);
    case CU_POINTER_MAPPING_SIZE:
        return ANSWER(size_t, block->size);
    case CU_POINTER_MAPPED:
        return ANSWER(unsigned, found != NULL);
    case CU_POINTER_POOL:
        return ANSWER(void *, block->kind == POOLED ? &device_numbers[block->device] : NULL);
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address)
{
    ENTER();
    REQUIRE(block_at(address) != NULL, INVALID_VALUE);
    return describe(value, attribute, address);
}

CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values, CUdeviceptr address)
{
    ENTER();
    for (unsigned i = 0; i < count; i++) {
        TRY(describe(values[i], attributes[i], address));
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, int attribute, CUdeviceptr address)
{
    ENTER();
    struct block *block = block_at(address);
    REQUIRE(block != NULL && attribute == CU_POINTER_SYNC_MEMOPS, INVALID_VALUE);
    REQUIRE(block->kind != MAPPED, NOT_SUPPORTED);
    block->synchronous = *(const unsigned *)value != 0;
    default_streams_finish();
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr address)
{
    ENTER_CONTEXT();
    const struct block *block = block_at(address);
    REQUIRE(block != NULL, NOT_FOUND);
    if (start != NULL) {
        *start = block->start;
    }
    if (size != NULL) {
        *size = block->size;
    }
    return CUDA_SUCCESS;
}
