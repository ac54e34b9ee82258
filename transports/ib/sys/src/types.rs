//! The structs of libibverbs. Those that only the library makes end at the last field that we read.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use zerocopy::FromZeros;

/// Declares structs, and for the tests a list of their fields' places. A field is followed by its
/// name in C if that differs, and one whose name starts with `_` only fills space.
macro_rules! structs {
    ($($extent:ident struct $name:ident {$($field:ident $(as $c:literal)?: $type:ty),* $(,)?})*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name {$(pub $field: $type),*}

            impl Default for $name {
                #[inline(always)]
                fn default() -> Self {
                    Self {$($field: Zero::zero()),*}
                }
            }

            impl Zero for $name {
                #[inline(always)]
                fn zero() -> Self {
                    Self::default()
                }
            }
        )*

        #[cfg(test)]
        pub(super) const STRUCTS: &[super::layout::Struct] = &[$(super::layout::Struct {
            name: stringify!($name),
            extent: stringify!($extent),
            size: size_of::<$name>(),
            fields: &[$((
                [$($c,)? stringify!($field)][0],
                std::mem::offset_of!($name, $field),
                size_of::<$type>(),
            )),*],
        }),*];
    };
}

pub(crate) trait Zero {
    fn zero() -> Self;
}

macro_rules! zero {
    ($($type:ty),*) => {$(
        impl Zero for $type {
            #[inline(always)]
            fn zero() -> Self {
                0
            }
        }
    )*};
}

zero!(u8, u16, u32, u64, usize, c_int);

impl<T> Zero for *mut T {
    #[inline(always)]
    fn zero() -> Self {
        null_mut()
    }
}

impl<T> Zero for Option<T> {
    fn zero() -> Self {
        None
    }
}

impl<T: FromZeros, const N: usize> Zero for [T; N] {
    #[inline(always)]
    fn zero() -> Self {
        Self::new_zeroed()
    }
}

type Post<Queue, Request> =
    Option<unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> c_int>;

