#include "sandbox.h"

#include <sys/wait.h>

enum { BURST = 600 };

int rank;

void run_ranks(unsigned walls_of_0, unsigned walls_of_1, void (*body)(void))
{
    pid_t pair = check_fork();
    if (pair != 0) {
        check_join(pair);
        return;
    }
    pid_t second = forked_start();
    rank = second == 0;
    /* The first rank is a child too, so that its walls do not keep anyone from waiting. */
    pid_t first = rank == 0 ? check_fork() : 0;
    if (first == 0) {
        enter_sandbox(rank == 0 ? walls_of_0 : walls_of_1);
        body();
        exit(EXIT_SUCCESS);
    }
    check_join(first);
    check_join(second);
    _exit(EXIT_SUCCESS);
}

void await_stop(pid_t child)
{
    int status = 0;
    PROGRESS_UNTIL(waitpid(child, &status, WUNTRACED | WNOHANG) == child);
    CHECK(WIFSTOPPED(status));
}

void run_for(double seconds)
{
    double end = check_now() + seconds;
    PROGRESS_UNTIL(check_now() > end);
}

const char *transports_of(UNUSED ucp_ep_h ep)
{
#if UCP_API_VERSION < UCP_VERSION(1, 22)
    check_skip("these headers cannot ask for an endpoint's transports");
#else
    static char names[128];

    ucp_transport_entry_t entries[4];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {entries, COUNT_OF(entries), sizeof(entries[0])}};
    CHECK_OK(ucp_ep_query(ep, &attr));
    names[0] = '\0';
    for (unsigned i = 0; i < attr.transports.num_entries; i++) {
        strcat(strcat(names, i == 0 ? "" : ","), entries[i].transport_name);
    }
    return names;
#endif
}

void check_transports(const char *file, int line, ucp_ep_h ep, const char *expected)
{
    if (strcmp(transports_of(ep), expected) != 0) {
        ucp_ep_print_info(ep, stdout);
        check_fail(file, line, "rank %d took %s, not %s", rank, transports_of(ep), expected);
    }
}

static void swap_message(size_t size)
{
    struct message receive = receive_start(here, 1, EXACT, size);
    send_finish(send_start(here->ep, 1, size, size + rank));
    receive_finish(receive, 1, size, size + !rank);
}

void exchange_messages(void)
{
    for_each_protocol(swap_message);
    /* More than a ring holds. */
    struct message sends[BURST];
    for (size_t i = 0; i < BURST; i++) {
        sends[i] = send_start(here->ep, 2, i, i);
    }
    for (size_t i = 0; i < BURST; i++) {
        receive_finish(receive_start(here, 2, EXACT, i), 2, i, i);
    }
    for (size_t i = 0; i < BURST; i++) {
        send_finish(sends[i]);
    }
}

static bool swap_accesses(enum memory_kind kind)
{
    const size_t size = 200 * KIB;
    struct region mine = region_open(here, kind, size + sizeof(uint64_t), NULL);
    uint64_t *counter = memset(mine.base + size, 0, sizeof(uint64_t)), addend = 7 + rank;
    region_give(&mine);
    struct region theirs = region_take();
    char *written = pattern_new(size, rank), *read = check_alloc(size);
    COMPLETE(ucp_put_nbx(here->ep, written, size, theirs.address, theirs.key, PLAIN));
    COMPLETE(atomic_start(here->ep, UCP_ATOMIC_OP_ADD, &addend, sizeof(addend),
                          theirs.address + size, theirs.key, NULL));
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    COMPLETE(ucp_get_nbx(here->ep, read, size, theirs.address, theirs.key, PLAIN));
    CHECK_PATTERN(read, size, rank);
    void *pointer;
    bool is_mapped = ucp_rkey_ptr(theirs.key, theirs.address, &pointer) == UCS_OK;
    if (is_mapped) {
        CHECK_PATTERN(pointer, size, rank);
    }
    channel_barrier();
    CHECK_PATTERN(mine.base, size, !rank);
    CHECK_EQ(*counter, 7 + !rank);
    region_close(theirs);
    region_close(mine);
    free(written);
    free(read);
    return is_mapped;
}

bool exchange_memory(void)
{
    swap_accesses(HEAP);
    return swap_accesses(ALLOCATED);
}

void exchange_asleep(void)
{
    /* Each pause lets the other side fall asleep. */
    for (int sender = 0; sender < 2; sender++) {
        struct message burst[BURST];
        usleep(rank == sender ? 3000 : 0);
        for (size_t i = 0; i < BURST; i++) {
            burst[i] =
                rank == sender ? send_start(here->ep, 3, 8, i) : receive_start(here, 3, EXACT, 8);
        }
        sleep_on(burst[0].request);
        usleep(rank == sender ? 0 : 3000);
        for (size_t i = 0; i < BURST; i++) {
            sleep_on(burst[i].request);
            rank == sender ? send_finish(burst[i]) : receive_finish(burst[i], 3, 8, i);
        }
    }
}

static struct meeting planned;

static void be_refused(const void *address)
{
    ucs_status_t status;
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    capture_start();
    ucp_ep_h ep;
    if ((status = ucp_ep_create(here->worker, &params, &ep)) == UCS_OK) {
        status = finish(ucp_tag_send_nbx(ep, "", 1, 1, PLAIN));
    }
    const char *log = capture_end();
    CHECK_STATUS(status, UCS_ERR_UNREACHABLE);
    for (size_t i = 0; i < COUNT_OF(planned.why) && planned.why[i] != NULL; i++) {
        CHECK_CONTAINS(log, planned.why[i]);
    }
    channel_barrier();
}

static void meet(void)
{
    /* With no timer to end a sleep, a lost wake-up shows. */
    setenv("UCX_KEEPALIVE_INTERVAL", "1000s", true);
    here = node_open(TAG | RMA | (planned.asleep ? WAKEUP : 0));
    void *theirs = channel_swap_addresses();
    const char *expected = planned.transports[rank];
    if (expected == NULL) {
        be_refused(theirs);
    } else {
        here->ep = node_connect_with(here, theirs, (ucp_ep_params_t){0});
        if (planned.asleep) {
            exchange_asleep();
        }
        exchange_messages();
        CHECK_TRANSPORTS(here->ep, expected);
        CHECK(exchange_memory() || strstr(expected, "posix") == NULL);
    }
    free(theirs);
    forked_close();
}

void check_meeting(struct meeting meeting)
{
    printf("walls %#x and %#x%s\n", meeting.walls[0], meeting.walls[1],
           meeting.asleep ? ", asleep" : "");
    planned = meeting;
    run_ranks(meeting.walls[0], meeting.walls[1], meet);
}
