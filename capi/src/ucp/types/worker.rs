//! Creating and querying a worker.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::{UCP_ENTITY_NAME_MAX, ucp_address_t};
use crate::base::{ucs_cpu_set_t, ucs_thread_mode_t};

c_flags! {
    /// What wakes a sleeping worker.
    #[doc(alias = "ucp_wakeup_event_types")]
    #[repr(c_uint)]
    pub enum ucp_wakeup_event_t {
        UCP_WAKEUP_RMA = 1 << 0,
        UCP_WAKEUP_AMO = 1 << 1,
        UCP_WAKEUP_TAG_SEND = 1 << 2,
        UCP_WAKEUP_TAG_RECV = 1 << 3,
        /// Any send completes.
        UCP_WAKEUP_TX = 1 << 10,
        /// Anything arrives.
        UCP_WAKEUP_RX = 1 << 11,
        /// Only new events count, not those left unhandled.
        UCP_WAKEUP_EDGE = 1 << 16,
    }
}

c_flags! {
    /// Options of a worker.
    #[repr(u64)]
    pub enum ucp_worker_flags_t {
        /// Destroying it does not warn of unreleased requests.
        UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK = 1 << 0,
    }
}

c_flags! {
    /// Options of a worker's address.
    #[repr(u32)]
    pub enum ucp_worker_address_flags_t {
        /// Leave out the transports that work only within a host.
        UCP_WORKER_ADDRESS_FLAG_NET_ONLY = 1 << 0,
    }
}

c_flags! {
    /// The fields of `ucp_worker_params_t`.
    #[repr(u64)]
    pub enum ucp_worker_params_field {
        UCP_WORKER_PARAM_FIELD_THREAD_MODE = 1 << 0,
        UCP_WORKER_PARAM_FIELD_CPU_MASK = 1 << 1,
        UCP_WORKER_PARAM_FIELD_EVENTS = 1 << 2,
        UCP_WORKER_PARAM_FIELD_USER_DATA = 1 << 3,
        UCP_WORKER_PARAM_FIELD_EVENT_FD = 1 << 4,
        UCP_WORKER_PARAM_FIELD_FLAGS = 1 << 5,
        UCP_WORKER_PARAM_FIELD_NAME = 1 << 6,
        UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = 1 << 7,
        UCP_WORKER_PARAM_FIELD_CLIENT_ID = 1 << 8,
    }
}

c_masked! {
    /// What `ucp_worker_create` needs.
    #[doc(alias = "ucp_worker_params")]
    pub struct ucp_worker_params_t {
        pub field_mask: u64,
        #[mask(UCP_WORKER_PARAM_FIELD_THREAD_MODE)]
        pub thread_mode: ucs_thread_mode_t,
        #[mask(UCP_WORKER_PARAM_FIELD_CPU_MASK)]
        pub cpu_mask: ucs_cpu_set_t,
        /// Any of `ucp_wakeup_event_t`.
        #[mask(UCP_WORKER_PARAM_FIELD_EVENTS)]
        pub events: c_uint,
        /// The data of the events that `event_fd` reports.
        #[mask(UCP_WORKER_PARAM_FIELD_USER_DATA)]
        pub user_data: *mut c_void,
        /// The application's own epoll set, to report events to.
        #[mask(UCP_WORKER_PARAM_FIELD_EVENT_FD)]
        pub event_fd: c_int,
        /// Any of `ucp_worker_flags_t`.
        #[mask(UCP_WORKER_PARAM_FIELD_FLAGS)]
        pub flags: u64,
        #[mask(UCP_WORKER_PARAM_FIELD_NAME)]
        pub name: *const c_char,
        /// The alignment of the data that active-message handlers get.
        #[mask(UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT)]
        pub am_alignment: usize,
        /// What servers see in this worker's connection requests.
        #[mask(UCP_WORKER_PARAM_FIELD_CLIENT_ID)]
        pub client_id: u64,
    }
}

c_flags! {
    /// The fields of `ucp_worker_attr_t`.
    #[repr(u64)]
    pub enum ucp_worker_attr_field {
        UCP_WORKER_ATTR_FIELD_THREAD_MODE = 1 << 0,
        UCP_WORKER_ATTR_FIELD_ADDRESS = 1 << 1,
        UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS = 1 << 2,
        UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER = 1 << 3,
        UCP_WORKER_ATTR_FIELD_NAME = 1 << 4,
        UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = 1 << 5,
    }
}

c_masked! {
    /// What `ucp_worker_query` reports.
    #[doc(alias = "ucp_worker_attr")]
    pub struct ucp_worker_attr_t {
        pub field_mask: u64,
        #[mask(UCP_WORKER_ATTR_FIELD_THREAD_MODE)]
        pub thread_mode: ucs_thread_mode_t,
        /// An input: any of `ucp_worker_address_flags_t`.
        #[mask(UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS)]
        pub address_flags: u32,
        /// Release it with `ucp_worker_release_address`.
        #[mask(UCP_WORKER_ATTR_FIELD_ADDRESS)]
        pub address: *mut ucp_address_t,
        #[mask(UCP_WORKER_ATTR_FIELD_ADDRESS)]
        pub address_length: usize,
        #[mask(UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER)]
        pub max_am_header: usize,
        #[mask(UCP_WORKER_ATTR_FIELD_NAME)]
        pub name: [c_char; UCP_ENTITY_NAME_MAX],
        /// The longest description that `ucp_request_query` gives.
        #[mask(UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING)]
        pub max_debug_string: usize,
    }
}

c_flags! {
    /// The fields of `ucp_worker_address_attr_t`.
    #[repr(u64)]
    pub enum ucp_worker_address_attr_field {
        UCP_WORKER_ADDRESS_ATTR_FIELD_UID = 1 << 0,
    }
}

c_masked! {
    /// What `ucp_worker_address_query` reports.
    #[doc(alias = "ucp_worker_address_attr")]
    pub struct ucp_worker_address_attr_t {
        pub field_mask: u64,
        #[mask(UCP_WORKER_ADDRESS_ATTR_FIELD_UID)]
        pub worker_uid: u64,
    }
}
