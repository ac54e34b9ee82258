//! What an interface can do.

use std::ffi::c_uint;

use libc::sockaddr_storage;

use crate::base::{ucs_linear_func_t, ucs_sys_device_t};

pub const UCT_IFACE_FLAG_AM_SHORT: u64 = 1 << 0;
pub const UCT_IFACE_FLAG_AM_BCOPY: u64 = 1 << 1;
pub const UCT_IFACE_FLAG_AM_ZCOPY: u64 = 1 << 2;
pub const UCT_IFACE_FLAG_PENDING: u64 = 1 << 3;
pub const UCT_IFACE_FLAG_PUT_SHORT: u64 = 1 << 4;
pub const UCT_IFACE_FLAG_PUT_BCOPY: u64 = 1 << 5;
pub const UCT_IFACE_FLAG_PUT_ZCOPY: u64 = 1 << 6;
pub const UCT_IFACE_FLAG_GET_SHORT: u64 = 1 << 8;
pub const UCT_IFACE_FLAG_GET_BCOPY: u64 = 1 << 9;
pub const UCT_IFACE_FLAG_GET_ZCOPY: u64 = 1 << 10;
pub const UCT_IFACE_FLAG_ATOMIC_CPU: u64 = 1 << 30;
pub const UCT_IFACE_FLAG_ATOMIC_DEVICE: u64 = 1 << 31;
pub const UCT_IFACE_FLAG_ERRHANDLE_SHORT_BUF: u64 = 1 << 32;
pub const UCT_IFACE_FLAG_ERRHANDLE_BCOPY_BUF: u64 = 1 << 33;
pub const UCT_IFACE_FLAG_ERRHANDLE_ZCOPY_BUF: u64 = 1 << 34;
pub const UCT_IFACE_FLAG_ERRHANDLE_AM_ID: u64 = 1 << 35;
pub const UCT_IFACE_FLAG_ERRHANDLE_REMOTE_MEM: u64 = 1 << 36;
pub const UCT_IFACE_FLAG_ERRHANDLE_BCOPY_LEN: u64 = 1 << 37;
pub const UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE: u64 = 1 << 38;
pub const UCT_IFACE_FLAG_EP_CHECK: u64 = 1 << 39;
pub const UCT_IFACE_FLAG_CONNECT_TO_IFACE: u64 = 1 << 40;
pub const UCT_IFACE_FLAG_CONNECT_TO_EP: u64 = 1 << 41;
pub const UCT_IFACE_FLAG_CONNECT_TO_SOCKADDR: u64 = 1 << 42;
pub const UCT_IFACE_FLAG_AM_DUP: u64 = 1 << 43;
pub const UCT_IFACE_FLAG_CB_SYNC: u64 = 1 << 44;
pub const UCT_IFACE_FLAG_CB_ASYNC: u64 = 1 << 45;
pub const UCT_IFACE_FLAG_EP_KEEPALIVE: u64 = 1 << 46;
pub const UCT_IFACE_FLAG_PUT_AM_ORDER: u64 = 1 << 47;
pub const UCT_IFACE_FLAG_TAG_EAGER_SHORT: u64 = 1 << 50;
pub const UCT_IFACE_FLAG_TAG_EAGER_BCOPY: u64 = 1 << 51;
pub const UCT_IFACE_FLAG_TAG_EAGER_ZCOPY: u64 = 1 << 52;
pub const UCT_IFACE_FLAG_TAG_RNDV_ZCOPY: u64 = 1 << 53;
pub const UCT_IFACE_FLAG_INTER_NODE: u64 = 1 << 54;
pub const UCT_IFACE_FLAG_DEVICE_EP: u64 = 1 << 55;
pub const UCT_IFACE_FLAG_DEVICE_LKEY: u64 = 1 << 56;

