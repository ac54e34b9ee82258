/* The part of the CUDA driver's ABI that the tests call and the double implements. */
#ifndef DRIVER_H
#define DRIVER_H

#include <stddef.h>
#include <stdint.h>

typedef unsigned long long CUdeviceptr, CUphysical;
typedef struct cuda_context *CUcontext;
typedef struct cuda_stream *CUstream;
typedef struct cuda_event *CUevent;

#define CUDA_RESULTS(X)                                                                            \
    X(SUCCESS, 0)                                                                                  \
    X(ERROR_INVALID_VALUE, 1)                                                                      \
    X(ERROR_OUT_OF_MEMORY, 2)                                                                      \
    X(ERROR_NOT_INITIALIZED, 3)                                                                    \
    X(ERROR_STUB_LIBRARY, 34)                                                                      \
    X(ERROR_NO_DEVICE, 100)                                                                        \
    X(ERROR_INVALID_DEVICE, 101)                                                                   \
    X(ERROR_INVALID_CONTEXT, 201)                                                                  \
    X(ERROR_MAP_FAILED, 205)                                                                       \
    X(ERROR_ALREADY_MAPPED, 208)                                                                   \
    X(ERROR_PEER_ACCESS_UNSUPPORTED, 217)                                                          \
    X(ERROR_INVALID_HANDLE, 400)                                                                   \
    X(ERROR_NOT_FOUND, 500)                                                                        \
    X(ERROR_NOT_READY, 600)                                                                        \
    X(ERROR_ILLEGAL_ADDRESS, 700)                                                                  \
    X(ERROR_CONTEXT_IS_DESTROYED, 709)                                                             \
    X(ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712)                                                   \
    X(ERROR_HOST_MEMORY_NOT_REGISTERED, 713)                                                       \
    X(ERROR_NOT_SUPPORTED, 801)                                                                    \
    X(ERROR_SYSTEM_DRIVER_MISMATCH, 803)

#define CUDA_RESULT_VALUE(name, value) CUDA_##name = value,
typedef enum { CUDA_RESULTS(CUDA_RESULT_VALUE) } CUresult;

enum {
    CU_POINTER_CONTEXT = 1,
    CU_POINTER_MEMORY_TYPE = 2,
    CU_POINTER_DEVICE_POINTER = 3,
    CU_POINTER_HOST_POINTER = 4,
    CU_POINTER_SYNC_MEMOPS = 6,
    CU_POINTER_BUFFER_ID = 7,
    CU_POINTER_IS_MANAGED = 8,
    CU_POINTER_DEVICE_ORDINAL = 9,
    CU_POINTER_IS_IPC_CAPABLE = 10,
    CU_POINTER_RANGE_START = 11,
    CU_POINTER_RANGE_SIZE = 12,
    CU_POINTER_MAPPED = 13,
    CU_POINTER_POOL = 17,
    CU_POINTER_MAPPING_SIZE = 18,
    CU_POINTER_MAPPING_START = 19,
};

enum {
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMORYTYPE_UNIFIED = 4,
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_MEM_PINNED = 1,
    CU_MEM_ON_DEVICE = 1,
    CU_MEM_READ_WRITE = 3,
    CU_STREAM_NON_BLOCKING = 1,
    CU_CTX_SYNC_MEMOPS = 0x80,
};

typedef struct {
    char bytes[64];
} CUipcMemHandle;

typedef struct {
    int type, device;
} CUmemLocation;

typedef struct {
    int type, handle_types;
    CUmemLocation location;
    void *windows_only;
    uint64_t flags;
} CUmemAllocationProp;

typedef struct {
    CUmemLocation location;
    int flags;
} CUmemAccessDesc;

typedef struct {
    struct {
        size_t x, y;
        unsigned memory_type;
        void *host;
        CUdeviceptr address;
        void *array;
        size_t pitch;
    } from, to;
    size_t width, height;
} CUmemcpy2D;

typedef void (*CUcallback)(CUstream stream, CUresult result, void *argument);

