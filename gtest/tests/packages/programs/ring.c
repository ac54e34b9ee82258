/* usage: ring TEXT   Each rank sends to the next, makes both kinds of window, and says what it has. */
#define _GNU_SOURCE
#include "../../clients/programs/verify.h"

#include <dlfcn.h>
#include <mpi.h>

enum { PAYLOAD = 100000 };

static uint8_t outgoing[PAYLOAD], incoming[PAYLOAD];

static void put_to(int next, int previous)
{
    uint8_t *exposed;
    MPI_Win window;
    MPI_Win_allocate(PAYLOAD, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    MPI_Win_fence(0, window);
    MPI_Put(outgoing, PAYLOAD, MPI_BYTE, next, 0, PAYLOAD, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    REQUIRE(payload_matches(exposed, PAYLOAD, previous));
    MPI_Win_free(&window);
}

/* Open MPI 4 has no such window if it may use only UCX. */
static void share_a_window(void)
{
    void *shared;
    MPI_Comm host;
    MPI_Win window;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, host, &shared, &window);
    MPI_Win_free(&window);
    MPI_Comm_free(&host);
}

int main(int argc, char **argv)
{
    /* Here, so that the test need not hand it to other hosts. */
    setenv("UCX_LOG_LEVEL", "info", 1);
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

    payload_fill(outgoing, PAYLOAD, rank);
    MPI_Sendrecv(outgoing, PAYLOAD, MPI_BYTE, next, 0, incoming, PAYLOAD, MPI_BYTE, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    REQUIRE(payload_matches(incoming, PAYLOAD, previous));
    put_to(next, previous);
    share_a_window();

    Dl_info library;
    REQUIRE(argc == 2 && dladdr(dlsym(RTLD_DEFAULT, "ucp_init_version"), &library));
    /* MPICH turns buffering off, and the line must leave in one piece. */
    dprintf(1, "a rank has %s [%s]\n", library.dli_fname, argv[1]);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
