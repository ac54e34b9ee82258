/*
 * Streams and events. Work is done when someone waits for it, at every second query, or by a
 * thread after a while. The newest stream goes first, so nothing orders two streams by luck.
 */
#include "double.h"

#include <signal.h>

enum { DELAY_MICROSECONDS = 2000, LAST_SPECIAL_STREAM = 2 };

struct cuda_event {
    CUcontext context;
    bool destroyed;
    CUstream stream;
    unsigned long position;
    CUevent next;
};

/* Destroyed ones stay listed, so that their use can be noticed. */
static CUstream streams;
static CUevent events;
static pthread_cond_t work_added = PTHREAD_COND_INITIALIZER;
static bool has_work;

static void step(CUstream stream)
{
    struct work *work = stream->first;
    stream->first = work->next;
    if (work->callback != NULL) {
        work->callback(stream, CUDA_SUCCESS, work->argument);
    } else if (work->function != NULL) {
        work->function(work->argument);
    } else {
        copy_now(work);
    }
    stream->done++;
    free(work->snapshot);
    free(work);
}

void stream_finish(CUstream stream)
{
    while (stream->first != NULL) {
        step(stream);
    }
}

void streams_finish(CUcontext context)
{
    for (CUstream stream = streams; stream != NULL; stream = stream->next) {
        if (context == NULL || stream->context == context) {
            stream_finish(stream);
        }
    }
}

void default_streams_finish(void)
{
    for (CUstream stream = streams; stream != NULL; stream = stream->next) {
        if (stream == stream->context->default_stream) {
            stream_finish(stream);
        }
    }
}

static void *work_late(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&driver_lock);
        streams_finish(NULL);
        for (has_work = false; !has_work;) {
            pthread_cond_wait(&work_added, &driver_lock);
        }
        pthread_mutex_unlock(&driver_lock);
        usleep(DELAY_MICROSECONDS);
    }
    return unused;
}

static void start_thread(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, work_late, NULL) != 0) {
        misuse("the device's thread cannot start");
    }
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void stream_add(CUstream stream, struct work work)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_thread);
    if (stream->blocking && stream != stream->context->default_stream) {
        stream_finish(stream->context->default_stream);
    }
    struct work **place = &stream->first;
    while (*place != NULL) {
        place = &(*place)->next;
    }
    *place = memcpy(new_zeroed(sizeof(work)), &work, sizeof(work));
    stream->queued++;
    has_work = true;
    pthread_cond_signal(&work_added);
}

bool is_in_flight(const struct block *block)
{
    for (CUstream stream = streams; stream != NULL; stream = stream->next) {
        for (const struct work *work = stream->first; work != NULL; work = work->next) {
            if (block_at(work->to) == block || block_at(work->from) == block) {
                return true;
            }
        }
    }
    return false;
}

CUstream stream_new(CUcontext context, bool blocking)
{
    CUstream stream = new_zeroed(sizeof(*stream));
    *stream = (struct cuda_stream){.context = context, .blocking = blocking, .next = streams};
    return streams = stream;
}

void streams_destroy(CUcontext context)
{
    streams_finish(NULL);
    for (CUstream stream = streams; stream != NULL; stream = stream->next) {
        if (stream->context == context && !stream->destroyed) {
            stream->destroyed = true;
            live.streams -= stream != context->default_stream;
        }
    }
    for (CUevent event = events; event != NULL; event = event->next) {
        if (event->context == context && !event->destroyed) {
            event->destroyed = true;
            live.events--;
        }
    }
}

CUresult stream_resolve(CUstream *stream)
{
    if ((uintptr_t)*stream <= LAST_SPECIAL_STREAM) {
        TRY(check_current());
        *stream = current()->default_stream;
    } else if ((*stream)->destroyed) {
        misuse("a stream was used after it, or its context, was destroyed");
    }
    return CUDA_SUCCESS;
}

static CUresult query(CUstream stream, unsigned long position)
{
    if (stream == NULL || stream->done >= position) {
        return CUDA_SUCCESS;
    }
    if (!(stream->asked = !stream->asked)) {
        step(stream);
    }
    return stream->done >= position ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER_CONTEXT();
    *stream = stream_new(current(), !(flags & CU_STREAM_NON_BLOCKING));
    live.streams++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTER();
    REQUIRE((uintptr_t)stream > LAST_SPECIAL_STREAM, INVALID_HANDLE);
    TRY(stream_resolve(&stream));
    stream->destroyed = true;
    live.streams--;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    ENTER();
    TRY(stream_resolve(&stream));
    return query(stream, stream->queued);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER();
    TRY(stream_resolve(&stream));
    stream_finish(stream);
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, void (*function)(void *), void *argument)
{
    ENTER_CONTEXT();
    TRY(stream_resolve(&stream));
    stream_add(stream, (struct work){.function = function, .argument = argument});
    return CUDA_SUCCESS;
}

CUresult cuStreamAddCallback(CUstream stream, CUcallback callback, void *argument, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(flags == 0, INVALID_VALUE);
    TRY(stream_resolve(&stream));
    stream_add(stream, (struct work){.callback = callback, .argument = argument});
    return CUDA_SUCCESS;
}

static void check_event(CUevent event)
{
    if (event->destroyed) {
        misuse("an event was used after it, or its context, was destroyed");
    }
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(flags < 8, INVALID_VALUE);
    *event = new_zeroed(sizeof(**event));
    **event = (struct cuda_event){.context = current(), .next = events};
    events = *event;
    live.events++;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTER();
    check_event(event);
    event->destroyed = true;
    live.events--;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER();
    check_event(event);
    TRY(stream_resolve(&stream));
    REQUIRE(event->context == stream->context, INVALID_HANDLE);
    event->stream = stream;
    event->position = stream->queued;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER();
    check_event(event);
    return query(event->stream, event->position);
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER();
    check_event(event);
    while (query(event->stream, event->position) != CUDA_SUCCESS) {
    }
    return CUDA_SUCCESS;
}
