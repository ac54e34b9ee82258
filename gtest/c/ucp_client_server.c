/* Connections made through a listener. `here` is the client, and `there` the server. */
#include "fixture.h"

#include <arpa/inet.h>

enum { CLIENTS = 8, CLIENT_ID = 0x1d0c11e7 };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
};

static ucp_listener_h listener;
static union address server;
static ucp_conn_request_h requests[CLIENTS];
static size_t request_count;

/* Or the IPv4 address of this host that RUCX_TEST_ADDRESS names. */
static union address loopback(int family)
{
    union address address = {.storage = {.ss_family = family}};
    if (family == AF_INET) {
        address.v4.sin_addr.s_addr = inet_addr(getenv("RUCX_TEST_ADDRESS") ?: "127.0.0.1");
    } else {
        address.v6.sin6_addr = in6addr_loopback;
    }
    return address;
}

static ucs_sock_addr_t view(const union address *address)
{
    bool is_v4 = address->any.sa_family == AF_INET;
    return (ucs_sock_addr_t){&address->any, is_v4 ? sizeof(address->v4) : sizeof(address->v6)};
}

static bool same_address(const void *left, const void *right)
{
    return memcmp(left, right, view(left).addrlen) == 0;
}

static void on_request(ucp_conn_request_h request, void *arg)
{
    CHECK(arg == requests && request_count < CLIENTS);
    requests[request_count++] = request;
}

static ucp_listener_params_t listening_at(const union address *address)
{
    return (ucp_listener_params_t){.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                 UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                   .sockaddr = view(address),
                                   .conn_handler = {on_request, requests}};
}

/* Starts the listener, and learns its port. */
static void listen_with(ucp_listener_params_t params)
{
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    CHECK_OK(ucp_listener_create(there->worker, &params, &listener));
    CHECK_OK(ucp_listener_query(listener, &attr));
    server.storage = attr.sockaddr;
    CHECK(server.v4.sin_port != 0);
}

static struct node *open_node(void)
{
    if (getenv("RUCX_TEST_ADDRESS") == NULL) {
        allow_tcp();
    }
    ucp_worker_params_t named = {.field_mask = UCP_WORKER_PARAM_FIELD_CLIENT_ID,
                                 .client_id = CLIENT_ID};
    return node_open_with((ucp_params_t){.features = EVERYTHING}, named);
}

static void set_up(int family)
{
    here = open_node();
    there = open_node();
    server = loopback(family);
    listen_with(listening_at(&server));
}

static void stop_listening(void)
{
    ucp_listener_destroy(listener);
    listener = NULL;
}

/* Closes an endpoint whose peer may be gone, so that the status can be either. */
static void abandon(ucp_ep_h ep)
{
    if (ep != NULL) {
        finish(ucp_ep_close_nbx(ep, WITH_FLAGS(UCP_EP_CLOSE_FLAG_FORCE)));
    }
}

static void tear_down(void)
{
    if (listener != NULL) {
        stop_listening();
    }
    abandon(here->ep);
    abandon(there->ep);
    here->ep = there->ep = NULL;
    pair_close();
}

static ucp_ep_h create(const struct node *node, ucp_ep_params_t params, struct outcome *failure)
{
    params = watching(params, failure);
    ucp_ep_h ep;
    CHECK_OK(ucp_ep_create(node->worker, &params, &ep));
    return ep;
}

static ucp_ep_params_t dialling(void)
{
    return (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
                             .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER |
                                      UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID,
                             .sockaddr = view(&server)};
}

static ucp_conn_request_h next_request(void)
{
    PROGRESS_UNTIL(request_count > 0);
    return requests[--request_count];
}

static ucp_ep_h accept_on(const struct node *node, ucp_conn_request_h request,
                          struct outcome *failure)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                              .conn_request = request};
    return create(node, params, failure);
}

static struct outcome client_failure, server_failure;

static void connect_pair(void)
{
    here->ep = create(here, dialling(), &client_failure);
    there->ep = accept_on(there, next_request(), &server_failure);
}

static void talk(size_t size)
{
    check_delivery(here->ep, there, size);
    check_delivery(there->ep, here, size);
}

