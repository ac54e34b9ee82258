/* Preloaded ahead of libucp, this gives the core away when progress keeps finding no work. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

enum { IDLE_TURNS = 8 };

static unsigned (*real_progress)(void *worker);

__attribute__((constructor)) static void find_real_progress(void)
{
    real_progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
}

unsigned ucp_worker_progress(void *worker)
{
    static _Thread_local unsigned idle;
    unsigned events = real_progress(worker);
    idle = events == 0 ? idle + 1 : 0;
    if (idle >= IDLE_TURNS) {
        sched_yield();
    }
    return events;
}
