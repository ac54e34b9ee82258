//! Creating and connecting an endpoint.

use std::ffi::{c_uint, c_void};

use super::{
    uct_cm_ep_client_connect_callback_t, uct_cm_ep_priv_data_pack_callback_t,
    uct_cm_ep_resolve_callback_t, uct_cm_ep_server_conn_notify_callback_t, uct_cm_h,
    uct_conn_request_h, uct_device_addr_t, uct_ep_disconnect_cb_t, uct_iface_addr_t, uct_iface_h,
};
use crate::base::ucs_sock_addr_t;

c_flags! {
    /// The fields of `uct_ep_params_t`.
    #[repr(u64)]
    pub enum uct_ep_params_field {
        UCT_EP_PARAM_FIELD_IFACE = 1 << 0,
        UCT_EP_PARAM_FIELD_USER_DATA = 1 << 1,
        UCT_EP_PARAM_FIELD_DEV_ADDR = 1 << 2,
        UCT_EP_PARAM_FIELD_IFACE_ADDR = 1 << 3,
        UCT_EP_PARAM_FIELD_SOCKADDR = 1 << 4,
        UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS = 1 << 5,
        UCT_EP_PARAM_FIELD_SOCKADDR_PACK_CB = 1 << 6,
        UCT_EP_PARAM_FIELD_CM = 1 << 7,
        UCT_EP_PARAM_FIELD_CONN_REQUEST = 1 << 8,
        UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT = 1 << 9,
        UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER = 1 << 10,
        UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB = 1 << 11,
        UCT_EP_PARAM_FIELD_PATH_INDEX = 1 << 12,
        UCT_EP_PARAM_FIELD_CM_RESOLVE_CB = 1 << 13,
        UCT_EP_PARAM_FIELD_PRIV_DATA = 1 << 14,
        UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH = 1 << 15,
        UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR = 1 << 16,
        UCT_EP_PARAM_FIELD_DEV_ADDR_LENGTH = 1 << 17,
        UCT_EP_PARAM_FIELD_IFACE_ADDR_LENGTH = 1 << 18,
    }
}

c_masked! {
    /// What `uct_ep_create` needs: an interface, or a connection manager.
    #[doc(alias = "uct_ep_params")]
    pub struct uct_ep_params_t {
        pub field_mask: u64,
        #[mask(UCT_EP_PARAM_FIELD_IFACE)]
        pub iface: uct_iface_h,
        #[mask(UCT_EP_PARAM_FIELD_USER_DATA)]
        pub user_data: *mut c_void,
        #[mask(UCT_EP_PARAM_FIELD_DEV_ADDR)]
        pub dev_addr: *const uct_device_addr_t,
        #[mask(UCT_EP_PARAM_FIELD_IFACE_ADDR)]
        pub iface_addr: *const uct_iface_addr_t,
        #[mask(UCT_EP_PARAM_FIELD_SOCKADDR)]
        pub sockaddr: *const ucs_sock_addr_t,
        #[mask(UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS)]
        pub sockaddr_cb_flags: u32,
        #[mask(UCT_EP_PARAM_FIELD_SOCKADDR_PACK_CB)]
        pub sockaddr_pack_cb: uct_cm_ep_priv_data_pack_callback_t,
        #[mask(UCT_EP_PARAM_FIELD_CM)]
        pub cm: uct_cm_h,
        #[mask(UCT_EP_PARAM_FIELD_CONN_REQUEST)]
        pub conn_request: uct_conn_request_h,
        #[mask(UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT)]
        pub sockaddr_cb_client: uct_cm_ep_client_connect_callback_t,
        #[mask(UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER)]
        pub sockaddr_cb_server: uct_cm_ep_server_conn_notify_callback_t,
        #[mask(UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB)]
        pub disconnect_cb: uct_ep_disconnect_cb_t,
        #[mask(UCT_EP_PARAM_FIELD_PATH_INDEX)]
        pub path_index: c_uint,
        #[mask(UCT_EP_PARAM_FIELD_CM_RESOLVE_CB)]
        pub cm_resolve_cb: uct_cm_ep_resolve_callback_t,
        #[mask(UCT_EP_PARAM_FIELD_PRIV_DATA)]
        pub private_data: *const c_void,
        #[mask(UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH)]
        pub private_data_length: usize,
        #[mask(UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR)]
        pub local_sockaddr: *const ucs_sock_addr_t,
        #[mask(UCT_EP_PARAM_FIELD_DEV_ADDR_LENGTH)]
        pub dev_addr_length: usize,
        #[mask(UCT_EP_PARAM_FIELD_IFACE_ADDR_LENGTH)]
        pub iface_addr_length: usize,
    }
}

c_flags! {
    /// The fields of `uct_ep_connect_params_t`.
    #[repr(u64)]
    pub enum uct_ep_connect_params_field {
        UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA = 1 << 0,
        UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA_LENGTH = 1 << 1,
    }
}

c_masked! {
    /// What `uct_ep_connect` sends to the server.
    #[doc(alias = "uct_ep_connect_params")]
    pub struct uct_ep_connect_params_t {
        pub field_mask: u64,
        #[mask(UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA)]
        pub private_data: *const c_void,
        #[mask(UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA_LENGTH)]
        pub private_data_length: usize,
    }
}
