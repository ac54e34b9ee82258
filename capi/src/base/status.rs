//! Status codes. `include/ucs/type/status.h` spells them for C, as a one-byte enum.

use std::ffi::{c_char, c_void};

/// The outcome of a call.
pub use ucs::Status as ucs_status_t;

/// Null for success, a request for an operation in progress, or a negative status.
pub type ucs_status_ptr_t = *mut c_void;

/// Describes a status in a few words. The string is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_status_string(status: ucs_status_t) -> *const c_char {
    status.as_c_str().as_ptr()
}
