//! Domains, registration and keys.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::base::{ucs_cpu_set_t, ucs_linear_func_t, ucs_memory_type_t, ucs_sys_device_t};
use crate::uct::types::{
    UCT_COMPONENT_NAME_MAX, UCT_MD_GLOBAL_ID_MAX, uct_completion_t, uct_mem_h,
};

c_flags! {
    /// More that a memory domain can do, beyond `uct_md_flags`.
    #[repr(u64)]
    pub enum uct_md_flags_v2_t {
        UCT_MD_FLAG_V2_FIRST = 1 << 11,
        UCT_MD_FLAG_INVALIDATE_RMA = 1 << 11,
        UCT_MD_FLAG_INVALIDATE_AMO = 1 << 12,
        UCT_MD_FLAG_MEMTYPE_COPY = 1 << 13,
    }
}

c_flags! {
    /// The fields of `uct_md_attr_v2_t`.
    #[doc(alias = "uct_md_attr_field")]
    #[repr(u64)]
    pub enum uct_md_attr_field_t {
        UCT_MD_ATTR_FIELD_MAX_ALLOC = 1 << 0,
        UCT_MD_ATTR_FIELD_MAX_REG = 1 << 1,
        UCT_MD_ATTR_FIELD_FLAGS = 1 << 2,
        UCT_MD_ATTR_FIELD_REG_MEM_TYPES = 1 << 3,
        UCT_MD_ATTR_FIELD_REG_NONBLOCK_MEM_TYPES = 1 << 4,
        UCT_MD_ATTR_FIELD_CACHE_MEM_TYPES = 1 << 5,
        UCT_MD_ATTR_FIELD_DETECT_MEM_TYPES = 1 << 6,
        UCT_MD_ATTR_FIELD_ALLOC_MEM_TYPES = 1 << 7,
        UCT_MD_ATTR_FIELD_ACCESS_MEM_TYPES = 1 << 8,
        UCT_MD_ATTR_FIELD_DMABUF_MEM_TYPES = 1 << 9,
        UCT_MD_ATTR_FIELD_REG_COST = 1 << 10,
        UCT_MD_ATTR_FIELD_COMPONENT_NAME = 1 << 11,
        UCT_MD_ATTR_FIELD_RKEY_PACKED_SIZE = 1 << 12,
        UCT_MD_ATTR_FIELD_LOCAL_CPUS = 1 << 13,
        UCT_MD_ATTR_FIELD_EXPORTED_MKEY_PACKED_SIZE = 1 << 14,
        UCT_MD_ATTR_FIELD_GLOBAL_ID = 1 << 15,
        UCT_MD_ATTR_FIELD_REG_ALIGNMENT = 1 << 16,
        UCT_MD_ATTR_FIELD_GVA_MEM_TYPES = 1 << 17,
        UCT_MD_ATTR_FIELD_REQUIRED_MEM_FLAGS = 1 << 18,
    }
}

c_masked! {
    /// What `uct_md_query_v2` reports. Each `_mem_types` has a bit for each `ucs_memory_type_t`.
    pub struct uct_md_attr_v2_t {
        pub field_mask: u64,
        #[mask(UCT_MD_ATTR_FIELD_MAX_ALLOC)]
        pub max_alloc: u64,
        #[mask(UCT_MD_ATTR_FIELD_MAX_REG)]
        pub max_reg: usize,
        #[mask(UCT_MD_ATTR_FIELD_FLAGS)]
        pub flags: u64,
        #[mask(UCT_MD_ATTR_FIELD_REG_MEM_TYPES)]
        pub reg_mem_types: u64,
        #[mask(UCT_MD_ATTR_FIELD_REG_NONBLOCK_MEM_TYPES)]
        pub reg_nonblock_mem_types: u64,
        #[mask(UCT_MD_ATTR_FIELD_CACHE_MEM_TYPES)]
        pub cache_mem_types: u64,
        #[mask(UCT_MD_ATTR_FIELD_GVA_MEM_TYPES)]
        pub gva_mem_types: u64,
        #[mask(UCT_MD_ATTR_FIELD_DETECT_MEM_TYPES)]
        pub detect_mem_types: u64,
        #[mask(UCT_MD_ATTR_FIELD_ALLOC_MEM_TYPES)]
        pub alloc_mem_types: u64,
        #[mask(UCT_MD_ATTR_FIELD_ACCESS_MEM_TYPES)]
        pub access_mem_types: u64,
        #[mask(UCT_MD_ATTR_FIELD_DMABUF_MEM_TYPES)]
        pub dmabuf_mem_types: u64,
        #[mask(UCT_MD_ATTR_FIELD_REG_COST)]
        pub reg_cost: ucs_linear_func_t,
        #[mask(UCT_MD_ATTR_FIELD_COMPONENT_NAME)]
        pub component_name: [c_char; UCT_COMPONENT_NAME_MAX],
        #[mask(UCT_MD_ATTR_FIELD_RKEY_PACKED_SIZE)]
        pub rkey_packed_size: usize,
        #[mask(UCT_MD_ATTR_FIELD_LOCAL_CPUS)]
        pub local_cpus: ucs_cpu_set_t,
        #[mask(UCT_MD_ATTR_FIELD_EXPORTED_MKEY_PACKED_SIZE)]
        pub exported_mkey_packed_size: usize,
        #[mask(UCT_MD_ATTR_FIELD_GLOBAL_ID)]
        pub global_id: [c_char; UCT_MD_GLOBAL_ID_MAX],
        #[mask(UCT_MD_ATTR_FIELD_REG_ALIGNMENT)]
        pub reg_alignment: usize,
        #[mask(UCT_MD_ATTR_FIELD_REQUIRED_MEM_FLAGS)]
        pub required_mem_flags: u8,
    }
}

