//! The values that settings take, and socket addresses.

use std::ffi::{c_char, c_uint};

use libc::{sockaddr, socklen_t};

c_enum! {
    /// Log levels, from the most severe to the most verbose.
    pub enum ucs_log_level_t {
        UCS_LOG_LEVEL_FATAL = 0,
        UCS_LOG_LEVEL_ERROR = 1,
        UCS_LOG_LEVEL_WARN = 2,
        UCS_LOG_LEVEL_DIAG = 3,
        UCS_LOG_LEVEL_INFO = 4,
        UCS_LOG_LEVEL_DEBUG = 5,
        UCS_LOG_LEVEL_TRACE = 6,
        UCS_LOG_LEVEL_TRACE_REQ = 7,
        UCS_LOG_LEVEL_TRACE_DATA = 8,
        UCS_LOG_LEVEL_TRACE_ASYNC = 9,
        UCS_LOG_LEVEL_TRACE_FUNC = 10,
        UCS_LOG_LEVEL_TRACE_POLL = 11,
        UCS_LOG_LEVEL_LAST = 12,
        /// Shown at every level.
        UCS_LOG_LEVEL_PRINT = 13,
    }
}

c_enum! {
    /// How events are handled between calls to progress.
    pub enum ucs_async_mode_t {
        UCS_ASYNC_MODE_SIGNAL = 0,
        UCS_ASYNC_MODE_THREAD = 1,
        UCS_ASYNC_MODE_THREAD_SPINLOCK = 1,
        UCS_ASYNC_MODE_THREAD_MUTEX = 2,
        UCS_ASYNC_MODE_POLL = 3,
        UCS_ASYNC_MODE_LAST = 4,
    }
}

c_enum! {
    /// A setting that is yes, no, try or auto.
    #[doc(alias = "ucs_ternary_auto_value")]
    pub enum ucs_ternary_auto_value_t {
        UCS_NO = 0,
        UCS_YES = 1,
        UCS_TRY = 2,
        UCS_AUTO = 3,
        UCS_TERNARY_LAST = 4,
    }
}

c_enum! {
    /// A setting that is on, off or auto.
    #[doc(alias = "ucs_on_off_auto_value")]
    pub enum ucs_on_off_auto_value_t {
        UCS_CONFIG_OFF = 0,
        UCS_CONFIG_ON = 1,
        UCS_CONFIG_AUTO = 2,
        UCS_CONFIG_ON_OFF_LAST = 3,
    }
}

c_enum! {
    /// What to do on a fatal error.
    pub enum ucs_handle_error_t {
        UCS_HANDLE_ERROR_BACKTRACE = 0,
        UCS_HANDLE_ERROR_FREEZE = 1,
        UCS_HANDLE_ERROR_DEBUG = 2,
        UCS_HANDLE_ERROR_NONE = 3,
        UCS_HANDLE_ERROR_LAST = 4,
    }
}

c_flags! {
    /// What a listing of settings shows.
    #[repr(c_uint)]
    pub enum ucs_config_print_flags_t {
        /// Names and values.
        UCS_CONFIG_PRINT_CONFIG = 1 << 0,
        /// The title.
        UCS_CONFIG_PRINT_HEADER = 1 << 1,
        /// Help texts.
        UCS_CONFIG_PRINT_DOC = 1 << 2,
        /// Settings that are normally left out.
        UCS_CONFIG_PRINT_HIDDEN = 1 << 3,
        /// Unchanged settings as comments.
        UCS_CONFIG_PRINT_COMMENT_DEFAULT = 1 << 4,
    }
}

/// A list of names.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_config_names_array_t {
    pub names: *mut *mut c_char,
    pub count: c_uint,
    pub truncated: c_uint,
}

c_enum! {
    /// Whether a list allows everything, its names, or all but its names.
    pub enum ucs_config_allow_list_mode_t {
        UCS_CONFIG_ALLOW_LIST_ALLOW_ALL = 0,
        UCS_CONFIG_ALLOW_LIST_ALLOW = 1,
        UCS_CONFIG_ALLOW_LIST_NEGATE = 2,
    }
}

/// A choice among names.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_config_allow_list_t {
    pub array: ucs_config_names_array_t,
    pub mode: ucs_config_allow_list_mode_t,
}

/// A borrowed socket address.
#[doc(alias = "ucs_sock_addr")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_sock_addr_t {
    pub addr: *const sockaddr,
    pub addrlen: socklen_t,
}

/// The log settings of one component.
#[doc(alias = "ucs_log_component_config")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_log_component_config_t {
    pub log_level: ucs_log_level_t,
    pub name: [c_char; 16],
    pub file_filter: *const c_char,
}
