/* Process-wide settings. */
#ifndef RUCX_UCS_CONFIG_GLOBAL_OPTS_H
#define RUCX_UCS_CONFIG_GLOBAL_OPTS_H

#include <ucs/config/types.h>
#include <ucs/stats/stats_fwd.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/status.h>
#include <stdio.h>

BEGIN_C_DECLS

/** Settings of one kind of CPU, which have no effect. */
typedef struct ucs_arch_global_opts {
#ifdef __x86_64__
    size_t builtin_memcpy_min, builtin_memcpy_max, nt_buffer_transfer_min, nt_dest_threshold;
#else
    char dummy;
#endif
} ucs_arch_global_opts_t;

#pragma rucx types ucs/global_opts

#pragma rucx symbols ucs_global_opts

END_C_DECLS

#endif
