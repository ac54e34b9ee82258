/*
 * Memory events in a program with a static cudart. It needs a GPU, and NVIDIA's compiler:
 *
 *   nvcc -cudart static -I PREFIX/include static_cudart.cu -L PREFIX/lib -lucm
 *
 * Build it with --default-stream per-thread too, which makes cudart call the _ptsz functions.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <ucm/api/ucm.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition), exit(1)))
#define CUDA(call) REQUIRE((call) == cudaSuccess)

enum { SIZE = 3 << 20 };

/* The events that the last call has raised for `watched`. */
static char *volatile watched;
static volatile int raised;
static ucm_event_t allocated;

static void note(ucm_event_type_t type, ucm_event_t *event, void *)
{
    if ((size_t)(watched - (char *)event->mem_type.address) < event->mem_type.size) {
        raised = raised | type;
    }
    if (type == UCM_EVENT_MEM_TYPE_ALLOC) {
        allocated = *event;
    }
}

static void expect_allocated(char *buffer, ucs_memory_type_t type)
{
    REQUIRE(allocated.mem_type.address == buffer && allocated.mem_type.size >= SIZE);
    REQUIRE(allocated.mem_type.mem_type == type);
    allocated = {};
    watched = buffer + SIZE - 1;
    raised = 0;
}

static void expect_freed()
{
    REQUIRE(raised == UCM_EVENT_MEM_TYPE_FREE);
    raised = 0;
}

static void subscribe()
{
    int events = UCM_EVENT_MEM_TYPE_ALLOC | UCM_EVENT_MEM_TYPE_FREE | UCM_EVENT_FLAG_EXISTING_ALLOC;
    REQUIRE(ucm_set_event_handler(events, 0, note, NULL) == UCS_OK);
}

static void import_from(int pipe)
{
    cudaIpcMemHandle_t handle;
    char *buffer;
    subscribe();
    REQUIRE(read(pipe, &handle, sizeof(handle)) == sizeof(handle));
    CUDA(cudaIpcOpenMemHandle((void **)&buffer, handle, cudaIpcMemLazyEnablePeerAccess));
    expect_allocated(buffer, UCS_MEMORY_TYPE_CUDA);
    CUDA(cudaIpcCloseMemHandle(buffer));
    expect_freed();
    exit(0);
}

int main()
{
    int ends[2], status;
    REQUIRE(pipe(ends) == 0);
    if (fork() == 0) {
        close(ends[1]);
        import_from(ends[0]);
    }

    char *buffer;
    CUDA(cudaMalloc(&buffer, SIZE));
    watched = buffer;
    subscribe();
    REQUIRE(raised == UCM_EVENT_MEM_TYPE_ALLOC);
    raised = 0;
    cudaIpcMemHandle_t handle;
    CUDA(cudaIpcGetMemHandle(&handle, buffer));
    REQUIRE(write(ends[1], &handle, sizeof(handle)) == sizeof(handle));
    REQUIRE(wait(&status) > 0 && status == 0);
    CUDA(cudaFree(buffer));
    expect_freed();

    CUDA(cudaMallocManaged(&buffer, SIZE));
    expect_allocated(buffer, UCS_MEMORY_TYPE_CUDA_MANAGED);
    CUDA(cudaFree(buffer));
    expect_freed();

    size_t pitch;
    CUDA(cudaMallocPitch(&buffer, &pitch, SIZE / 8, 8));
    expect_allocated(buffer, UCS_MEMORY_TYPE_CUDA);
    CUDA(cudaFree(buffer));
    expect_freed();

    CUDA(cudaMallocAsync(&buffer, SIZE, 0));
    expect_allocated(buffer, UCS_MEMORY_TYPE_CUDA);
    CUDA(cudaFreeAsync(buffer, 0));
    expect_freed();

    CUDA(cudaMalloc(&buffer, SIZE));
    expect_allocated(buffer, UCS_MEMORY_TYPE_CUDA);
    CUDA(cudaDeviceReset());
    expect_freed();

    /* Pinned memory is the host's, and goes through the C library. */
    CUDA(cudaMallocHost(&buffer, SIZE));
    REQUIRE(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, note, NULL) == UCS_OK);
    watched = buffer;
    raised = 0;
    CUDA(cudaFreeHost(buffer));
    REQUIRE(raised & UCM_EVENT_VM_UNMAPPED);
    puts("passed");
}