c_flags! {
    /// The fields of `uct_md_mem_attr_v2_t`.
    #[repr(u64)]
    pub enum uct_md_mem_attr_v2_field_t {
        UCT_MD_MEM_ATTR_V2_FIELD_MEM_TYPE = 1 << 0,
        UCT_MD_MEM_ATTR_V2_FIELD_SYS_DEV = 1 << 1,
        UCT_MD_MEM_ATTR_V2_FIELD_BASE_ADDRESS = 1 << 2,
        UCT_MD_MEM_ATTR_V2_FIELD_ALLOC_LENGTH = 1 << 3,
        UCT_MD_MEM_ATTR_V2_FIELD_DMABUF_FD = 1 << 4,
        UCT_MD_MEM_ATTR_V2_FIELD_DMABUF_OFFSET = 1 << 5,
        UCT_MD_MEM_ATTR_V2_FIELD_MEM_FLAGS = 1 << 6,
    }
}

c_masked! {
    /// What `uct_md_mem_query_v2` reports.
    #[doc(alias = "uct_md_mem_attr_v2")]
    pub struct uct_md_mem_attr_v2_t {
        pub field_mask: u64,
        #[mask(UCT_MD_MEM_ATTR_V2_FIELD_MEM_TYPE)]
        pub mem_type: ucs_memory_type_t,
        #[mask(UCT_MD_MEM_ATTR_V2_FIELD_SYS_DEV)]
        pub sys_dev: ucs_sys_device_t,
        #[mask(UCT_MD_MEM_ATTR_V2_FIELD_BASE_ADDRESS)]
        pub base_address: *mut c_void,
        #[mask(UCT_MD_MEM_ATTR_V2_FIELD_ALLOC_LENGTH)]
        pub alloc_length: usize,
        #[mask(UCT_MD_MEM_ATTR_V2_FIELD_DMABUF_FD)]
        pub dmabuf_fd: c_int,
        #[mask(UCT_MD_MEM_ATTR_V2_FIELD_DMABUF_OFFSET)]
        pub dmabuf_offset: usize,
        #[mask(UCT_MD_MEM_ATTR_V2_FIELD_MEM_FLAGS)]
        pub mem_flags: u8,
    }
}

c_flags! {
    /// The fields of `uct_md_mem_reg_params_t`.
    #[repr(u64)]
    pub enum uct_md_mem_reg_field_mask_t {
        UCT_MD_MEM_REG_FIELD_FLAGS = 1 << 0,
        UCT_MD_MEM_REG_FIELD_DMABUF_FD = 1 << 1,
        UCT_MD_MEM_REG_FIELD_DMABUF_OFFSET = 1 << 2,
        UCT_MD_MEM_REG_FIELD_MEM_TYPE = 1 << 3,
    }
}

c_masked! {
    /// Options of `uct_md_mem_reg_v2`.
    #[doc(alias = "uct_md_mem_reg_params")]
    pub struct uct_md_mem_reg_params_t {
        pub field_mask: u64,
        #[mask(UCT_MD_MEM_REG_FIELD_FLAGS)]
        pub flags: u64,
        #[mask(UCT_MD_MEM_REG_FIELD_DMABUF_FD)]
        pub dmabuf_fd: c_int,
        #[mask(UCT_MD_MEM_REG_FIELD_DMABUF_OFFSET)]
        pub dmabuf_offset: usize,
        #[mask(UCT_MD_MEM_REG_FIELD_MEM_TYPE)]
        pub mem_type: ucs_memory_type_t,
    }
}

