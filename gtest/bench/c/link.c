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

void link_open(struct side *side, uint64_t features)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    require_ok(ucp_init(&params, NULL, &side->context), "ucp_init");
    ucp_worker_params_t defaults = {0};
    require_ok(ucp_worker_create(side->context, &defaults, &side->worker), "ucp_worker_create");

    ucp_worker_attr_t mine = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    require_ok(ucp_worker_query(side->worker, &mine), "ucp_worker_query");
    ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                            .address = sides_swap(side, mine.address, mine.address_length)};
    require_ok(ucp_ep_create(side->worker, &peer, &side->ep), "ucp_ep_create");
    ucp_worker_release_address(side->worker, mine.address);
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
