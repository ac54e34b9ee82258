#include "soak.h"

#include <inttypes.h>
#include <sys/mman.h>

enum { FAULTS_PER_ROUND = 5, MAX_ROUNDS = 1000, PATIENCE_SECONDS = 90 };

struct board *board;
static size_t history[MAX_ROUNDS][SLOTS][GAUGES];

static bool is_settled(unsigned pause, size_t from, size_t to)
{
    const struct slot *sender = &board->slots[from], *receiver = &board->slots[to];
    const struct account *out = &sender->accounts[to], *in = &receiver->accounts[from];
    bool agrees = sender->paused_for == pause && receiver->paused_for == pause &&
                  out->with == receiver->current && in->with == sender->current;
    for (size_t kind = 0; kind < NUMBERED_KINDS; kind++) {
        agrees = agrees && out->sent[kind] == in->received[kind];
    }
    return from == to || (agrees && out->outstanding == 0);
}

static void describe(size_t from, size_t to)
{
    const struct slot *sender = &board->slots[from], *receiver = &board->slots[to];
    const struct account *out = &sender->accounts[to], *in = &receiver->accounts[from];
    fprintf(stderr, "rank %u (pause %u, endpoint to %u) to rank %u: %u outstanding",
            sender->current, sender->paused_for, out->with, receiver->current, out->outstanding);
    for (size_t kind = 0; kind < NUMBERED_KINDS; kind++) {
        fprintf(stderr, ", %" PRIu64 " of %" PRIu64, in->received[kind], out->sent[kind]);
    }
    fprintf(stderr, " received\n");
}

static bool are_all_settled(unsigned pause, bool explain)
{
    bool all = true;
    for (size_t pair = 0; pair < SLOTS * SLOTS; pair++) {
        if (!is_settled(pause, pair / SLOTS, pair % SLOTS)) {
            all = false;
            explain ? describe(pair / SLOTS, pair % SLOTS) : (void)0;
        }
    }
    return all;
}

static void wait_a_little(double start, unsigned pause)
{
    ranks_check_alive();
    if (check_now() > start + PATIENCE_SECONDS) {
        are_all_settled(pause, true);
        FAIL("a hang or a lost message in round %u", pause);
    }
    usleep(2000);
}

static void settle_accounts(unsigned round)
{
    unsigned pause = board->pause = round + 1;
    double start = check_now();
    while (!are_all_settled(pause, false)) {
        wait_a_little(start, pause);
    }
    board->reading = pause;
    for (size_t slot = 0; slot < SLOTS; slot++) {
        while (board->slots[slot].read_for != pause) {
            wait_a_little(start, pause);
        }
        for (size_t gauge = 0; gauge < GAUGES; gauge++) {
            history[round][slot][gauge] = board->slots[slot].gauges[gauge];
        }
    }
    board->pause = 0;
}

/* Pools fill at first, and change as the sizes do. So the mean reading of the last quarter of the
 * run is compared with that of the second. */
static void check_flat(unsigned rounds, size_t slot, size_t heap_slack)
{
    static const char *const names[GAUGES] = {"heap bytes", "descriptors", "shared mappings"};
    /* Each peer may or may not have needed a table for split messages yet. */
    const size_t slack[GAUGES] = {heap_slack, 2, SLOTS};
    for (size_t gauge = 0; gauge < GAUGES; gauge++) {
        size_t early = 0, late = 0, quarter = rounds / 4;
        for (size_t step = 0; step < quarter; step++) {
            early += history[quarter + step][slot][gauge];
            late += history[rounds - 1 - step][slot][gauge];
        }
        early /= quarter;
        late /= quarter;
        printf("soak: slot %zu went from %zu to %zu %s\n", slot, early, late, names[gauge]);
        CHECK(late <= early + slack[gauge]);
    }
}

static void soak(unsigned faults, size_t heap_slack)
{
    only_on_rucx();
    /* A rank that dies before a survivor has its endpoint leaves the survivor no handler. */
    check_expect_log("no transport reaches");
    check_expect_log("endpoint to worker");
    board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(board != MAP_FAILED);
    const char *seed = getenv("RUCX_TEST_SEED");
    uint64_t random = board->seed = seed != NULL ? strtoull(seed, NULL, 0) : 1;
    unsigned rounds = faults / FAULTS_PER_ROUND, struck[FAULTS] = {0};
    faults_open();
    settle_accounts(0);
    for (unsigned round = 1; round <= rounds; round++) {
        for (unsigned count = 0; count < FAULTS_PER_ROUND;) {
            enum fault fault = count == 0 ? round % FAULTS : check_random(&random) % FAULTS;
            usleep(check_random(&random) % 60000);
            bool has_struck = fault_strike(fault, &random);
            struck[fault] += has_struck;
            count += has_struck;
        }
        /* Now and then, for longer than any check on a peer takes. */
        usleep(round % 25 == 0 ? 1500000 : 50000);
        faults_lift();
        settle_accounts(round);
    }
    board->is_over = true;
    ranks_join();

    printf("soak: %u kills, %u stops, %u resets, %u spells of loss\n", struck[KILL], struck[STOP],
           struck[RESET], struck[LOSS]);
    static const char *const names[KINDS] = {"tagged messages",   "active messages", "stream sends",
                                             "synchronous sends", "puts and gets",   "atomics"};
    for (size_t kind = 0; kind < KINDS; kind++) {
        printf("soak: %" PRIu64 " %s\n", board->completed[kind], names[kind]);
        CHECK(board->completed[kind] > rounds);
    }
    printf("soak: %" PRIu64 " operations failed with their peer\n", board->failed);
    CHECK(board->failed > 0);
    for (size_t slot = 0; slot < SLOTS; slot++) {
        if (board->slots[slot].current == SLOTS + slot) {
            check_flat(rounds + 1, slot, heap_slack);
        }
    }
}

/* The pools of buffers have no time to fill. */
CASE(40_faults)
{
    soak(40, 12 * MIB);
}

CASE(1000_faults)
{
    soak(1000, 3 * MIB);
}
