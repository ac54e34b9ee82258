/* Quoting and pasting of tokens, and code that runs at load and unload. */
#ifndef RUCX_UCS_SYS_PREPROCESSOR_H
#define RUCX_UCS_SYS_PREPROCESSOR_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

/** The argument as a string, as written or once expanded. */
#define UCS_PP_QUOTE(tokens) #tokens
#define UCS_PP_MAKE_STRING(tokens) UCS_PP_QUOTE(tokens)

/** Expands both arguments, and joins them into one token. */
#define UCS_PP_TOKENPASTE(left, right) RUCX_PASTE(left, right)
#define RUCX_PASTE(left, right) left##right

#define UCS_PP_UNIQUE_ID __COUNTER__
#define UCS_PP_APPEND_UNIQUE_ID(name) UCS_PP_TOKENPASTE(name, UCS_PP_UNIQUE_ID)

/** Each is followed by a function body. */
#define UCS_STATIC_INIT static void UCS_F_CTOR UCS_PP_APPEND_UNIQUE_ID(rucx_at_load_)(void)
#define UCS_STATIC_CLEANUP static void UCS_F_DTOR UCS_PP_APPEND_UNIQUE_ID(rucx_at_unload_)(void)

END_C_DECLS

#endif
