//! Opening and driving an interface.

use std::ffi::{c_char, c_uint, c_void};

use super::{
    uct_ep_h, uct_sockaddr_conn_request_callback_t, uct_tag_unexp_eager_cb_t,
    uct_tag_unexp_rndv_cb_t,
};
use crate::base::{ucs_cpu_set_t, ucs_sock_addr_t, ucs_stats_node_t, ucs_status_t, ucs_time_t};

c_flags! {
    /// Which member of `mode` describes the interface.
    #[repr(u64)]
    pub enum uct_iface_open_mode {
        UCT_IFACE_OPEN_MODE_DEVICE = 1 << 0,
        UCT_IFACE_OPEN_MODE_SOCKADDR_SERVER = 1 << 1,
        UCT_IFACE_OPEN_MODE_SOCKADDR_CLIENT = 1 << 2,
        UCT_IFACE_OPEN_MODE_STUB = 1 << 3,
    }
}

c_flags! {
    /// The groups of operations that the caller will use.
    #[repr(u64)]
    pub enum uct_iface_feature {
        UCT_IFACE_FEATURE_AM = 1 << 0,
        UCT_IFACE_FEATURE_PUT = 1 << 1,
        UCT_IFACE_FEATURE_GET = 1 << 2,
        UCT_IFACE_FEATURE_AMO32 = 1 << 3,
        UCT_IFACE_FEATURE_AMO64 = 1 << 4,
        UCT_IFACE_FEATURE_TAG = 1 << 5,
        UCT_IFACE_FEATURE_FLUSH_REMOTE = 1 << 6,
        UCT_IFACE_FEATURE_LAST = 1 << 7,
    }
}

c_flags! {
    /// What wakes an armed interface.
    #[repr(c_uint)]
    pub enum uct_iface_event_types {
        UCT_EVENT_SEND_COMP = 1 << 0,
        UCT_EVENT_RECV = 1 << 1,
        UCT_EVENT_RECV_SIG = 1 << 2,
        UCT_EVENT_SPEED_CHANGE = 1 << 3,
    }
}

c_flags! {
    /// What is progressed.
    #[repr(c_uint)]
    pub enum uct_progress_types {
        UCT_PROGRESS_SEND = 1 << 0,
        UCT_PROGRESS_RECV = 1 << 1,
        UCT_PROGRESS_THREAD_SAFE = 1 << 7,
    }
}

c_flags! {
    /// Where a callback may run.
    #[repr(u32)]
    pub enum uct_cb_flags {
        UCT_CB_FLAG_RESERVED = 1 << 1,
        /// On another thread, outside progress.
        UCT_CB_FLAG_ASYNC = 1 << 2,
    }
}

/// Learns that `ep` has failed, and returns `UCS_OK` if it has dealt with that.
pub type uct_error_handler_t = Option<
    unsafe extern "C" fn(arg: *mut c_void, ep: uct_ep_h, status: ucs_status_t) -> ucs_status_t,
>;

/// Learns of an event on an interface that has no descriptor to wait on.
pub type uct_async_event_cb_t = Option<unsafe extern "C" fn(arg: *mut c_void, flags: c_uint)>;

c_flags! {
    /// The fields of `uct_iface_params_t`.
    #[repr(u64)]
    pub enum uct_iface_params_field {
        UCT_IFACE_PARAM_FIELD_CPU_MASK = 1 << 0,
        UCT_IFACE_PARAM_FIELD_OPEN_MODE = 1 << 1,
        UCT_IFACE_PARAM_FIELD_DEVICE = 1 << 2,
        UCT_IFACE_PARAM_FIELD_SOCKADDR = 1 << 3,
        UCT_IFACE_PARAM_FIELD_STATS_ROOT = 1 << 4,
        UCT_IFACE_PARAM_FIELD_RX_HEADROOM = 1 << 5,
        UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG = 1 << 6,
        UCT_IFACE_PARAM_FIELD_ERR_HANDLER = 1 << 7,
        UCT_IFACE_PARAM_FIELD_ERR_HANDLER_FLAGS = 1 << 8,
        UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_ARG = 1 << 9,
        UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_CB = 1 << 10,
        UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_ARG = 1 << 11,
        UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_CB = 1 << 12,
        UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_ARG = 1 << 13,
        UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_CB = 1 << 14,
        UCT_IFACE_PARAM_FIELD_KEEPALIVE_INTERVAL = 1 << 15,
        UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT = 1 << 16,
        UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET = 1 << 17,
        UCT_IFACE_PARAM_FIELD_FEATURES = 1 << 18,
    }
}

