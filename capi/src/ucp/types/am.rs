//! Active messages.

use std::ffi::{c_uint, c_void};

use super::ucp_ep_h;
use crate::base::ucs_status_t;

c_flags! {
    /// Options of a handler.
    #[repr(u32)]
    pub enum ucp_am_cb_flags {
        /// It gets each message in one piece.
        UCP_AM_FLAG_WHOLE_MSG = 1 << 0,
        /// It may keep the data of every eager message.
        UCP_AM_FLAG_PERSISTENT_DATA = 1 << 1,
    }
}

c_flags! {
    /// Options of a send.
    #[repr(u32)]
    pub enum ucp_send_am_flags {
        /// The handler gets an endpoint back to the sender.
        UCP_AM_SEND_FLAG_REPLY = 1 << 0,
        /// Send the data with the header.
        UCP_AM_SEND_FLAG_EAGER = 1 << 1,
        /// Send the data when the receiver asks for it.
        UCP_AM_SEND_FLAG_RNDV = 1 << 2,
        /// The header's memory is free when the call returns.
        UCP_AM_SEND_FLAG_COPY_HEADER = 1 << 3,
        UCP_AM_SEND_REPLY = UCP_AM_SEND_FLAG_REPLY,
    }
}

c_flags! {
    /// What a `ucp_am_callback_t` is told.
    #[repr(c_uint)]
    pub enum ucp_cb_param_flags {
        /// It may keep the data, by returning `UCS_INPROGRESS`.
        UCP_CB_PARAM_FLAG_DATA = 1 << 0,
    }
}

c_flags! {
    /// What a `ucp_am_recv_callback_t` is told.
    #[repr(u64)]
    pub enum ucp_am_recv_attr_t {
        UCP_AM_RECV_ATTR_FIELD_REPLY_EP = 1 << 0,
        /// It may keep the data, by returning `UCS_INPROGRESS`.
        UCP_AM_RECV_ATTR_FLAG_DATA = 1 << 16,
        /// `data` only stands for the data, which `ucp_am_recv_data_nbx` fetches.
        UCP_AM_RECV_ATTR_FLAG_RNDV = 1 << 17,
    }
}

/// Describes a message to its handler.
#[doc(alias = "ucp_am_recv_param")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_am_recv_param_t {
    /// Any of `ucp_am_recv_attr_t`.
    pub recv_attr: u64,
    pub reply_ep: ucp_ep_h,
}

/// Handles a message from `ucp_am_send_nb`.
pub type ucp_am_callback_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        data: *mut c_void,
        length: usize,
        reply_ep: ucp_ep_h,
        flags: c_uint,
    ) -> ucs_status_t,
>;

/// Handles a message from `ucp_am_send_nbx`. The header is valid only during the call.
pub type ucp_am_recv_callback_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        header: *const c_void,
        header_length: usize,
        data: *mut c_void,
        length: usize,
        param: *const ucp_am_recv_param_t,
    ) -> ucs_status_t,
>;

/// Completes `ucp_am_recv_data_nbx`.
pub type ucp_am_recv_data_nbx_callback_t = Option<
    unsafe extern "C" fn(
        request: *mut c_void,
        status: ucs_status_t,
        length: usize,
        user_data: *mut c_void,
    ),
>;

c_flags! {
    /// The fields of `ucp_am_handler_param_t`.
    #[repr(u64)]
    pub enum ucp_am_handler_param_field {
        UCP_AM_HANDLER_PARAM_FIELD_ID = 1 << 0,
        UCP_AM_HANDLER_PARAM_FIELD_FLAGS = 1 << 1,
        UCP_AM_HANDLER_PARAM_FIELD_CB = 1 << 2,
        UCP_AM_HANDLER_PARAM_FIELD_ARG = 1 << 3,
    }
}

c_masked! {
    /// What `ucp_worker_set_am_recv_handler` needs.
    #[doc(alias = "ucp_am_handler_param")]
    pub struct ucp_am_handler_param_t {
        pub field_mask: u64,
        #[mask(UCP_AM_HANDLER_PARAM_FIELD_ID)]
        pub id: c_uint,
        /// Any of `ucp_am_cb_flags`.
        #[mask(UCP_AM_HANDLER_PARAM_FIELD_FLAGS)]
        pub flags: u32,
        /// Null removes the handler.
        #[mask(UCP_AM_HANDLER_PARAM_FIELD_CB)]
        pub cb: ucp_am_recv_callback_t,
        #[mask(UCP_AM_HANDLER_PARAM_FIELD_ARG)]
        pub arg: *mut c_void,
    }
}
