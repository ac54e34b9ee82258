/* Kills its peer while a send waits for it. The send must fail, and the error handler run once. */
#include "workers.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static const ucp_request_param_t PLAIN;

static void report(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    printf("reported: %s\n", ucs_status_string(status));
    *(int *)arg = 1;
}

int main(void)
{
    static char address[1 << 16], large[MIB];
    int ends[2], is_reported = 0;
    REQUIRE(pipe(ends) == 0);
    pid_t peer = fork();
    ucp_worker_h worker = open_worker();
    if (peer == 0) {
        ucp_worker_attr_t own = address_of(worker);
        REQUIRE(write(ends[1], own.address, own.address_length) > 0);
        for (;;) {
            await(ucp_tag_recv_nbx(worker, NULL, 0, 1, ~0ul, &PLAIN), worker, worker);
        }
    }
    REQUIRE(read(ends[0], address, sizeof address) > 0);
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (void *)address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {report, &is_reported},
    };
    ucp_ep_h ep;
    REQUIRE(ucp_ep_create(worker, &params, &ep) == UCS_OK);
    ucs_status_ptr_t unmatched = ucp_tag_send_sync_nbx(ep, large, sizeof large, 2, &PLAIN);
    REQUIRE(await(ucp_tag_send_sync_nbx(ep, NULL, 0, 1, &PLAIN), worker, worker) == UCS_OK);
    REQUIRE(!is_reported && kill(peer, SIGKILL) == 0 && waitpid(peer, NULL, 0) == peer);
    REQUIRE(await(unmatched, worker, worker) != UCS_OK);
    while (!is_reported) {
        ucp_worker_progress(worker);
    }
    return 0;
}
