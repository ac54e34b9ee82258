//! Handles, addresses and limits.

use std::ffi::{c_int, c_void};

use libc::uintptr_t;

use super::uct_iface_ops_t;
use crate::base::ucs_callbackq_t;

/// Room for a component's name.
pub const UCT_COMPONENT_NAME_MAX: usize = 16;

/// Room for a memory domain's name.
pub const UCT_MD_NAME_MAX: usize = 16;

/// Room for a memory domain's global id.
pub const UCT_MD_GLOBAL_ID_MAX: usize = 256;

/// Room for a transport's name.
pub const UCT_TL_NAME_MAX: usize = 10;

/// Room for a device's name.
pub const UCT_DEVICE_NAME_MAX: usize = 32;

/// A family of transports.
pub type uct_component_h = *mut uct_component;
pub struct uct_component;

/// A memory domain: what registers memory for a set of devices.
#[doc(alias = "uct_md")]
pub struct uct_md_t;

/// A memory domain.
pub type uct_md_h = *mut uct_md_t;

/// The library's part of a memory domain.
#[doc(alias = "uct_md_ops")]
pub struct uct_md_ops_t;

/// A connection manager: what connects endpoints by socket address.
#[doc(alias = "uct_cm")]
pub struct uct_cm_t;

/// A connection manager.
pub type uct_cm_h = *mut uct_cm_t;

/// The public start of a worker.
#[doc(alias = "uct_worker")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_worker_t {
    pub progress_q: ucs_callbackq_t,
}

/// Progresses a set of interfaces.
pub type uct_worker_h = *mut uct_worker_t;

/// The public start of an interface.
#[doc(alias = "uct_iface")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_iface_t {
    pub ops: uct_iface_ops_t,
}

/// One transport on one device.
pub type uct_iface_h = *mut uct_iface_t;

/// The public start of an endpoint.
#[doc(alias = "uct_ep")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_ep_t {
    pub iface: uct_iface_h,
}

/// A connection from an interface to one peer.
pub type uct_ep_h = *mut uct_ep_t;

/// The public start of a listener.
#[doc(alias = "uct_listener")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_listener_t {
    pub cm: uct_cm_h,
}

/// Waits for clients at a socket address.
pub type uct_listener_h = *mut uct_listener_t;

/// A client that is waiting to be accepted or rejected.
pub type uct_conn_request_h = *mut c_void;

/// A registration.
pub type uct_mem_h = *mut c_void;

/// An unpacked remote key.
pub type uct_rkey_t = uintptr_t;

/// What a remote key holds on to.
pub type uct_rkey_ctx_h = *mut c_void;

/// Names a progress callback.
pub type uct_worker_cb_id_t = c_int;

/// Settings for a memory domain.
#[doc(alias = "uct_md_config")]
pub struct uct_md_config_t;

/// Settings for an interface.
#[doc(alias = "uct_iface_config")]
pub struct uct_iface_config_t;

/// Settings for a connection manager.
#[doc(alias = "uct_cm_config")]
pub struct uct_cm_config_t;

/// The bytes by which a device is reached.
#[doc(alias = "uct_device_addr")]
pub struct uct_device_addr_t;

/// The bytes by which an interface is reached on its device.
#[doc(alias = "uct_iface_addr")]
pub struct uct_iface_addr_t;

/// The bytes by which an endpoint is reached on its device.
#[doc(alias = "uct_ep_addr")]
pub struct uct_ep_addr_t;

/// Attributes of an endpoint.
#[doc(alias = "uct_ep_attr")]
pub struct uct_ep_attr_t;

/// An endpoint, described for a GPU kernel.
pub type uct_device_ep_h = *mut uct_device_ep;
pub struct uct_device_ep;

/// A local buffer, described for a GPU kernel.
#[doc(alias = "uct_device_local_mem_elem")]
pub struct uct_device_local_mem_elem_t;

/// A remote buffer, described for a GPU kernel.
#[doc(alias = "uct_device_remote_mem_elem")]
pub struct uct_device_remote_mem_elem_t;

/// One transport's part of such a remote buffer.
#[doc(alias = "uct_device_remote_tl_elem")]
pub struct uct_device_remote_tl_elem_t;
