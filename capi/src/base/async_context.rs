//! Events that are handled between calls to progress.

use std::ffi::{c_int, c_void};

use super::ucs_event_set_types_t;

/// A group of handlers.
#[doc(alias = "ucs_async_context")]
pub struct ucs_async_context_t;

/// Handles the descriptor or timer `id`.
pub type ucs_async_event_cb_t =
    Option<unsafe extern "C" fn(id: c_int, events: ucs_event_set_types_t, arg: *mut c_void)>;
