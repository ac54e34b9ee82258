/* Memory events: callbacks on changes to the address space. */
#ifndef RUCX_UCM_API_UCM_H
#define RUCX_UCM_API_UCM_H

#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/status.h>
#include <stdio.h>
#include <sys/types.h>

BEGIN_C_DECLS

#pragma rucx types base/memory_event

#pragma rucx symbols ucm_

/** `mremap`, with its events. With `MREMAP_FIXED`, the new address follows `flags`. */
void *ucm_mremap(void *old_address, size_t old_size, size_t new_size, int flags, ...);

END_C_DECLS

#endif
