//! Non-blocking operations and their completion.

use std::ffi::{c_char, c_void};

use super::{
    ucp_am_recv_data_nbx_callback_t, ucp_datatype_t, ucp_mem_h, ucp_stream_recv_nbx_callback_t,
    ucp_tag_recv_info_t, ucp_tag_recv_nbx_callback_t,
};
use crate::base::{ucs_memory_type_t, ucs_status_t};

/// Completes a send that was started by an `_nb` call.
pub type ucp_send_callback_t =
    Option<unsafe extern "C" fn(request: *mut c_void, status: ucs_status_t)>;

/// Completes a send, a flush, a close or a remote access.
pub type ucp_send_nbx_callback_t = Option<
    unsafe extern "C" fn(request: *mut c_void, status: ucs_status_t, user_data: *mut c_void),
>;

c_flags! {
    /// The fields and options that `op_attr_mask` can name.
    #[repr(u32)]
    pub enum ucp_op_attr_t {
        UCP_OP_ATTR_FIELD_REQUEST = 1 << 0,
        UCP_OP_ATTR_FIELD_CALLBACK = 1 << 1,
        UCP_OP_ATTR_FIELD_USER_DATA = 1 << 2,
        UCP_OP_ATTR_FIELD_DATATYPE = 1 << 3,
        UCP_OP_ATTR_FIELD_FLAGS = 1 << 4,
        UCP_OP_ATTR_FIELD_REPLY_BUFFER = 1 << 5,
        UCP_OP_ATTR_FIELD_MEMORY_TYPE = 1 << 6,
        UCP_OP_ATTR_FIELD_RECV_INFO = 1 << 7,
        UCP_OP_ATTR_FIELD_MEMH = 1 << 8,
        UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = 1 << 9,
        UCP_OP_ATTR_FIELD_REMOTE = 1 << 10,
        UCP_OP_ATTR_FIELD_REMOTE_COUNT = 1 << 11,
        /// Return a request even if the operation has finished.
        UCP_OP_ATTR_FLAG_NO_IMM_CMPL = 1 << 16,
        /// Prefer a protocol that frees the buffer early.
        UCP_OP_ATTR_FLAG_FAST_CMPL = 1 << 17,
        /// Finish within the call, or return `UCS_ERR_NO_RESOURCE`.
        UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = 1 << 18,
        /// Prefer the throughput of many operations to the latency of this one.
        UCP_OP_ATTR_FLAG_MULTI_SEND = 1 << 19,
    }
}

/// A completion callback. The call decides which member is read.
#[repr(C)]
#[derive(Clone, Copy)]
pub union ucp_request_callback_t {
    pub send: ucp_send_nbx_callback_t,
    pub recv: ucp_tag_recv_nbx_callback_t,
    pub recv_stream: ucp_stream_recv_nbx_callback_t,
    pub recv_am: ucp_am_recv_data_nbx_callback_t,
}

/// Where a receive that finishes within the call describes what it got.
#[repr(C)]
#[derive(Clone, Copy)]
pub union ucp_request_recv_info_t {
    pub length: *mut usize,
    pub tag_info: *mut ucp_tag_recv_info_t,
}

c_masked! {
    /// The optional arguments of an `_nbx` call.
    pub struct ucp_request_param_t {
        pub op_attr_mask: u32,
        /// Options that belong to the particular call.
        #[mask(UCP_OP_ATTR_FIELD_FLAGS)]
        pub flags: u32,
        /// The application's own memory for the request.
        #[mask(UCP_OP_ATTR_FIELD_REQUEST)]
        pub request: *mut c_void,
        #[mask(UCP_OP_ATTR_FIELD_CALLBACK)]
        pub cb: ucp_request_callback_t,
        /// Bytes, if absent.
        #[mask(UCP_OP_ATTR_FIELD_DATATYPE)]
        pub datatype: ucp_datatype_t,
        #[mask(UCP_OP_ATTR_FIELD_USER_DATA)]
        pub user_data: *mut c_void,
        /// Where a fetching atomic puts the old value.
        #[mask(UCP_OP_ATTR_FIELD_REPLY_BUFFER)]
        pub reply_buffer: *mut c_void,
        #[mask(UCP_OP_ATTR_FIELD_MEMORY_TYPE)]
        pub memory_type: ucs_memory_type_t,
        #[mask(UCP_OP_ATTR_FIELD_RECV_INFO)]
        pub recv_info: ucp_request_recv_info_t,
        /// The buffer's registration, which saves looking for one.
        #[mask(UCP_OP_ATTR_FIELD_MEMH)]
        pub memh: ucp_mem_h,
        #[mask(UCP_OP_ATTR_FIELD_REMOTE_DATATYPE)]
        pub remote_datatype: ucp_datatype_t,
        #[mask(UCP_OP_ATTR_FIELD_REMOTE)]
        pub remote: *const c_void,
        #[mask(UCP_OP_ATTR_FIELD_REMOTE_COUNT)]
        pub remote_count: usize,
    }
}

c_flags! {
    /// The fields of `ucp_request_attr_t`.
    #[repr(u64)]
    pub enum ucp_req_attr_field {
        UCP_REQUEST_ATTR_FIELD_INFO_STRING = 1 << 0,
        UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = 1 << 1,
        UCP_REQUEST_ATTR_FIELD_STATUS = 1 << 2,
        UCP_REQUEST_ATTR_FIELD_MEM_TYPE = 1 << 3,
    }
}

c_masked! {
    /// What `ucp_request_query` reports.
    pub struct ucp_request_attr_t {
        pub field_mask: u64,
        /// The caller's buffer for a description.
        #[mask(UCP_REQUEST_ATTR_FIELD_INFO_STRING)]
        pub debug_string: *mut c_char,
        #[mask(UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE)]
        pub debug_string_size: usize,
        #[mask(UCP_REQUEST_ATTR_FIELD_STATUS)]
        pub status: ucs_status_t,
        #[mask(UCP_REQUEST_ATTR_FIELD_MEM_TYPE)]
        pub mem_type: ucs_memory_type_t,
    }
}
