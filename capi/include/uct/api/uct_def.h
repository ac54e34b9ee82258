/* The types and constants of the transport API. */
#ifndef RUCX_UCT_API_UCT_DEF_H
#define RUCX_UCT_API_UCT_DEF_H

#include <ucs/async/async_fwd.h>
#include <ucs/config/types.h>
#include <ucs/datastruct/callbackq.h>
#include <ucs/datastruct/linear_func.h>
#include <ucs/memory/memory_type.h>
#include <ucs/stats/stats_fwd.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/status.h>
#include <ucs/type/thread_mode.h>
#include <sys/types.h>

BEGIN_C_DECLS

#pragma rucx types uct/types

typedef union uct_device_mem_elem uct_device_mem_elem_t;

#define UCT_AM_ID_MAX UCS_BIT(UCT_AM_ID_BITS)
#define UCT_INVALID_RKEY UINTPTR_MAX
#define UCT_MEM_HANDLE_NULL NULL
#define UCT_INLINE_API static UCS_F_ALWAYS_INLINE

/** A `printf` format for a `uct_tl_resource_desc_t`, and the arguments for it. */
#define UCT_TL_RESOURCE_DESC_FMT "%s/%s"
#define UCT_TL_RESOURCE_DESC_ARG(resource) (resource)->tl_name, (resource)->dev_name

END_C_DECLS

#endif
