//! Connecting by socket address. Here the library fills the structs that callbacks get.

use std::ffi::{c_char, c_int, c_void};

use libc::{sockaddr_storage, ssize_t};

use super::{
    UCT_DEVICE_NAME_MAX, uct_conn_request_h, uct_device_addr_t, uct_ep_h, uct_iface_h,
    uct_listener_h,
};
use crate::base::{ucs_sock_addr_t, ucs_status_t};

c_enum! {
    /// Whether an address is to be listened at or connected to.
    pub enum uct_sockaddr_accessibility_t {
        UCT_SOCKADDR_ACC_LOCAL = 0,
        UCT_SOCKADDR_ACC_REMOTE = 1,
    }
}

/// Learns of a client at an interface that listens.
pub type uct_sockaddr_conn_request_callback_t = Option<
    unsafe extern "C" fn(
        iface: uct_iface_h,
        arg: *mut c_void,
        conn_request: uct_conn_request_h,
        conn_priv_data: *const c_void,
        length: usize,
    ),
>;

c_flags! {
    /// The fields of `uct_cm_attr_t`.
    #[repr(u64)]
    pub enum uct_cm_attr_field {
        UCT_CM_ATTR_FIELD_MAX_CONN_PRIV = 1 << 0,
    }
}

c_masked! {
    /// What `uct_cm_query` reports.
    #[doc(alias = "uct_cm_attr")]
    pub struct uct_cm_attr_t {
        pub field_mask: u64,
        /// How many bytes of the application's can ride on a connection request.
        #[mask(UCT_CM_ATTR_FIELD_MAX_CONN_PRIV)]
        pub max_conn_priv: usize,
    }
}

c_flags! {
    /// The fields of `uct_listener_params_t`.
    #[repr(u64)]
    pub enum uct_listener_params_field {
        UCT_LISTENER_PARAM_FIELD_BACKLOG = 1 << 0,
        UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB = 1 << 1,
        UCT_LISTENER_PARAM_FIELD_USER_DATA = 1 << 2,
    }
}

c_masked! {
    /// What `uct_listener_create` needs.
    #[doc(alias = "uct_listener_params")]
    pub struct uct_listener_params_t {
        pub field_mask: u64,
        #[mask(UCT_LISTENER_PARAM_FIELD_BACKLOG)]
        pub backlog: c_int,
        #[mask(UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB)]
        pub conn_request_cb: uct_cm_listener_conn_request_callback_t,
        #[mask(UCT_LISTENER_PARAM_FIELD_USER_DATA)]
        pub user_data: *mut c_void,
    }
}

c_flags! {
    /// The fields of `uct_listener_attr_t`.
    #[repr(u64)]
    pub enum uct_listener_attr_field {
        UCT_LISTENER_ATTR_FIELD_SOCKADDR = 1 << 0,
    }
}

c_masked! {
    /// What `uct_listener_query` reports.
    #[doc(alias = "uct_listener_attr")]
    pub struct uct_listener_attr_t {
        pub field_mask: u64,
        #[mask(UCT_LISTENER_ATTR_FIELD_SOCKADDR)]
        pub sockaddr: sockaddr_storage,
    }
}

c_flags! {
    /// The fields of `uct_cm_remote_data_t`.
    #[repr(u64)]
    pub enum uct_cm_remote_data_field {
        UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR = 1 << 0,
        UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR_LENGTH = 1 << 1,
        UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA = 1 << 2,
        UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA_LENGTH = 1 << 3,
    }
}

c_masked! {
    /// What the other side sent while connecting.
    #[doc(alias = "uct_cm_remote_data")]
    pub struct uct_cm_remote_data_t {
        pub field_mask: u64,
        #[mask(UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR)]
        pub dev_addr: *const uct_device_addr_t,
        #[mask(UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR_LENGTH)]
        pub dev_addr_length: usize,
        #[mask(UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA)]
        pub conn_priv_data: *const c_void,
        #[mask(UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA_LENGTH)]
        pub conn_priv_data_length: usize,
    }
}

c_flags! {
    /// The fields of `uct_cm_ep_resolve_args_t`.
    #[repr(u64)]
    pub enum uct_cm_ep_resolve_args_field {
        UCT_CM_EP_RESOLVE_ARGS_FIELD_DEV_NAME = 1 << 0,
        UCT_CM_EP_RESOLVE_ARGS_FIELD_STATUS = 1 << 1,
    }
}

c_masked! {
    /// The route to a server.
    #[doc(alias = "uct_cm_ep_resolve_args")]
    pub struct uct_cm_ep_resolve_args_t {
        pub field_mask: u64,
        #[mask(UCT_CM_EP_RESOLVE_ARGS_FIELD_DEV_NAME)]
        pub dev_name: [c_char; UCT_DEVICE_NAME_MAX],
        #[mask(UCT_CM_EP_RESOLVE_ARGS_FIELD_STATUS)]
        pub status: ucs_status_t,
    }
}

