/* usage: mpi_cases CASE...   Runs the cases in turn on all ranks, verifying every payload. */
#include "mpi_cases.h"

int rank, ranks, next, previous;
uint8_t outgoing[BUFFER_SIZE], incoming[BUFFER_SIZE];

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(expected_messages), CASE(unexpected_messages), CASE(synchronous_sends), CASE(ordering),
    CASE(wildcards),         CASE(probes),              CASE(cancel),            CASE(truncation),
    CASE(datatypes),         CASE(named_ring),          CASE(wildcard_ring),     CASE(collectives),
    CASE(put_and_get),       CASE(atomics),
};

static void run_case(const char *name)
{
    size_t i = 0;
    while (strcmp(cases[i].name, name) != 0) {
        REQUIRE(++i < COUNT_OF(cases));
    }
    if (rank == 0) {
        printf("running %s\n", name);
        fflush(stdout);
    }
    cases[i].run();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    REQUIRE(ranks > 1 && argc > 1);

    for (int i = 1; i < argc; i++) {
        /* None follows the last case, so that ranks reach MPI_Finalize at different times. */
        if (i > 1) {
            MPI_Barrier(WORLD);
        }
        run_case(argv[i]);
    }
    if (rank == 0) {
        puts("finalizing");
        fflush(stdout);
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
