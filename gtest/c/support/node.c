#include "fixture.h"

enum { MAX_NODES = 64, QUIET_TURNS = 16 };

static const double QUIET_SECONDS = 0.005;

struct node *here, *there;
static struct node *nodes[MAX_NODES];
static size_t node_count;

void allow_tcp(void)
{
    char transports[256];
    const char *chosen = getenv("UCX_TLS");
    if (chosen != NULL && strstr(chosen, "tcp") == NULL) {
        snprintf(transports, sizeof(transports), "%s,tcp", chosen);
        setenv("UCX_TLS", transports, true);
    }
}

void choose_transports(const char *transports)
{
    setenv("UCX_TLS", transports, true);
    unsetenv("UCX_NET_DEVICES");
}

struct node *node_open_with(ucp_params_t params, ucp_worker_params_t worker_params)
{
    CHECK(node_count < MAX_NODES);
    struct node *node = check_alloc(sizeof(*node));
    params.field_mask |= UCP_PARAM_FIELD_FEATURES;
    CHECK_OK(ucp_init(&params, NULL, &node->context));
    CHECK_OK(ucp_worker_create(node->context, &worker_params, &node->worker));
    node->ep = NULL;
    return nodes[node_count++] = node;
}

struct node *node_open(uint64_t features)
{
    return node_open_with((ucp_params_t){.features = features}, (ucp_worker_params_t){0});
}

void node_hang_up(struct node *node)
{
    if (node->ep != NULL) {
        COMPLETE(ucp_ep_close_nbx(node->ep, PLAIN));
        node->ep = NULL;
    }
}

void node_close(struct node *node)
{
    size_t index = 0;
    while (nodes[index] != node) {
        index++;
    }
    nodes[index] = nodes[--node_count];
    nodes[node_count] = NULL;
    ucp_worker_destroy(node->worker);
    ucp_cleanup(node->context);
    free(node);
}

void nodes_disown(void)
{
    node_count = 0;
    here = there = NULL;
}

void *node_address(const struct node *node, size_t *size)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    CHECK_OK(ucp_worker_query(node->worker, &attr));
    void *copy = memcpy(check_alloc(attr.address_length), attr.address, attr.address_length);
    ucp_worker_release_address(node->worker, attr.address);
    if (size != NULL) {
        *size = attr.address_length;
    }
    return copy;
}

ucp_ep_h node_connect_with(const struct node *node, const void *address, ucp_ep_params_t params)
{
    params.field_mask |= UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = address;
    ucp_ep_h ep;
    CHECK_OK(ucp_ep_create(node->worker, &params, &ep));
    return ep;
}

ucp_ep_h node_connect(const struct node *node, const struct node *peer)
{
    void *address = node_address(peer, NULL);
    ucp_ep_h ep = node_connect_with(node, address, (ucp_ep_params_t){0});
    free(address);
    return ep;
}

void node_listen_am(const struct node *node, unsigned id, uint32_t flags,
                    ucp_am_recv_callback_t handler, void *arg)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = flags | UCP_AM_FLAG_WHOLE_MSG,
        .cb = handler,
        .arg = arg};
    CHECK_OK(ucp_worker_set_am_recv_handler(node->worker, &param));
}

bool try_to_arm(const struct node *node)
{
    ucs_status_t status = ucp_worker_arm(node->worker);
    CHECK(status == UCS_OK || status == UCS_ERR_BUSY);
    return status == UCS_OK;
}

void pair_join(struct node *first, struct node *second)
{
    here = first;
    there = second;
    here->ep = node_connect(here, there);
    if (there != here) {
        there->ep = node_connect(there, here);
    }
}

void pair_close(void)
{
    node_hang_up(here);
    node_hang_up(there);
    if (there != here) {
        node_close(there);
    }
    node_close(here);
    here = there = NULL;
}

void pair_run(uint64_t features, void (*body)(void))
{
    struct node *first = node_open(features);
    pair_join(first, node_open(features));
    body();
    pair_close();
}

void loopback_run(uint64_t features, void (*body)(void))
{
    struct node *both = node_open(features);
    pair_join(both, both);
    body();
    pair_close();
}

unsigned progress_all(void)
{
    unsigned events = 0;
    for (size_t i = 0; i < node_count; i++) {
        events += ucp_worker_progress(nodes[i]->worker);
    }
    return events;
}

struct quiet {
    double since;
    unsigned turns;
};

static bool progress_or_count(struct quiet *quiet)
{
    bool is_busy = progress_all() > 0;
    *quiet =
        is_busy ? (struct quiet){check_now(), 0} : (struct quiet){quiet->since, quiet->turns + 1};
    return is_busy;
}

/* On a busy machine time passes without a turn, so both count. */
void settle(void)
{
    struct quiet quiet = {check_now(), 0};
    POLL_UNTIL(progress_or_count(&quiet),
               quiet.turns >= QUIET_TURNS && check_now() - quiet.since > QUIET_SECONDS);
}
