/* The identity of this system. */
#ifndef RUCX_UCS_SYS_UID_H
#define RUCX_UCS_SYS_UID_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx symbols ucs_get_system_id

END_C_DECLS

#endif
