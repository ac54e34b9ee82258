/* Memory that is mapped rather than allocated: the caller's own pieces, and other processes'. */
#include "double.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { GRANULE = 2 << 20, DMA_BUF_FD = 1 };

struct physical {
    int file, device;
    size_t size;
};

/* What an IPC handle holds. */
struct export {
    pid_t process;
    int file, device_number;
    ino_t inode;
    CUdeviceptr start;
    size_t size;
};

CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *kind, int option)
{
    ENTER();
    REQUIRE(kind->type == CU_MEM_PINNED && option <= 1, INVALID_VALUE);
    *size = GRANULE;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             uint64_t flags)
{
    ENTER();
    REQUIRE(size > 0 && (size | hint) % GRANULE == 0 && flags == 0, INVALID_VALUE);
    *address = addresses_take(size, alignment > GRANULE ? alignment : GRANULE);
    return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    ENTER();
    REQUIRE(size > 0 && block_at(address) == NULL && addresses_give_back(address), INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUphysical *memory, size_t size, const CUmemAllocationProp *kind,
                     uint64_t flags)
{
    ENTER();
    REQUIRE(size > 0 && size % GRANULE == 0 && flags == 0, INVALID_VALUE);
    REQUIRE_DEVICE(kind->location.device);
    struct physical *physical = new_zeroed(sizeof(*physical));
    *physical = (struct physical){file_new(size), kind->location.device, size};
    *memory = (CUphysical)physical;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUphysical memory)
{
    ENTER();
    close(((struct physical *)memory)->file);
    free((void *)memory);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUphysical memory,
                  uint64_t flags)
{
    ENTER();
    const struct physical *physical = (const struct physical *)memory;
    REQUIRE(offset == 0 && flags == 0 && size == physical->size, NOT_SUPPORTED);
    REQUIRE(address % GRANULE == 0 && block_at(address) == NULL, INVALID_VALUE);
    int file = fcntl(physical->file, F_DUPFD_CLOEXEC, 0);
    block_new(MAPPED, address, size, file)->device = physical->device;
    return CUDA_SUCCESS;
}

static CUresult for_each_mapping(CUdeviceptr address, size_t size, void (*step)(struct block *))
{
    for (CUdeviceptr end = address + size; address < end;) {
        struct block *block = block_at(address);
        REQUIRE(block != NULL && block->kind == MAPPED && block->start == address, INVALID_VALUE);
        address += block->size;
        step(block);
    }
    return CUDA_SUCCESS;
}

static void unmap(struct block *block)
{
    if (is_in_flight(block)) {
        misuse("memory was unmapped under a copy");
    }
    block_free(block);
}

static void allow(struct block *block)
{
    block->accessible = true;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    ENTER();
    return for_each_mapping(address, size, unmap);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    ENTER();
    REQUIRE(count > 0 && access->flags == CU_MEM_READ_WRITE, INVALID_VALUE);
    return for_each_mapping(address, size, allow);
}

/* The descriptor is the whole allocation's file, so the range must start with the allocation. */
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t size, int type,
                                       uint64_t flags)
{
    ENTER_CONTEXT();
    const struct block *block = block_at(address);
    REQUIRE(type == DMA_BUF_FD && flags == 0 && size % getpagesize() == 0, INVALID_VALUE);
    REQUIRE(block != NULL && (block->kind == PLAIN || block->kind == MAPPED), INVALID_VALUE);
    REQUIRE(block->start == address && size < block->size + getpagesize(), INVALID_VALUE);
    *(int *)handle = fcntl(block->file, F_DUPFD_CLOEXEC, 0);
    return CUDA_SUCCESS;
}

static ino_t inode_of(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 ? status.st_ino : 0;
}

static struct export export_in(CUipcMemHandle handle)
{
    struct export export;
    memcpy(&export, &handle, sizeof(export));
    return export;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    ENTER_CONTEXT();
    const struct block *block = block_at(address);
    REQUIRE(block != NULL && block->kind == PLAIN, INVALID_VALUE);
    struct export export;
    memset(&export, 0, sizeof(export));
    export.process = getpid();
    export.file = block->file;
    export.device_number = device_numbers[block->device];
    export.inode = inode_of(block->file);
    export.start = block->start;
    export.size = block->size;
    memcpy(memset(handle, 0, sizeof(*handle)), &export, sizeof(export));
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    ENTER_CONTEXT();
    struct export wanted = export_in(handle);
    REQUIRE(flags == 1, INVALID_VALUE);
    REQUIRE(wanted.process != getpid() && !has_fault("no_ipc"), INVALID_CONTEXT);
    REQUIRE(wanted.device_number == device_numbers[current()->device] || !has_fault("no_peer"),
            PEER_ACCESS_UNSUPPORTED);
    for (struct block *block = blocks; block != NULL; block = block->next) {
        struct export known = export_in(block->handle);
        if (block->kind != IMPORTED || block->context != current()) {
            continue;
        }
        if (memcmp(&block->handle, &handle, sizeof(handle)) == 0) {
            block->opened++;
            *address = block->start;
            return CUDA_SUCCESS;
        }
        /* The owner has used the addresses again, and the old memory is still open here. */
        REQUIRE(known.process != wanted.process || known.start >= wanted.start + wanted.size ||
                    wanted.start >= known.start + known.size,
                ALREADY_MAPPED);
    }

    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", wanted.process, wanted.file);
    struct stat status;
    REQUIRE(stat(path, &status) == 0 && status.st_ino == wanted.inode, INVALID_HANDLE);
    int file = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(file >= 0, MAP_FAILED);
    *address = addresses_take(wanted.size, getpagesize());
    struct block *block = block_new(IMPORTED, *address, wanted.size, file);
    block->handle = handle;
    block->opened = 1;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    ENTER_CONTEXT();
    struct block *block = block_at(address);
    REQUIRE(block != NULL && block->kind == IMPORTED && block->start == address, INVALID_VALUE);
    REQUIRE(block->context == current(), INVALID_CONTEXT);
    if (--block->opened == 0) {
        unmap(block);
    }
    return CUDA_SUCCESS;
}
