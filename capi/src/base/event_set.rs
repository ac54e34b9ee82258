//! Readiness of file descriptors.

use std::ffi::c_void;

/// A set of watched descriptors.
#[doc(alias = "ucs_sys_event_set")]
pub struct ucs_sys_event_set_t;

c_flags! {
    /// What to watch a descriptor for.
    #[repr(u8)]
    pub enum ucs_event_set_type_t {
        UCS_EVENT_SET_EVREAD = 1 << 0,
        UCS_EVENT_SET_EVWRITE = 1 << 1,
        UCS_EVENT_SET_EVERR = 1 << 2,
        UCS_EVENT_SET_EDGE_TRIGGERED = 1 << 3,
    }
}

/// Any of `ucs_event_set_type_t`.
pub type ucs_event_set_types_t = u8;

/// Called for each ready descriptor.
pub type ucs_event_set_handler_t = Option<
    unsafe extern "C" fn(
        callback_data: *mut c_void,
        events: ucs_event_set_types_t,
        arg: *mut c_void,
    ),
>;
