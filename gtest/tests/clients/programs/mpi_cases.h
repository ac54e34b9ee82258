/* What the cases of the MPI program share. Ranks form a ring, and send to the next one. */
#ifndef MPI_CASES_H
#define MPI_CASES_H

#include "verify.h"

#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define BUFFER_SIZE (4 * MIB)

extern int rank, ranks, next, previous;
extern uint8_t outgoing[BUFFER_SIZE], incoming[BUFFER_SIZE];

void expected_messages(void);
void unexpected_messages(void);
void synchronous_sends(void);
void ordering(void);
void wildcards(void);
void probes(void);
void cancel(void);
void truncation(void);
void datatypes(void);
void named_ring(void);
void wildcard_ring(void);
void collectives(void);
void put_and_get(void);
void atomics(void);

#endif
