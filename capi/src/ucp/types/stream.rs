//! Byte streams.

use std::ffi::{c_uint, c_void};

use super::ucp_ep_h;
use crate::base::ucs_status_t;

c_flags! {
    /// Options of a stream receive.
    #[repr(u32)]
    pub enum ucp_stream_recv_flags_t {
        /// Complete only when the buffer is full.
        UCP_STREAM_RECV_FLAG_WAITALL = 1 << 0,
    }
}

/// Completes a stream receive that was started by an `_nb` call.
pub type ucp_stream_recv_callback_t =
    Option<unsafe extern "C" fn(request: *mut c_void, status: ucs_status_t, length: usize)>;

/// Completes a stream receive.
pub type ucp_stream_recv_nbx_callback_t = Option<
    unsafe extern "C" fn(
        request: *mut c_void,
        status: ucs_status_t,
        length: usize,
        user_data: *mut c_void,
    ),
>;

/// An endpoint with bytes to read.
#[doc(alias = "ucp_stream_poll_ep")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_stream_poll_ep_t {
    pub ep: ucp_ep_h,
    pub user_data: *mut c_void,
    pub flags: c_uint,
    pub reserved: [u8; 16],
}
