/* The UCP endpoint between the two processes. */
#include "bench.h"

#include <dlfcn.h>

enum { MAX_LANES = 16 };

void require_ok(ucs_status_t status, const char *call)
{
    if (status != UCS_OK) {
        die("%s: %s", call, ucs_status_string(status));
    }
}

ucp_context_h link_context(uint64_t features)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    ucp_context_h context;
    require_ok(ucp_init(&params, NULL, &context), "ucp_init");
    return context;
}

ucp_worker_h link_worker(ucp_context_h context, ucs_thread_mode_t mode)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = mode};
    ucp_worker_h worker;
    require_ok(ucp_worker_create(context, &params, &worker), "ucp_worker_create");
    return worker;
}

size_t link_address(ucp_worker_h worker, char address[MAX_PARCEL])
{
    ucp_worker_attr_t own = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    require_ok(ucp_worker_query(worker, &own), "ucp_worker_query");
    if (own.address_length > MAX_PARCEL) {
        die("an address of %zu bytes is over the limit of %d", own.address_length, MAX_PARCEL);
    }
    memcpy(address, own.address, own.address_length);
    ucp_worker_release_address(worker, own.address);
    return own.address_length;
}

ucp_ep_h link_endpoint(ucp_worker_h worker, const void *address)
{
    ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    ucp_ep_h ep;
    require_ok(ucp_ep_create(worker, &peer, &ep), "ucp_ep_create");
    return ep;
}

void link_connect(struct side *side)
{
    static char address[MAX_PARCEL];
    size_t length = link_address(side->worker, address);
    side->ep = link_endpoint(side->worker, sides_swap(side, address, length));
}

void link_open(struct side *side, uint64_t features)
{
    side->context = link_context(features);
    side->worker = link_worker(side->context, UCS_THREAD_MODE_SINGLE);
    link_connect(side);
}

void link_close(struct side *side)
{
    await(side, ucp_ep_close_nbx(side->ep, &PLAIN));
    sides_meet(side);
    ucp_worker_destroy(side->worker);
    ucp_cleanup(side->context);
}

const char *link_transports(const struct side *side)
{
    static char names[512];
    names[0] = '\0';
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
    /* An older library ignores the field, and leaves the entries empty. */
    ucp_transport_entry_t lanes[MAX_LANES] = {0};
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {lanes, MAX_LANES, sizeof(lanes[0])}};
    require_ok(ucp_ep_query(side->ep, &attr), "ucp_ep_query");
    for (unsigned i = 0; i < attr.transports.num_entries && lanes[i].transport_name != NULL; i++) {
        char name[96];
        snprintf(name, sizeof(name), "%s/%s", lanes[i].transport_name, lanes[i].device_name);
        if (strstr(names, name) == NULL) {
            size_t used = strlen(names);
            snprintf(names + used, sizeof(names) - used, "%s%s", used > 0 ? "," : "", name);
        }
    }
#else
    (void)side;
#endif
    return names[0] != '\0' ? names : "unknown";
}

/* The file that our calls are bound to. */
const char *link_library(void)
{
    Dl_info found;
    return dladdr(dlsym(RTLD_DEFAULT, "ucp_worker_progress"), &found) ? found.dli_fname : "unknown";
}
