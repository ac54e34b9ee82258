/* Cases for collectives and for one-sided access. */
#include "mpi_cases.h"

static void broadcast(int size, int root)
{
    payload_fill(incoming, size, rank);
    MPI_Bcast(incoming, size, MPI_BYTE, root, WORLD);
    REQUIRE(payload_matches(incoming, size, root));
}

static void sum(int count)
{
    long *terms = zeroed(count * sizeof *terms), *sums = zeroed(count * sizeof *sums);
    MPI_Request request;
    for (int i = 0; i < count; i++) {
        terms[i] = (long)i * (rank + 1);
    }
    MPI_Allreduce(terms, sums, count, MPI_LONG, MPI_SUM, WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, terms, count, MPI_LONG, MPI_MAX, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (long i = 0; i < count; i++) {
        REQUIRE(sums[i] == i * ranks * (ranks + 1) / 2 && terms[i] == i * ranks);
    }
    free(terms);
    free(sums);
}

static void exchange_with_all(int size)
{
    REQUIRE(size * ranks <= BUFFER_SIZE);
    for (int peer = 0; peer < ranks; peer++) {
        payload_fill(outgoing + peer * size, size, rank * ranks + peer);
    }
    MPI_Alltoall(outgoing, size, MPI_BYTE, incoming, size, MPI_BYTE, WORLD);
    for (int peer = 0; peer < ranks; peer++) {
        REQUIRE(payload_matches(incoming + peer * size, size, peer * ranks + rank));
    }
    MPI_Allgather(outgoing, size, MPI_BYTE, incoming, size, MPI_BYTE, WORLD);
    for (int peer = 0; peer < ranks; peer++) {
        REQUIRE(payload_matches(incoming + peer * size, size, peer * ranks));
    }
}

void collectives(void)
{
    static const int sizes[] = {4, 3000, 200000};
    for (int i = 0; i < (int)COUNT_OF(sizes); i++) {
        broadcast(sizes[i] * 10, i % ranks);
        sum(sizes[i]);
        exchange_with_all(sizes[i]);
    }
}

static void access_window(MPI_Win window, const uint8_t *exposed)
{
    static const int sizes[] = {1, 100, 20000, MIB};
    for (int i = 0; i < (int)COUNT_OF(sizes); i++) {
        payload_fill(outgoing, sizes[i], rank + i);
        MPI_Win_fence(0, window);
        MPI_Put(outgoing, sizes[i], MPI_BYTE, next, 0, sizes[i], MPI_BYTE, window);
        MPI_Win_fence(0, window);
        REQUIRE(payload_matches(exposed, sizes[i], previous + i));
        MPI_Get(incoming, sizes[i], MPI_BYTE, next, 0, sizes[i], MPI_BYTE, window);
        MPI_Win_fence(0, window);
        REQUIRE(payload_matches(incoming, sizes[i], rank + i));
    }
}

/* Memory of the program's and memory of the library's are reached in different ways. */
void put_and_get(void)
{
    MPI_Win window;
    uint8_t *exposed = zeroed(MIB);
    MPI_Win_create(exposed, MIB, 1, MPI_INFO_NULL, WORLD, &window);
    access_window(window, exposed);
    MPI_Win_free(&window);
    free(exposed);

    MPI_Win_allocate(MIB, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    access_window(window, exposed);
    MPI_Win_free(&window);
}

/* All ranks draw tickets from a counter on rank 0, and one of them wins a compare-and-swap. */
void atomics(void)
{
    enum { TICKETS, TICKET_SUM, WINNER, WORDS, DRAWS = 5 };
    const long one = 1, nobody = 0, me = rank + 1;
    long *words, ticket, winner, wins;
    MPI_Win window;
    MPI_Win_allocate(WORDS * sizeof *words, sizeof *words, MPI_INFO_NULL, WORLD, &words, &window);
    memset(words, 0, WORDS * sizeof *words);
    MPI_Barrier(WORLD);

    MPI_Win_lock_all(0, window);
    for (int i = 0; i < DRAWS; i++) {
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, TICKETS, MPI_SUM, window);
        MPI_Win_flush(0, window);
        MPI_Accumulate(&ticket, 1, MPI_LONG, 0, TICKET_SUM, 1, MPI_LONG, MPI_SUM, window);
        MPI_Win_flush(0, window);
    }
    MPI_Compare_and_swap(&me, &nobody, &winner, MPI_LONG, 0, WINNER, window);
    MPI_Win_unlock_all(window);

    wins = winner == nobody;
    MPI_Allreduce(MPI_IN_PLACE, &wins, 1, MPI_LONG, MPI_SUM, WORLD);
    REQUIRE(wins == 1);
    if (rank == 0) {
        const long drawn = (long)DRAWS * ranks;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        REQUIRE(words[TICKETS] == drawn && words[TICKET_SUM] == drawn * (drawn - 1) / 2);
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
}
