/* The registration cache. */
#include "check.h"

#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>

enum { UNIT = 64 * 1024, AREA = 16 * UNIT, BOTH = PROT_READ | PROT_WRITE };

typedef struct {
    ucs_rcache_region_t super;
    int serial;
} region_t;

static int made, live;
static char *area;
static ucs_rcache_t *cache;

static ucs_status_t on_register(void *context UNUSED, ucs_rcache_t *rcache UNUSED, void *refuse,
                                ucs_rcache_region_t *region, uint16_t flags UNUSED)
{
    if (refuse) {
        return UCS_ERR_IO_ERROR;
    }
    ((region_t *)region)->serial = ++made;
    live++;
    return UCS_OK;
}

static void on_deregister(void *context UNUSED, ucs_rcache_t *rcache UNUSED,
                          ucs_rcache_region_t *region UNUSED)
{
    live--;
}

static void on_merge(void *context UNUSED, ucs_rcache_t *rcache UNUSED, void *arg UNUSED,
                     ucs_rcache_region_t *region UNUSED)
{
}

static void on_dump(void *context UNUSED, ucs_rcache_t *rcache UNUSED,
                    ucs_rcache_region_t *region UNUSED, char *text, size_t size UNUSED)
{
    *text = '\0';
}

static void open_cache(int external_events, unsigned long max_regions)
{
    static const ucs_rcache_ops_t ops = {on_register, on_deregister, on_merge, on_dump};
    ucs_rcache_params_t params;
    ucs_rcache_set_default_params(&params);
    params.region_struct_size = sizeof(region_t);
    params.ucm_events = UCM_EVENT_VM_UNMAPPED;
    params.max_regions = max_regions;
    params.ops = &ops;
    ucm_set_external_event(external_events);
    CHECK_OK(ucs_rcache_create(&params, "test", NULL, &cache));
    area = aligned_alloc(UNIT, AREA);
}

static void close_cache(void)
{
    ucs_rcache_destroy(cache);
    CHECK_EQ(live, 0);
    free(area);
}

static ucs_rcache_region_t *get(char *start, size_t units, int prot)
{
    ucs_rcache_region_t *region;
    CHECK_OK(ucs_rcache_get(cache, start + 1, units * UNIT - 2, UNIT, prot, NULL, &region));
    CHECK(region->super.start <= (uintptr_t)start && (region->prot & prot) == prot);
    CHECK(region->super.end >= (uintptr_t)start + units * UNIT);
    return region;
}

/* Which registration serves these units. */
static int serial_of(char *start, size_t units, int prot)
{
    ucs_rcache_region_t *region = get(start, units, prot);
    int serial = ((region_t *)region)->serial;
    ucs_rcache_region_put(cache, region);
    return serial;
}

CASE(regions_are_reused_and_merged)
{
    open_cache(UCM_EVENT_VM_UNMAPPED, ULONG_MAX);
    CHECK_EQ(serial_of(area, 2, PROT_READ), 1);
    CHECK_EQ(serial_of(area + UNIT, 1, PROT_READ), 1);
    CHECK_EQ(serial_of(area, 1, BOTH), 2);
    CHECK_EQ(serial_of(area, 2, PROT_READ), 2);
    CHECK_EQ(serial_of(area + UNIT, 3, BOTH), 3);
    CHECK_EQ(serial_of(area, 4, BOTH), 3);
    CHECK_EQ(live, 1);
    close_cache();
}

CASE(an_unmapped_region_lasts_only_for_its_holder)
{
    open_cache(UCM_EVENT_VM_UNMAPPED, ULONG_MAX);
    ucs_rcache_region_t *held = get(area, 2, BOTH);
    ucs_rcache_region_hold(cache, held);
    ucm_vm_munmap(area + UNIT, UNIT);
    CHECK_EQ(serial_of(area, 1, BOTH), 2);
    ucs_rcache_region_put(cache, held);
    CHECK_EQ(live, 2);
    ucs_rcache_region_put(cache, held);
    CHECK_EQ(live, 1);

    for (int i = 0; i < 1000; i++) {
        ucm_vm_munmap(area + 8 * UNIT, UNIT);
    }
    ucm_vm_munmap(area, UNIT);
    CHECK_EQ(serial_of(area, 1, BOTH), 3);
    close_cache();
}

CASE(replaced_memory_is_registered_again_though_the_program_does_not_report_it)
{
    open_cache(UCM_EVENT_NONE, ULONG_MAX);
    ucs_rcache_region_t *held = get(area, 2, BOTH);
    CHECK(mmap(area, UNIT, BOTH, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == area);
    CHECK_EQ(serial_of(area, 1, BOTH), 2);
    ucs_rcache_region_put(cache, held);
    close_cache();
}

CASE(the_least_recently_used_idle_region_goes_first)
{
    open_cache(UCM_EVENT_VM_UNMAPPED, 3);
    ucs_rcache_region_t *held = get(area, 1, BOTH);
    CHECK_EQ(serial_of(area + 2 * UNIT, 1, BOTH), 2);
    CHECK_EQ(serial_of(area + 4 * UNIT, 1, BOTH), 3);
    CHECK_EQ(serial_of(area + 2 * UNIT, 1, BOTH), 2);
    CHECK_EQ(serial_of(area + 6 * UNIT, 1, BOTH), 4);
    CHECK_EQ(live, 3);
    CHECK_EQ(serial_of(area + 2 * UNIT, 1, BOTH), 2);
    CHECK_EQ(serial_of(area, 1, BOTH), 1);
    ucs_rcache_region_put(cache, held);
    close_cache();
}

static void note_live(void *seen)
{
    *(int *)seen = live;
}

CASE(invalidation_completes_after_the_last_put)
{
    int seen = -1;
    open_cache(UCM_EVENT_VM_UNMAPPED, ULONG_MAX);
    ucs_rcache_region_t *region = get(area, 1, BOTH);
    ucs_rcache_region_invalidate(cache, region, note_live, &seen);
    CHECK_EQ(seen, -1);
    ucs_rcache_region_put(cache, region);
    CHECK_EQ(seen, 0);
    close_cache();
}

CASE(a_failed_registration_is_passed_on)
{
    ucs_rcache_region_t *region;
    open_cache(UCM_EVENT_VM_UNMAPPED, ULONG_MAX);
    CHECK_STATUS(ucs_rcache_get(cache, area, UNIT, UNIT, BOTH, "refuse", &region),
                 UCS_ERR_IO_ERROR);
    CHECK_EQ(serial_of(area + UNIT, 1, BOTH), 1);
    close_cache();
}
