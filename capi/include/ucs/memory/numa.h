/* NUMA nodes. */
#ifndef RUCX_UCS_MEMORY_NUMA_H
#define RUCX_UCS_MEMORY_NUMA_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx types base/numa

END_C_DECLS

#endif
