/* The variadic string functions. */
#include <stdarg.h>
#include <string.h>

void ucs_vsnprintf_safe(char *buffer, size_t size, const char *format, va_list arguments);
void ucs_string_buffer_vappendf(void *string, const char *format, va_list arguments);

void rucx_snprintf_safe(char *buffer, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ucs_vsnprintf_safe(buffer, size, format, arguments);
    va_end(arguments);
}

void rucx_snprintf_zero(char *buffer, size_t size, const char *format, ...)
{
    if (buffer != NULL) {
        memset(buffer, 0, size);
    }
    va_list arguments;
    va_start(arguments, format);
    ucs_vsnprintf_safe(buffer, size, format, arguments);
    va_end(arguments);
}

void rucx_string_buffer_appendf(void *string, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ucs_string_buffer_vappendf(string, format, arguments);
    va_end(arguments);
}

char *rucx_string_split(char *rest, const char *delimiters, int count, ...)
{
    va_list places;
    va_start(places, count);
    while (count-- > 0) {
        *va_arg(places, char **) = strsep(&rest, delimiters);
    }
    va_end(places);
    return rest;
}
