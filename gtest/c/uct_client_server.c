/* Connection managers and listeners. UCX calls back from another thread, hence the atomics. */
#include "check.h"

#include <arpa/inet.h>
#include <uct/api/uct.h>

static ucs_async_context_t *async;
static uct_worker_h worker;
static uct_cm_h cm;
static uct_listener_h listener;
static struct sockaddr_in address;
static _Atomic(uct_conn_request_h) request;
static _Atomic bool rejects;
/* RUCX_TEST_DEVICE and RUCX_TEST_ADDRESS name an RDMA device, for rdmacm. */
static const char *manager = "tcp", *device = "lo", *host = "127.0.0.1";

struct end {
    uct_ep_h ep;
    _Atomic bool is_resolved, is_answered, is_left;
    _Atomic int answer;
};

static void check_data(const uct_cm_remote_data_t *remote, const char *text)
{
    CHECK_EQ(remote->conn_priv_data_length, strlen(text));
    CHECK(memcmp(remote->conn_priv_data, text, strlen(text)) == 0);
}

static void on_request(uct_listener_h from, void *arg,
                       const uct_cm_listener_conn_request_args_t *args)
{
    CHECK(arg == &address && strcmp(args->dev_name, device) == 0);
    CHECK_EQ(args->client_address.addr->sa_family, AF_INET);
    check_data(args->remote_data, "knock");
    if (rejects) {
        CHECK_OK(uct_listener_reject(from, args->conn_request));
    } else {
        request = args->conn_request;
    }
}

static void note_answer(struct end *end, ucs_status_t status)
{
    end->answer = status;
    end->is_answered = true;
}

static ucs_status_t on_resolve(void *end, const uct_cm_ep_resolve_args_t *args)
{
    if (args->status != UCS_OK) {
        note_answer(end, args->status);
        return UCS_OK;
    }
    CHECK(strcmp(args->dev_name, device) == 0);
    ((struct end *)end)->is_resolved = true;
    return UCS_OK;
}

static ssize_t pack_knock(void *end UNUSED, const uct_cm_ep_priv_data_pack_args_t *args, void *into)
{
    CHECK(strcmp(args->dev_name, device) == 0);
    memcpy(into, "knock", 5);
    return 5;
}

static void on_answer(uct_ep_h ep UNUSED, void *end, const uct_cm_ep_client_connect_args_t *args)
{
    if (args->status == UCS_OK) {
        check_data(args->remote_data, "come in");
    }
    note_answer(end, args->status);
}

static void on_notify(uct_ep_h ep UNUSED, void *end,
                      const uct_cm_ep_server_conn_notify_args_t *args)
{
    note_answer(end, args->status);
}

static void on_disconnect(uct_ep_h ep UNUSED, void *end)
{
    ((struct end *)end)->is_left = true;
}

static ucs_status_t listen_at_address(uct_listener_h *made)
{
    uct_listener_params_t params = {
        .field_mask = UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB | UCT_LISTENER_PARAM_FIELD_USER_DATA,
        .conn_request_cb = on_request,
        .user_data = &address,
    };
    return uct_listener_create(cm, (struct sockaddr *)&address, sizeof address, &params, made);
}

static void start(void)
{
    uct_component_h *components;
    unsigned count;
    if (getenv("RUCX_TEST_DEVICE") != NULL) {
        manager = "rdmacm", device = getenv("RUCX_TEST_DEVICE"), host = getenv("RUCX_TEST_ADDRESS");
    }
    CHECK_OK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD, &async));
    CHECK_OK(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
    CHECK_OK(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; i++) {
        uct_cm_config_t *config;
        uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME |
                                                   UCT_COMPONENT_ATTR_FIELD_FLAGS};
        CHECK_OK(uct_component_query(components[i], &attr));
        if (strcmp(attr.name, manager) == 0) {
            CHECK(attr.flags & UCT_COMPONENT_FLAG_CM);
            CHECK_OK(uct_cm_config_read(components[i], NULL, NULL, &config));
            CHECK_OK(uct_cm_open(components[i], worker, config, &cm));
            uct_config_release(config);
        }
    }
    uct_release_component_list(components);
    uct_cm_attr_t limits = {.field_mask = UCT_CM_ATTR_FIELD_MAX_CONN_PRIV};
    CHECK_OK(uct_cm_query(cm, &limits));
    CHECK(limits.max_conn_priv >= 1024);

    uct_listener_attr_t bound = {.field_mask = UCT_LISTENER_ATTR_FIELD_SOCKADDR};
    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {inet_addr(host)}};
    CHECK_OK(listen_at_address(&listener));
    CHECK_OK(uct_listener_query(listener, &bound));
    memcpy(&address, &bound.sockaddr, sizeof address);
    CHECK(address.sin_port != 0);
}