/* X(name without "cu", the suffix of its symbol, parameters...). Each returns a CUresult. */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(Init, , unsigned flags)                                                                      \
    X(DriverGetVersion, , int *version)                                                            \
    X(GetErrorName, , CUresult result, const char **name)                                          \
    X(GetErrorString, , CUresult result, const char **text)                                        \
    X(GetProcAddress, _v2, const char *name, void **function, int version, uint64_t flags,         \
      int *status)                                                                                 \
    X(DeviceGetCount, , int *count)                                                                \
    X(DeviceGet, , int *device, int ordinal)                                                       \
    X(DeviceGetName, , char *name, int room, int device)                                           \
    X(DeviceGetUuid, _v2, char uuid[16], int device)                                               \
    X(DeviceGetPCIBusId, , char *text, int room, int device)                                       \
    X(DeviceGetAttribute, , int *value, int attribute, int device)                                 \
    X(DeviceCanAccessPeer, , int *can, int device, int peer)                                       \
    X(DevicePrimaryCtxRetain, , CUcontext *context, int device)                                    \
    X(DevicePrimaryCtxRelease, _v2, int device)                                                    \
    X(DevicePrimaryCtxReset, _v2, int device)                                                      \
    X(DevicePrimaryCtxGetState, , int device, unsigned *flags, int *active)                        \
    X(CtxCreate, _v2, CUcontext *context, unsigned flags, int device)                              \
    X(CtxDestroy, _v2, CUcontext context)                                                          \
    X(CtxGetCurrent, , CUcontext *context)                                                         \
    X(CtxSetCurrent, , CUcontext context)                                                          \
    X(CtxPushCurrent, _v2, CUcontext context)                                                      \
    X(CtxPopCurrent, _v2, CUcontext *context)                                                      \
    X(CtxGetDevice, , int *device)                                                                 \
    X(CtxGetId, , CUcontext context, unsigned long long *id)                                       \
    X(CtxGetFlags, , unsigned *flags)                                                              \
    X(CtxSetFlags, , unsigned flags)                                                               \
    X(CtxSynchronize, , void)                                                                      \
    X(MemAlloc, _v2, CUdeviceptr *address, size_t size)                                            \
    X(MemAllocPitch, _v2, CUdeviceptr *address, size_t *pitch, size_t width, size_t height,        \
      unsigned element)                                                                            \
    X(MemAllocManaged, , CUdeviceptr *address, size_t size, unsigned flags)                        \
    X(MemAllocAsync, , CUdeviceptr *address, size_t size, CUstream stream)                         \
    X(MemAllocFromPoolAsync, , CUdeviceptr *address, size_t size, void *pool, CUstream stream)     \
    X(DeviceGetDefaultMemPool, , void **pool, int device)                                          \
    X(MemFree, _v2, CUdeviceptr address)                                                           \
    X(MemFreeAsync, , CUdeviceptr address, CUstream stream)                                        \
    X(MemAllocHost, _v2, void **address, size_t size)                                              \
    X(MemHostAlloc, , void **address, size_t size, unsigned flags)                                 \
    X(MemFreeHost, , void *address)                                                                \
    X(MemHostRegister, _v2, void *address, size_t size, unsigned flags)                            \
    X(MemHostUnregister, , void *address)                                                          \
    X(MemGetAllocationGranularity, , size_t *size, const CUmemAllocationProp *kind, int option)    \
    X(MemAddressReserve, , CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,  \
      uint64_t flags)                                                                              \
    X(MemAddressFree, , CUdeviceptr address, size_t size)                                          \
    X(MemCreate, , CUphysical *memory, size_t size, const CUmemAllocationProp *kind,               \
      uint64_t flags)                                                                              \
    X(MemRelease, , CUphysical memory)                                                             \
    X(MemMap, , CUdeviceptr address, size_t size, size_t offset, CUphysical memory,                \
      uint64_t flags)                                                                              \
    X(MemUnmap, , CUdeviceptr address, size_t size)                                                \
    X(MemSetAccess, , CUdeviceptr address, size_t size, const CUmemAccessDesc *access,             \
      size_t count)                                                                                \
    X(MemGetAddressRange, _v2, CUdeviceptr *start, size_t *size, CUdeviceptr address)              \
    X(MemGetHandleForAddressRange, , void *handle, CUdeviceptr address, size_t size, int type,     \
      uint64_t flags)                                                                              \
    X(PointerGetAttribute, , void *value, int attribute, CUdeviceptr address)                      \
    X(PointerGetAttributes, , unsigned count, int *attributes, void **values, CUdeviceptr address) \
    X(PointerSetAttribute, , const void *value, int attribute, CUdeviceptr address)                \
    X(IpcGetMemHandle, , CUipcMemHandle *handle, CUdeviceptr address)                              \
    X(IpcOpenMemHandle, _v2, CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)          \
    X(IpcCloseMemHandle, , CUdeviceptr address)                                                    \
    X(Memcpy, , CUdeviceptr to, CUdeviceptr from, size_t size)                                     \
    X(MemcpyAsync, , CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)               \
    X(Memcpy2DAsync, _v2, const CUmemcpy2D *copy, CUstream stream)                                 \
    X(MemsetD8, _v2, CUdeviceptr to, unsigned char value, size_t size)                             \
    X(MemsetD8Async, , CUdeviceptr to, unsigned char value, size_t size, CUstream stream)          \
    X(StreamCreate, , CUstream *stream, unsigned flags)                                            \
    X(StreamDestroy, _v2, CUstream stream)                                                         \
    X(StreamQuery, , CUstream stream)                                                              \
    X(StreamSynchronize, , CUstream stream)                                                        \
    X(LaunchHostFunc, , CUstream stream, void (*function)(void *), void *argument)                 \
    X(StreamAddCallback, , CUstream stream, CUcallback callback, void *argument, unsigned flags)   \
    X(EventCreate, , CUevent *event, unsigned flags)                                               \
    X(EventDestroy, _v2, CUevent event)                                                            \
    X(EventRecord, , CUevent event, CUstream stream)                                               \
    X(EventQuery, , CUevent event)                                                                 \
    X(EventSynchronize, , CUevent event)

#define CUDA_PROTOTYPE(name, suffix, ...) CUresult cu##name##suffix(__VA_ARGS__);
CUDA_FUNCTIONS(CUDA_PROTOTYPE)

/* Only the double has these. How often a function was called, by its symbol. */
unsigned long cuda_double_calls(const char *symbol);
/* How many "contexts", "streams", "events", "allocations", "imports" or "pins" exist. */
unsigned long cuda_double_live(const char *what);
/* Where the CPU finds the bytes of device memory, for the doubles of other devices. */
void *cuda_double_bytes(CUdeviceptr address, size_t size);

#endif