c_flags! {
    /// Options of a deregistration.
    #[repr(c_uint)]
    pub enum uct_md_mem_dereg_flags_t {
        UCT_MD_MEM_DEREG_FLAG_INVALIDATE = 1 << 0,
    }
}

/// Learns that a key can no longer be used.
pub type uct_md_mem_invalidate_cb_t = Option<unsafe extern "C" fn(arg: *mut c_void)>;

c_flags! {
    /// The fields of `uct_md_mem_dereg_params_t`.
    #[repr(u64)]
    pub enum uct_md_mem_dereg_field_mask_t {
        UCT_MD_MEM_DEREG_FIELD_MEMH = 1 << 0,
        UCT_MD_MEM_DEREG_FIELD_FLAGS = 1 << 1,
        UCT_MD_MEM_DEREG_FIELD_COMPLETION = 1 << 2,
    }
}

c_masked! {
    /// What `uct_md_mem_dereg_v2` needs.
    #[doc(alias = "uct_md_mem_dereg_params")]
    pub struct uct_md_mem_dereg_params_t {
        pub field_mask: u64,
        #[mask(UCT_MD_MEM_DEREG_FIELD_FLAGS)]
        pub flags: c_uint,
        #[mask(UCT_MD_MEM_DEREG_FIELD_MEMH)]
        pub memh: uct_mem_h,
        #[mask(UCT_MD_MEM_DEREG_FIELD_COMPLETION)]
        pub comp: *mut uct_completion_t,
    }
}

c_flags! {
    /// What a key is packed for.
    #[repr(c_uint)]
    pub enum uct_md_mkey_pack_flags_t {
        UCT_MD_MKEY_PACK_FLAG_INVALIDATE_RMA = 1 << 0,
        UCT_MD_MKEY_PACK_FLAG_INVALIDATE_AMO = 1 << 1,
        UCT_MD_MKEY_PACK_FLAG_EXPORT = 1 << 2,
    }
}

c_flags! {
    /// The fields of `uct_md_mkey_pack_params_t`.
    #[repr(u64)]
    pub enum uct_md_mkey_pack_field_mask_t {
        UCT_MD_MKEY_PACK_FIELD_FLAGS = 1 << 0,
    }
}

c_masked! {
    /// Options of `uct_md_mkey_pack_v2`.
    #[doc(alias = "uct_md_mkey_pack_params")]
    pub struct uct_md_mkey_pack_params_t {
        pub field_mask: u64,
        #[mask(UCT_MD_MKEY_PACK_FIELD_FLAGS)]
        pub flags: c_uint,
    }
}

c_flags! {
    /// Options of an attachment.
    #[repr(u64)]
    pub enum uct_md_mem_attach_flags_t {
        UCT_MD_MEM_ATTACH_FLAG_HIDE_ERRORS = 1 << 0,
    }
}

c_flags! {
    /// The fields of `uct_md_mem_attach_params_t`.
    #[repr(u64)]
    pub enum uct_md_mem_attach_field_mask_t {
        UCT_MD_MEM_ATTACH_FIELD_FLAGS = 1 << 0,
        UCT_MD_MEM_ATTACH_FIELD_MKEY_SIZE = 1 << 1,
    }
}

c_masked! {
    /// Options of `uct_md_mem_attach`.
    #[doc(alias = "uct_md_mem_attach_params")]
    pub struct uct_md_mem_attach_params_t {
        pub field_mask: u64,
        #[mask(UCT_MD_MEM_ATTACH_FIELD_FLAGS)]
        pub flags: u64,
        #[mask(UCT_MD_MEM_ATTACH_FIELD_MKEY_SIZE)]
        pub mkey_size: usize,
    }
}

c_flags! {
    /// The fields of `uct_rkey_unpack_params_t`.
    #[repr(u64)]
    pub enum uct_rkey_unpack_field_mask_t {
        UCT_RKEY_UNPACK_FIELD_SYS_DEVICE = 1 << 0,
    }
}

c_masked! {
    /// Options of `uct_rkey_unpack_v2`.
    #[doc(alias = "uct_rkey_unpack_params")]
    pub struct uct_rkey_unpack_params_t {
        pub field_mask: u64,
        #[mask(UCT_RKEY_UNPACK_FIELD_SYS_DEVICE)]
        pub sys_device: ucs_sys_device_t,
    }
}

/// Options of `uct_rkey_compare`, of which there are none.
#[doc(alias = "uct_rkey_compare_params")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_rkey_compare_params_t {
    pub field_mask: u64,
}