CASE(a_connection_carries_every_kind_of_traffic)
{
    set_up(AF_INET);
    connect_pair();
    stop_listening();
    for_each_protocol(talk);

    struct region region = region_open(there, HEAP, 8, here->ep);
    size_t length;
    COMPLETE(ucp_put_nbx(here->ep, "put", 3, region.address, region.key, PLAIN));
    COMPLETE(ucp_ep_flush_nbx(here->ep, PLAIN));
    COMPLETE(ucp_stream_send_nbx(here->ep, "!", 1, PLAIN));
    COMPLETE(ucp_stream_recv_nbx(there->ep, region.base + 3, 1, &length, PLAIN));
    CHECK(memcmp(region.base, "put!", 4) == 0);
    region_close(region);
    CHECK_EQ(client_failure.calls + server_failure.calls, 0);
    tear_down();
}

CASE(ipv6_works_too)
{
    if (getenv("RUCX_TEST_ADDRESS") != NULL) {
        check_skip("the device under test has only an IPv4 address");
    }
    union address probe = loopback(AF_INET6);
    int tried = socket(AF_INET6, SOCK_STREAM, 0);
    if (bind(tried, &probe.any, sizeof(probe.v6)) != 0) {
        check_skip("the loopback device has no IPv6 address");
    }
    close(tried);
    only_on_rucx();
    set_up(AF_INET6);
    CHECK_EQ(server.any.sa_family, AF_INET6);
    connect_pair();
    talk(MIB);
    tear_down();
}

CASE(a_large_send_arrives_although_its_endpoint_is_closed_first)
{
    only_on_rucx();
    set_up(AF_INET);
    connect_pair();
    struct message large = send_start(here->ep, 1, 4 * MIB, 2);
    node_hang_up(here);
    settle();
    receive_finish(receive_start(there, 1, EXACT, 4 * MIB), 1, 4 * MIB, 2);
    send_finish(large);
    PROGRESS_UNTIL(server_failure.calls == 1);
    tear_down();
}

CASE(sends_wait_until_the_server_accepts)
{
    set_up(AF_INET);
    here->ep = create(here, dialling(), &client_failure);
    struct message small = send_start(here->ep, 1, 8, 1), large = send_start(here->ep, 1, MIB, 2);
    ucp_conn_request_h request = next_request();
    settle();
    CHECK(ucp_tag_probe_nb(there->worker, 0, ANY, false, &(ucp_tag_recv_info_t){0}) == NULL);
    there->ep = accept_on(there, request, &server_failure);
    receive_finish(receive_start(there, 1, EXACT, 8), 1, 8, 1);
    receive_finish(receive_start(there, 1, EXACT, MIB), 1, MIB, 2);
    send_finish(small);
    send_finish(large);
    tear_down();
}

static ucp_ep_attr_t socket_addresses(ucp_ep_h ep)
{
    ucp_ep_attr_t attr = {.field_mask =
                              UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR};
    CHECK_OK(ucp_ep_query(ep, &attr));
    return attr;
}

CASE(both_sides_learn_the_addresses_and_the_client_id)
{
    set_up(AF_INET);
    union address local = loopback(AF_INET);
    ucp_ep_params_t params = dialling();
    params.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
    params.local_sockaddr = view(&local);
    here->ep = create(here, params, &client_failure);

    ucp_conn_request_h request = next_request();
    ucp_conn_request_attr_t asker = {.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR |
                                                   UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID};
    CHECK_OK(ucp_conn_request_query(request, &asker));
    CHECK_EQ(asker.client_id, CLIENT_ID);
    there->ep = accept_on(there, request, &server_failure);
    talk(8);

    ucp_ep_attr_t client = socket_addresses(here->ep), accepted = socket_addresses(there->ep);
    CHECK(same_address(&client.remote_sockaddr, &server));
    CHECK(same_address(&accepted.local_sockaddr, &server));
    CHECK(same_address(&client.local_sockaddr, &asker.client_address));
    CHECK(same_address(&accepted.remote_sockaddr, &asker.client_address));
    tear_down();
}

/* Starts a connection and a send, and returns the error that ends both once `refuse` has run. */
static ucs_status_t refusal(void (*refuse)(void))
{
    capture_start();
    here->ep = create(here, dialling(), &client_failure);
    ucs_status_ptr_t send = ucp_tag_send_sync_nbx(here->ep, NULL, 0, 1, PLAIN);
    refuse();
    PROGRESS_UNTIL(client_failure.calls > 0);
    CHECK_ERROR(finish(send));
    CHECK(client_failure.calls == 1 && client_failure.request == here->ep);
    abandon(here->ep);
    here->ep = NULL;
    capture_end();
    return client_failure.status;
}

static void reject_next(void)
{
    CHECK_OK(ucp_listener_reject(listener, next_request()));
}

CASE(a_rejected_client_is_told_so_and_may_try_again)
{
    set_up(AF_INET);
    CHECK_STATUS(refusal(reject_next), UCS_ERR_REJECTED);
    connect_pair();
    talk(8);
    tear_down();
}

