/* A cache of memory registrations. */
#ifndef RUCX_UCS_MEMORY_RCACHE_H
#define RUCX_UCS_MEMORY_RCACHE_H

#include <ucs/config/parser.h>
#include <ucs/datastruct/mpool.h>
#include <ucs/datastruct/pgtable.h>
#include <ucs/stats/stats_fwd.h>
#include <ucs/time/time_def.h>
#include <sys/mman.h>

BEGIN_C_DECLS

#define UCS_RCACHE_MIN_ALIGNMENT UCS_PGT_ADDR_ALIGN

#pragma rucx types ucs/rcache

#pragma rucx symbols ucs_rcache_

#pragma rucx symbols ucs_config_rcache_

END_C_DECLS

#endif
