//! The part of libmlx5 that says where an adapter's queues are, and what it takes from libibverbs.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use ucs::{Error, Result};

use crate::types::Zero;
use crate::*;

const SONAME: &str = "libmlx5.so.1";

constants! {
    IBV_QPT_DRIVER = 0xff,
    IBV_QP_INIT_ATTR_PD = 1 << 0,
    MLX5DV_QP_INIT_ATTR_MASK_DC = 1 << 1,
    MLX5DV_DCTYPE_DCT = 1,
    MLX5DV_DCTYPE_DCI = 2,
    MLX5DV_OBJ_QP = 1 << 0,
    MLX5DV_OBJ_CQ = 1 << 1,
    MLX5DV_OBJ_SRQ = 1 << 2,
    MLX5DV_OBJ_AH = 1 << 5,
    MLX5_RCV_DBR = 0,
    MLX5_SND_DBR = 1,
    MLX5_OPCODE_RDMA_WRITE = 0x08,
    MLX5_OPCODE_SEND = 0x0a,
    MLX5_OPCODE_SEND_IMM = 0x0b,
    MLX5_OPCODE_RDMA_READ = 0x10,
    MLX5_OPCODE_ATOMIC_CS = 0x11,
    MLX5_OPCODE_ATOMIC_FA = 0x12,
    MLX5_OPCODE_ATOMIC_MASKED_CS = 0x14,
    MLX5_OPCODE_ATOMIC_MASKED_FA = 0x15,
}

structs! {
    start struct ibv_qp_init_attr_ex {
        qp_context: *mut c_void,
        send_cq: *mut ibv_cq,
        recv_cq: *mut ibv_cq,
        srq: *mut ibv_srq,
        cap: ibv_qp_cap,
        qp_type: u32,
        sq_sig_all: c_int,
        comp_mask: u32,
        pd: *mut ibv_pd,
        _a: [u64; 8],
    }
    whole struct ibv_parent_domain_init_attr { pd: *mut ibv_pd, td: *mut c_void, _a: [u64; 4] }
    whole struct ibv_td_init_attr { comp_mask: u32 }
    whole struct mlx5dv_qp_init_attr {
        comp_mask: u64,
        create_flags: u32,
        _a: u32,
        dc_type as "dc_init_attr.dc_type": u32,
        dct_access_key as "dc_init_attr.dct_access_key": u64,
        send_ops_flags: u64,
    }
    start struct mlx5dv_qp {
        dbrec: *mut u32,
        sq_buf as "sq.buf": *mut u8,
        sq_wqe_cnt as "sq.wqe_cnt": u32,
        sq_stride as "sq.stride": u32,
        rq_buf as "rq.buf": *mut u8,
        rq_wqe_cnt as "rq.wqe_cnt": u32,
        rq_stride as "rq.stride": u32,
        bf_reg as "bf.reg": *mut u8,
        bf_size as "bf.size": u32,
        comp_mask: u64,
    }
    whole struct mlx5dv_cq {
        buf: *mut u8,
        dbrec: *mut u32,
        cqe_cnt: u32,
        cqe_size: u32,
        cq_uar: *mut u8,
        cqn: u32,
        comp_mask: u64,
    }
    start struct mlx5dv_srq {
        buf: *mut u8,
        dbrec: *mut u32,
        stride: u32,
        head: u32,
        tail: u32,
        comp_mask: u64,
    }
    whole struct mlx5dv_ah { av: *mut u8, comp_mask: u64 }
    start struct mlx5dv_obj {
        qp_in as "qp.in": *mut ibv_qp,
        qp_out as "qp.out": *mut mlx5dv_qp,
        cq_in as "cq.in": *mut ibv_cq,
        cq_out as "cq.out": *mut mlx5dv_cq,
        srq_in as "srq.in": *mut ibv_srq,
        srq_out as "srq.out": *mut mlx5dv_srq,
        _a: [usize; 4],
        ah_in as "ah.in": *mut ibv_ah,
        ah_out as "ah.out": *mut mlx5dv_ah,
    }
}

/// The end of `struct verbs_context`, which lies just before a context, and grows downwards.
#[repr(C)]
pub struct verbs_context_end {
    pub alloc_parent_domain: Option<
        unsafe extern "C" fn(*mut ibv_context, *mut ibv_parent_domain_init_attr) -> *mut ibv_pd,
    >,
    pub dealloc_td: Option<unsafe extern "C" fn(*mut c_void) -> c_int>,
    pub alloc_td:
        Option<unsafe extern "C" fn(*mut ibv_context, *mut ibv_td_init_attr) -> *mut c_void>,
    _a: [usize; 22],
    pub sz: usize,
}

functions! {
    Direct in "ibverbs-providers" {
        mlx5dv_is_supported: fn(*mut ibv_device) -> bool;
        mlx5dv_init_obj: fn(*mut mlx5dv_obj, u64) -> c_int;
        mlx5dv_create_qp:
            fn(*mut ibv_context, *mut ibv_qp_init_attr_ex, *mut mlx5dv_qp_init_attr) -> *mut ibv_qp;
    }
    optional {}
}

impl Direct {
    /// Loads the library on first need, for the rest of the process.
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Direct>> = OnceLock::new();
        LOADED.get_or_init(|| Self::load(SONAME)).as_ref().map_err(Error::clone)
    }
}

#[test]
fn the_installed_library_has_every_function() {
    Direct::get().unwrap();
}
