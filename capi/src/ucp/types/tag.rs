//! Tagged messages.

use std::ffi::c_void;

use crate::base::ucs_status_t;

/// What a receive matches on.
pub type ucp_tag_t = u64;

/// Describes a matched message.
#[doc(alias = "ucp_tag_recv_info")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_tag_recv_info_t {
    pub sender_tag: ucp_tag_t,
    pub length: usize,
}

/// Completes a tagged receive that was started by an `_nb` call.
pub type ucp_tag_recv_callback_t = Option<
    unsafe extern "C" fn(
        request: *mut c_void,
        status: ucs_status_t,
        info: *mut ucp_tag_recv_info_t,
    ),
>;

/// Completes a tagged receive.
pub type ucp_tag_recv_nbx_callback_t = Option<
    unsafe extern "C" fn(
        request: *mut c_void,
        status: ucs_status_t,
        tag_info: *const ucp_tag_recv_info_t,
        user_data: *mut c_void,
    ),
>;