pub const UCT_IFACE_FLAG_EVENT_SEND_COMP: u64 = 1 << 0;
pub const UCT_IFACE_FLAG_EVENT_RECV: u64 = 1 << 1;
pub const UCT_IFACE_FLAG_EVENT_RECV_SIG: u64 = 1 << 2;
pub const UCT_IFACE_FLAG_EVENT_FD: u64 = 1 << 3;
pub const UCT_IFACE_FLAG_EVENT_ASYNC_CB: u64 = 1 << 4;

c_enum! {
    /// Atomic operations.
    #[doc(alias = "uct_atomic_op")]
    pub enum uct_atomic_op_t {
        UCT_ATOMIC_OP_ADD = 0,
        UCT_ATOMIC_OP_AND = 1,
        UCT_ATOMIC_OP_OR = 2,
        UCT_ATOMIC_OP_XOR = 3,
        UCT_ATOMIC_OP_SWAP = 4,
        UCT_ATOMIC_OP_CSWAP = 5,
        UCT_ATOMIC_OP_LAST = 6,
    }
}

/// Bandwidth in bytes per second.
#[doc(alias = "uct_ppn_bandwidth")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_ppn_bandwidth_t {
    /// The part that each process has to itself.
    pub dedicated: f64,
    /// The part that the processes of a host divide among them.
    pub shared: f64,
}

/// The limits of put or of get.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_rma_cap_t {
    pub max_short: usize,
    pub max_bcopy: usize,
    pub min_zcopy: usize,
    pub max_zcopy: usize,
    pub opt_zcopy_align: usize,
    pub align_mtu: usize,
    pub max_iov: usize,
}

/// The limits of active messages.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_am_cap_t {
    pub max_short: usize,
    pub max_bcopy: usize,
    pub min_zcopy: usize,
    pub max_zcopy: usize,
    pub opt_zcopy_align: usize,
    pub align_mtu: usize,
    pub max_hdr: usize,
    pub max_iov: usize,
}

/// The limits of receives that hardware matches.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_tag_recv_cap_t {
    pub min_recv: usize,
    pub max_zcopy: usize,
    pub max_iov: usize,
    pub max_outstanding: usize,
}

/// The limits of eager tagged sends.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_tag_eager_cap_t {
    pub max_short: usize,
    pub max_bcopy: usize,
    pub max_zcopy: usize,
    pub max_iov: usize,
}

/// The limits of tagged rendezvous.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_tag_rndv_cap_t {
    pub max_zcopy: usize,
    pub max_hdr: usize,
    pub max_iov: usize,
}

/// The limits of tag matching in hardware.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_tag_cap_t {
    pub recv: uct_tag_recv_cap_t,
    pub eager: uct_tag_eager_cap_t,
    pub rndv: uct_tag_rndv_cap_t,
}

/// A bit for each `uct_atomic_op_t` that can be posted, and for each that can fetch.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_atomic_cap_t {
    pub op_flags: u64,
    pub fop_flags: u64,
}

/// An interface's operations, and their limits in bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_iface_cap_t {
    pub put: uct_rma_cap_t,
    pub get: uct_rma_cap_t,
    pub am: uct_am_cap_t,
    pub tag: uct_tag_cap_t,
    pub atomic32: uct_atomic_cap_t,
    pub atomic64: uct_atomic_cap_t,
    /// Any of `UCT_IFACE_FLAG_*`, except the events.
    pub flags: u64,
    /// Any of `UCT_IFACE_FLAG_EVENT_*`.
    pub event_flags: u64,
}

/// What `uct_iface_query` reports.
#[doc(alias = "uct_iface_attr")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_iface_attr_t {
    pub cap: uct_iface_cap_t,
    pub device_addr_len: usize,
    pub iface_addr_len: usize,
    pub ep_addr_len: usize,
    pub max_conn_priv: usize,
    pub listen_sockaddr: sockaddr_storage,
    /// Seconds of CPU for each message.
    pub overhead: f64,
    pub bandwidth: uct_ppn_bandwidth_t,
    /// Seconds, by the number of endpoints.
    pub latency: ucs_linear_func_t,
    pub priority: u8,
    pub max_num_eps: usize,
    pub dev_num_paths: c_uint,
    pub ctl_device: ucs_sys_device_t,
}
