/* Cases for two-sided messages. A payload's seed is its sender's rank plus its tag. */
#include "mpi_cases.h"

static const int short_and_long[] = {8, 20000, MIB + 5};

static MPI_Request start_send(int size, int tag)
{
    MPI_Request request;
    payload_fill(outgoing, size, rank + tag);
    MPI_Isend(outgoing, size, MPI_BYTE, next, tag, WORLD, &request);
    return request;
}

static void verify_envelope(MPI_Status *status, int size, int tag)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    REQUIRE(count == size && status->MPI_SOURCE == previous && status->MPI_TAG == tag);
}

static void verify_message(MPI_Status *status, int size, int tag)
{
    verify_envelope(status, size, tag);
    REQUIRE(payload_matches(incoming, size, previous + tag));
}

static void receive(int size, int tag)
{
    MPI_Status status;
    MPI_Recv(incoming, BUFFER_SIZE, MPI_BYTE, previous, tag, WORLD, &status);
    verify_message(&status, size, tag);
}

void expected_messages(void)
{
    for (int tag = 0; tag < (int)COUNT_OF(payload_sizes); tag++) {
        MPI_Request request;
        MPI_Status status;
        MPI_Irecv(incoming, BUFFER_SIZE, MPI_BYTE, previous, tag, WORLD, &request);
        /* Tells the sender that the receive is posted. */
        MPI_Sendrecv(NULL, 0, MPI_BYTE, previous, 99, NULL, 0, MPI_BYTE, next, 99, WORLD, &status);
        payload_fill(outgoing, payload_sizes[tag], rank + tag);
        MPI_Send(outgoing, payload_sizes[tag], MPI_BYTE, next, tag, WORLD);
        MPI_Wait(&request, &status);
        verify_message(&status, payload_sizes[tag], tag);
    }
}

