/*
 * Stands in for libxpmem, when it is preloaded. It needs x86-64.
 *
 * Only a driver can map another process's private pages. So an attachment has no access rights, and
 * whatever touches it is carried out on the owner's memory: a string copy or a memmove in one go,
 * and any other instruction on a copy of its pages, in a single step. As with the driver, memory
 * that the owner lacks raises SIGBUS. An atomic instruction is atomic with those through other
 * attachments, but not with the owner's own.
 *
 * Faults: "absent" is a library without its driver, and "garble" copies wrongly.
 */
#include "remote.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <ucontext.h>

enum { PAGE = 4096, TRAP_FLAG = 0x100, MAX_SEGMENTS = 4096, MAX_PERMITS = 4096, MAX_MAPS = 4096 };
enum { PERMIT_MODE = 1, READ_WRITE = 2, MAX_STEPPED = 4 };

/* A segment's id is its process and an index into that process's table of live ones. */
#define LIVE ((bool *)0x3a00000000)
/* Each attachment has its own slot of this range. */
#define MAPS 0x100000000000ul
#define MAP_SIZE (1ul << 33)
#define END_OF_ADDRESS_SPACE ((1ul << 47) - PAGE)

struct place {
    int64_t permit;
    off_t offset;
};
struct map {
    int64_t permit;
    uint64_t start, length;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t segment_count;
static int64_t permits[MAX_PERMITS];
static struct map maps[MAX_MAPS];

/* The pages that the instruction in progress has touched, as they were before it. */
static struct {
    uint8_t *address, before[PAGE];
} stepped[MAX_STEPPED];
static int stepped_count, step_lock_file;
static pthread_mutex_t step_lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool is_stepping;

/* How many attachments there are, and have been. Tests read these. */
EXPORT unsigned xpmem_double_attached, xpmem_double_attachments;

static bool is_live(int64_t segment)
{
    bool live = false;
    uint32_t index = segment;
    return index < MAX_SEGMENTS && peek(segment >> 32, (uint64_t)&LIVE[index], &live, 1) && live;
}

static bool is_attached(const void *address)
{
    return (uint64_t)address - MAPS < MAX_MAPS * MAP_SIZE;
}

static bool access_owner(const void *mapped, void *local, size_t length, bool write)
{
    struct map map = maps[((uint64_t)mapped - MAPS) / MAP_SIZE];
    uint64_t offset = (uint64_t)mapped % MAP_SIZE;
    REQUIRE(map.permit != 0 && offset + length <= map.length);
    int64_t segment = permits[map.permit];
    offset += is_fault("garble") && length > PAGE && !write;
    return is_live(segment) && transfer(segment >> 32, map.start + offset, local, length, write);
}

static bool copy(void *into, const void *from, size_t length)
{
    if (!is_attached(into)) {
        return access_owner(from, into, length, false);
    }
    if (!is_attached(from)) {
        return access_owner(into, (void *)from, length, true);
    }
    void *between = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool copied = copy(between, from, length) && copy(into, between, length);
    munmap(between, length);
    return copied;
}

EXPORT void *memmove(void *into, const void *from, size_t length)
{
    extern void *libc_memmove(void *, const void *, size_t, size_t) __asm__("__memmove_chk");
    if (!is_attached(into) && !is_attached(from)) {
        return libc_memmove(into, from, length, length);
    }
    if (length > 0 && !copy(into, from, length)) {
        raise(SIGBUS);
    }
    return into;
}

EXPORT void *memcpy(void *, const void *, size_t) __attribute__((alias("memmove")));

static void bus_error(siginfo_t *info, void *context)
{
    struct sigaction action;
    sigaction(SIGBUS, NULL, &action);
    if (action.sa_flags & SA_SIGINFO) {
        action.sa_sigaction(SIGBUS, info, context);
    } else {
        raise(SIGBUS);
    }
}

static void end_step(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    for (; stepped_count > 0; stepped_count--) {
        uint8_t *now = stepped[stepped_count - 1].address,
                *before = stepped[stepped_count - 1].before;
        for (int start = 0, end; start < PAGE; start = end + 1) {
            for (end = start; end < PAGE && now[end] != before[end];) {
                end++;
            }
            if (end > start) {
                access_owner(now + start, now + start, end - start, true);
            }
        }
        mprotect(now, PAGE, PROT_NONE);
    }
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    is_stepping = false;
    close(step_lock_file);
    pthread_mutex_unlock(&step_lock);
}

static bool begin_step(uint8_t *page, greg_t *registers)
{
    if (!is_stepping) {
        pthread_mutex_lock(&step_lock);
        step_lock_file = open("/dev/shm", O_RDONLY);
        flock(step_lock_file, LOCK_EX);
        is_stepping = true;
    }
    REQUIRE(stepped_count < MAX_STEPPED);
    uint8_t *before = stepped[stepped_count].before;
    if (!access_owner(page, before, PAGE, false)) {
        return false;
    }
    stepped[stepped_count++].address = page;
    mprotect(page, PAGE, PROT_READ | PROT_WRITE);
    peek(getpid(), (uint64_t)before, page, PAGE);
    registers[REG_EFL] |= TRAP_FLAG;
    return true;
}

static void on_access(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    int saved = errno;
    if (!is_attached(info->si_addr)) {
        signal(number, SIG_DFL);
    } else if (memcmp((void *)registers[REG_RIP], "\xf3\xa4", 2) == 0) { /* rep movsb */
        greg_t length = registers[REG_RCX];
        if (copy((void *)registers[REG_RDI], (void *)registers[REG_RSI], length)) {
            registers[REG_RDI] += length, registers[REG_RSI] += length, registers[REG_RCX] = 0;
            registers[REG_RIP] += 2;
        } else {
            bus_error(info, context);
        }
    } else if (!begin_step((uint8_t *)((uint64_t)info->si_addr & -PAGE), registers)) {
        end_step(number, info, context);
        bus_error(info, context);
    }
    errno = saved;
}

__attribute__((constructor)) static void start(void)
{
    map_table((uint64_t)LIVE, MAX_SEGMENTS);
}

EXPORT int xpmem_version(void)
{
    return is_fault("absent") ? fail(ENOENT) : 0x26003;
}

EXPORT int64_t xpmem_make(void *address, size_t size, int permit_type, void *mode)
{
    REQUIRE(address == NULL && size == SIZE_MAX && permit_type == PERMIT_MODE);
    REQUIRE(mode == (void *)0600);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_access, .sa_flags = SA_SIGINFO},
              NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = end_step, .sa_flags = SA_SIGINFO}, NULL);
    uint32_t index = __atomic_add_fetch(&segment_count, 1, __ATOMIC_RELAXED);
    if (index >= MAX_SEGMENTS) {
        return fail(EBUSY);
    }
    LIVE[index] = true;
    return (int64_t)getpid() << 32 | index;
}

