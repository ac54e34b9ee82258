/* The soak test. A supervisor strikes its ranks with a few faults, pauses them, and waits until
 * their accounts of what was sent and received agree. They all share one board of memory. */
#ifndef SOAK_H
#define SOAK_H

#include "fixture.h"

#include <stdatomic.h>

enum { SLOTS = 8, MAX_PACKED = 2 * KIB };

/* A rank's id is its slot, plus SLOTS for each rank that has had the slot, itself included. */
typedef uint32_t rank_id;
#define SLOT_OF(id) ((id) % SLOTS)
/* A slot changes hands at most once between two pauses, so this tells its last two ranks apart. */
#define SEAT_OF(id) ((id) % (2 * SLOTS))

/* The first three have sequence numbers. */
enum kind { TAGGED, ACTIVE, STREAMED, SYNCHRONOUS, PUT_AND_GET, ATOMIC, KINDS };
enum { NUMBERED_KINDS = STREAMED + 1 };

enum gauge { HEAP_BYTES, DESCRIPTORS, SHARED_MAPPINGS, GAUGES };

/* How to reach a rank. `id` is written last. */
struct card {
    _Atomic rank_id id;
    char address[MAX_PACKED];
    struct {
        uint64_t address;
        char key[MAX_PACKED];
    } regions[2];
};

/* What a rank has done with the rank `with`. */
struct account {
    _Atomic rank_id with;
    _Atomic uint64_t sent[NUMBERED_KINDS], received[NUMBERED_KINDS];
    _Atomic unsigned outstanding;
};

struct board {
    uint64_t seed;
    /* The number of the pause, or zero; and of the last pause in which to read the gauges. */
    _Atomic unsigned pause, reading;
    _Atomic bool is_over;
    _Atomic uint64_t completed[KINDS], failed;
    struct card cards[2 * SLOTS];
    struct slot {
        /* Whatever goes wrong with an earlier rank of this slot is no fault of the library. */
        _Atomic rank_id current;
        _Atomic unsigned paused_for, read_for;
        struct account accounts[SLOTS];
        _Atomic size_t gauges[GAUGES];
    } slots[SLOTS];
};

extern struct board *board;

/* ---- rank.c ---- */

enum { WINDOW = 160 * KIB };

/* What a rank has of a peer's regions: one window for each seat. */
struct window {
    uint64_t counter;
    char bytes[WINDOW];
};

struct peer {
    /* Zero while there is no endpoint. */
    rank_id id;
    ucp_ep_h ep;
    bool has_failed;
    uint64_t windows[2];
    ucp_rkey_h keys[2];
    uint64_t sent[NUMBERED_KINDS], counters[2];
    /* One access at a time, so that the contents of the windows are known. */
    bool is_accessing;
    ucs_status_ptr_t stream_receive;
    uint64_t stream_received;
    char stream_room[WINDOW];
};

extern rank_id me;
extern struct peer peers[SLOTS];

__attribute__((noreturn)) void rank_run(rank_id id);
/* Returns whether `status` is success. Only a rank that has been killed may cause anything else. */
bool went_well(ucs_status_t status, rank_id other, const char *what);

/* ---- traffic.c ---- */

void traffic_open(void);
void traffic_greet(struct peer *peer);
void traffic_start(struct peer *peer, uint64_t *random);
/* Ends or continues the operations that have completed, and posts receives. */
void traffic_advance(uint64_t *random);
unsigned traffic_outstanding(rank_id other);
uint64_t traffic_received(rank_id from, enum kind kind);

/* ---- faults.c ---- */

enum fault { KILL, STOP, RESET, LOSS, FAULTS };

void faults_open(void);
/* Returns false if there was nothing to strike. */
bool fault_strike(enum fault fault, uint64_t *random);
void faults_lift(void);
void ranks_check_alive(void);
void ranks_join(void);

#endif
