/* Passes printf arguments between clients, the library and log handlers. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef int (*handler_t)(const char *file, unsigned line, const char *function, int level,
                         const void *component, const char *format, va_list arguments);

/* `Source` in src/ucs/logging.rs. */
struct source {
    const char *file;
    unsigned line;
    const char *function;
    int level;
    const void *component;
};

void ucs_log_dispatchv(const char *file, unsigned line, const char *function, int level,
                       void *component, const char *format, va_list arguments);

void rucx_log_dispatch(const char *file, unsigned line, const char *function, int level,
                       void *component, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ucs_log_dispatchv(file, line, function, level, component, format, arguments);
    va_end(arguments);
}

static void end_line(const char *format, va_list arguments)
{
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void rucx_log_fatal_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    end_line(format, arguments);
    va_end(arguments);
}

/* Where the assertions of UCX's Java binding end. */
void rucx_fatal_error_format(const char *file, unsigned line, const char *function,
                             const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%u: %s: ", file, line, function);
    end_line(format, arguments);
    va_end(arguments);
    abort();
}

int rucx_call_log_handler(handler_t handler, const struct source *source, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int verdict = handler(source->file, source->line, source->function, source->level,
                          source->component, format, arguments);
    va_end(arguments);
    return verdict;
}
