/* Messages that the mlx5 model reads straight from the sender's buffer. */
#include "fixture.h"

#include <dlfcn.h>

static void on_each_reliable_transport(void (*body)(void))
{
    static const char *const transports[] = {"rc_x", "dc_x", "rc_v"};
    only_on_rucx();
    setenv("UCX_ZCOPY_THRESH", "0", true);
    setenv("UCX_RNDV_THRESH", "inf", true);
    for (size_t i = 0; i < COUNT_OF(transports); i++) {
        setenv("UCX_TLS", transports[i], true);
        pair_run(TAG, body);
    }
}

static void pause_adapter(bool is_paused)
{
    bool *flag = dlsym(RTLD_DEFAULT, "mlx5_model_is_paused");
    bool (*take_turn)(void) = dlsym(RTLD_DEFAULT, "mlx5_model_take_turn");
    CHECK(flag != NULL && take_turn != NULL);
    __atomic_store_n(flag, is_paused, __ATOMIC_RELEASE);
    take_turn();
    settle();
}

static void deliver(size_t size)
{
    check_delivery(here->ep, there, size);
}

static void deliver_each_size(void)
{
    for_each_size(deliver);
}

CASE(every_size_arrives)
{
    on_each_reliable_transport(deliver_each_size);
}

static void close_under_a_send(void)
{
    enum { SIZE = 20 * KIB };
    deliver(SIZE);
    settle();
    pause_adapter(true);
    struct message sent = send_start(here->ep, 1, SIZE, 7);
    ucs_status_ptr_t closing = ucp_ep_close_nbx(here->ep, WITH_FLAGS(UCP_EP_CLOSE_FLAG_FORCE));
    here->ep = NULL;
    settle();
    CHECK(is_pending(sent.request) && is_pending(closing));
    pause_adapter(false);
    send_finish(sent);
    COMPLETE(closing);
    receive_finish(receive_start(there, 1, EXACT, SIZE), 1, SIZE, 7);
}

CASE(a_forced_close_frees_no_buffer_that_the_adapter_has_yet_to_read)
{
    on_each_reliable_transport(close_under_a_send);
}
