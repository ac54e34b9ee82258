/* Pools of objects of one size. */
#ifndef RUCX_UCS_DATASTRUCT_MPOOL_H
#define RUCX_UCS_DATASTRUCT_MPOOL_H

#include <ucs/datastruct/string_buffer.h>

BEGIN_C_DECLS

#pragma rucx types ucs/mpool

#pragma rucx symbols ucs_mpool_

END_C_DECLS

#endif
