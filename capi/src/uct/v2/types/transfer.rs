//! Interfaces and endpoints.

use std::ffi::{c_char, c_void};

use libc::sockaddr_storage;

use crate::base::{ucs_linear_func_t, ucs_memory_type_t, ucs_sys_device_t};
use crate::uct::types::{uct_device_addr_t, uct_ep_addr_t, uct_iface_addr_t, uct_ppn_bandwidth_t};

c_enum! {
    /// An operation whose cost is asked for.
    #[doc(alias = "uct_ep_operation")]
    pub enum uct_ep_operation_t {
        UCT_EP_OP_AM_SHORT = 0,
        UCT_EP_OP_AM_BCOPY = 1,
        UCT_EP_OP_AM_ZCOPY = 2,
        UCT_EP_OP_PUT_SHORT = 3,
        UCT_EP_OP_PUT_BCOPY = 4,
        UCT_EP_OP_PUT_ZCOPY = 5,
        UCT_EP_OP_GET_SHORT = 6,
        UCT_EP_OP_GET_BCOPY = 7,
        UCT_EP_OP_GET_ZCOPY = 8,
        UCT_EP_OP_EAGER_SHORT = 9,
        UCT_EP_OP_EAGER_BCOPY = 10,
        UCT_EP_OP_EAGER_ZCOPY = 11,
        UCT_EP_OP_RNDV_ZCOPY = 12,
        UCT_EP_OP_ATOMIC_POST = 13,
        UCT_EP_OP_ATOMIC_FETCH = 14,
        UCT_EP_OP_LAST = 15,
    }
}

c_flags! {
    /// Traits of an estimate.
    #[repr(u64)]
    pub enum uct_perf_attr_flags_t {
        UCT_PERF_ATTR_FLAGS_TX_RX_SHARED = 1 << 0,
    }
}

c_flags! {
    /// The fields of `uct_perf_attr_t`.
    #[repr(u64)]
    pub enum uct_perf_attr_field {
        UCT_PERF_ATTR_FIELD_OPERATION = 1 << 0,
        UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE = 1 << 1,
        UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE = 1 << 2,
        UCT_PERF_ATTR_FIELD_LOCAL_SYS_DEVICE = 1 << 3,
        UCT_PERF_ATTR_FIELD_REMOTE_SYS_DEVICE = 1 << 4,
        UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD = 1 << 5,
        UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD = 1 << 6,
        UCT_PERF_ATTR_FIELD_RECV_OVERHEAD = 1 << 7,
        UCT_PERF_ATTR_FIELD_BANDWIDTH = 1 << 8,
        UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH = 1 << 9,
        UCT_PERF_ATTR_FIELD_LATENCY = 1 << 10,
        UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS = 1 << 11,
        UCT_PERF_ATTR_FIELD_FLAGS = 1 << 12,
    }
}

c_masked! {
    /// An operation, in the first five fields, and its cost in seconds and bytes per second.
    pub struct uct_perf_attr_t {
        pub field_mask: u64,
        #[mask(UCT_PERF_ATTR_FIELD_OPERATION)]
        pub operation: uct_ep_operation_t,
        #[mask(UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE)]
        pub local_memory_type: ucs_memory_type_t,
        #[mask(UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE)]
        pub remote_memory_type: ucs_memory_type_t,
        #[mask(UCT_PERF_ATTR_FIELD_LOCAL_SYS_DEVICE)]
        pub local_sys_device: ucs_sys_device_t,
        #[mask(UCT_PERF_ATTR_FIELD_REMOTE_SYS_DEVICE)]
        pub remote_sys_device: ucs_sys_device_t,
        #[mask(UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD)]
        pub send_pre_overhead: f64,
        #[mask(UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD)]
        pub send_post_overhead: f64,
        #[mask(UCT_PERF_ATTR_FIELD_RECV_OVERHEAD)]
        pub recv_overhead: f64,
        #[mask(UCT_PERF_ATTR_FIELD_BANDWIDTH)]
        pub bandwidth: uct_ppn_bandwidth_t,
        #[mask(UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH)]
        pub path_bandwidth: uct_ppn_bandwidth_t,
        #[mask(UCT_PERF_ATTR_FIELD_LATENCY)]
        pub latency: ucs_linear_func_t,
        #[mask(UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS)]
        pub max_inflight_eps: usize,
        #[mask(UCT_PERF_ATTR_FIELD_FLAGS)]
        pub flags: u64,
    }
}

pub const UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY: u64 = 1 << 0;
pub const UCT_IFACE_FLAG_V2_QUERY_TOKEN: u64 = 1 << 1;

/// More that an interface can do.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_iface_cap_v2_t {
    /// Any of `UCT_IFACE_FLAG_V2_*`.
    pub flags: u64,
}

c_flags! {
    /// The fields of `uct_iface_attr_v2_t`.
    #[repr(u64)]
    pub enum uct_iface_attr_field {
        UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT = 1 << 0,
        UCT_IFACE_ATTR_FIELD_CAP_FLAGS = 1 << 1,
        UCT_IFACE_ATTR_FIELD_TX_TOKEN_LENGTH = 1 << 2,
        UCT_IFACE_ATTR_FIELD_RX_TOKEN_LENGTH = 1 << 3,
        UCT_IFACE_ATTR_FIELD_TX_TOKEN = 1 << 4,
        UCT_IFACE_ATTR_FIELD_RX_TOKEN = 1 << 5,
    }
}

