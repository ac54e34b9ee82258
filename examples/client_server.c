/*
 * A connection by IP address and port, which needs no other channel. The server sleeps until a
 * client comes, and answers one number with its square. In two terminals:
 *
 *   client_server listen 127.0.0.1 4000
 *   client_server connect 127.0.0.1 4000
 */
#include "common.h"

#include <netdb.h>

static ucp_conn_request_h waiting_client;
static ucs_status_t connection = UCS_OK;

static void on_client(ucp_conn_request_h request, void *listener)
{
    if (waiting_client == NULL) {
        waiting_client = request;
    } else {
        ucp_listener_reject(*(ucp_listener_h *)listener, request);
    }
}

static void on_disconnect(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    (void)arg, (void)ep;
    connection = status;
}

static ucp_ep_h open_endpoint(ucp_ep_params_t params)
{
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.cb = on_disconnect;
    ucp_ep_h ep;
    must(ucp_ep_create(worker, &params, &ep), "ucp_ep_create");
    return ep;
}

static void progress_or_sleep(void)
{
    if (ucp_worker_progress(worker) == 0) {
        must(ucp_worker_wait(worker), "ucp_worker_wait");
    }
}

static void send_number(ucp_ep_h ep, uint32_t number)
{
    must(wait_for(ucp_stream_send_nbx(ep, &number, sizeof(number), &DEFAULTS)), "send");
}

static uint32_t receive_number(ucp_ep_h ep)
{
    ucp_request_param_t whole = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    uint32_t number;
    size_t size;
    must(wait_for(ucp_stream_recv_nbx(ep, &number, sizeof(number), &size, &whole)), "receive");
    return number;
}

static void serve(ucs_sock_addr_t address)
{
    ucp_listener_h listener;
    ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                  UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                    .sockaddr = address,
                                    .conn_handler = {on_client, &listener}};
    must(ucp_listener_create(worker, &params, &listener), "ucp_listener_create");
    puts("listening");
    fflush(stdout);
    while (waiting_client == NULL) {
        progress_or_sleep();
    }

    ucp_ep_h ep = open_endpoint((ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                                  .conn_request = waiting_client});
    uint32_t number = receive_number(ep);
    send_number(ep, number * number);
    while (connection == UCS_OK) {
        progress_or_sleep();
    }
    puts("the client has left");

    /* The peer is gone, so there is nothing to flush and the status does not matter. */
    ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    wait_for(ucp_ep_close_nbx(ep, &force));
    ucp_listener_destroy(listener);
}

static void ask(ucs_sock_addr_t address)
{
    ucp_ep_h ep = open_endpoint(
        (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
                          .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                          .sockaddr = address});
    send_number(ep, 12);
    printf("the square of 12 is %u\n", (unsigned)receive_number(ep));
    must(wait_for(ucp_ep_close_nbx(ep, &DEFAULTS)), "close");
}

int main(int argc, char **argv)
{
    if (argc != 4 || (strcmp(argv[1], "listen") != 0 && strcmp(argv[1], "connect") != 0)) {
        fprintf(stderr, "usage: %s listen|connect HOST PORT\n", argv[0]);
        return EXIT_FAILURE;
    }
    struct addrinfo *found;
    int error =
        getaddrinfo(argv[2], argv[3], &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error != 0) {
        fprintf(stderr, "%s port %s: %s\n", argv[2], argv[3], gai_strerror(error));
        return EXIT_FAILURE;
    }

    open_worker(UCP_FEATURE_STREAM | UCP_FEATURE_WAKEUP);
    ucs_sock_addr_t address = {found->ai_addr, found->ai_addrlen};
    if (strcmp(argv[1], "listen") == 0) {
        serve(address);
    } else {
        ask(address);
    }
    close_worker();
    freeaddrinfo(found);
    return EXIT_SUCCESS;
}
