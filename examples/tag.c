/* Tagged messages: the receiver picks them by tag, in any order, and can ask for a length first. */
#include "common.h"

enum { GREETING = 1, NUMBER = 2 };

static const ucp_tag_t ALL_BITS = UINT64_MAX;

static void send_both(ucp_ep_h ep)
{
    static const char greeting[] = "hello from another process";
    static const int number = 42;
    ucs_status_ptr_t first = ucp_tag_send_nbx(ep, greeting, sizeof(greeting), GREETING, &DEFAULTS);
    ucs_status_ptr_t second = ucp_tag_send_nbx(ep, &number, sizeof(number), NUMBER, &DEFAULTS);
    must(wait_for(first), "send");
    must(wait_for(second), "send");
}

static void receive_both(void)
{
    int number;
    must(wait_for(ucp_tag_recv_nbx(worker, &number, sizeof(number), NUMBER, ALL_BITS, &DEFAULTS)),
         "receive");

    ucp_tag_recv_info_t info;
    ucp_tag_message_h message;
    while ((message = ucp_tag_probe_nb(worker, GREETING, ALL_BITS, 1, &info)) == NULL) {
        ucp_worker_progress(worker);
    }
    char *greeting = malloc(info.length);
    must(wait_for(ucp_tag_msg_recv_nbx(worker, greeting, info.length, message, &DEFAULTS)),
         "receive");
    printf("received %d, then \"%s\"\n", number, greeting);
    free(greeting);
}

int main(void)
{
    struct peer peer = start_pair(UCP_FEATURE_TAG);
    if (peer.child == 0) {
        send_both(peer.ep);
    } else {
        receive_both();
    }
    return finish_pair(&peer);
}
