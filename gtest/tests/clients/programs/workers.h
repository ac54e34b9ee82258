/* A worker for tagged messages, with a context of its own. */
#ifndef WORKERS_H
#define WORKERS_H

#include "verify.h"

#include <sched.h>
#include <ucp/api/ucp.h>

static inline ucp_worker_h open_worker(void)
{
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_context_h context;
    ucp_worker_h worker;
    REQUIRE(ucp_init(&features, NULL, &context) == UCS_OK);
    REQUIRE(ucp_worker_create(context, &params, &worker) == UCS_OK);
    return worker;
}

static inline ucp_worker_attr_t address_of(ucp_worker_h worker)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    REQUIRE(ucp_worker_query(worker, &attr) == UCS_OK);
    return attr;
}

/* Calls progress on both workers, which may be the same, until the operation ends. */
static inline ucs_status_t await(ucs_status_ptr_t request, ucp_worker_h one, ucp_worker_h other)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        if (ucp_worker_progress(one) + ucp_worker_progress(other) == 0) {
            sched_yield();
        }
    }
    ucp_request_free(request);
    return status;
}

#endif
