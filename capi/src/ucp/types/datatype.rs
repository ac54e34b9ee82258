//! How a buffer is laid out.

use std::ffi::c_void;

use super::{ucp_mem_h, ucp_rkey_h};
use crate::base::ucs_status_t;

/// A class from `ucp_dt_type` in the low bits, and that class's data above them.
pub type ucp_datatype_t = u64;

c_flags! {
    /// The classes of datatype, and where a datatype keeps its class.
    #[repr(u64)]
    pub enum ucp_dt_type {
        UCP_DATATYPE_CONTIG = 0,
        UCP_DATATYPE_STRIDED = 1,
        UCP_DATATYPE_IOV = 2,
        UCP_DATATYPE_SGL = 4,
        UCP_DATATYPE_GENERIC = 7,
        UCP_DATATYPE_SHIFT = 3,
        UCP_DATATYPE_CLASS_MASK = (1 << UCP_DATATYPE_SHIFT) - 1,
    }
}

/// One piece of a scattered buffer.
#[doc(alias = "ucp_dt_iov")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_dt_iov_t {
    pub buffer: *mut c_void,
    pub length: usize,
}

c_flags! {
    /// The fields of `ucp_dt_local_sgl_t`.
    #[repr(u64)]
    pub enum ucp_dt_local_sgl_field {
        UCP_DT_LOCAL_SGL_FIELD_BUFFERS = 1 << 0,
        UCP_DT_LOCAL_SGL_FIELD_LENGTHS = 1 << 1,
        UCP_DT_LOCAL_SGL_FIELD_MEMHS = 1 << 2,
        UCP_DT_LOCAL_SGL_FIELD_COUNTS = 1 << 3,
        UCP_DT_LOCAL_SGL_FIELD_STRIDES = 1 << 4,
    }
}

c_masked! {
    /// Local pieces of a transfer, as parallel arrays.
    pub struct ucp_dt_local_sgl_t {
        pub field_mask: u64,
        #[mask(UCP_DT_LOCAL_SGL_FIELD_BUFFERS)]
        pub buffers: *const *mut c_void,
        #[mask(UCP_DT_LOCAL_SGL_FIELD_LENGTHS)]
        pub lengths: *const usize,
        #[mask(UCP_DT_LOCAL_SGL_FIELD_MEMHS)]
        pub memhs: *const ucp_mem_h,
        #[mask(UCP_DT_LOCAL_SGL_FIELD_COUNTS)]
        pub counts: *const usize,
        #[mask(UCP_DT_LOCAL_SGL_FIELD_STRIDES)]
        pub strides: *const usize,
    }
}

c_flags! {
    /// The fields of `ucp_dt_remote_sgl_t`.
    #[repr(u64)]
    pub enum ucp_dt_remote_sgl_field {
        UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = 1 << 0,
        UCP_DT_REMOTE_SGL_FIELD_LENGTHS = 1 << 1,
        UCP_DT_REMOTE_SGL_FIELD_RKEYS = 1 << 2,
    }
}

c_masked! {
    /// Remote pieces of a transfer, as parallel arrays.
    pub struct ucp_dt_remote_sgl_t {
        pub field_mask: u64,
        #[mask(UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS)]
        pub remote_addrs: *const u64,
        #[mask(UCP_DT_REMOTE_SGL_FIELD_LENGTHS)]
        pub lengths: *const usize,
        #[mask(UCP_DT_REMOTE_SGL_FIELD_RKEYS)]
        pub rkeys: *const ucp_rkey_h,
    }
}

/// A datatype that the application packs and unpacks.
#[doc(alias = "ucp_generic_dt_ops")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucp_generic_dt_ops_t {
    /// Returns the state of one send.
    pub start_pack: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            buffer: *const c_void,
            count: usize,
        ) -> *mut c_void,
    >,
    /// Returns the state of one receive.
    pub start_unpack: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            buffer: *mut c_void,
            count: usize,
        ) -> *mut c_void,
    >,
    pub packed_size: Option<unsafe extern "C" fn(state: *mut c_void) -> usize>,
    /// Writes the packed bytes from `offset` on, and returns how many.
    pub pack: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            offset: usize,
            dest: *mut c_void,
            max_length: usize,
        ) -> usize,
    >,
    /// Takes the packed bytes at `offset`.
    pub unpack: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            offset: usize,
            src: *const c_void,
            length: usize,
        ) -> ucs_status_t,
    >,
    /// Ends the state.
    pub finish: Option<unsafe extern "C" fn(state: *mut c_void)>,
}

c_flags! {
    /// The fields of `ucp_datatype_attr_t`.
    #[repr(u64)]
    pub enum ucp_datatype_attr_field {
        UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = 1 << 0,
        UCP_DATATYPE_ATTR_FIELD_BUFFER = 1 << 1,
        UCP_DATATYPE_ATTR_FIELD_COUNT = 1 << 2,
    }
}

c_masked! {
    /// What `ucp_dt_query` reports; `buffer` and `count` are inputs.
    #[doc(alias = "ucp_datatype_attr")]
    pub struct ucp_datatype_attr_t {
        pub field_mask: u64,
        #[mask(UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE)]
        pub packed_size: usize,
        #[mask(UCP_DATATYPE_ATTR_FIELD_BUFFER)]
        pub buffer: *const c_void,
        #[mask(UCP_DATATYPE_ATTR_FIELD_COUNT)]
        pub count: usize,
    }
}
