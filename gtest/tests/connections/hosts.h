/*
 * Two hosts, "near" and "far", that share nothing but the cables that a case lays. The case runs
 * on the near host, and hands functions to a process on the far one.
 *
 * Network N joins the device nearN at 10.0.N.1 to farN at 10.0.N.2.
 */
#ifndef HOSTS_H
#define HOSTS_H

#include "fixture.h"

/* ---- hosts.c ---- */

/* Starts the far host, with networks 1 to `networks`. It inherits the environment. */
void hosts_start(int networks);
/* Joins nearN to farN, with no addresses. */
void lay_cable(int network);
/* Shell commands, which must succeed. */
__attribute__((format(printf, 1, 2))) void near_shell(const char *format, ...);
__attribute__((format(printf, 1, 2))) void far_shell(const char *format, ...);
/* Gives a verdict of nftables, such as "drop", to all TCP that crosses a network. */
void filter(int network, const char *verdict);
#define REJECT "tcp flags & rst == 0 reject with tcp reset"
void unfilter(void);

/* The far process calls no progress between the functions that it is given. */
void far_start(void (*body)(void));
void far_finish(void);
void far_run(void (*body)(void));
void both_run(void (*body)(void));
/* Returns when SIGSTOP or SIGKILL has taken effect. */
void far_signal(int signal);
/* Waits until the far process has ended, with any status. Its host goes on answering. */
void far_reap(void);

/* Opens `here` on both hosts, each with an endpoint that reports to `failure`. Sends nothing. */
void hosts_connect(ucp_err_handling_mode_t near_mode, ucp_err_handling_mode_t far_mode);
extern struct outcome failure;
extern void *peer_address;
extern bool is_near;
/* Closes both workers, and ends the far process. No endpoint may have failed. */
void hosts_finish(void);

/* ---- traffic.c ---- */

enum { LARGE = 3 * MIB + 5 };

/* Each is for both hosts at once. */
void greet(void);
void trade_large_messages(void);
/* Closes the endpoint, and waits until its connections are gone. */
void hang_up(void);
/* Trades numbered messages of all sizes. `between`, unless null, runs before each. */
void converse(unsigned count, void (*between)(unsigned number));

/* Sends messages with tag 0 and seeds from 0, until one has not completed for `seconds`. Returns
 * how many did, and that one. */
enum { FLOOD_SIZE = 4000 };
unsigned flood(double seconds, struct message *stuck);
/* For the far host: takes as many of those as the near host says. */
void take_flood(void);
void give_flood_count(unsigned count);

/* Calls progress for a moment, and then sleeps for NAP seconds. */
#define NAP 0.005
void nap(void);
/* Time is counted in naps, which last longer on a busy machine, as everything else does. */
#define NAP_UNTIL(condition, seconds)                                                              \
    for (int naps_ = (seconds) / NAP; naps_ > 0 && !(condition); naps_--) {                        \
        nap();                                                                                     \
    }
#define CHECK_WITHIN(seconds, condition)                                                           \
    do {                                                                                           \
        NAP_UNTIL(condition, seconds);                                                             \
        if (!(condition)) {                                                                        \
            FAIL("%s is still false after %.2f s", #condition, (double)(seconds));                 \
        }                                                                                          \
    } while (0)
/* Naps for this long, or until the endpoint fails. */
void doze(double seconds);
/* Fails the case unless the endpoint fails within `seconds`. */
void expect_failure_within(double seconds);

/* For what takes traffic, and luck with the background thread. */
void repeat_until(bool (*is_done)(void), void (*more)(void));

/* What the near host has sent through nearN, or received. */
uint64_t bytes_out(int network);
uint64_t bytes_in(int network);
/* This process's TCP connections. */
unsigned count_connections(void);
/* Aborts each of them with a reset, and returns how many there were. */
unsigned reset_connections(void);
size_t resident_bytes(void);

#endif
