#include "unmapping.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BOTH = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };
/* glibc always maps a LARGE block, and takes a SMALL one from a heap. */
enum { SIZE = MIB, HALF = SIZE / 2, LARGE = 64 * MIB, SMALL = 100 * 1024, SMALL_BLOCKS = 40 };

static char *map(int flags)
{
    char *area = mmap(NULL, SIZE, BOTH, flags, -1, 0);
    REQUIRE(area != MAP_FAILED);
    return area;
}

/* An area whose second half holds the buffer. */
static char *map_used(int flags)
{
    char *area = map(flags);
    use(area + HALF);
    return area;
}

static void by_munmap(void)
{
    REQUIRE(munmap(map_used(PRIVATE), SIZE) == 0);
    expect_gone();
}

static void by_munmap_of_one_byte(void)
{
    char *area = map(PRIVATE);
    use(area + HALF + 1024);
    REQUIRE(munmap(area + HALF, 1) == 0);
    expect_gone();
}

static void by_syscall(void)
{
    REQUIRE(syscall(SYS_munmap, map_used(PRIVATE), (size_t)SIZE) == 0);
    expect_gone();
}

static void by_mmap_over(void)
{
    char *area = map_used(PRIVATE);
    REQUIRE(mmap(area, SIZE, BOTH, PRIVATE | MAP_FIXED, -1, 0) == area);
    expect_gone();
}

static void by_mremap_shrinking(void)
{
    char *area = map_used(PRIVATE);
    REQUIRE(mremap(area, SIZE, HALF, 0) == area);
    expect_gone();
}

static void move(char *from, char *to)
{
    REQUIRE(mremap(from, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
    expect_gone();
}

static void by_mremap_away(void)
{
    move(map_used(PRIVATE), map(PRIVATE));
}

static void by_mremap_over(void)
{
    move(map(PRIVATE), map_used(PRIVATE));
}

static void by_madvise_dontneed(void)
{
    REQUIRE(madvise(map_used(PRIVATE), SIZE, MADV_DONTNEED) == 0);
    expect_gone();
}

static void by_madvise_remove(void)
{
    REQUIRE(madvise(map_used(MAP_SHARED | MAP_ANONYMOUS), SIZE, MADV_REMOVE) == 0);
    expect_gone();
}

static void by_madvise_free(void)
{
    char *area = map_used(PRIVATE);
    REQUIRE(madvise(area, SIZE, MADV_FREE) == 0);
    /* The kernel may take the pages at any time from now on. This makes it do so unobserved. */
    discard_unobserved(area, SIZE);
    expect_gone();
}

static char *grow_break(void)
{
    char *start = sbrk(SIZE);
    REQUIRE(start != (void *)-1);
    use(start + HALF);
    return start;
}

static void by_sbrk(void)
{
    char *start = grow_break();
    REQUIRE(sbrk(-SIZE) == start + SIZE && sbrk(0) == start);
    expect_gone();
}

static void by_brk(void)
{
    char *start = grow_break();
    REQUIRE(brk(start) == 0 && sbrk(0) == start);
    expect_gone();
}

static char *attach(void *place, int flags)
{
    int id = shmget(IPC_PRIVATE, SIZE, 0600);
    char *segment = shmat(id, place, flags);
    REQUIRE(shmctl(id, IPC_RMID, NULL) == 0 && segment != (void *)-1);
    return segment;
}

static void by_shmdt(void)
{
    char *segment = attach(NULL, 0);
    /* This splits the segment's line in the process's map. */
    REQUIRE(mprotect(segment, HALF / 2, PROT_READ) == 0);
    use(segment + HALF);
    REQUIRE(shmdt(segment) == 0);
    expect_gone();
}

static void by_shmat_over(void)
{
    attach(map_used(PRIVATE), SHM_REMAP);
    expect_gone();
}

/* tcmalloc keeps freed pages until it is asked for them. */
static void expect_freed(void)
{
    void (*release)(void) = dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
    if (release != NULL) {
        release();
    }
    expect_gone();
}

static char *allocate_used(void)
{
    char *block = malloc(LARGE);
    REQUIRE(block != NULL);
    use(block + LARGE / 2);
    return block;
}

static void by_free(void)
{
    free(allocate_used());
    expect_freed();
}

static void by_realloc(void)
{
    char *block = realloc(allocate_used(), SMALL);
    expect_freed();
    free(block);
}

/* Frees the top of this thread's heap, or all but the very top. */
static void *free_heap(void *keeps_top)
{
    /* The cache allocates too. This leaves it room below the blocks. */
    void *volatile room = malloc(SMALL), *blocks[SMALL_BLOCKS];
    for (int i = 0; i < SMALL_BLOCKS; i++) {
        REQUIRE((blocks[i] = malloc(SMALL)) != NULL);
    }
    free(room);
    use((char *)blocks[SMALL_BLOCKS - 2] + SMALL / 2);
    for (int i = 0; i < SMALL_BLOCKS - (keeps_top != NULL); i++) {
        free(blocks[i]);
    }
    if (keeps_top != NULL) {
        malloc_trim(0);
    }
    expect_gone();
    free(keeps_top != NULL ? blocks[SMALL_BLOCKS - 1] : NULL);
    return NULL;
}

static void in_thread(void *(*body)(void *))
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, body, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void by_heap_trim(void)
{
    free_heap(NULL);
}

static void by_malloc_trim(void)
{
    free_heap("yes");
}

static void by_trim_of_a_threads_heap(void)
{
    in_thread(free_heap);
}

static void *use_stack(void *unused)
{
    char deep[SIZE];
    use(deep);
    return unused;
}

static void by_thread_exit(void)
{
    in_thread(use_stack);
    expect_gone();
}

static void by_dlclose(void)
{
    void *library = dlopen(data_library, RTLD_NOW);
    REQUIRE(library != NULL);
    use((char *)dlsym(library, "data") + HALF);
    REQUIRE(dlclose(library) == 0);
    expect_gone();
}

#define WAY(name, needs_glibc_malloc) {#name, by_##name, needs_glibc_malloc}

const struct way ways[] = {
    WAY(heap_trim, true),
    WAY(malloc_trim, true),
    WAY(trim_of_a_threads_heap, true),
    WAY(free, false),
    WAY(realloc, false),
    WAY(munmap, false),
    WAY(munmap_of_one_byte, false),
    WAY(syscall, false),
    WAY(mmap_over, false),
    WAY(mremap_shrinking, false),
    WAY(mremap_away, false),
    WAY(mremap_over, false),
    WAY(madvise_dontneed, false),
    WAY(madvise_remove, false),
    WAY(madvise_free, false),
    WAY(sbrk, false),
    WAY(brk, false),
    WAY(shmdt, false),
    WAY(shmat_over, false),
    WAY(thread_exit, false),
    WAY(dlclose, false),
    {NULL, NULL, false},
};