CASE(connecting_fails_where_nobody_listens)
{
    set_up(AF_INET);
    stop_listening();
    CHECK_ERROR(refusal(settle));
    tear_down();
}

CASE(a_port_has_one_listener_at_a_time)
{
    set_up(AF_INET);
    ucp_listener_params_t params = listening_at(&server);
    ucp_listener_h second;
    capture_start();
    CHECK_STATUS(ucp_listener_create(here->worker, &params, &second), UCS_ERR_BUSY);
    capture_end();
    stop_listening();
    listen_with(params);
    connect_pair();
    talk(8);
    tear_down();
}

CASE(another_worker_may_accept_and_each_client_gets_its_own_stream)
{
    set_up(AF_INET);
    struct node *servant = open_node();
    ucp_ep_h clients[CLIENTS], accepted[CLIENTS];
    struct outcome failures[2][CLIENTS];
    static const unsigned char numbers[CLIENTS] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = create(here, dialling(), &failures[0][i]);
        forget(ucp_stream_send_nbx(clients[i], &numbers[i], 1, PLAIN));
    }
    unsigned char number;
    size_t length;
    for (size_t i = 0; i < CLIENTS; i++) {
        accepted[i] = accept_on(i % 2 ? servant : there, next_request(), &failures[1][i]);
        COMPLETE(ucp_stream_recv_nbx(accepted[i], &number, 1, &length, PLAIN));
        COMPLETE(ucp_stream_send_nbx(accepted[i], &number, 1, PLAIN));
    }
    for (size_t i = 0; i < CLIENTS; i++) {
        COMPLETE(ucp_stream_recv_nbx(clients[i], &number, 1, &length, PLAIN));
        CHECK_EQ(number, i);
    }
    for (size_t i = 0; i < 2 * CLIENTS; i++) {
        abandon(i < CLIENTS ? clients[i] : accepted[i - CLIENTS]);
    }
    node_close(servant);
    tear_down();
}

CASE(the_server_gets_the_last_message_and_then_the_news_of_a_close)
{
    set_up(AF_INET);
    connect_pair();
    talk(8);
    struct message last = send_start(here->ep, 1, 100, 1);
    node_hang_up(here);
    send_finish(last);
    PROGRESS_UNTIL(server_failure.calls > 0);
    CHECK_STATUS(server_failure.status, UCS_ERR_CONNECTION_RESET);
    receive_finish(receive_start(there, 1, EXACT, 100), 1, 100, 1);
    CHECK_ERROR(finish(ucp_tag_send_nbx(there->ep, NULL, 0, 1, PLAIN)));
    tear_down();
    CHECK(client_failure.calls == 0 && server_failure.calls == 1);
}

CASE(a_killed_client_fails_its_endpoint_and_what_waits_on_it)
{
    pid_t child = forked_start();
    if (child == 0) {
        here = open_node();
        union address *told = channel_read();
        server = *told;
        here->ep = create(here, dialling(), &client_failure);
        free(channel_read());
        FAIL("the client was not killed");
    }
    set_up(AF_INET);
    channel_write(&server, sizeof(server));
    there->ep = accept_on(there, next_request(), &server_failure);
    COMPLETE(ucp_ep_flush_nbx(there->ep, PLAIN));
    ucs_status_ptr_t send = ucp_tag_send_sync_nbx(there->ep, NULL, 0, 1, PLAIN);
    capture_start();
    kill_and_reap(child);
    PROGRESS_UNTIL(server_failure.calls > 0);
    CHECK_ERROR(server_failure.status);
    CHECK_ERROR(finish(send));
    tear_down();
    capture_end();
}

static void on_accepted(ucp_ep_h ep, void *arg)
{
    ucp_ep_params_t watched = {.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLER,
                               .err_handler = {record_failure, &server_failure}};
    forget(ucp_ep_modify_nb(ep, &watched));
    *(ucp_ep_h *)arg = ep;
}

CASE(the_old_accept_handler_gets_a_finished_endpoint)
{
    set_up(AF_INET);
    stop_listening();
    listen_with((ucp_listener_params_t){.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                      UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER,
                                        .sockaddr = view(&server),
                                        .accept_handler = {on_accepted, &there->ep}});
    here->ep = create(here, dialling(), &client_failure);
    PROGRESS_UNTIL(there->ep != NULL);
    talk(100 * KIB);
    node_hang_up(here);
    PROGRESS_UNTIL(server_failure.calls > 0);
    tear_down();
}
