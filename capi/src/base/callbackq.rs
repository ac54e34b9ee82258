//! The queue that the inline `uct_worker_progress` walks.

use std::ffi::{c_int, c_uint, c_void};

/// How many callbacks fit before the terminator.
pub const UCS_CALLBACKQ_FAST_COUNT: usize = 7;

/// The id of no callback.
pub const UCS_CALLBACKQ_ID_NULL: c_int = -1;

c_flags! {
    /// How a progress callback is scheduled.
    #[repr(c_uint)]
    pub enum ucs_callbackq_flags {
        /// It expects to stay for long.
        UCS_CALLBACKQ_FLAG_FAST = 1 << 0,
        /// It runs once.
        UCS_CALLBACKQ_FLAG_ONESHOT = 1 << 1,
    }
}

/// The library's part of a queue.
#[doc(alias = "ucs_callbackq_priv")]
pub struct ucs_callbackq_priv_t;

/// Groups one-shot callbacks.
pub type ucs_callbackq_key_t = *mut c_void;

/// Makes progress, and returns how many events it handled.
pub type ucs_callback_t = Option<unsafe extern "C" fn(arg: *mut c_void) -> c_uint>;

/// Returns nonzero to select `elem`.
pub type ucs_callbackq_predicate_t =
    Option<unsafe extern "C" fn(elem: *const ucs_callbackq_elem_t, arg: *mut c_void) -> c_int>;

/// A callback and its argument.
#[doc(alias = "ucs_callbackq_elem")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_callbackq_elem_t {
    pub cb: ucs_callback_t,
    pub arg: *mut c_void,
}

/// Callbacks that are called in turn.
#[doc(alias = "ucs_callbackq")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_callbackq_t {
    /// Ends at the first null callback. Programs built for API level 1.13 step by 24 bytes, not 16,
    /// so both kinds agree only while just the first element is used and the rest are zero.
    pub fast_elems: [ucs_callbackq_elem_t; 8],
    pub r#priv: *mut ucs_callbackq_priv_t,
}
