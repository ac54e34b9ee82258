/* The protocol API: tagged and active messages, streams, remote memory access and atomics. */
#ifndef RUCX_UCP_API_UCP_H
#define RUCX_UCP_API_UCP_H

#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_version.h>
#include <stdio.h>
#include <sys/types.h>

BEGIN_C_DECLS

/** The datatype of an array whose elements have `size` bytes each. */
#define ucp_dt_make_contig(size) \
    (UCP_DATATYPE_CONTIG | (ucp_datatype_t)(size) << UCP_DATATYPE_SHIFT)
/** The datatype of an array of `ucp_dt_iov_t`. */
#define ucp_dt_make_iov() ((ucp_datatype_t)UCP_DATATYPE_IOV)
/** The datatype of a `ucp_dt_local_sgl_t` or a `ucp_dt_remote_sgl_t`. */
#define ucp_dt_make_sgl() ((ucp_datatype_t)UCP_DATATYPE_SGL)

#pragma rucx symbols ucp_

/** Creates a context at the API level of this header. With no `config`, the environment is read. */
static inline ucs_status_t
ucp_init(const ucp_params_t *params, const ucp_config_t *config, ucp_context_h *context_p)
{
    return ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context_p);
}

END_C_DECLS

#endif
