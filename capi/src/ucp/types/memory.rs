//! Registered memory and its keys.

use std::ffi::{c_uint, c_void};

use crate::base::ucs_memory_type_t;

/// No remote address.
pub const UCP_REMOTE_ADDR_INVALID: u64 = u64::MAX;

c_flags! {
    /// Options of `ucp_mem_map`.
    #[repr(c_uint)]
    pub enum ucp_mem_map_flags {
        /// Pages may be brought in on first use.
        UCP_MEM_MAP_NONBLOCK = 1 << 0,
        /// The library allocates the memory; `address` is a hint.
        UCP_MEM_MAP_ALLOCATE = 1 << 1,
        /// Allocate at exactly `address`.
        UCP_MEM_MAP_FIXED = 1 << 2,
        /// Try for keys that compare equal between peers.
        UCP_MEM_MAP_SYMMETRIC_RKEY = 1 << 3,
        /// Pin the pages at once.
        UCP_MEM_MAP_LOCK = 1 << 4,
    }
}

c_flags! {
    /// Who may do what to a mapping.
    #[repr(c_uint)]
    pub enum ucp_mem_map_prot {
        UCP_MEM_MAP_PROT_LOCAL_READ = 1 << 0,
        UCP_MEM_MAP_PROT_LOCAL_WRITE = 1 << 1,
        UCP_MEM_MAP_PROT_REMOTE_READ = 1 << 8,
        UCP_MEM_MAP_PROT_REMOTE_WRITE = 1 << 9,
    }
}

c_flags! {
    /// The fields of `ucp_mem_map_params_t`.
    #[repr(u64)]
    pub enum ucp_mem_map_params_field {
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS = 1 << 0,
        UCP_MEM_MAP_PARAM_FIELD_LENGTH = 1 << 1,
        UCP_MEM_MAP_PARAM_FIELD_FLAGS = 1 << 2,
        UCP_MEM_MAP_PARAM_FIELD_PROT = 1 << 3,
        UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE = 1 << 4,
        UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = 1 << 5,
    }
}

c_masked! {
    /// What `ucp_mem_map` needs.
    #[doc(alias = "ucp_mem_map_params")]
    pub struct ucp_mem_map_params_t {
        pub field_mask: u64,
        #[mask(UCP_MEM_MAP_PARAM_FIELD_ADDRESS)]
        pub address: *mut c_void,
        #[mask(UCP_MEM_MAP_PARAM_FIELD_LENGTH)]
        pub length: usize,
        /// Any of `ucp_mem_map_flags`.
        #[mask(UCP_MEM_MAP_PARAM_FIELD_FLAGS)]
        pub flags: c_uint,
        /// Any of `ucp_mem_map_prot`; all of them, if absent.
        #[mask(UCP_MEM_MAP_PARAM_FIELD_PROT)]
        pub prot: c_uint,
        #[mask(UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE)]
        pub memory_type: ucs_memory_type_t,
        /// Another process's registration, to import.
        #[mask(UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER)]
        pub exported_memh_buffer: *const c_void,
    }
}

c_flags! {
    /// The fields of `ucp_mem_attr_t`.
    #[repr(u64)]
    pub enum ucp_mem_attr_field {
        UCP_MEM_ATTR_FIELD_ADDRESS = 1 << 0,
        UCP_MEM_ATTR_FIELD_LENGTH = 1 << 1,
        UCP_MEM_ATTR_FIELD_MEM_TYPE = 1 << 2,
    }
}

c_masked! {
    /// What `ucp_mem_query` reports.
    #[doc(alias = "ucp_mem_attr")]
    pub struct ucp_mem_attr_t {
        pub field_mask: u64,
        #[mask(UCP_MEM_ATTR_FIELD_ADDRESS)]
        pub address: *mut c_void,
        #[mask(UCP_MEM_ATTR_FIELD_LENGTH)]
        pub length: usize,
        #[mask(UCP_MEM_ATTR_FIELD_MEM_TYPE)]
        pub mem_type: ucs_memory_type_t,
    }
}

c_enum! {
    /// How a range is going to be used.
    #[doc(alias = "ucp_mem_advice")]
    pub enum ucp_mem_advice_t {
        UCP_MADV_NORMAL = 0,
        UCP_MADV_WILLNEED = 1,
    }
}

c_flags! {
    /// The fields of `ucp_mem_advise_params_t`.
    #[repr(u64)]
    pub enum ucp_mem_advise_params_field {
        UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = 1 << 0,
        UCP_MEM_ADVISE_PARAM_FIELD_LENGTH = 1 << 1,
        UCP_MEM_ADVISE_PARAM_FIELD_ADVICE = 1 << 2,
    }
}

c_masked! {
    /// What `ucp_mem_advise` needs.
    #[doc(alias = "ucp_mem_advise_params")]
    pub struct ucp_mem_advise_params_t {
        pub field_mask: u64,
        #[mask(UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS)]
        pub address: *mut c_void,
        #[mask(UCP_MEM_ADVISE_PARAM_FIELD_LENGTH)]
        pub length: usize,
        #[mask(UCP_MEM_ADVISE_PARAM_FIELD_ADVICE)]
        pub advice: ucp_mem_advice_t,
    }
}

c_flags! {
    /// Options of `ucp_memh_pack`.
    #[repr(u64)]
    pub enum ucp_memh_pack_flags {
        /// Pack a registration for `ucp_mem_map` to import, and not a remote key.
        UCP_MEMH_PACK_FLAG_EXPORT = 1 << 0,
    }
}

c_flags! {
    /// The fields of `ucp_memh_pack_params_t`.
    #[repr(u64)]
    pub enum ucp_memh_pack_params_field {
        UCP_MEMH_PACK_PARAM_FIELD_FLAGS = 1 << 0,
    }
}

c_masked! {
    /// What `ucp_memh_pack` needs.
    #[doc(alias = "ucp_memh_pack_params")]
    pub struct ucp_memh_pack_params_t {
        pub field_mask: u64,
        #[mask(UCP_MEMH_PACK_PARAM_FIELD_FLAGS)]
        pub flags: u64,
    }
}

c_masked! {
    /// Options of `ucp_memh_buffer_release`. There are none.
    #[doc(alias = "ucp_memh_buffer_release_params")]
    pub struct ucp_memh_buffer_release_params_t {
        pub field_mask: u64,
    }
}

c_masked! {
    /// Options of `ucp_rkey_compare`. There are none.
    #[doc(alias = "ucp_rkey_compare_params")]
    pub struct ucp_rkey_compare_params_t {
        pub field_mask: u64,
    }
}