c_masked! {
    /// What `uct_iface_query_v2` reports.
    pub struct uct_iface_attr_v2_t {
        pub field_mask: u64,
        #[mask(UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT)]
        pub max_put_sgl_zcopy_count: usize,
        #[mask(UCT_IFACE_ATTR_FIELD_CAP_FLAGS)]
        pub cap: uct_iface_cap_v2_t,
        #[mask(UCT_IFACE_ATTR_FIELD_TX_TOKEN_LENGTH)]
        pub tx_token_length: usize,
        #[mask(UCT_IFACE_ATTR_FIELD_RX_TOKEN_LENGTH)]
        pub rx_token_length: usize,
        #[mask(UCT_IFACE_ATTR_FIELD_TX_TOKEN)]
        pub tx_token: *const c_void,
        #[mask(UCT_IFACE_ATTR_FIELD_RX_TOKEN)]
        pub rx_token: *mut c_void,
    }
}

c_enum! {
    /// Whether a peer must be on this very device, or anywhere within reach.
    pub enum uct_iface_reachability_scope_t {
        UCT_IFACE_REACHABILITY_SCOPE_DEVICE = 0,
        UCT_IFACE_REACHABILITY_SCOPE_NETWORK = 1,
    }
}

c_flags! {
    /// The fields of `uct_iface_is_reachable_params_t`.
    #[repr(u64)]
    pub enum uct_iface_is_reachable_field_mask_t {
        UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR = 1 << 0,
        UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR = 1 << 1,
        UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING = 1 << 2,
        UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH = 1 << 3,
        UCT_IFACE_IS_REACHABLE_FIELD_SCOPE = 1 << 4,
        UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR_LENGTH = 1 << 5,
        UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH = 1 << 6,
    }
}

c_masked! {
    /// What `uct_iface_is_reachable_v2` needs. `info_string` gets the reason for a no.
    #[doc(alias = "uct_iface_is_reachable_params")]
    pub struct uct_iface_is_reachable_params_t {
        pub field_mask: u64,
        #[mask(UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR)]
        pub device_addr: *const uct_device_addr_t,
        #[mask(UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR)]
        pub iface_addr: *const uct_iface_addr_t,
        #[mask(UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING)]
        pub info_string: *mut c_char,
        #[mask(UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH)]
        pub info_string_length: usize,
        #[mask(UCT_IFACE_IS_REACHABLE_FIELD_SCOPE)]
        pub scope: uct_iface_reachability_scope_t,
        #[mask(UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR_LENGTH)]
        pub device_addr_length: usize,
        #[mask(UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH)]
        pub iface_addr_length: usize,
    }
}

c_flags! {
    /// The fields of `uct_ep_attr`.
    #[repr(u64)]
    pub enum uct_ep_attr_field {
        UCT_EP_ATTR_FIELD_LOCAL_SOCKADDR = 1 << 0,
        UCT_EP_ATTR_FIELD_REMOTE_SOCKADDR = 1 << 1,
        UCT_EP_ATTR_FIELD_TX_TOKEN = 1 << 2,
        UCT_EP_ATTR_FIELD_RX_TOKEN = 1 << 3,
    }
}

c_masked! {
    /// What `uct_ep_query` reports.
    pub struct uct_ep_attr {
        pub field_mask: u64,
        #[mask(UCT_EP_ATTR_FIELD_LOCAL_SOCKADDR)]
        pub local_address: sockaddr_storage,
        #[mask(UCT_EP_ATTR_FIELD_REMOTE_SOCKADDR)]
        pub remote_address: sockaddr_storage,
        #[mask(UCT_EP_ATTR_FIELD_TX_TOKEN)]
        pub tx_token: *mut c_void,
        #[mask(UCT_EP_ATTR_FIELD_RX_TOKEN)]
        pub rx_token: *mut c_void,
    }
}

c_flags! {
    /// The fields of `uct_ep_is_connected_params_t`.
    #[repr(u64)]
    pub enum uct_ep_is_connected_field_mask_t {
        UCT_EP_IS_CONNECTED_FIELD_DEVICE_ADDR = 1 << 0,
        UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR = 1 << 1,
        UCT_EP_IS_CONNECTED_FIELD_EP_ADDR = 1 << 2,
    }
}

c_masked! {
    /// The peer that `uct_ep_is_connected` asks about.
    #[doc(alias = "uct_ep_is_connected_params")]
    pub struct uct_ep_is_connected_params_t {
        pub field_mask: u64,
        #[mask(UCT_EP_IS_CONNECTED_FIELD_DEVICE_ADDR)]
        pub device_addr: *const uct_device_addr_t,
        #[mask(UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR)]
        pub iface_addr: *const uct_iface_addr_t,
        #[mask(UCT_EP_IS_CONNECTED_FIELD_EP_ADDR)]
        pub ep_addr: *const uct_ep_addr_t,
    }
}

c_flags! {
    /// The fields of `uct_ep_connect_to_ep_params_t`.
    #[repr(u64)]
    pub enum uct_ep_connect_to_ep_param_field_t {
        UCT_EP_CONNECT_TO_EP_PARAM_FIELD_DEVICE_ADDR_LENGTH = 1 << 0,
        UCT_EP_CONNECT_TO_EP_PARAM_FIELD_EP_ADDR_LENGTH = 1 << 1,
    }
}

c_masked! {
    /// Options of `uct_ep_connect_to_ep_v2`.
    #[doc(alias = "uct_ep_connect_to_ep_params")]
    pub struct uct_ep_connect_to_ep_params_t {
        pub field_mask: u64,
        #[mask(UCT_EP_CONNECT_TO_EP_PARAM_FIELD_DEVICE_ADDR_LENGTH)]
        pub device_addr_length: usize,
        #[mask(UCT_EP_CONNECT_TO_EP_PARAM_FIELD_EP_ADDR_LENGTH)]
        pub ep_addr_length: usize,
    }
}

/// Options of `uct_ep_invalidate`, of which there are none.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_ep_invalidate_params_t {
    pub field_mask: u64,
}
