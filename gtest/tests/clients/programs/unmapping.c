/*
 * usage: unmapping DATA_LIBRARY STEP...
 * Loads libucs late, and checks that a registration cache notices each way of unmapping. Steps:
 *
 *   cache                loads the library and makes the cache
 *   cache_among_threads  the same, while threads call the functions that get patched
 *   ways                 tries each way
 *   deafen               switches invalidation off: each way must then leave a stale region
 *   expect_no_hits       checks that the cache keeps nothing
 *   mpi_init, mpi_finalize
 */
#include "unmapping.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

/* A function of the library, which the program is not linked with. */
#define UCX(name) ((__typeof__(&name))dlsym(library, #name))

const char *data_library;
static void *library;
static ucs_rcache_t *cache;
static int registrations;
static char *used, bystander[64];
static bool is_deaf;

static ucs_status_t on_register(void *context, ucs_rcache_t *rcache, void *arg,
                                ucs_rcache_region_t *region, uint16_t flags)
{
    (void)context, (void)rcache, (void)arg, (void)region, (void)flags;
    registrations++;
    return UCS_OK;
}

static void on_deregister(void *context, ucs_rcache_t *rcache, ucs_rcache_region_t *region)
{
    (void)context, (void)rcache, (void)region;
}

static void make_cache(void)
{
    static const ucs_rcache_ops_t ops = {.mem_reg = on_register, .mem_dereg = on_deregister};
    REQUIRE((library = dlopen("libucs.so.0", RTLD_NOW)) != NULL);
    ucs_rcache_params_t params;
    UCX(ucs_rcache_set_default_params)(&params);
    params.ucm_events = UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MEM_TYPE_FREE;
    params.ops = &ops;
    REQUIRE(UCX(ucs_rcache_create)(&params, "unmapping", NULL, &cache) == UCS_OK);
}

static bool is_cached(void *buffer)
{
    int before = registrations;
    ucs_rcache_region_t *region;
    REQUIRE(UCX(ucs_rcache_get)(cache, buffer, 1, 16, PROT_READ, NULL, &region) == UCS_OK);
    UCX(ucs_rcache_region_put)(cache, region);
    return registrations == before;
}

static bool is_resident(const char *byte)
{
    unsigned char state = 0;
    int result = mincore((void *)((uintptr_t)byte & -(uintptr_t)getpagesize()), 1, &state);
    REQUIRE(result == 0 || errno == ENOMEM);
    return state & 1;
}

void use(void *buffer)
{
    *(volatile char *)(used = buffer) = 1;
    is_cached(used);
    is_cached(bystander);
    REQUIRE(is_resident(used) && is_cached(used));
}

void expect_gone(void)
{
    REQUIRE(!is_resident(used));
    REQUIRE(is_cached(bystander));
    REQUIRE(is_cached(used) == is_deaf);
}

void discard_unobserved(void *start, size_t size)
{
    REQUIRE(UCX(ucm_orig_madvise)(start, size, MADV_DONTNEED) == 0);
}

static void try_ways(void)
{
    Dl_info allocator;
    REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator));
    for (const struct way *way = ways; way->name != NULL; way++) {
        if (!way->needs_glibc_malloc || strstr(allocator.dli_fname, "/libc.so")) {
            fprintf(stderr, "way: %s\n", way->name);
            way->run();
        }
    }
}

static void expect_no_hits(void)
{
    REQUIRE(!is_cached(bystander) && !is_cached(bystander));
}

static void blank(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    (void)type, (void)arg;
    event->vm_unmapped.size = 0;
}

static void deafen(void)
{
    REQUIRE(UCX(ucm_set_event_handler)(UCM_EVENT_VM_UNMAPPED, -1, blank, NULL) == UCS_OK);
    is_deaf = true;
}

static atomic_bool stop;
static atomic_int laps;

static void *churn(void *unused)
{
    for (size_t page = getpagesize(); !stop; laps++) {
        char *area = mmap(NULL, 2 * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(area != MAP_FAILED && mremap(area, 2 * page, page, 0) == area);
        REQUIRE(madvise(area, page, MADV_DONTNEED) == 0 && munmap(area, page) == 0);
        REQUIRE(munmap(area + 1, page) == -1 && errno == EINVAL);
        REQUIRE(syscall(SYS_getpid) == getpid());
        void *volatile block = malloc(64 * MIB);
        free(block);
    }
    return unused;
}

static void wait_for_laps(void)
{
    for (laps = 0; laps < 100;) {
        sched_yield();
    }
}

static void make_cache_among_threads(void)
{
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        REQUIRE(pthread_create(&threads[i], NULL, churn, NULL) == 0);
    }
    wait_for_laps();
    make_cache();
    wait_for_laps();
    stop = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    }
}

#ifdef WITH_MPI
static void mpi_init(void)
{
    REQUIRE(MPI_Init(NULL, NULL) == MPI_SUCCESS);
    /* Open MPI's patches alone pass the self-test, if it has promised their events. */
    REQUIRE((library = dlopen("libucs.so.0", RTLD_NOW)) != NULL);
    REQUIRE(UCX(ucm_test_external_events)(UCM_EVENT_VM_UNMAPPED) == UCS_OK);
}

static void mpi_finalize(void)
{
    REQUIRE(MPI_Finalize() == MPI_SUCCESS);
}
#endif

static const struct {
    const char *name;
    void (*run)(void);
} steps[] = {
    {"cache", make_cache},
    {"cache_among_threads", make_cache_among_threads},
    {"ways", try_ways},
    {"deafen", deafen},
    {"expect_no_hits", expect_no_hits},
#ifdef WITH_MPI
    {"mpi_init", mpi_init},
    {"mpi_finalize", mpi_finalize},
#endif
};

int main(int argc, char **argv)
{
    REQUIRE(argc > 2);
    data_library = argv[1];
    /* Otherwise glibc raises its thresholds as large blocks are freed. */
    mallopt(M_TRIM_THRESHOLD, 128 * 1024);
    for (char **word = argv + 2; *word != NULL; word++) {
        size_t i = 0;
        while (strcmp(steps[i].name, *word) != 0) {
            REQUIRE(++i < COUNT_OF(steps));
        }
        fprintf(stderr, "step: %s\n", *word);
        steps[i].run();
    }
    return 0;
}
