/* Bounded copies, and sizes and bytes as text. */
#ifndef RUCX_UCS_SYS_STRING_H
#define RUCX_UCS_SYS_STRING_H

#include <ucs/datastruct/string_buffer.h>
#include <string.h>

BEGIN_C_DECLS

#define UCS_NUMERIC_INF_STR "inf"
#define UCS_VALUE_AUTO_STR "auto"
#define UCS_VALUE_UNKNOWN_STR "unknown"

/** What "inf" and "auto" are stored as. */
#define UCS_MEMUNITS_INF SIZE_MAX
#define UCS_MEMUNITS_AUTO (SIZE_MAX - 1)
#define UCS_ULUNITS_INF (~0ul)
#define UCS_ULUNITS_AUTO (~1ul)
#define UCS_HEXUNITS_AUTO ((uint16_t)0xfffe)

#pragma rucx symbols ucs_str

#pragma rucx symbols ucs_memunits_

#pragma rucx symbols ucs_vsnprintf_

#pragma rucx symbols ucs_flags_str

#pragma rucx symbols ucs_mask_str

#pragma rucx symbols ucs_fill_filename_

#pragma rucx symbols ucs_expand_path

#pragma rucx symbols ucs_dirname

/** Like `snprintf`. The second also fills the rest of `buf` with zeros. */
void ucs_snprintf_safe(char *buf, size_t size, const char *fmt, ...) UCS_F_PRINTF(3, 4);
void ucs_snprintf_zero(char *buf, size_t size, const char *fmt, ...) UCS_F_PRINTF(3, 4);

/**
 * Cuts `count` tokens off `str` in place, and stores each, or null, through a `char **` argument.
 * Returns what is left, or null.
 */
char *ucs_string_split(char *str, const char *delim, int count, ...);

static inline const char *ucs_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline int ucs_string_is_empty(const char *str)
{
    return !str[0];
}

END_C_DECLS

#endif
