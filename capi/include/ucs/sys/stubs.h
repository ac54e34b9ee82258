/* Functions that only give an answer, for slots in tables of callbacks. */
#ifndef RUCX_UCS_SYS_STUBS_H
#define RUCX_UCS_SYS_STUBS_H

#include <ucs/type/status.h>
#include <sys/types.h>

BEGIN_C_DECLS

#pragma rucx symbols ucs_empty_

END_C_DECLS

#endif
