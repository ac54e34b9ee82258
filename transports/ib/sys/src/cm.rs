//! librdmacm. Its functions return -1 and set `errno`.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use libc::sockaddr;
use ucs::{Error, Result};

use crate::types::Zero;
use crate::{ibv_context, ibv_pd, ibv_qp, ibv_qp_init_attr};

constants! {
    RDMA_CM_EVENT_ADDR_RESOLVED = 0,
    RDMA_CM_EVENT_ROUTE_RESOLVED = 2,
    RDMA_CM_EVENT_CONNECT_REQUEST = 4,
    RDMA_CM_EVENT_REJECTED = 8,
    RDMA_CM_EVENT_ESTABLISHED = 9,
    RDMA_CM_EVENT_DISCONNECTED = 10,
    RDMA_CM_EVENT_ADDR_CHANGE = 14,
    RDMA_CM_EVENT_TIMEWAIT_EXIT = 15,
    RDMA_PS_TCP = 0x106,
}

structs! {
    whole struct rdma_event_channel { fd: c_int }
    start struct rdma_cm_id {
        verbs: *mut ibv_context,
        channel: *mut rdma_event_channel,
        context: *mut c_void,
        qp: *mut ibv_qp,
        src_storage as "route.addr.src_storage": [u64; 16],
        dst_storage as "route.addr.dst_storage": [u64; 16],
        _a: [u64; 7],
        ps: u32,
        port_num: u8,
        _b: [usize; 6],
        pd: *mut ibv_pd,
    }
    whole struct rdma_conn_param {
        private_data: *mut c_void,
        private_data_len: u8,
        responder_resources: u8,
        initiator_depth: u8,
        flow_control: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        srq: u8,
        qp_num: u32,
    }
    start struct rdma_cm_event {
        id: *mut rdma_cm_id,
        listen_id: *mut rdma_cm_id,
        event: u32,
        status: c_int,
        conn as "param.conn": rdma_conn_param,
    }
}

functions! {
    Cm in "librdmacm1" {
        rdma_create_event_channel: fn() -> *mut rdma_event_channel;
        rdma_destroy_event_channel: fn(*mut rdma_event_channel);
        rdma_get_cm_event: fn(*mut rdma_event_channel, *mut *mut rdma_cm_event) -> c_int;
        rdma_ack_cm_event: fn(*mut rdma_cm_event) -> c_int;
        rdma_event_str: fn(u32) -> *const c_char;
        rdma_create_id:
            fn(*mut rdma_event_channel, *mut *mut rdma_cm_id, *mut c_void, u32) -> c_int;
        rdma_destroy_id: fn(*mut rdma_cm_id) -> c_int;
        rdma_migrate_id: fn(*mut rdma_cm_id, *mut rdma_event_channel) -> c_int;
        rdma_bind_addr: fn(*mut rdma_cm_id, *const sockaddr) -> c_int;
        rdma_listen: fn(*mut rdma_cm_id, c_int) -> c_int;
        rdma_resolve_addr: fn(*mut rdma_cm_id, *const sockaddr, *const sockaddr, c_int) -> c_int;
        rdma_resolve_route: fn(*mut rdma_cm_id, c_int) -> c_int;
        rdma_create_qp: fn(*mut rdma_cm_id, *mut ibv_pd, *mut ibv_qp_init_attr) -> c_int;
        rdma_destroy_qp: fn(*mut rdma_cm_id);
        rdma_connect: fn(*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
        rdma_accept: fn(*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
        rdma_disconnect: fn(*mut rdma_cm_id) -> c_int;
    }
    optional {}
}

impl Cm {
    /// Loads the library on first need, for the rest of the process.
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Cm>> = OnceLock::new();
        LOADED.get_or_init(|| Self::load("librdmacm.so.1")).as_ref().map_err(Error::clone)
    }
}
