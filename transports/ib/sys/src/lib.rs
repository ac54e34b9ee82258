//! The parts of libibverbs and librdmacm that we use, loaded at run time. Names are their headers'.
#![allow(unsafe_code, non_camel_case_types)]

#[macro_use]
mod functions;
#[macro_use]
pub mod constants;
#[macro_use]
mod types;
mod channel;
pub mod cm;
#[cfg(test)]
mod layout;
pub mod mlx5;
mod owned;

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use ucs::{Error, Result};

pub use self::channel::{CompletionChannel, never_block};
pub use self::constants::*;
pub use self::owned::{Owned, status};
pub use self::types::*;

const SONAME: &str = "libibverbs.so.1";

functions! {
    Verbs in "libibverbs1 and ibverbs-providers" {
        ibv_get_device_list: fn(*mut c_int) -> *mut *mut ibv_device;
        ibv_free_device_list: fn(*mut *mut ibv_device);
        ibv_fork_init: fn() -> c_int;
        ibv_open_device: fn(*mut ibv_device) -> *mut ibv_context;
        ibv_close_device: fn(*mut ibv_context) -> c_int;
        ibv_query_device: fn(*mut ibv_context, *mut ibv_device_attr) -> c_int;
        ibv_query_port: fn(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
        _ibv_query_gid_table: fn(*mut ibv_context, *mut ibv_gid_entry, usize, u32, usize) -> isize;
        ibv_query_pkey: fn(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
        ibv_get_async_event: fn(*mut ibv_context, *mut ibv_async_event) -> c_int;
        ibv_ack_async_event: fn(*mut ibv_async_event);
        ibv_event_type_str: fn(c_uint) -> *const c_char;
        ibv_alloc_pd: fn(*mut ibv_context) -> *mut ibv_pd;
        ibv_dealloc_pd: fn(*mut ibv_pd) -> c_int;
        ibv_reg_mr: fn(*mut ibv_pd, *mut c_void, usize, c_uint) -> *mut ibv_mr;
        ibv_dereg_mr: fn(*mut ibv_mr) -> c_int;
        ibv_create_comp_channel: fn(*mut ibv_context) -> *mut ibv_comp_channel;
        ibv_destroy_comp_channel: fn(*mut ibv_comp_channel) -> c_int;
        ibv_create_cq:
            fn(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
        ibv_destroy_cq: fn(*mut ibv_cq) -> c_int;
        ibv_get_cq_event: fn(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
        ibv_ack_cq_events: fn(*mut ibv_cq, c_uint);
        ibv_create_srq: fn(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
        ibv_destroy_srq: fn(*mut ibv_srq) -> c_int;
        ibv_create_qp: fn(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
        ibv_modify_qp: fn(*mut ibv_qp, *mut ibv_qp_attr, c_uint) -> c_int;
        ibv_destroy_qp: fn(*mut ibv_qp) -> c_int;
        ibv_create_ah: fn(*mut ibv_pd, *mut ibv_ah_attr) -> *mut ibv_ah;
        ibv_destroy_ah: fn(*mut ibv_ah) -> c_int;
    }
    optional {
        ibv_reg_dmabuf_mr: fn(*mut ibv_pd, u64, usize, u64, c_int, c_uint) -> *mut ibv_mr;
        ibv_is_fork_initialized: fn() -> c_uint;
    }
}

impl Verbs {
    /// Loads the library on first need, for the rest of the process.
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Verbs>> = OnceLock::new();
        LOADED.get_or_init(|| Self::load(SONAME)).as_ref().map_err(Error::clone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_wrong_library_is_no_device_with_a_remedy() {
        for soname in ["libibverbs.so.0.none", "libc.so.6"] {
            let error = Verbs::load(soname).err().unwrap();
            assert_eq!(error.status(), ucs::Status::NO_DEVICE);
            assert!(error.remedy().unwrap().contains("rdma-core"));
        }
    }
}
