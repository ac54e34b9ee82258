/* The values that settings take, and socket addresses. */
#ifndef RUCX_UCS_CONFIG_TYPES_H
#define RUCX_UCS_CONFIG_TYPES_H

#include <ucs/sys/compiler_def.h>
#include <sys/socket.h>

BEGIN_C_DECLS

#pragma rucx types base/config

/** Declares a setting that is a list, whose elements are in the member `name`. */
#define UCS_CONFIG_ARRAY_FIELD(type, name) struct { type *name; unsigned count, truncated; }
#define UCS_CONFIG_STRING_ARRAY_FIELD(name) UCS_CONFIG_ARRAY_FIELD(char *, name)

static inline int ucs_ternary_auto_value_is_yes_or_no(ucs_ternary_auto_value_t setting)
{
    return setting == UCS_NO || setting == UCS_YES;
}

static inline int ucs_ternary_auto_value_is_yes_or_try(ucs_ternary_auto_value_t setting)
{
    return setting == UCS_TRY || setting == UCS_YES;
}

#pragma rucx symbols ucs_async_mode_

END_C_DECLS

#endif
