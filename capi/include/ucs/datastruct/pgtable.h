/* Finds the region that holds an address. */
#ifndef RUCX_UCS_DATASTRUCT_PGTABLE_H
#define RUCX_UCS_DATASTRUCT_PGTABLE_H

#include <ucs/config/types.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

#define UCS_PGT_ADDR_SHIFT 4
#define UCS_PGT_ADDR_MAX (~0ul)
#define UCS_PGT_ENTRY_MIN_ALIGN 4ul

/** For `printf`. */
#define UCS_PGT_REGION_FMT "%p [0x%lx..0x%lx]"
#define UCS_PGT_REGION_ARG(region) (region), (region)->start, (region)->end

#pragma rucx types ucs/pgtable

#pragma rucx symbols ucs_pgtable_

static inline unsigned ucs_pgtable_num_regions(const ucs_pgtable_t *table)
{
    return table->num_regions;
}

END_C_DECLS

#endif
