//! Creating, querying and closing an endpoint.

use std::ffi::{c_char, c_uint, c_void};

use libc::sockaddr_storage;

use super::{UCP_ENTITY_NAME_MAX, ucp_address_t, ucp_conn_request_h, ucp_ep_h};
use crate::base::{ucs_sock_addr_t, ucs_status_t};

c_enum! {
    /// What an endpoint promises when its peer or a path fails.
    pub enum ucp_err_handling_mode_t {
        /// Nothing.
        UCP_ERR_HANDLING_MODE_NONE = 0,
        /// Every request completes, with an error if need be.
        UCP_ERR_HANDLING_MODE_PEER = 1,
        /// Traffic moves to another path while one is left.
        UCP_ERR_HANDLING_MODE_FAILOVER = 2,
    }
}

/// Learns that `ep` has failed. Closing it is all that is left to do.
pub type ucp_err_handler_cb_t =
    Option<unsafe extern "C" fn(arg: *mut c_void, ep: ucp_ep_h, status: ucs_status_t)>;

/// An error callback and its argument.
#[doc(alias = "ucp_err_handler")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_err_handler_t {
    pub cb: ucp_err_handler_cb_t,
    pub arg: *mut c_void,
}

c_flags! {
    /// Options of an endpoint.
    #[repr(c_uint)]
    pub enum ucp_ep_params_flags_field {
        /// Connect to the listener at `sockaddr`.
        UCP_EP_PARAMS_FLAGS_CLIENT_SERVER = 1 << 0,
        /// Given the worker's own address, pair with a second such endpoint, not with itself.
        UCP_EP_PARAMS_FLAGS_NO_LOOPBACK = 1 << 1,
        /// Show the worker's `client_id` to the server.
        UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = 1 << 2,
    }
}

c_flags! {
    /// The fields of `ucp_ep_params_t`.
    #[repr(u64)]
    pub enum ucp_ep_params_field {
        UCP_EP_PARAM_FIELD_REMOTE_ADDRESS = 1 << 0,
        UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = 1 << 1,
        UCP_EP_PARAM_FIELD_ERR_HANDLER = 1 << 2,
        UCP_EP_PARAM_FIELD_USER_DATA = 1 << 3,
        UCP_EP_PARAM_FIELD_SOCK_ADDR = 1 << 4,
        UCP_EP_PARAM_FIELD_FLAGS = 1 << 5,
        UCP_EP_PARAM_FIELD_CONN_REQUEST = 1 << 6,
        UCP_EP_PARAM_FIELD_NAME = 1 << 7,
        UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR = 1 << 8,
    }
}

c_masked! {
    /// What `ucp_ep_create` needs. One of `address`, `sockaddr` and `conn_request` names the peer.
    #[doc(alias = "ucp_ep_params")]
    pub struct ucp_ep_params_t {
        pub field_mask: u64,
        #[mask(UCP_EP_PARAM_FIELD_REMOTE_ADDRESS)]
        pub address: *const ucp_address_t,
        #[mask(UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE)]
        pub err_mode: ucp_err_handling_mode_t,
        #[mask(UCP_EP_PARAM_FIELD_ERR_HANDLER)]
        pub err_handler: ucp_err_handler_t,
        #[mask(UCP_EP_PARAM_FIELD_USER_DATA)]
        pub user_data: *mut c_void,
        /// Any of `ucp_ep_params_flags_field`.
        #[mask(UCP_EP_PARAM_FIELD_FLAGS)]
        pub flags: c_uint,
        #[mask(UCP_EP_PARAM_FIELD_SOCK_ADDR)]
        pub sockaddr: ucs_sock_addr_t,
        #[mask(UCP_EP_PARAM_FIELD_CONN_REQUEST)]
        pub conn_request: ucp_conn_request_h,
        #[mask(UCP_EP_PARAM_FIELD_NAME)]
        pub name: *const c_char,
        /// Where a client connects from.
        #[mask(UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR)]
        pub local_sockaddr: ucs_sock_addr_t,
    }
}

c_flags! {
    /// Options of `ucp_ep_close_nbx`.
    #[repr(u32)]
    pub enum ucp_ep_close_flags_t {
        /// Cancel what is outstanding, without waiting for the peer.
        UCP_EP_CLOSE_FLAG_FORCE = 1 << 0,
    }
}

c_flags! {
    /// Whether `ucp_ep_close_nb` cancels or finishes what is outstanding.
    #[repr(c_uint)]
    pub enum ucp_ep_close_mode {
        UCP_EP_CLOSE_MODE_FORCE = 0,
        UCP_EP_CLOSE_MODE_FLUSH = 1,
    }
}

/// A transport and a device that an endpoint uses.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_transport_entry_t {
    pub transport_name: *const c_char,
    pub device_name: *const c_char,
}

/// The caller's array, for the library to fill.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_transports_t {
    pub entries: *mut ucp_transport_entry_t,
    /// Its capacity on the way in, and its length on the way out.
    pub num_entries: c_uint,
    /// The caller's `sizeof(ucp_transport_entry_t)`.
    pub entry_size: usize,
}

c_flags! {
    /// The fields of `ucp_ep_attr_t`.
    #[repr(u64)]
    pub enum ucp_ep_attr_field {
        UCP_EP_ATTR_FIELD_NAME = 1 << 0,
        UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR = 1 << 1,
        UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = 1 << 2,
        UCP_EP_ATTR_FIELD_TRANSPORTS = 1 << 3,
        UCP_EP_ATTR_FIELD_USER_DATA = 1 << 4,
    }
}

c_masked! {
    /// What `ucp_ep_query` reports.
    #[doc(alias = "ucp_ep_attr")]
    pub struct ucp_ep_attr_t {
        pub field_mask: u64,
        #[mask(UCP_EP_ATTR_FIELD_NAME)]
        pub name: [c_char; UCP_ENTITY_NAME_MAX],
        #[mask(UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR)]
        pub local_sockaddr: sockaddr_storage,
        #[mask(UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR)]
        pub remote_sockaddr: sockaddr_storage,
        #[mask(UCP_EP_ATTR_FIELD_TRANSPORTS)]
        pub transports: ucp_transports_t,
        #[mask(UCP_EP_ATTR_FIELD_USER_DATA)]
        pub user_data: *mut c_void,
    }
}

c_flags! {
    /// The fields of `ucp_ep_evaluate_perf_param_t`.
    #[doc(alias = "ucp_ep_perf_param_field")]
    #[repr(u64)]
    pub enum ucp_ep_perf_param_field_t {
        UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = 1 << 0,
    }
}

c_masked! {
    /// The question to `ucp_ep_evaluate_perf`.
    pub struct ucp_ep_evaluate_perf_param_t {
        pub field_mask: u64,
        #[mask(UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE)]
        pub message_size: usize,
    }
}

c_flags! {
    /// The fields of `ucp_ep_evaluate_perf_attr_t`.
    #[doc(alias = "ucp_ep_perf_attr_field")]
    #[repr(u64)]
    pub enum ucp_ep_perf_attr_field_t {
        UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = 1 << 0,
    }
}

c_masked! {
    /// The answer from `ucp_ep_evaluate_perf`.
    pub struct ucp_ep_evaluate_perf_attr_t {
        pub field_mask: u64,
        /// In seconds.
        #[mask(UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME)]
        pub estimated_time: f64,
    }
}