structs! {
    start struct ibv_device {
        _ops: [usize; 2],
        node_type: c_int,
        transport_type: u32,
        name: [c_char; 64],
        dev_name: [c_char; 64],
        dev_path: [c_char; 256],
        ibdev_path: [c_char; 256],
    }
    start struct ibv_context {
        device: *mut ibv_device,
        _a: [usize; 11],
        poll_cq as "ops.poll_cq": Option<unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int>,
        req_notify_cq as "ops.req_notify_cq": Option<unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int>,
        _b: [usize; 7],
        post_srq_recv as "ops.post_srq_recv": Post<ibv_srq, ibv_recv_wr>,
        _c: [usize; 4],
        post_send as "ops.post_send": Post<ibv_qp, ibv_send_wr>,
        post_recv as "ops.post_recv": Post<ibv_qp, ibv_recv_wr>,
        _d: [usize; 5],
        cmd_fd: c_int,
        async_fd: c_int,
    }
    whole struct ibv_device_attr {
        fw_ver: [c_char; 64],
        node_guid: u64,
        sys_image_guid: u64,
        max_mr_size: u64,
        page_size_cap: u64,
        vendor_id: u32,
        vendor_part_id: u32,
        hw_ver: u32,
        max_qp: c_int,
        max_qp_wr: c_int,
        _a: [c_int; 4],
        max_cqe: c_int,
        _b: [c_int; 2],
        max_qp_rd_atom: c_int,
        _c: [c_int; 2],
        max_qp_init_rd_atom: c_int,
        _d: c_int,
        atomic_cap: u32,
        _e: [c_int; 11],
        max_srq: c_int,
        max_srq_wr: c_int,
        max_srq_sge: c_int,
        max_pkeys: u16,
        local_ca_ack_delay: u8,
        phys_port_cnt: u8,
    }
    whole struct ibv_port_attr {
        state: u32,
        max_mtu: u32,
        active_mtu: u32,
        gid_tbl_len: c_int,
        port_cap_flags: u32,
        max_msg_sz: u32,
        _a: [u32; 2],
        pkey_tbl_len: u16,
        lid: u16,
        _b: [u8; 7],
        active_width: u8,
        active_speed: u8,
        phys_state: u8,
        link_layer: u8,
        flags: u8,
        port_cap_flags2: u16,
    }
    whole struct ibv_gid_entry {
        gid: [u64; 2],
        gid_index: u32,
        port_num: u32,
        gid_type: u32,
        ndev_ifindex: u32,
    }
    whole struct ibv_async_event { element: usize, event_type: u32 }
    start struct ibv_pd { context: *mut ibv_context }
    start struct ibv_mr {
        context: *mut ibv_context,
        pd: *mut ibv_pd,
        addr: *mut c_void,
        length: usize,
        handle: u32,
        lkey: u32,
        rkey: u32,
    }
    start struct ibv_comp_channel { context: *mut ibv_context, fd: c_int }
    start struct ibv_cq { context: *mut ibv_context }
    start struct ibv_srq { context: *mut ibv_context }
    start struct ibv_ah { context: *mut ibv_context }
    start struct ibv_qp { context: *mut ibv_context, _a: [usize; 5], handle: u32, qp_num: u32 }
    whole struct ibv_wc {
        wr_id: u64,
        status: u32,
        opcode: u32,
        vendor_err: u32,
        byte_len: u32,
        imm_data: u32,
        qp_num: u32,
        _a: [u32; 4],
    }
    whole struct ibv_global_route {
        dgid: [u64; 2],
        flow_label: u32,
        sgid_index: u8,
        hop_limit: u8,
        traffic_class: u8,
    }
    whole struct ibv_ah_attr {
        grh: ibv_global_route,
        dlid: u16,
        sl: u8,
        src_path_bits: u8,
        static_rate: u8,
        is_global: u8,
        port_num: u8,
    }
    whole struct ibv_srq_init_attr {
        srq_context: *mut c_void,
        max_wr as "attr.max_wr": u32,
        max_sge as "attr.max_sge": u32,
        srq_limit as "attr.srq_limit": u32,
    }
    whole struct ibv_qp_cap {
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
    }
    whole struct ibv_qp_init_attr {
        qp_context: *mut c_void,
        send_cq: *mut ibv_cq,
        recv_cq: *mut ibv_cq,
        srq: *mut ibv_srq,
        cap: ibv_qp_cap,
        qp_type: u32,
        sq_sig_all: c_int,
    }
    whole struct ibv_qp_attr {
        qp_state: u32,
        cur_qp_state: u32,
        path_mtu: u32,
        path_mig_state: u32,
        qkey: u32,
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: u32,
        cap: ibv_qp_cap,
        ah_attr: ibv_ah_attr,
        alt_ah_attr: ibv_ah_attr,
        pkey_index: u16,
        _a: [u8; 4],
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        _b: [u8; 2],
        rate_limit: u32,
    }
    whole struct ibv_sge { addr: u64, length: u32, lkey: u32 }
    whole struct ibv_recv_wr {
        wr_id: u64,
        next: *mut ibv_recv_wr,
        sg_list: *mut ibv_sge,
        num_sge: c_int,
    }
    whole struct ibv_send_wr {
        wr_id: u64,
        next: *mut ibv_send_wr,
        sg_list: *mut ibv_sge,
        num_sge: c_int,
        opcode: u32,
        send_flags: u32,
        imm_data: u32,
        wr: ibv_send_wr_target,
        _a: [u64; 7],
    }
}

/// The union `wr` of a send request.
#[repr(C)]
#[derive(Clone, Copy)]
pub union ibv_send_wr_target {
    pub rdma: wr_rdma,
    pub atomic: wr_atomic,
    pub ud: wr_ud,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct wr_rdma {
    pub remote_addr: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct wr_atomic {
    pub remote_addr: u64,
    pub compare_add: u64,
    pub swap: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct wr_ud {
    pub ah: *mut ibv_ah,
    pub remote_qpn: u32,
    pub remote_qkey: u32,
}

impl Zero for ibv_send_wr_target {
    #[inline(always)]
    fn zero() -> Self {
        Self { atomic: wr_atomic::default() }
    }
}
