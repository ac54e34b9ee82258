//! Where a buffer lives.

c_enum! {
    /// The kind of memory behind an address.
    #[doc(alias = "ucs_memory_type")]
    pub enum ucs_memory_type_t {
        UCS_MEMORY_TYPE_HOST = 0,
        UCS_MEMORY_TYPE_CUDA = 1,
        UCS_MEMORY_TYPE_CUDA_MANAGED = 2,
        UCS_MEMORY_TYPE_ROCM = 3,
        UCS_MEMORY_TYPE_ROCM_MANAGED = 4,
        UCS_MEMORY_TYPE_RDMA = 5,
        UCS_MEMORY_TYPE_ZE_HOST = 6,
        UCS_MEMORY_TYPE_ZE_DEVICE = 7,
        UCS_MEMORY_TYPE_ZE_MANAGED = 8,
        UCS_MEMORY_TYPE_GAUDI = 9,
        UCS_MEMORY_TYPE_LAST = 10,
        /// Leaves it to the library to find out. The value was 5 at API level 1.13.
        UCS_MEMORY_TYPE_UNKNOWN = 10,
    }
}

impl From<ucs::MemoryType> for ucs_memory_type_t {
    fn from(kind: ucs::MemoryType) -> Self {
        Self(kind as std::ffi::c_uint)
    }
}

c_flags! {
    /// Properties of an allocation.
    #[doc(alias = "ucs_mem_flags")]
    #[repr(u8)]
    pub enum ucs_mem_flags_t {
        UCS_MEM_FLAG_REGISTRABLE = 1 << 0,
    }
}