/// Learns which device reaches the server.
pub type uct_cm_ep_resolve_callback_t = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        resolve_args: *const uct_cm_ep_resolve_args_t,
    ) -> ucs_status_t,
>;

c_flags! {
    /// The fields of `uct_cm_ep_priv_data_pack_args_t`.
    #[repr(u64)]
    pub enum uct_cm_ep_priv_data_pack_args_field {
        UCT_CM_EP_PRIV_DATA_PACK_ARGS_FIELD_DEVICE_NAME = 1 << 0,
    }
}

c_masked! {
    /// The device that a connection will use.
    #[doc(alias = "uct_cm_ep_priv_data_pack_args")]
    pub struct uct_cm_ep_priv_data_pack_args_t {
        pub field_mask: u64,
        #[mask(UCT_CM_EP_PRIV_DATA_PACK_ARGS_FIELD_DEVICE_NAME)]
        pub dev_name: [c_char; UCT_DEVICE_NAME_MAX],
    }
}

/// Writes the bytes for the other side, and returns their length or an error.
pub type uct_cm_ep_priv_data_pack_callback_t = Option<
    unsafe extern "C" fn(
        arg: *mut c_void,
        pack_args: *const uct_cm_ep_priv_data_pack_args_t,
        priv_data: *mut c_void,
    ) -> ssize_t,
>;

c_flags! {
    /// The fields of `uct_cm_listener_conn_request_args_t`.
    #[repr(u64)]
    pub enum uct_cm_listener_conn_request_args_field {
        UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_DEV_NAME = 1 << 0,
        UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CONN_REQUEST = 1 << 1,
        UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_REMOTE_DATA = 1 << 2,
        UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CLIENT_ADDR = 1 << 3,
    }
}

c_masked! {
    /// A client's request.
    #[doc(alias = "uct_cm_listener_conn_request_args")]
    pub struct uct_cm_listener_conn_request_args_t {
        pub field_mask: u64,
        #[mask(UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_DEV_NAME)]
        pub dev_name: [c_char; UCT_DEVICE_NAME_MAX],
        #[mask(UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CONN_REQUEST)]
        pub conn_request: uct_conn_request_h,
        #[mask(UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_REMOTE_DATA)]
        pub remote_data: *const uct_cm_remote_data_t,
        #[mask(UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CLIENT_ADDR)]
        pub client_address: ucs_sock_addr_t,
    }
}

/// Learns of a client.
pub type uct_cm_listener_conn_request_callback_t = Option<
    unsafe extern "C" fn(
        listener: uct_listener_h,
        arg: *mut c_void,
        conn_req_args: *const uct_cm_listener_conn_request_args_t,
    ),
>;

c_flags! {
    /// The fields of `uct_cm_ep_client_connect_args_t`.
    #[repr(u64)]
    pub enum uct_cm_ep_client_connect_args_field {
        UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_REMOTE_DATA = 1 << 0,
        UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_STATUS = 1 << 1,
    }
}

c_masked! {
    /// A server's answer.
    #[doc(alias = "uct_cm_ep_client_connect_args")]
    pub struct uct_cm_ep_client_connect_args_t {
        pub field_mask: u64,
        #[mask(UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_REMOTE_DATA)]
        pub remote_data: *const uct_cm_remote_data_t,
        #[mask(UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_STATUS)]
        pub status: ucs_status_t,
    }
}

/// Learns whether the server accepted.
pub type uct_cm_ep_client_connect_callback_t = Option<
    unsafe extern "C" fn(
        ep: uct_ep_h,
        arg: *mut c_void,
        connect_args: *const uct_cm_ep_client_connect_args_t,
    ),
>;

c_flags! {
    /// The fields of `uct_cm_ep_server_conn_notify_args_t`.
    #[repr(u64)]
    pub enum uct_cm_ep_server_conn_notify_args_field {
        UCT_CM_EP_SERVER_CONN_NOTIFY_ARGS_FIELD_STATUS = 1 << 0,
    }
}

c_masked! {
    /// A client's confirmation.
    #[doc(alias = "uct_cm_ep_server_conn_notify_args")]
    pub struct uct_cm_ep_server_conn_notify_args_t {
        pub field_mask: u64,
        #[mask(UCT_CM_EP_SERVER_CONN_NOTIFY_ARGS_FIELD_STATUS)]
        pub status: ucs_status_t,
    }
}

/// Learns that the client is ready.
pub type uct_cm_ep_server_conn_notify_callback_t = Option<
    unsafe extern "C" fn(
        ep: uct_ep_h,
        arg: *mut c_void,
        connect_args: *const uct_cm_ep_server_conn_notify_args_t,
    ),
>;

/// Learns that the other side has disconnected.
pub type uct_ep_disconnect_cb_t = Option<unsafe extern "C" fn(ep: uct_ep_h, arg: *mut c_void)>;
