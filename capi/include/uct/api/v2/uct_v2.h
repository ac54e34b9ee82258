/* Additions to the transport API. */
#ifndef RUCX_UCT_API_V2_UCT_V2_H
#define RUCX_UCT_API_V2_UCT_V2_H

#include <uct/api/uct.h>

BEGIN_C_DECLS

#pragma rucx types uct/v2/types

#pragma rucx symbols uct_md_query_v2

#pragma rucx symbols uct_md_mem_reg_v2

#pragma rucx symbols uct_md_mem_dereg_v2

#pragma rucx symbols uct_md_mkey_pack_v2

#pragma rucx symbols uct_rkey_unpack_v2

#pragma rucx symbols uct_rkey_compare

#pragma rucx symbols uct_md_mem_query_v2

#pragma rucx symbols uct_md_mem_attach

#pragma rucx symbols uct_md_mem_elem_pack

#pragma rucx symbols uct_ep_operation_names

#pragma rucx symbols uct_iface_estimate_perf

#pragma rucx symbols uct_iface_query_v2

#pragma rucx symbols uct_iface_is_reachable_v2

#pragma rucx symbols uct_ep_is_connected

#pragma rucx symbols uct_ep_query

#pragma rucx symbols uct_ep_invalidate

#pragma rucx symbols uct_ep_put_sgl_zcopy

#pragma rucx symbols uct_ep_connect_to_ep_v2

#pragma rucx symbols uct_ep_get_device_ep

END_C_DECLS

#endif
