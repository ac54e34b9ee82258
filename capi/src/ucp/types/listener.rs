//! Client-server connections.

use std::ffi::c_void;

use libc::sockaddr_storage;

use super::{ucp_conn_request_h, ucp_ep_h};
use crate::base::ucs_sock_addr_t;

/// Receives the endpoint that the library made for a new client.
pub type ucp_listener_accept_callback_t =
    Option<unsafe extern "C" fn(ep: ucp_ep_h, arg: *mut c_void)>;

/// An accept callback and its argument.
#[doc(alias = "ucp_listener_accept_handler")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_listener_accept_handler_t {
    pub cb: ucp_listener_accept_callback_t,
    pub arg: *mut c_void,
}

/// Receives a request, which goes to `ucp_ep_create` or to `ucp_listener_reject`.
pub type ucp_listener_conn_callback_t =
    Option<unsafe extern "C" fn(conn_request: ucp_conn_request_h, arg: *mut c_void)>;

/// A connection callback and its argument.
#[doc(alias = "ucp_listener_conn_handler")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_listener_conn_handler_t {
    pub cb: ucp_listener_conn_callback_t,
    pub arg: *mut c_void,
}

c_flags! {
    /// The fields of `ucp_listener_params_t`.
    #[repr(u64)]
    pub enum ucp_listener_params_field {
        UCP_LISTENER_PARAM_FIELD_SOCK_ADDR = 1 << 0,
        UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = 1 << 1,
        UCP_LISTENER_PARAM_FIELD_CONN_HANDLER = 1 << 2,
    }
}

c_masked! {
    /// What `ucp_listener_create` needs: an address, and one of the two handlers.
    #[doc(alias = "ucp_listener_params")]
    pub struct ucp_listener_params_t {
        pub field_mask: u64,
        #[mask(UCP_LISTENER_PARAM_FIELD_SOCK_ADDR)]
        pub sockaddr: ucs_sock_addr_t,
        #[mask(UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER)]
        pub accept_handler: ucp_listener_accept_handler_t,
        #[mask(UCP_LISTENER_PARAM_FIELD_CONN_HANDLER)]
        pub conn_handler: ucp_listener_conn_handler_t,
    }
}

c_flags! {
    /// The fields of `ucp_listener_attr_t`.
    #[repr(u64)]
    pub enum ucp_listener_attr_field {
        UCP_LISTENER_ATTR_FIELD_SOCKADDR = 1 << 0,
    }
}

c_masked! {
    /// What `ucp_listener_query` reports.
    #[doc(alias = "ucp_listener_attr")]
    pub struct ucp_listener_attr_t {
        pub field_mask: u64,
        #[mask(UCP_LISTENER_ATTR_FIELD_SOCKADDR)]
        pub sockaddr: sockaddr_storage,
    }
}

c_flags! {
    /// The fields of `ucp_conn_request_attr_t`.
    #[repr(u64)]
    pub enum ucp_conn_request_attr_field {
        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = 1 << 0,
        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID = 1 << 1,
    }
}

c_masked! {
    /// What `ucp_conn_request_query` reports.
    #[doc(alias = "ucp_conn_request_attr")]
    pub struct ucp_conn_request_attr_t {
        pub field_mask: u64,
        #[mask(UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR)]
        pub client_address: sockaddr_storage,
        #[mask(UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID)]
        pub client_id: u64,
    }
}
