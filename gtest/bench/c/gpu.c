/* Messages in a GPU's memory. The CPU fills and checks them through copies, off the clock. */
#include "bench.h"

#include "../../gpu/load.h"

static struct cuda cu;

static void require_cuda(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        die("%s: CUDA error %d", call, result);
    }
}

void gpu_open(void)
{
    const char *failure = cuda_load(&cu);
    if (failure != NULL) {
        die("%s", failure);
    }
    CUcontext context;
    require_cuda(cu.DevicePrimaryCtxRetain(&context, 0), "cuDevicePrimaryCtxRetain");
    require_cuda(cu.CtxSetCurrent(context), "cuCtxSetCurrent");
}

char *gpu_allocate(enum memory memory, size_t size)
{
    CUdeviceptr address;
    require_cuda(memory == MANAGED ? cu.MemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL)
                                   : cu.MemAlloc(&address, size),
                 "allocating GPU memory");
    return (char *)address;
}

void gpu_free(char *buffer)
{
    require_cuda(cu.MemFree((CUdeviceptr)buffer), "cuMemFree");
}

void gpu_copy(char *to, const char *from, size_t size)
{
    require_cuda(cu.Memcpy((CUdeviceptr)to, (CUdeviceptr)from, size), "cuMemcpy");
    require_cuda(cu.CtxSynchronize(), "cuCtxSynchronize");
}
