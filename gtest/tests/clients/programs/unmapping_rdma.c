/*
 * usage: unmapping_rdma DATA_LIBRARY hearing|deaf
 * For each way of unmapping: sends from a buffer, unmaps it, puts new data at its address, and
 * sends again. The new data must arrive. If the cache is deaf to the unmapping, the old data must,
 * which shows that a device read it through a cached registration.
 */
#include "unmapping.h"
#include "workers.h"

#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <ucm/api/ucm.h>
#include <unistd.h>

/* Large enough for a rendezvous, and within one page wherever it starts. */
enum { LENGTH = 1024, PAGE = 4096 };

const char *data_library;
static ucp_worker_h sender, receiver;
static ucp_ep_h ep;
static char *used, received[LENGTH];
static char round_number;
static bool goes_deaf, is_deaf;

static void blank_if_deaf(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    (void)type, (void)arg;
    if (is_deaf) {
        event->vm_unmapped.size = 0;
    }
}

/* Sends LENGTH bytes of `value` from `buffer`, and returns what each byte arrives as. */
static char send_filled(char *buffer, char value)
{
    static const ucp_request_param_t plain;
    memset(buffer, value, LENGTH);
    ucs_status_ptr_t receive = ucp_tag_recv_nbx(receiver, received, LENGTH, 0, 0, &plain);
    REQUIRE(await(ucp_tag_send_nbx(ep, buffer, LENGTH, 0, &plain), sender, receiver) == UCS_OK);
    REQUIRE(await(receive, sender, receiver) == UCS_OK);
    REQUIRE(memcmp(received, received + 1, LENGTH - 1) == 0);
    return received[0];
}

static char *page_of(char *address)
{
    return address - (uintptr_t)address % PAGE;
}

void use(void *buffer)
{
    /* A way takes away the page that its buffer starts in, and may own nothing below the buffer. */
    used = buffer;
    if (page_of(used) != page_of(used + LENGTH - 1)) {
        used = page_of(used) + PAGE;
    }
    round_number += 2;
    REQUIRE(send_filled(used, round_number) == round_number);
    is_deaf = goes_deaf;
}

void expect_gone(void)
{
    /* This raises no event, and fails if the way has left a mapping there. */
    char *page = ucm_orig_mmap(page_of(used), PAGE, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    char arrived = send_filled(used, round_number + 1);
    REQUIRE(arrived == (is_deaf ? round_number : round_number + 1));
    is_deaf = false;
    /* The next way starts with no stale registration. */
    ucm_vm_munmap(page_of(used), PAGE);
    REQUIRE(page == MAP_FAILED || munmap(page, PAGE) == 0);
}

void discard_unobserved(void *start, size_t size)
{
    REQUIRE(ucm_orig_madvise(start, size, MADV_DONTNEED) == 0);
}

int main(int argc, char **argv)
{
    static char warm_up[LENGTH];
    REQUIRE(argc == 3 && getpagesize() == PAGE);
    data_library = argv[1];
    goes_deaf = strcmp(argv[2], "deaf") == 0;
    /* Otherwise glibc raises its thresholds as large blocks are freed. */
    mallopt(M_TRIM_THRESHOLD, 128 * 1024);

    sender = open_worker(), receiver = open_worker();
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = address_of(receiver).address};
    REQUIRE(ucp_ep_create(sender, &params, &ep) == UCS_OK);
    /* The first large messages may go another way, while the devices are being connected. */
    for (int i = 0; i < 10; i++) {
        send_filled(warm_up, 1);
    }
    if (goes_deaf) {
        REQUIRE(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, -1, blank_if_deaf, NULL) == UCS_OK);
    }
    for (const struct way *way = ways; way->name != NULL; way++) {
        fprintf(stderr, "way: %s\n", way->name);
        way->run();
    }
    return 0;
}
