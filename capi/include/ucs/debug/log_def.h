/* Logging, and handlers of log messages. */
#ifndef RUCX_UCS_DEBUG_LOG_DEF_H
#define RUCX_UCS_DEBUG_LOG_DEF_H

#include <ucs/config/global_opts.h>
#include <stdarg.h>

BEGIN_C_DECLS

#pragma rucx types ucs/logging

#pragma rucx symbols ucs_log_

/** Hands a message to the handlers. The macros below call it for the levels in force. */
void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                      ucs_log_component_config_t *comp_conf, const char *format, ...)
    UCS_F_PRINTF(6, 7);

/** Writes a line to standard error, past the handlers. */
void ucs_log_fatal_error(const char *format, ...) UCS_F_PRINTF(1, 2);

/** Messages more verbose than this are compiled out. */
#ifndef UCS_MAX_LOG_LEVEL
#define UCS_MAX_LOG_LEVEL UCS_LOG_LEVEL_LAST
#endif

#define ucs_log_component_is_enabled(level, component) \
    ucs_unlikely((int)(level) <= (int)UCS_MAX_LOG_LEVEL && \
                 (int)(level) <= (int)((const ucs_log_component_config_t *)(component))->log_level)
#define ucs_log_is_enabled(level) \
    ucs_log_component_is_enabled(level, &ucs_global_opts.log_component)

#define ucs_log_component(level, component, ...) \
    (ucs_log_component_is_enabled(level, component) \
         ? ucs_log_dispatch(__FILE__, __LINE__, __func__, (ucs_log_level_t)(level), component, \
                            __VA_ARGS__) \
         : (void)0)
#define ucs_log(level, ...) ucs_log_component(level, &ucs_global_opts.log_component, __VA_ARGS__)

#define ucs_error(...) ucs_log(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)
#define ucs_warn(...) ucs_log(UCS_LOG_LEVEL_WARN, __VA_ARGS__)
#define ucs_diag(...) ucs_log(UCS_LOG_LEVEL_DIAG, __VA_ARGS__)
#define ucs_info(...) ucs_log(UCS_LOG_LEVEL_INFO, __VA_ARGS__)
#define ucs_debug(...) ucs_log(UCS_LOG_LEVEL_DEBUG, __VA_ARGS__)
#define ucs_trace(...) ucs_log(UCS_LOG_LEVEL_TRACE, __VA_ARGS__)
#define ucs_trace_req(...) ucs_log(UCS_LOG_LEVEL_TRACE_REQ, __VA_ARGS__)
#define ucs_trace_data(...) ucs_log(UCS_LOG_LEVEL_TRACE_DATA, __VA_ARGS__)
#define ucs_trace_async(...) ucs_log(UCS_LOG_LEVEL_TRACE_ASYNC, __VA_ARGS__)
#define ucs_trace_poll(...) ucs_log(UCS_LOG_LEVEL_TRACE_POLL, __VA_ARGS__)
#define ucs_trace_func(format, ...) \
    ucs_log(UCS_LOG_LEVEL_TRACE_FUNC, "%s(" format ")", __func__, ##__VA_ARGS__)

#define ucs_log_indent_level(level, delta) ucs_log_indent(ucs_log_is_enabled(level) ? (delta) : 0)

END_C_DECLS

#endif
