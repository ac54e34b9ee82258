/* Strings that grow on the heap, or fill a given buffer and are then cut short. */
#ifndef RUCX_UCS_DATASTRUCT_STRING_BUFFER_H
#define RUCX_UCS_DATASTRUCT_STRING_BUFFER_H

#include <ucs/type/status.h>
#include <alloca.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/uio.h>

BEGIN_C_DECLS

typedef struct {
    char *buffer;
    size_t length;
    size_t capacity : 63;
    uint8_t is_fixed : 1;
} ucs_string_buffer_t;

/** An empty string that grows, and needs `ucs_string_buffer_cleanup`. */
#define UCS_STRING_BUFFER_INITIALIZER {NULL, 0, 0, 0}

/** Each defines `name` as an empty string of bounded size. */
#define UCS_STRING_BUFFER_FIXED(name, memory, size) \
    ucs_string_buffer_t name = {(memory), 0, (size), 1}
#define UCS_STRING_BUFFER_STATIC(name, array) UCS_STRING_BUFFER_FIXED(name, array, sizeof(array))
#define UCS_STRING_BUFFER_ONSTACK(name, size) \
    UCS_STRING_BUFFER_FIXED(name, (char *)alloca(size), size)

#pragma rucx types ucs/string_buffer

#pragma rucx symbols ucs_string_buffer_

/** Appends like `printf`. */
void ucs_string_buffer_appendf(ucs_string_buffer_t *strb, const char *fmt, ...) UCS_F_PRINTF(2, 3);

#define ucs_string_buffer_for_each_token(token, strb, delimiters) \
    for ((token) = NULL; ((token) = ucs_string_buffer_next_token(strb, token, delimiters));)

#define ucs_string_buffer_append_array(strb, separator, format, array, count) \
    for (size_t rucx_at = 0; rucx_at < (count); rucx_at++) { \
        ucs_string_buffer_appendf(strb, "%s" format, rucx_at ? (separator) : "", (array)[rucx_at]); \
    }

END_C_DECLS

#endif
