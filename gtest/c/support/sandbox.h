/* Processes in sandboxes: namespaces, other users, seccomp filters, and traffic to test them. */
#ifndef SANDBOX_H
#define SANDBOX_H

#include "fixture.h"

/* ---- sandbox.c: walls ---- */

enum wall {
    OWN_USERS = 1 << 0,
    /* The process becomes PID 1, and sees the outer /proc unless it has OWN_MOUNTS too. */
    OWN_PIDS = 1 << 1,
    OWN_IPC = 1 << 2,
    OWN_MOUNTS = 1 << 3,
    OWN_NETWORK = 1 << 4,
    ALL_NAMESPACES = (1 << 5) - 1,
    /* These imply OWN_MOUNTS. */
    OWN_SHM = 1 << 5,
    NO_PROC_OR_SYS = 1 << 6,
    READ_ONLY_SHM = 1 << 7,

    NOT_DUMPABLE = 1 << 8,
    /* A user and a group that no other process has. */
    OWN_UID = 1 << 9,

    NO_COPIES = 1 << 10,
    NO_MEMFD = 1 << 11,
    NO_SYSV = 1 << 12,
    NO_UNIX_SOCKETS = 1 << 13,
    NO_SENDMSG = 1 << 14,
    NO_MEMBARRIER = 1 << 15,
};

/* Skips the case on UCX, under valgrind, and where this machine does not allow these walls. */
void require_walls(unsigned walls);
/* For a process with one thread. With OWN_PIDS it returns in a child, which the caller awaits. */
void enter_sandbox(unsigned walls);
/* Makes a system call fail with EPERM in this thread, and in those that it starts. */
void forbid_call(unsigned call);
/* Puts an empty /dev/shm of this size, such as "1m", in place for this process and its children. */
void replace_shm(const char *size);
unsigned files_in_dev_shm(void);
/* Fails if /dev/shm or the list of System V segments has an entry. */
void check_nothing_is_left(void);

/* ---- ranks.c: two processes in sandboxes ---- */

/* 0 or 1. */
extern int rank;

/* Runs `body` in two new processes, each behind its walls, with the channel between them. */
void run_ranks(unsigned walls_of_0, unsigned walls_of_1, void (*body)(void));

/* These two call progress while they wait. */
void await_stop(pid_t child);
void run_for(double seconds);

/* The transports of an endpoint, such as "posix,cma". The text lasts until the next call. */
const char *transports_of(ucp_ep_h ep);
#define CHECK_TRANSPORTS(ep, expected) check_transports(__FILE__, __LINE__, ep, expected)
void check_transports(const char *file, int line, ucp_ep_h ep, const char *expected);

/* These are for both ranks to call, once `here` is connected. */
void exchange_messages(void);
/* Puts, gets and an atomic. Returns whether the peer's allocated memory could be mapped. */
bool exchange_memory(void);
/* Each side sleeps until a message comes, and until there is room to send. */
void exchange_asleep(void);

/* What two ranks must come to. */
struct meeting {
    unsigned walls[2];
    /* Each rank's transports. Null for one that must be refused, with `why` in its log. */
    const char *transports[2];
    const char *why[4];
    bool asleep;
};

#define BOTH(value) {value, value}
void check_meeting(struct meeting meeting);
/* Both ranks are behind the same walls, and take the same transports. */
#define CHECK_MEETING(walls_, transports_, ...)                                                    \
    check_meeting(                                                                                 \
        (struct meeting){.walls = BOTH(walls_), .transports = BOTH(transports_), __VA_ARGS__})

#endif