static void stop(void)
{
    if (listener != NULL) {
        uct_listener_destroy(listener);
    }
    uct_cm_close(cm);
    uct_worker_destroy(worker);
    ucs_async_context_destroy(async);
}

static void open_end(struct end *end, uint64_t fields)
{
    ucs_sock_addr_t server = {(struct sockaddr *)&address, sizeof address};
    uct_ep_params_t params = {
        .field_mask = fields | UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_USER_DATA |
                      UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS |
                      UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB,
        .cm = cm,
        .user_data = end,
        .sockaddr = &server,
        .sockaddr_cb_flags = UCT_CB_FLAG_ASYNC,
        .sockaddr_pack_cb = pack_knock,
        .cm_resolve_cb = on_resolve,
        .sockaddr_cb_client = on_answer,
        .sockaddr_cb_server = on_notify,
        .disconnect_cb = on_disconnect,
        .conn_request = request,
        .private_data = "come in",
        .private_data_length = 7,
    };
    CHECK_OK(uct_ep_create(&params, &end->ep));
}

enum {
    CLIENT = UCT_EP_PARAM_FIELD_SOCKADDR | UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT,
    SERVER = UCT_EP_PARAM_FIELD_CONN_REQUEST | UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER |
             UCT_EP_PARAM_FIELD_PRIV_DATA | UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH,
};

#define AWAIT(condition) POLL_UNTIL(uct_worker_progress(worker), condition)

static void knock(struct end *client)
{
    uct_ep_connect_params_t params = {UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA |
                                          UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA_LENGTH,
                                      "knock", 5};
    open_end(client, CLIENT | UCT_EP_PARAM_FIELD_CM_RESOLVE_CB);
    AWAIT(client->is_resolved || client->is_answered);
    if (client->is_resolved) {
        CHECK_OK(uct_ep_connect(client->ep, &params));
    }
}

CASE(a_client_connects_notifies_and_disconnects)
{
    struct end client = {0}, server = {0};
    start();
    knock(&client);
    AWAIT(request != NULL);
    CHECK_STATUS(uct_ep_disconnect(client.ep, 0), UCS_ERR_BUSY);
    open_end(&server, SERVER);
    AWAIT(client.is_answered);
    CHECK_OK(client.answer);
    CHECK_OK(uct_cm_client_ep_conn_notify(client.ep));
    AWAIT(server.is_answered);
    CHECK_OK(server.answer);

    CHECK_OK(uct_ep_disconnect(client.ep, 0));
    CHECK_STATUS(uct_ep_disconnect(client.ep, 0), UCS_INPROGRESS);
    AWAIT(server.is_left);
    CHECK_OK(uct_ep_disconnect(server.ep, 0));
    AWAIT(client.is_left);
    check_expect_log("duplicate call");
    CHECK_STATUS(uct_ep_disconnect(client.ep, 0), UCS_ERR_NOT_CONNECTED);
    uct_ep_destroy(client.ep);
    uct_ep_destroy(server.ep);
    stop();
}

CASE(a_client_learns_why_it_was_not_accepted)
{
    struct end rejected = {0}, unheard = {0};
    uct_listener_h second;
    start();
    check_expect_log("in use");
    CHECK_STATUS(listen_at_address(&second), UCS_ERR_BUSY);

    rejects = true;
    knock(&rejected);
    AWAIT(rejected.is_answered);
    CHECK_STATUS(rejected.answer, UCS_ERR_REJECTED);
    uct_ep_destroy(rejected.ep);

    uct_listener_destroy(listener);
    listener = NULL;
    knock(&unheard);
    AWAIT(unheard.is_answered);
    CHECK_STATUS(unheard.answer, UCS_ERR_NOT_CONNECTED);
    uct_ep_destroy(unheard.ep);
    stop();
}

CASE(a_server_hears_of_a_client_that_leaves_before_it_notifies)
{
    struct end client = {0}, server = {0};
    start();
    open_end(&client, CLIENT | UCT_EP_PARAM_FIELD_SOCKADDR_PACK_CB);
    AWAIT(request != NULL);
    open_end(&server, SERVER);
    AWAIT(client.is_answered);
    uct_ep_destroy(client.ep);
    AWAIT(server.is_answered);
    CHECK_STATUS(server.answer, UCS_ERR_CONNECTION_RESET);
    uct_ep_destroy(server.ep);
    stop();
}
