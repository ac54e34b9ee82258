/*
 * Stands in for /dev/knem, when it is preloaded.
 *
 * A cookie is a process and a slot of that process's table, and is given out again at once. Regions
 * are ranges of addresses: unlike the driver's, they do not keep pages that the owner unmaps.
 *
 * Faults: "old" is an old driver, "garble" copies wrongly, and "refuse" fails large copies.
 */
#include "remote.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/stat.h>

/* The requests, as numbers: direction, size, 'K', index. */
enum { GET_INFO = 0x40104b10, CREATE = 0xc0204b21, DESTROY = 0x80084b22, INLINE_COPY = 0x80304b33 };
enum { SUCCESS = 1, FAILED = 2, MAX_SPANS = 4, MAX_REGIONS = 1 << 16 };

struct span {
    uint64_t base, length;
};
struct create {
    struct span *spans;
    uint32_t count, flags, protection, pad;
    uint64_t cookie;
};
struct copy {
    struct span *spans;
    uint32_t count, write;
    uint64_t cookie, offset;
    uint32_t flags, status, status_index, pad;
};
struct region {
    uint32_t protection, count;
    struct span spans[MAX_SPANS];
};

#define TABLE ((struct region *)0x3b00000000)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stat device;

__attribute__((constructor)) static void start(void)
{
    map_table((uint64_t)TABLE, MAX_REGIONS * sizeof *TABLE);
    stat("/dev/full", &device);
}

EXPORT int open64(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return openat(AT_FDCWD, strcmp(path, "/dev/knem") == 0 ? "/dev/full" : path, flags, mode);
}

static int create(struct create *request)
{
    REQUIRE(request->count >= 1 && request->count <= MAX_SPANS && request->flags == 0);
    struct region region = {request->protection, request->count, {{0}}};
    int pin = request->protection & PROT_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    for (uint32_t i = 0; i < request->count; i++) {
        struct span span = region.spans[i] = request->spans[i];
        uint64_t slack = span.base % getpagesize();
        if (madvise((void *)(span.base - slack), span.length + slack, pin) != 0) {
            return fail(EFAULT);
        }
    }
    pthread_mutex_lock(&lock);
    uint32_t slot = 0;
    while (slot < MAX_REGIONS && TABLE[slot].count != 0) {
        slot++;
    }
    if (slot < MAX_REGIONS) {
        TABLE[slot] = region;
    }
    pthread_mutex_unlock(&lock);
    request->cookie = (uint64_t)getpid() << 32 | slot;
    return slot < MAX_REGIONS ? 0 : fail(ENOMEM);
}

static int destroy(uint64_t cookie)
{
    uint32_t slot = cookie;
    REQUIRE((pid_t)(cookie >> 32) == getpid() && slot < MAX_REGIONS && TABLE[slot].count != 0);
    TABLE[slot].count = 0;
    return 0;
}

static int copy(struct copy *request)
{
    REQUIRE(request->count == 1 && request->flags == 0);
    pid_t owner = request->cookie >> 32;
    uint32_t slot = request->cookie;
    struct region region;
    if (slot >= MAX_REGIONS || !peek(owner, (uint64_t)&TABLE[slot], &region, sizeof region) ||
        region.count == 0) {
        return fail(EINVAL);
    }
    if (!(region.protection & (request->write ? PROT_WRITE : PROT_READ))) {
        return fail(EACCES);
    }

    struct span local = request->spans[0];
    uint64_t skip = request->offset + (is_fault("garble") && local.length > 1000);
    request->status = is_fault("refuse") && local.length > 100000 ? FAILED : SUCCESS;
    for (uint32_t i = 0; i < region.count && request->status == SUCCESS; i++) {
        struct span span = region.spans[i];
        uint64_t skipped = skip < span.length ? skip : span.length;
        uint64_t length =
            span.length - skipped < local.length ? span.length - skipped : local.length;
        if (!transfer(owner, span.base + skipped, (void *)local.base, length, request->write)) {
            request->status = FAILED;
        }
        skip -= skipped;
        local = (struct span){local.base + length, local.length - length};
    }
    return 0;
}

EXPORT int ioctl(int fd, unsigned long code, void *argument)
{
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISCHR(file.st_mode) || file.st_rdev != device.st_rdev) {
        return ((__typeof__(ioctl) *)dlsym(RTLD_NEXT, "ioctl"))(fd, code, argument);
    }
    switch (code) {
    case GET_INFO:
        memcpy(argument, (uint32_t[4]){is_fault("old") ? 0xb : 0xd}, 16);
        return 0;
    case CREATE:
        return create(argument);
    case DESTROY:
        return destroy(*(uint64_t *)argument);
    case INLINE_COPY:
        return copy(argument);
    default:
        return fail(ENOSYS);
    }
}
