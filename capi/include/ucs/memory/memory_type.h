/* Where a buffer lives. */
#ifndef RUCX_UCS_MEMORY_MEMORY_TYPE_H
#define RUCX_UCS_MEMORY_MEMORY_TYPE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx types base/memory_type

/** A bit for each type that the CPU can load from and store to. */
#define UCS_MEMORY_TYPES_CPU_ACCESSIBLE \
    (UCS_BIT(UCS_MEMORY_TYPE_HOST) | UCS_BIT(UCS_MEMORY_TYPE_ZE_HOST) | \
     UCS_BIT(UCS_MEMORY_TYPE_ZE_MANAGED) | UCS_BIT(UCS_MEMORY_TYPE_ROCM_MANAGED))

#define ucs_memory_type_for_each(type) \
    for ((type) = UCS_MEMORY_TYPE_HOST; (type) != UCS_MEMORY_TYPE_LAST; \
         (type) = (ucs_memory_type_t)((type) + 1))

#pragma rucx symbols ucs_memory_type_

END_C_DECLS

#endif