/// A transport and a device, by name.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_iface_device_t {
    pub tl_name: *const c_char,
    pub dev_name: *const c_char,
}

/// A socket address to listen at.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_iface_sockaddr_t {
    pub listen_sockaddr: ucs_sock_addr_t,
    pub conn_request_arg: *mut c_void,
    pub conn_request_cb: uct_sockaddr_conn_request_callback_t,
    pub cb_flags: u32,
}

/// Nothing: each operation returns `status`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_iface_stub_t {
    pub status: ucs_status_t,
}

/// What an interface is opened on.
#[repr(C)]
#[derive(Clone, Copy)]
pub union uct_iface_mode_t {
    pub device: uct_iface_device_t,
    pub sockaddr: uct_iface_sockaddr_t,
    pub stub: uct_iface_stub_t,
}

c_masked! {
    /// What `uct_iface_open` needs.
    #[doc(alias = "uct_iface_params")]
    pub struct uct_iface_params_t {
        pub field_mask: u64,
        #[mask(UCT_IFACE_PARAM_FIELD_CPU_MASK)]
        pub cpu_mask: ucs_cpu_set_t,
        #[mask(UCT_IFACE_PARAM_FIELD_OPEN_MODE)]
        pub open_mode: u64,
        #[mask(UCT_IFACE_PARAM_FIELD_DEVICE | UCT_IFACE_PARAM_FIELD_SOCKADDR)]
        pub mode: uct_iface_mode_t,
        #[mask(UCT_IFACE_PARAM_FIELD_STATS_ROOT)]
        pub stats_root: *mut ucs_stats_node_t,
        /// How many bytes in front of received data belong to a handler that keeps it.
        #[mask(UCT_IFACE_PARAM_FIELD_RX_HEADROOM)]
        pub rx_headroom: usize,
        #[mask(UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG)]
        pub err_handler_arg: *mut c_void,
        #[mask(UCT_IFACE_PARAM_FIELD_ERR_HANDLER)]
        pub err_handler: uct_error_handler_t,
        #[mask(UCT_IFACE_PARAM_FIELD_ERR_HANDLER_FLAGS)]
        pub err_handler_flags: u32,
        #[mask(UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_ARG)]
        pub eager_arg: *mut c_void,
        #[mask(UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_CB)]
        pub eager_cb: uct_tag_unexp_eager_cb_t,
        #[mask(UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_ARG)]
        pub rndv_arg: *mut c_void,
        #[mask(UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_CB)]
        pub rndv_cb: uct_tag_unexp_rndv_cb_t,
        #[mask(UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_ARG)]
        pub async_event_arg: *mut c_void,
        #[mask(UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_CB)]
        pub async_event_cb: uct_async_event_cb_t,
        #[mask(UCT_IFACE_PARAM_FIELD_KEEPALIVE_INTERVAL)]
        pub keepalive_interval: ucs_time_t,
        #[mask(UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT)]
        pub am_alignment: usize,
        /// Which byte of received data `am_alignment` applies to.
        #[mask(UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET)]
        pub am_align_offset: usize,
        #[mask(UCT_IFACE_PARAM_FIELD_FEATURES)]
        pub features: u64,
    }
}
