/* Statistics. */
#ifndef RUCX_UCS_STATS_STATS_FWD_H
#define RUCX_UCS_STATS_STATS_FWD_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx types base/stats

END_C_DECLS

#endif
