//! Describing buffers and counters to GPU kernels.

use std::ffi::c_void;

use super::{ucp_ep_h, ucp_mem_h, ucp_rkey_h, ucp_worker_h};
use crate::base::ucs_memory_type_t;

c_flags! {
    /// The fields of `ucp_device_mem_list_elem_t`.
    #[repr(u64)]
    pub enum ucp_device_mem_list_elem_field {
        UCP_DEVICE_MEM_LIST_ELEM_FIELD_MEMH = 1 << 0,
        UCP_DEVICE_MEM_LIST_ELEM_FIELD_RKEY = 1 << 1,
        UCP_DEVICE_MEM_LIST_ELEM_FIELD_LOCAL_ADDR = 1 << 2,
        UCP_DEVICE_MEM_LIST_ELEM_FIELD_REMOTE_ADDR = 1 << 3,
        UCP_DEVICE_MEM_LIST_ELEM_FIELD_LENGTH = 1 << 4,
        UCP_DEVICE_MEM_LIST_ELEM_FIELD_EP = 1 << 5,
    }
}

c_masked! {
    /// One buffer of a list.
    #[doc(alias = "ucp_device_mem_list_elem")]
    pub struct ucp_device_mem_list_elem_t {
        pub field_mask: u64,
        #[mask(UCP_DEVICE_MEM_LIST_ELEM_FIELD_MEMH)]
        pub memh: ucp_mem_h,
        #[mask(UCP_DEVICE_MEM_LIST_ELEM_FIELD_LOCAL_ADDR)]
        pub local_addr: *mut c_void,
        #[mask(UCP_DEVICE_MEM_LIST_ELEM_FIELD_LENGTH)]
        pub length: usize,
        #[mask(UCP_DEVICE_MEM_LIST_ELEM_FIELD_REMOTE_ADDR)]
        pub remote_addr: u64,
        #[mask(UCP_DEVICE_MEM_LIST_ELEM_FIELD_RKEY)]
        pub rkey: ucp_rkey_h,
        #[mask(UCP_DEVICE_MEM_LIST_ELEM_FIELD_EP)]
        pub ep: ucp_ep_h,
    }
}

c_flags! {
    /// The fields of `ucp_device_mem_list_params_t`.
    #[repr(u64)]
    pub enum ucp_device_mem_list_params_field {
        UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENTS = 1 << 0,
        UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENT_SIZE = 1 << 1,
        UCP_DEVICE_MEM_LIST_PARAMS_FIELD_NUM_ELEMENTS = 1 << 2,
        UCP_DEVICE_MEM_LIST_PARAMS_FIELD_WORKER = 1 << 3,
    }
}

c_masked! {
    /// What it takes to make a list.
    #[doc(alias = "ucp_device_mem_list_params")]
    pub struct ucp_device_mem_list_params_t {
        pub field_mask: u64,
        /// The caller's `sizeof(ucp_device_mem_list_elem_t)`.
        #[mask(UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENT_SIZE)]
        pub element_size: usize,
        #[mask(UCP_DEVICE_MEM_LIST_PARAMS_FIELD_NUM_ELEMENTS)]
        pub num_elements: usize,
        #[mask(UCP_DEVICE_MEM_LIST_PARAMS_FIELD_WORKER)]
        pub worker: ucp_worker_h,
        #[mask(UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENTS)]
        pub elements: *const ucp_device_mem_list_elem_t,
    }
}

c_flags! {
    /// The fields of `ucp_device_counter_params_t`.
    #[repr(u64)]
    pub enum ucp_device_counter_params_field {
        UCP_DEVICE_COUNTER_PARAMS_FIELD_MEM_TYPE = 1 << 0,
        UCP_DEVICE_COUNTER_PARAMS_FIELD_MEMH = 1 << 1,
    }
}

c_masked! {
    /// Where a counter lives.
    #[doc(alias = "ucp_device_counter_params")]
    pub struct ucp_device_counter_params_t {
        pub field_mask: u64,
        #[mask(UCP_DEVICE_COUNTER_PARAMS_FIELD_MEM_TYPE)]
        pub mem_type: ucs_memory_type_t,
        #[mask(UCP_DEVICE_COUNTER_PARAMS_FIELD_MEMH)]
        pub memh: ucp_mem_h,
    }
}
