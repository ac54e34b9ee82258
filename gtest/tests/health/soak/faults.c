/* The ranks as processes, and what is done to them and to this namespace's loopback. */
#include "soak.h"

#include <signal.h>
#include <sys/wait.h>

enum { ESTABLISHED = 1, MAX_CONNECTIONS = 256 };

static pid_t pids[SLOTS];
static bool is_new[SLOTS], has_rules;

/* These are never killed, so their gauges cover the whole run. */
static bool is_immortal(size_t slot)
{
    return slot == 0 || slot == 5 || slot == 6;
}

static void replace(size_t slot)
{
    rank_id id = (pids[slot] == 0 ? slot : board->slots[slot].current) + SLOTS;
    board->slots[slot].current = id;
    if (pids[slot] != 0) {
        int status;
        CHECK(kill(pids[slot], SIGKILL) == 0 && waitpid(pids[slot], &status, 0) == pids[slot]);
        CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
    if ((pids[slot] = check_fork()) == 0) {
        rank_run(id);
    }
}

static void nft(const char *commands)
{
    pid_t child = check_fork();
    if (child == 0) {
        execlp("nft", "nft", commands, NULL);
        FAIL("cannot run nft");
    }
    check_join(child);
}

static void add_rule(const char *rule)
{
    char command[256];
    snprintf(command, sizeof(command), "add rule inet soak faults %s", rule);
    nft(command);
    has_rules = true;
}

void faults_open(void)
{
    nft("add table inet soak; add chain inet soak faults { type filter hook input priority 0; }");
    for (size_t slot = 0; slot < SLOTS; slot++) {
        replace(slot);
    }
}

/* The next packet one way of one connection is answered with a reset. */
static bool reset_connection(uint64_t choice)
{
    unsigned ports[MAX_CONNECTIONS][2], count = 0, state;
    static const char *const tables[] = {"/proc/net/tcp", "/proc/net/tcp6"};
    for (size_t family = 0; family < COUNT_OF(tables); family++) {
        FILE *table = fopen(tables[family], "r");
        for (char line[512];
             table && count < MAX_CONNECTIONS && fgets(line, sizeof(line), table);) {
            count += sscanf(line, "%*d: %*[^:]:%x %*[^:]:%x %x", &ports[count][0], &ports[count][1],
                            &state) == 3 &&
                     state == ESTABLISHED;
        }
        CHECK(table == NULL || fclose(table) == 0);
    }
    if (count > 0) {
        char rule[128];
        snprintf(rule, sizeof(rule), "tcp sport %u tcp dport %u reject with tcp reset",
                 ports[choice % count][0], ports[choice % count][1]);
        add_rule(rule);
    }
    return count > 0;
}

bool fault_strike(enum fault fault, uint64_t *random)
{
    uint64_t choice = check_random(random);
    size_t slot = choice % SLOTS;
    ranks_check_alive();
    switch (fault) {
    case KILL:
        if (is_immortal(slot) || is_new[slot]) {
            return false;
        }
        replace(slot);
        return is_new[slot] = true;
    case STOP:
        return kill(pids[slot], SIGSTOP) == 0;
    case RESET:
        return reset_connection(choice);
    default:
        add_rule("numgen random mod 100 < 8 drop");
        return true;
    }
}

void faults_lift(void)
{
    for (size_t slot = 0; slot < SLOTS; slot++) {
        CHECK(kill(pids[slot], SIGCONT) == 0);
        is_new[slot] = false;
    }
    if (has_rules) {
        nft("flush chain inet soak faults");
        has_rules = false;
    }
}

void ranks_check_alive(void)
{
    for (size_t slot = 0; slot < SLOTS; slot++) {
        int status;
        if (waitpid(pids[slot], &status, WNOHANG) != 0) {
            FAIL("rank %u has ended with wait status %#x", board->slots[slot].current, status);
        }
    }
}

void ranks_join(void)
{
    for (size_t slot = 0; slot < SLOTS; slot++) {
        check_join(pids[slot]);
    }
}
