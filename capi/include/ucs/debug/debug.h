/* Signals. */
#ifndef RUCX_UCS_DEBUG_DEBUG_H
#define RUCX_UCS_DEBUG_DEBUG_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx symbols ucs_debug_

END_C_DECLS

#endif
