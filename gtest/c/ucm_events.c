/* Memory events that the application causes or reports. */
#include "fixture.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <ucm/api/ucm.h>

enum { RANGES = UCM_EVENT_VM_MAPPED | UCM_EVENT_VM_UNMAPPED, SIZE = 64 * 1024 };

/* Handlers may not allocate, so they write to a fixed trace. */
static char trace[32];
static volatile size_t traced;
static ucm_event_t mapped, unmapped;

static void note(ucm_event_type_t type, ucm_event_t *event, void *letter)
{
    trace[traced++ % (sizeof(trace) - 1)] = *(const char *)letter;
    if (type & RANGES) {
        (type == UCM_EVENT_VM_MAPPED ? &mapped : &unmapped)->vm_mapped = event->vm_mapped;
    }
}

static void listen_to(int events, int priority, const char *letter)
{
    CHECK_OK(ucm_set_event_handler(events | UCM_EVENT_FLAG_NO_INSTALL, priority, note,
                                   (void *)letter));
}

static bool spans(const ucm_event_t *event, const void *address, size_t size)
{
    return event->vm_mapped.address == address && event->vm_mapped.size == size;
}

static void *map(size_t size)
{
    return ucm_mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

CASE(handlers_run_by_priority_until_they_are_removed)
{
    static const char letters[] = "abc";
    listen_to(RANGES, 5, &letters[2]);
    listen_to(RANGES, -5, &letters[0]);
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    CHECK_OK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, note, (void *)&letters[1]));
    ucm_vm_munmap(trace, 7);
    CHECK(spans(&unmapped, trace, 7));
    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, note, (void *)&letters[0]);
    ucm_vm_munmap(trace, 7);
    ucm_vm_mmap(trace, 7);
    CHECK(strcmp(trace, "abcbcac") == 0);
}

CASE(the_wrappers_report_what_they_map_and_unmap)
{
    listen_to(RANGES, 0, "r");
    char *area = map(2 * SIZE);
    CHECK(spans(&mapped, area, 2 * SIZE));
    CHECK_EQ(ucm_madvise(area, SIZE, MADV_WILLNEED), 0);
    CHECK(spans(&unmapped, NULL, 0));
    CHECK_EQ(ucm_madvise(area + SIZE, SIZE, MADV_DONTNEED), 0);
    CHECK(spans(&unmapped, area + SIZE, SIZE));

    char *target = map(SIZE);
    area[0] = 42;
    CHECK(ucm_mremap(area, 2 * SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    CHECK(target[0] == 42 && spans(&mapped, target, SIZE));
    CHECK_EQ(ucm_munmap(target, SIZE), 0);
    CHECK(spans(&unmapped, target, SIZE));

    size_t before = traced;
    area = ucm_orig_mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_EQ(ucm_orig_munmap(area, SIZE), 0);
    CHECK_EQ(traced, before);
}

CASE(a_detached_segment_is_reported_whole)
{
    listen_to(RANGES, 0, "r");
    int id = shmget(IPC_PRIVATE, 3 * SIZE, 0600);
    char *segment = ucm_shmat(id, NULL, 0);
    CHECK_EQ(shmctl(id, IPC_RMID, NULL), 0);
    CHECK(spans(&mapped, segment, 3 * SIZE));
    CHECK_EQ(ucm_shmdt(segment), 0);
    CHECK(spans(&unmapped, segment, 3 * SIZE));
}

static void answer_instead(ucm_event_type_t type UNUSED, ucm_event_t *event, void *result)
{
    CHECK(event->mmap.result == MAP_FAILED && event->mmap.size == SIZE);
    event->mmap.result = result;
}

CASE(an_early_handler_can_replace_the_call)
{
    int events = UCM_EVENT_MMAP | UCM_EVENT_FLAG_NO_INSTALL;
    CHECK_OK(ucm_set_event_handler(events, -1, answer_instead, trace));
    CHECK(map(SIZE) == trace);
    ucm_unset_event_handler(events, answer_instead, trace);
}

CASE(a_broken_promise_to_report_is_found_out)
{
    CHECK_OK(ucm_test_external_events(UCM_EVENT_VM_UNMAPPED));
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    CHECK_OK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, note, "r"));
    CHECK_EQ(munmap(map(SIZE), SIZE), 0);
    if (traced != 0) {
        check_skip("this library hooks munmap by itself");
    }
    CHECK_STATUS(ucm_test_external_events(UCM_EVENT_VM_UNMAPPED), UCS_ERR_UNSUPPORTED);
}

/* Whether `call` raises `event`, which makes a handler of that event write to the trace. */
#define RAISES(event, call)                                                                        \
    (CHECK_OK(ucm_set_event_handler(event, 0, note, "e")), CHECK_OK(ucm_test_events(event)),       \
     traced = 0, (void)(call), raised = traced, ucm_unset_event_handler(event, note, "e"),         \
     raised == 1)

CASE(the_c_librarys_calls_raise_their_own_events)
{
    if (check_light()) {
        check_skip("valgrind allows no hooks");
    }
    size_t raised;
    char *area;
    int id = shmget(IPC_PRIVATE, SIZE, 0600), flags = MAP_PRIVATE | MAP_ANONYMOUS;
    CHECK(RAISES(UCM_EVENT_MMAP, area = mmap(NULL, 2 * SIZE, PROT_READ, flags, -1, 0)));
    CHECK(RAISES(UCM_EVENT_MADVISE, madvise(area, SIZE, MADV_WILLNEED)));
    CHECK(RAISES(UCM_EVENT_MREMAP, mremap(area, 2 * SIZE, SIZE, 0)));
    CHECK(RAISES(UCM_EVENT_MUNMAP, munmap(area, SIZE)));
    CHECK(RAISES(UCM_EVENT_SHMAT, area = shmat(id, NULL, 0)));
    CHECK_EQ(shmctl(id, IPC_RMID, NULL), 0);
    CHECK(RAISES(UCM_EVENT_SHMDT, shmdt(area)));
    CHECK(RAISES(UCM_EVENT_SBRK, area = sbrk(0)));
    CHECK(RAISES(UCM_EVENT_BRK, CHECK_EQ(brk(sbrk(0)), 0)));
    CHECK(RAISES(UCM_EVENT_VM_MAPPED, area = sbrk(SIZE)));
    CHECK(spans(&mapped, area, SIZE));
}

CASE(settings_and_options_refuse_hooks)
{
    only_on_rucx();
    CHECK_EQ(setenv("UCX_MEM_MMAP_HOOK_MODE", "None", 1), 0);
    CHECK_STATUS(ucm_set_event_handler(RANGES, 0, note, "r"), UCS_ERR_UNSUPPORTED);
    CHECK_EQ(unsetenv("UCX_MEM_MMAP_HOOK_MODE"), 0);
    ucm_global_config_t options = ucm_global_opts;
    options.mmap_hook_mode = UCM_MMAP_HOOK_NONE;
    ucm_set_global_opts(&options);
    CHECK_STATUS(ucm_set_event_handler(RANGES, 0, note, "r"), UCS_ERR_UNSUPPORTED);
    listen_to(RANGES, 0, "r");
    CHECK_EQ(munmap(ucm_orig_mmap(NULL, SIZE, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), SIZE), 0);
    CHECK_EQ(traced, 0);
}
