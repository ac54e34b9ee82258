/* Contexts, and each thread's stack of them. */
#include "double.h"

enum { MAX_DEPTH = 16 };

static struct cuda_context primaries[MAX_DEVICES];
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;

CUcontext current(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

CUresult check_current(void)
{
    REQUIRE(current() != NULL, INVALID_CONTEXT);
    REQUIRE(current()->active, CONTEXT_IS_DESTROYED);
    return CUDA_SUCCESS;
}

static void activate(CUcontext context, int device)
{
    static unsigned long long last_id;
    context->device = device;
    context->active = true;
    context->flags = 0;
    context->id = ++last_id;
    context->default_stream = stream_new(context, true);
    live.contexts++;
}

static void deactivate(CUcontext context)
{
    if (!context->active) {
        return;
    }
    streams_destroy(context);
    for (struct block *block = blocks, *next; block != NULL; block = next) {
        next = block->next;
        if (block->context == context) {
            block_free(block);
        }
    }
    context->active = false;
    live.contexts--;
}

/* The handle of a primary context is known for good. That of another dies with it. */
static void check_handle(CUcontext context)
{
    if (context != NULL && !context->primary && !context->active) {
        misuse("a destroyed context was used");
    }
}

static CUresult push(CUcontext context)
{
    REQUIRE(context != NULL, INVALID_VALUE);
    check_handle(context);
    if (depth == MAX_DEPTH) {
        misuse("contexts are pushed and never popped");
    }
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, int device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    CUcontext primary = *context = &primaries[device];
    primary->primary = true;
    primary->retained++;
    if (!primary->active) {
        activate(primary, device);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(int device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    REQUIRE(primaries[device].retained > 0, INVALID_CONTEXT);
    if (--primaries[device].retained == 0) {
        deactivate(&primaries[device]);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(int device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    ENTER();
    REQUIRE_DEVICE(device);
    *flags = primaries[device].flags;
    *active = primaries[device].active;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, int device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    activate(*context = new_zeroed(sizeof(**context)), device);
    (*context)->flags = flags;
    return push(*context);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    ENTER();
    REQUIRE(context != NULL && !context->primary, INVALID_CONTEXT);
    check_handle(context);
    deactivate(context);
    depth -= current() == context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER();
    *context = current();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER();
    depth -= depth > 0;
    return context != NULL ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    ENTER();
    return push(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTER();
    REQUIRE(depth > 0, INVALID_CONTEXT);
    if (context != NULL) {
        *context = current();
    }
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(int *device)
{
    ENTER();
    REQUIRE(current() != NULL, INVALID_CONTEXT);
    *device = current()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    ENTER();
    check_handle(context);
    context = context != NULL ? context : current();
    REQUIRE(context != NULL, INVALID_CONTEXT);
    REQUIRE(context->active, CONTEXT_IS_DESTROYED);
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags)
{
    ENTER_CONTEXT();
    *flags = current()->flags;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetFlags(unsigned flags)
{
    ENTER_CONTEXT();
    current()->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER_CONTEXT();
    streams_finish(current());
    return CUDA_SUCCESS;
}
