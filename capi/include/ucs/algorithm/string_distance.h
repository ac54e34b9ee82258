/* How alike two strings are. */
#ifndef RUCX_UCS_ALGORITHM_STRING_DISTANCE_H
#define RUCX_UCS_ALGORITHM_STRING_DISTANCE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx symbols ucs_string_distance

END_C_DECLS

#endif
