//! Logging for clients, and their handlers, which see the library's own messages too.
#![allow(dead_code, reason = "only C uses some of the constants")]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::fmt;

use parking_lot::Mutex;
use ucs::logging::{self, Level};

use super::global_opts::{own_component, own_level};
use super::text::{self, va_list};
use crate::base::{UCS_LOG_LEVEL_PRINT, name_table, ucs_log_component_config_t, ucs_log_level_t};
use crate::support::boundary;

c_enum! {
    /// Whether older handlers see a message too.
    pub enum ucs_log_func_rc_t {
        UCS_LOG_FUNC_RC_STOP = 0,
        UCS_LOG_FUNC_RC_CONTINUE = 1,
    }
}

/// Handles a message, given as for `vprintf`.
pub type ucs_log_func_t = Option<
    unsafe extern "C" fn(
        file: *const c_char,
        line: c_uint,
        function: *const c_char,
        level: ucs_log_level_t,
        comp_conf: *const ucs_log_component_config_t,
        message: *const c_char,
        ap: va_list,
    ) -> ucs_log_func_rc_t,
>;

/// Where a message comes from.
#[derive(Clone, Copy)]
#[repr(C)]
struct Source {
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
    level: ucs_log_level_t,
    component: *const ucs_log_component_config_t,
}

unsafe extern "C" {
    /// Only C can make the `va_list` that a handler takes.
    fn rucx_call_log_handler(
        handler: ucs_log_func_t,
        source: &Source,
        format: *const c_char,
        ...
    ) -> ucs_log_func_rc_t;
}

thread_local! {
    static INDENT: Cell<c_int> = const { Cell::new(0) };
}

/// The newest is last. The default handler lies beneath them all.
static HANDLERS: Mutex<Vec<ucs_log_func_t>> = Mutex::new(Vec::new());

pub fn level_from(level: ucs_log_level_t) -> Level {
    Level::ALL.get(level.0 as usize).copied().unwrap_or(Level::Info)
}

/// Hands one of the library's own messages to the handlers.
fn pass_to_handlers(level: Level, file: &str, line: u32, message: &dyn fmt::Display) {
    let (file, level) = (text::to_c(file), ucs_log_level_t(level as c_uint));
    let source = Source {
        file: file.as_ptr(),
        line,
        function: c"".as_ptr(),
        level,
        component: own_component(),
    };
    // SAFETY: the pointers outlive the call.
    unsafe { run_handlers(source, &message.to_string()) }
}

/// # Safety
/// The pointers of `source` are null or valid.
unsafe fn run_handlers(source: Source, message: &str) {
    // A handler may log, or change the handlers.
    let (handlers, text) = (HANDLERS.lock().clone(), text::to_c(message));
    // SAFETY: the caller's terms are the same.
    unsafe {
        let passes = |&handler| {
            rucx_call_log_handler(handler, &source, c"%s".as_ptr(), text.as_ptr())
                == UCS_LOG_FUNC_RC_CONTINUE
        };
        if handlers.iter().rev().all(passes) {
            write(source, message);
        }
    }
}

/// # Safety
/// As for [`run_handlers`].
unsafe fn write(source: Source, message: &str) {
    // SAFETY: the caller's terms are the same.
    let (file, component) = unsafe { (text::read(source.file), source.component.as_ref()) };
    let name = component.map_or("UCX".into(), |component| {
        let bytes = component.name.iter().map(|char| char.to_ne_bytes()[0]);
        String::from_iter(bytes.take_while(|&byte| byte != 0).map(char::from))
    });
    let indent = "  ".repeat(INDENT.get().clamp(0, 64) as usize);
    let message = text::join(message.lines().map(|line| format!("{indent}{line}")), "\n");
    logging::write(level_from(source.level), &name, &file, source.line, &message);
}

/// The name of each `ucs_log_level_t`. That of `UCS_LOG_LEVEL_LAST` is null.
#[unsafe(no_mangle)]
pub static mut ucs_log_level_names: [*const c_char; 14] = {
    let mut names = name_table(&[
        c"FATAL", c"ERROR", c"WARN", c"DIAG", c"INFO", c"DEBUG", c"TRACE", c"REQ", c"DATA",
        c"ASYNC", c"FUNC", c"POLL",
    ]);
    names[UCS_LOG_LEVEL_PRINT.0 as usize] = c"PRINT".as_ptr();
    names
};

export_variadic!(ucs_log_dispatch => rucx_log_dispatch);
export_variadic!(ucs_log_fatal_error => rucx_log_fatal_error);
export_variadic!(ucs_fatal_error_format => rucx_fatal_error_format);

/// Like `ucs_log_dispatch`, with a `va_list`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_log_dispatchv(
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
    level: ucs_log_level_t,
    comp_conf: *mut ucs_log_component_config_t,
    format: *const c_char,
    ap: va_list,
) {
    // First, while `errno` is still what a `%m` means.
    // SAFETY: the API's contract.
    let message = unsafe { text::format(format, ap) };
    boundary::init();
    // The macro that called may have read the level before the settings were.
    if comp_conf.cast_const() == own_component()
        && level != UCS_LOG_LEVEL_PRINT
        && level.0 > own_level().0
    {
        return;
    }
    let source = Source { file, line, function, level, component: comp_conf };
    // SAFETY: the API's contract.
    unsafe { run_handlers(source, &String::from_utf8_lossy(&message)) }
}

/// Writes a message to the log file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_log_default_handler(
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
    level: ucs_log_level_t,
    comp_conf: *const ucs_log_component_config_t,
    format: *const c_char,
    ap: va_list,
) -> ucs_log_func_rc_t {
    let source = Source { file, line, function, level, component: comp_conf };
    // SAFETY: the API's contract.
    unsafe { write(source, &String::from_utf8_lossy(&text::format(format, ap))) };
    UCS_LOG_FUNC_RC_CONTINUE
}

/// Adds a handler, which sees each message before the older ones do.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_log_push_handler(handler: ucs_log_func_t) {
    boundary::init();
    logging::intercept(pass_to_handlers);
    HANDLERS.lock().extend(handler.map(Some));
}

/// Removes the newest handler that was pushed.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_log_pop_handler() {
    HANDLERS.lock().pop();
}

/// How many handlers there are, counting the default one.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_log_num_handlers() -> c_uint {
    HANDLERS.lock().len() as c_uint + 1
}

/// Changes how far this thread's messages are indented.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_log_indent(delta: c_int) {
    INDENT.set(INDENT.get().saturating_add(delta).max(0));
}

/// How far this thread's messages are indented.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_log_get_current_indent() -> c_int {
    INDENT.get()
}

/// Flushes standard output. The log itself is never buffered.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_log_flush() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the C library keeps it valid.
    unsafe { libc::fflush(stdout) };
}

/// A size for a handler's own buffer. The library cuts no message short.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_log_get_buffer_size() -> usize {
    super::global_opts::LOG_BUFFER_SIZE
}

/// Logs the caller's stack.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_log_print_backtrace(level: ucs_log_level_t) {
    boundary::init();
    logging::deliver(
        level_from(level),
        file!(),
        line!(),
        &std::backtrace::Backtrace::force_capture(),
    );
}