EXPORT int xpmem_remove(int64_t segment)
{
    REQUIRE(segment >> 32 == getpid() && is_live(segment));
    LIVE[(uint32_t)segment] = false;
    return 0;
}

EXPORT int64_t xpmem_get(int64_t segment, int flags, int permit_type, void *value)
{
    REQUIRE(flags == READ_WRITE && permit_type == PERMIT_MODE && value == NULL);
    if (segment <= 0 || !is_live(segment)) {
        return fail(segment <= 0 ? EINVAL : ENOENT);
    }
    pthread_mutex_lock(&lock);
    int64_t permit = 1;
    while (permits[permit] != 0) {
        REQUIRE(++permit < MAX_PERMITS);
    }
    permits[permit] = segment;
    pthread_mutex_unlock(&lock);
    return permit;
}

EXPORT int xpmem_release(int64_t permit)
{
    REQUIRE(permits[permit] != 0);
    for (int slot = 0; slot < MAX_MAPS; slot++) {
        REQUIRE(maps[slot].permit != permit);
    }
    permits[permit] = 0;
    return 0;
}

EXPORT void *xpmem_attach(struct place place, size_t size, void *address)
{
    REQUIRE(permits[place.permit] != 0 && address == NULL && place.offset % PAGE == 0);
    if (place.offset < 0 || size == 0 || size > MAP_SIZE ||
        place.offset + size > END_OF_ADDRESS_SPACE) {
        return (void *)(intptr_t)fail(EINVAL);
    }
    if (!is_live(permits[place.permit])) {
        return (void *)(intptr_t)fail(ENOENT);
    }
    pthread_mutex_lock(&lock);
    int slot = 0;
    while (maps[slot].permit != 0) {
        REQUIRE(++slot < MAX_MAPS);
    }
    maps[slot] = (struct map){place.permit, place.offset, size};
    xpmem_double_attached++, xpmem_double_attachments++;
    pthread_mutex_unlock(&lock);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    return mmap((void *)(MAPS + slot * MAP_SIZE), size, PROT_NONE, flags, -1, 0);
}

EXPORT int xpmem_detach(void *address)
{
    struct map *map = &maps[((uint64_t)address - MAPS) / MAP_SIZE];
    REQUIRE(is_attached(address) && map->permit != 0);
    pthread_mutex_lock(&lock);
    munmap(address, map->length);
    map->permit = 0;
    xpmem_double_attached--;
    pthread_mutex_unlock(&lock);
    return 0;
}
