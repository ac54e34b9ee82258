/* The types and constants of the protocol API. */
#ifndef RUCX_UCP_API_UCP_DEF_H
#define RUCX_UCP_API_UCP_DEF_H

#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/status.h>
#include <ucs/type/thread_mode.h>

BEGIN_C_DECLS

#pragma rucx types ucp/types

/* The one typedef that does not end in `_t`. */
typedef enum ucp_req_attr_field ucp_req_attr_field;

#define UCP_RKEY_INVALID NULL

END_C_DECLS

#endif
