//! Creating and querying a context.

use std::ffi::{c_char, c_int, c_void};

use super::UCP_ENTITY_NAME_MAX;
use crate::base::ucs_thread_mode_t;

c_flags! {
    /// The groups of operations that an application will use.
    #[repr(u64)]
    pub enum ucp_feature {
        UCP_FEATURE_TAG = 1 << 0,
        UCP_FEATURE_RMA = 1 << 1,
        /// Atomics on 32-bit words.
        UCP_FEATURE_AMO32 = 1 << 2,
        /// Atomics on 64-bit words.
        UCP_FEATURE_AMO64 = 1 << 3,
        /// Sleeping until there is work.
        UCP_FEATURE_WAKEUP = 1 << 4,
        UCP_FEATURE_STREAM = 1 << 5,
        UCP_FEATURE_AM = 1 << 6,
        /// Handing registrations to other processes.
        UCP_FEATURE_EXPORTED_MEMH = 1 << 7,
        /// Operations posted from GPU kernels.
        UCP_FEATURE_DEVICE = 1 << 8,
    }
}

/// Prepares the application's part of a request, once, when its memory is first made.
pub type ucp_request_init_callback_t = Option<unsafe extern "C" fn(request: *mut c_void)>;

/// Undoes `ucp_request_init_callback_t`, before the request's memory is given back.
pub type ucp_request_cleanup_callback_t = Option<unsafe extern "C" fn(request: *mut c_void)>;

c_flags! {
    /// The fields of `ucp_params_t`.
    #[repr(u64)]
    pub enum ucp_params_field {
        UCP_PARAM_FIELD_FEATURES = 1 << 0,
        UCP_PARAM_FIELD_REQUEST_SIZE = 1 << 1,
        UCP_PARAM_FIELD_REQUEST_INIT = 1 << 2,
        UCP_PARAM_FIELD_REQUEST_CLEANUP = 1 << 3,
        UCP_PARAM_FIELD_TAG_SENDER_MASK = 1 << 4,
        UCP_PARAM_FIELD_MT_WORKERS_SHARED = 1 << 5,
        UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = 1 << 6,
        UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = 1 << 7,
        UCP_PARAM_FIELD_NAME = 1 << 8,
        UCP_PARAM_FIELD_NODE_LOCAL_ID = 1 << 9,
    }
}

c_masked! {
    /// What `ucp_init` needs.
    #[doc(alias = "ucp_params")]
    pub struct ucp_params_t {
        pub field_mask: u64,
        /// Any of `ucp_feature`. Required.
        #[mask(UCP_PARAM_FIELD_FEATURES)]
        pub features: u64,
        /// How many bytes of each request belong to the application.
        #[mask(UCP_PARAM_FIELD_REQUEST_SIZE)]
        pub request_size: usize,
        #[mask(UCP_PARAM_FIELD_REQUEST_INIT)]
        pub request_init: ucp_request_init_callback_t,
        #[mask(UCP_PARAM_FIELD_REQUEST_CLEANUP)]
        pub request_cleanup: ucp_request_cleanup_callback_t,
        /// The bits of a tag that identify its sender.
        #[mask(UCP_PARAM_FIELD_TAG_SENDER_MASK)]
        pub tag_sender_mask: u64,
        /// Nonzero if different threads will use the context's workers.
        #[mask(UCP_PARAM_FIELD_MT_WORKERS_SHARED)]
        pub mt_workers_shared: c_int,
        /// A hint: how many endpoints there will be.
        #[mask(UCP_PARAM_FIELD_ESTIMATED_NUM_EPS)]
        pub estimated_num_eps: usize,
        /// A hint: how many processes run on each host.
        #[mask(UCP_PARAM_FIELD_ESTIMATED_NUM_PPN)]
        pub estimated_num_ppn: usize,
        #[mask(UCP_PARAM_FIELD_NAME)]
        pub name: *const c_char,
        /// This process's index among those on its host.
        #[mask(UCP_PARAM_FIELD_NODE_LOCAL_ID)]
        pub node_local_id: usize,
    }
}

c_flags! {
    /// The fields of `ucp_lib_attr_t`.
    #[repr(u64)]
    pub enum ucp_lib_attr_field {
        UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = 1 << 0,
    }
}

c_masked! {
    /// What `ucp_lib_query` reports.
    #[doc(alias = "ucp_lib_attr")]
    pub struct ucp_lib_attr_t {
        pub field_mask: u64,
        #[mask(UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL)]
        pub max_thread_level: ucs_thread_mode_t,
    }
}

c_flags! {
    /// The fields of `ucp_context_attr_t`.
    #[repr(u64)]
    pub enum ucp_context_attr_field {
        UCP_ATTR_FIELD_REQUEST_SIZE = 1 << 0,
        UCP_ATTR_FIELD_THREAD_MODE = 1 << 1,
        UCP_ATTR_FIELD_MEMORY_TYPES = 1 << 2,
        UCP_ATTR_FIELD_NAME = 1 << 3,
        UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = 1 << 4,
    }
}

c_masked! {
    /// What `ucp_context_query` reports.
    #[doc(alias = "ucp_context_attr")]
    pub struct ucp_context_attr_t {
        pub field_mask: u64,
        /// How many bytes the library needs in front of a request that the application allocates.
        #[mask(UCP_ATTR_FIELD_REQUEST_SIZE)]
        pub request_size: usize,
        #[mask(UCP_ATTR_FIELD_THREAD_MODE)]
        pub thread_mode: ucs_thread_mode_t,
        /// A bit for each supported `ucs_memory_type_t`.
        #[mask(UCP_ATTR_FIELD_MEMORY_TYPES)]
        pub memory_types: u64,
        #[mask(UCP_ATTR_FIELD_NAME)]
        pub name: [c_char; UCP_ENTITY_NAME_MAX],
        #[mask(UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE)]
        pub device_counter_size: usize,
    }
}
