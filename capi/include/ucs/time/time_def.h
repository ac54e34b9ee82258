/* Time. */
#ifndef RUCX_UCS_TIME_TIME_DEF_H
#define RUCX_UCS_TIME_TIME_DEF_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx types base/time

END_C_DECLS

#endif
