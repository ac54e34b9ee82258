/* OpenSHMEM's kinds of operation, on the symmetric heap and on static data, all verified. */
#include "verify.h"

#include <shmem.h>
#include <string.h>

enum { ROUNDS = 20, MAX_PES = 16 };

static int me, pes, next, previous;

static void put_and_get(uint8_t *symmetric, int room)
{
    uint8_t *local = zeroed(room);
    for (int i = 0; i < (int)COUNT_OF(payload_sizes) && payload_sizes[i] <= room; i++) {
        const int size = payload_sizes[i];
        payload_fill(local, size, me + i);
        (i % 2 ? shmem_putmem : shmem_putmem_nbi)(symmetric, local, size, next);
        shmem_barrier_all();
        REQUIRE(payload_matches(symmetric, size, previous + i));

        memset(local, 0, size);
        (i % 2 ? shmem_getmem_nbi : shmem_getmem)(local, symmetric, size, next);
        shmem_quiet();
        REQUIRE(payload_matches(local, size, me + i));
        shmem_barrier_all();
    }
    free(local);
}

/* All PEs work on the words of PE 0 at once. */
static void contended_atomics(void)
{
    static long tickets, ticket_sum;
    static int increments, winner, winners;
    static unsigned long bits;
    for (int i = 0; i < ROUNDS; i++) {
        shmem_long_atomic_add(&ticket_sum, shmem_long_atomic_fetch_add(&tickets, 1, 0), 0);
        shmem_int_atomic_inc(&increments, 0);
    }
    if (shmem_int_atomic_compare_swap(&winner, 0, me + 1, 0) == 0) {
        shmem_int_atomic_inc(&winners, 0);
    }
    shmem_ulong_atomic_or(&bits, 1ul << me, 0);
    shmem_barrier_all();

    const long drawn = (long)ROUNDS * pes;
    REQUIRE(shmem_long_atomic_fetch(&ticket_sum, 0) == drawn * (drawn - 1) / 2);
    REQUIRE(shmem_int_g(&increments, 0) == drawn && shmem_int_g(&winners, 0) == 1);
    REQUIRE(shmem_ulong_g(&bits, 0) == (1ul << pes) - 1);
}

static void fetching_atomics(void)
{
    unsigned *word = shmem_calloc(2, sizeof *word);
    /* Open MPI clears the memory after the barrier that shmem_calloc implies. */
    shmem_barrier_all();
    REQUIRE(shmem_uint_atomic_swap(word, 0xf0f0, next) == 0);
    REQUIRE(shmem_uint_atomic_fetch_and(word, 0xff00, next) == 0xf0f0);
    REQUIRE(shmem_uint_atomic_fetch_or(word, 0x000f, next) == 0xf000);
    REQUIRE(shmem_uint_atomic_fetch_xor(word, 0xffffffff, next) == 0xf00f);
    shmem_barrier_all();
    REQUIRE(word[0] == 0xffff0ff0 && word[1] == 0);
    shmem_free(word);
}

static void locks(void)
{
    static long lock, counter;
    for (int i = 0; i < ROUNDS; i++) {
        shmem_set_lock(&lock);
        shmem_long_p(&counter, shmem_long_g(&counter, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    REQUIRE(shmem_long_g(&counter, 0) == (long)ROUNDS * pes);
}

/* After a fence, a flag does not overtake the data that it announces. */
static void fence_and_wait(uint8_t *symmetric)
{
    enum { SIZE = 300000 };
    static long ready, consumed;
    uint8_t *local = zeroed(SIZE);
    for (long round = 1; round <= ROUNDS; round++) {
        payload_fill(local, SIZE, me + round);
        shmem_putmem(symmetric, local, SIZE, next);
        shmem_fence();
        shmem_long_p(&ready, round, next);

        shmem_long_wait_until(&ready, SHMEM_CMP_EQ, round);
        REQUIRE(payload_matches(symmetric, SIZE, previous + round));
        shmem_long_atomic_inc(&consumed, previous);
        shmem_long_wait_until(&consumed, SHMEM_CMP_EQ, round);
    }
    free(local);
}

static void collectives(void)
{
    static long sync[SHMEM_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 1];
    static long mine, result, all[MAX_PES];
    for (size_t i = 0; i < COUNT_OF(sync); i++) {
        sync[i] = SHMEM_SYNC_VALUE;
    }
    mine = me + 1;
    shmem_barrier_all();

    shmem_broadcast64(&result, &mine, 1, pes - 1, 0, 0, pes, sync);
    REQUIRE(me == pes - 1 || result == pes);
    shmem_barrier_all();

    shmem_long_sum_to_all(&result, &mine, 1, 0, 0, pes, work, sync);
    REQUIRE(result == pes * (pes + 1) / 2);
    shmem_barrier_all();

    shmem_fcollect64(all, &mine, 1, 0, 0, pes, sync);
    for (int pe = 0; pe < pes; pe++) {
        REQUIRE(all[pe] == pe + 1);
    }
}

#define STEP(call)                                                                                 \
    do {                                                                                           \
        if (me == 0) {                                                                             \
            puts("running " #call);                                                                \
            fflush(stdout);                                                                        \
        }                                                                                          \
        call;                                                                                      \
        shmem_barrier_all();                                                                       \
    } while (0)

int main(void)
{
    static uint8_t data[65536];
    shmem_init();
    me = shmem_my_pe();
    pes = shmem_n_pes();
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
    uint8_t *heap = shmem_malloc(4 * MIB);
    REQUIRE(heap != NULL && pes > 1 && pes <= MAX_PES);

    STEP(put_and_get(heap, 4 * MIB));
    STEP(put_and_get(data, sizeof data));
    STEP(contended_atomics());
    STEP(fetching_atomics());
    STEP(locks());
    STEP(fence_and_wait(heap));
    STEP(collectives());

    shmem_free(heap);
    shmem_finalize();
    return EXIT_SUCCESS;
}