void unexpected_messages(void)
{
    for (int tag = 0; tag < (int)COUNT_OF(payload_sizes); tag++) {
        MPI_Status status;
        MPI_Request request = start_send(payload_sizes[tag], tag);
        MPI_Probe(previous, tag, WORLD, &status);
        verify_envelope(&status, payload_sizes[tag], tag);
        receive(payload_sizes[tag], tag);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

void synchronous_sends(void)
{
    for (int tag = 0; tag < (int)COUNT_OF(short_and_long); tag++) {
        MPI_Request request;
        int done;
        payload_fill(outgoing, short_and_long[tag], rank + tag);
        MPI_Issend(outgoing, short_and_long[tag], MPI_BYTE, next, tag, WORLD, &request);
        MPI_Probe(previous, tag, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        REQUIRE(!done);
        MPI_Barrier(WORLD);
        receive(short_and_long[tag], tag);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

/* A burst that overruns any ring, in sizes that take different protocols, arrives in order. */
void ordering(void)
{
    enum { BURST = 600 };
    MPI_Request requests[BURST];
    int sizes[BURST];
    payload_fill(outgoing, MIB, rank);
    for (int i = 0; i < BURST; i++) {
        sizes[i] = i % 100 == 50 ? 300000 + i : i % 10 == 5 ? 9000 + i : i;
        MPI_Isend(outgoing, sizes[i], MPI_BYTE, next, 0, WORLD, &requests[i]);
    }
    for (int i = 0; i < BURST; i++) {
        memset(incoming, 0, sizes[i]);
        receive(sizes[i], 0);
    }
    for (int i = 0; i < BURST; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
}

/* Rank 0 takes messages from anyone with any tag, and sees each sender's in order. */
void wildcards(void)
{
    const int each = COUNT_OF(short_and_long);
    if (rank != 0) {
        for (int tag = 0; tag < each; tag++) {
            payload_fill(outgoing, short_and_long[tag], rank + tag);
            MPI_Send(outgoing, short_and_long[tag], MPI_BYTE, 0, tag, WORLD);
        }
        return;
    }
    int *seen = zeroed(ranks * sizeof *seen);
    for (int i = 0; i < each * (ranks - 1); i++) {
        MPI_Status status;
        MPI_Recv(incoming, BUFFER_SIZE, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        int tag = seen[status.MPI_SOURCE]++;
        REQUIRE(status.MPI_TAG == tag && tag < each);
        REQUIRE(payload_matches(incoming, short_and_long[tag], status.MPI_SOURCE + tag));
    }
    free(seen);
}

void probes(void)
{
    for (int tag = 0; tag < (int)COUNT_OF(short_and_long); tag++) {
        MPI_Message message;
        MPI_Status status;
        int found;
        MPI_Request request = start_send(short_and_long[tag], tag);
        MPI_Mprobe(previous, MPI_ANY_TAG, WORLD, &message, &status);
        verify_envelope(&status, short_and_long[tag], tag);
        MPI_Iprobe(previous, tag, WORLD, &found, MPI_STATUS_IGNORE);
        REQUIRE(!found);
        MPI_Mrecv(incoming, BUFFER_SIZE, MPI_BYTE, &message, &status);
        verify_message(&status, short_and_long[tag], tag);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

/* A cancelled receive leaves its message to a later one. */
void cancel(void)
{
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    uint8_t untouched[8] = {0};
    MPI_Irecv(untouched, sizeof untouched, MPI_BYTE, previous, 1, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    REQUIRE(cancelled);

    MPI_Barrier(WORLD);
    request = start_send(sizeof untouched, 1);
    receive(sizeof untouched, 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(memcmp(untouched, (uint8_t[8]){0}, sizeof untouched) == 0);
}

void truncation(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int tag = 0; tag < (int)COUNT_OF(short_and_long); tag++) {
        int size = short_and_long[tag], room = size / 2, error_class;
        MPI_Status status;
        MPI_Request request = start_send(size, tag);
        payload_fill(incoming + room, size, -1);
        int error = MPI_Recv(incoming, room, MPI_BYTE, previous, tag, WORLD, &status);
        MPI_Error_class(error, &error_class);
        REQUIRE(error_class == MPI_ERR_TRUNCATE);
        REQUIRE(payload_matches(incoming + room, size, -1));
        REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* Sends `blocks` blocks of three bytes, with these distances between blocks at the two ends. */
static void exchange_strided(int blocks, int send_stride, int receive_stride)
{
    enum { BLOCK = 3 };
    MPI_Datatype sent, received;
    MPI_Type_vector(blocks, BLOCK, send_stride, MPI_BYTE, &sent);
    MPI_Type_vector(blocks, BLOCK, receive_stride, MPI_BYTE, &received);
    MPI_Type_commit(&sent);
    MPI_Type_commit(&received);
    payload_fill(outgoing, blocks * send_stride, rank);
    memset(incoming, 0, blocks * receive_stride);

    MPI_Sendrecv(outgoing, 1, sent, next, 0, incoming, 1, received, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < blocks * receive_stride; i++) {
        int offset = i % receive_stride, origin = i / receive_stride * send_stride + offset;
        REQUIRE(incoming[i] == (offset < BLOCK ? payload_byte(origin, previous) : 0));
    }
    MPI_Type_free(&sent);
    MPI_Type_free(&received);
}

void datatypes(void)
{
    static const int block_counts[] = {2, 5000, 200000};
    for (size_t i = 0; i < COUNT_OF(block_counts); i++) {
        exchange_strided(block_counts[i], 5, 3);
        exchange_strided(block_counts[i], 3, 7);
        exchange_strided(block_counts[i], 5, 7);
    }
}

static void pass_around(int source)
{
    for (int tag = 0; tag < (int)COUNT_OF(payload_sizes); tag++) {
        MPI_Status status;
        payload_fill(outgoing, payload_sizes[tag], rank + tag);
        MPI_Sendrecv(outgoing, payload_sizes[tag], MPI_BYTE, next, tag, incoming, BUFFER_SIZE,
                     MPI_BYTE, source, tag, WORLD, &status);
        verify_message(&status, payload_sizes[tag], tag);
    }
}

void named_ring(void)
{
    pass_around(previous);
}

void wildcard_ring(void)
{
    pass_around(MPI_ANY_SOURCE);
}
