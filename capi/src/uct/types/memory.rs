//! Memory domains, allocation and keys.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::{UCT_COMPONENT_NAME_MAX, uct_md_h, uct_mem_h, uct_rkey_t};
use crate::base::{ucs_cpu_set_t, ucs_linear_func_t, ucs_memory_type_t, ucs_sys_device_t};

/// No dma-buf descriptor.
pub const UCT_DMABUF_FD_INVALID: c_int = -1;

c_flags! {
    /// What a memory domain can do, and what it needs.
    #[repr(u64)]
    pub enum uct_md_flags {
        UCT_MD_FLAG_ALLOC = 1 << 0,
        UCT_MD_FLAG_REG = 1 << 1,
        /// Zero-copy buffers must be registered.
        UCT_MD_FLAG_NEED_MEMH = 1 << 2,
        /// Remote access takes a key.
        UCT_MD_FLAG_NEED_RKEY = 1 << 3,
        UCT_MD_FLAG_ADVISE = 1 << 4,
        UCT_MD_FLAG_FIXED = 1 << 5,
        UCT_MD_FLAG_RKEY_PTR = 1 << 6,
        UCT_MD_FLAG_SOCKADDR = 1 << 7,
        UCT_MD_FLAG_INVALIDATE = 1 << 8,
        UCT_MD_FLAG_EXPORTED_MKEY = 1 << 9,
        UCT_MD_FLAG_REG_DMABUF = 1 << 10,
        UCT_MD_FLAG_LAST = 1 << 11,
    }
}

c_flags! {
    /// Options and access rights of an allocation or a registration.
    #[repr(c_uint)]
    pub enum uct_md_mem_flags {
        UCT_MD_MEM_FLAG_NONBLOCK = 1 << 0,
        UCT_MD_MEM_FLAG_FIXED = 1 << 1,
        UCT_MD_MEM_FLAG_LOCK = 1 << 2,
        UCT_MD_MEM_FLAG_HIDE_ERRORS = 1 << 3,
        UCT_MD_MEM_ACCESS_REMOTE_PUT = 1 << 5,
        UCT_MD_MEM_ACCESS_REMOTE_GET = 1 << 6,
        UCT_MD_MEM_ACCESS_REMOTE_ATOMIC = 1 << 7,
        UCT_MD_MEM_ACCESS_LOCAL_READ = 1 << 8,
        UCT_MD_MEM_ACCESS_LOCAL_WRITE = 1 << 9,
        UCT_MD_MEM_SYMMETRIC_RKEY = 1 << 10,
        UCT_MD_MEM_GVA = 1 << 11,
        UCT_MD_MEM_ACCESS_ALL = UCT_MD_MEM_ACCESS_REMOTE_PUT
            | UCT_MD_MEM_ACCESS_REMOTE_GET
            | UCT_MD_MEM_ACCESS_REMOTE_ATOMIC
            | UCT_MD_MEM_ACCESS_LOCAL_READ
            | UCT_MD_MEM_ACCESS_LOCAL_WRITE,
        UCT_MD_MEM_ACCESS_RMA = UCT_MD_MEM_ACCESS_REMOTE_PUT
            | UCT_MD_MEM_ACCESS_REMOTE_GET
            | UCT_MD_MEM_ACCESS_LOCAL_READ
            | UCT_MD_MEM_ACCESS_LOCAL_WRITE,
    }
}

/// A memory domain's limits. Each `_mem_types` has a bit for each `ucs_memory_type_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_md_cap_t {
    pub max_alloc: u64,
    pub max_reg: usize,
    pub flags: u64,
    pub reg_mem_types: u64,
    pub detect_mem_types: u64,
    pub alloc_mem_types: u64,
    pub access_mem_types: u64,
}

/// What `uct_md_query` reports.
#[doc(alias = "uct_md_attr")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_md_attr_t {
    pub cap: uct_md_cap_t,
    /// Seconds to register, by size in bytes.
    pub reg_cost: ucs_linear_func_t,
    pub component_name: [c_char; UCT_COMPONENT_NAME_MAX],
    pub rkey_packed_size: usize,
    pub local_cpus: ucs_cpu_set_t,
}

c_flags! {
    /// The fields of `uct_md_mem_attr_t`.
    #[doc(alias = "uct_md_mem_attr_field")]
    #[repr(u64)]
    pub enum uct_md_mem_attr_field_t {
        UCT_MD_MEM_ATTR_FIELD_MEM_TYPE = 1 << 0,
        UCT_MD_MEM_ATTR_FIELD_SYS_DEV = 1 << 1,
        UCT_MD_MEM_ATTR_FIELD_BASE_ADDRESS = 1 << 2,
        UCT_MD_MEM_ATTR_FIELD_ALLOC_LENGTH = 1 << 3,
        UCT_MD_MEM_ATTR_FIELD_DMABUF_FD = 1 << 4,
        UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET = 1 << 5,
    }
}

c_masked! {
    /// What `uct_md_mem_query` reports.
    #[doc(alias = "uct_md_mem_attr")]
    pub struct uct_md_mem_attr_t {
        pub field_mask: u64,
        #[mask(UCT_MD_MEM_ATTR_FIELD_MEM_TYPE)]
        pub mem_type: ucs_memory_type_t,
        #[mask(UCT_MD_MEM_ATTR_FIELD_SYS_DEV)]
        pub sys_dev: ucs_sys_device_t,
        #[mask(UCT_MD_MEM_ATTR_FIELD_BASE_ADDRESS)]
        pub base_address: *mut c_void,
        #[mask(UCT_MD_MEM_ATTR_FIELD_ALLOC_LENGTH)]
        pub alloc_length: usize,
        #[mask(UCT_MD_MEM_ATTR_FIELD_DMABUF_FD)]
        pub dmabuf_fd: c_int,
        #[mask(UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET)]
        pub dmabuf_offset: usize,
    }
}

c_enum! {
    /// How a range is going to be used.
    pub enum uct_mem_advice_t {
        UCT_MADV_NORMAL = 0,
        UCT_MADV_WILLNEED = 1,
    }
}

c_enum! {
    /// Where memory comes from.
    pub enum uct_alloc_method_t {
        UCT_ALLOC_METHOD_THP = 0,
        UCT_ALLOC_METHOD_MD = 1,
        UCT_ALLOC_METHOD_HEAP = 2,
        UCT_ALLOC_METHOD_MMAP = 3,
        UCT_ALLOC_METHOD_HUGE = 4,
        UCT_ALLOC_METHOD_LAST = 5,
        UCT_ALLOC_METHOD_DEFAULT = 5,
    }
}

c_flags! {
    /// The fields of `uct_mem_alloc_params_t`.
    #[repr(u64)]
    pub enum uct_mem_alloc_params_field_t {
        UCT_MEM_ALLOC_PARAM_FIELD_FLAGS = 1 << 0,
        UCT_MEM_ALLOC_PARAM_FIELD_ADDRESS = 1 << 1,
        UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE = 1 << 2,
        UCT_MEM_ALLOC_PARAM_FIELD_MDS = 1 << 3,
        UCT_MEM_ALLOC_PARAM_FIELD_NAME = 1 << 4,
        UCT_MEM_ALLOC_PARAM_FIELD_SYS_DEVICE = 1 << 5,
    }
}

/// The memory domains to try.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_md_list_t {
    pub mds: *const uct_md_h,
    pub count: c_uint,
}

c_masked! {
    /// What `uct_mem_alloc` needs.
    pub struct uct_mem_alloc_params_t {
        pub field_mask: u64,
        /// Any of `uct_md_mem_flags`.
        #[mask(UCT_MEM_ALLOC_PARAM_FIELD_FLAGS)]
        pub flags: c_uint,
        #[mask(UCT_MEM_ALLOC_PARAM_FIELD_ADDRESS)]
        pub address: *mut c_void,
        #[mask(UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE)]
        pub mem_type: ucs_memory_type_t,
        #[mask(UCT_MEM_ALLOC_PARAM_FIELD_MDS)]
        pub mds: uct_md_list_t,
        #[mask(UCT_MEM_ALLOC_PARAM_FIELD_NAME)]
        pub name: *const c_char,
        #[mask(UCT_MEM_ALLOC_PARAM_FIELD_SYS_DEVICE)]
        pub sys_device: ucs_sys_device_t,
    }
}

/// An allocation, with what it takes to free it.
#[doc(alias = "uct_allocated_memory")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_allocated_memory_t {
    pub address: *mut c_void,
    pub length: usize,
    pub method: uct_alloc_method_t,
    pub mem_type: ucs_memory_type_t,
    pub md: uct_md_h,
    pub memh: uct_mem_h,
    pub sys_device: ucs_sys_device_t,
}

/// A remote key, with what it takes to release it.
#[doc(alias = "uct_rkey_bundle")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_rkey_bundle_t {
    pub rkey: uct_rkey_t,
    pub handle: *mut c_void,
    pub r#type: *mut c_void,
}
