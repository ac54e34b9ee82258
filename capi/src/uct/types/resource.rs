//! Finding components, memory domains and transports.

use std::ffi::{c_char, c_uint};

use super::{UCT_COMPONENT_NAME_MAX, UCT_DEVICE_NAME_MAX, UCT_MD_NAME_MAX, UCT_TL_NAME_MAX};
use crate::base::ucs_sys_device_t;

c_flags! {
    /// What a component offers.
    #[repr(u64)]
    pub enum uct_component_flags {
        /// A connection manager.
        UCT_COMPONENT_FLAG_CM = 1 << 0,
        /// Local pointers to remote memory.
        UCT_COMPONENT_FLAG_RKEY_PTR = 1 << 1,
    }
}

/// Names a memory domain.
#[doc(alias = "uct_md_resource_desc")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_md_resource_desc_t {
    pub md_name: [c_char; UCT_MD_NAME_MAX],
}

c_flags! {
    /// The fields of `uct_component_attr_t`.
    #[repr(u64)]
    pub enum uct_component_attr_field {
        UCT_COMPONENT_ATTR_FIELD_NAME = 1 << 0,
        UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT = 1 << 1,
        UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES = 1 << 2,
        UCT_COMPONENT_ATTR_FIELD_FLAGS = 1 << 3,
    }
}

c_masked! {
    /// What `uct_component_query` reports.
    #[doc(alias = "uct_component_attr")]
    pub struct uct_component_attr_t {
        pub field_mask: u64,
        #[mask(UCT_COMPONENT_ATTR_FIELD_NAME)]
        pub name: [c_char; UCT_COMPONENT_NAME_MAX],
        #[mask(UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT)]
        pub md_resource_count: c_uint,
        /// The caller's array, of `md_resource_count` elements, for the library to fill.
        #[mask(UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES)]
        pub md_resources: *mut uct_md_resource_desc_t,
        /// Any of `uct_component_flags`.
        #[mask(UCT_COMPONENT_ATTR_FIELD_FLAGS)]
        pub flags: u64,
    }
}

c_enum! {
    /// A network, shared memory, an accelerator, or the process itself.
    pub enum uct_device_type_t {
        UCT_DEVICE_TYPE_NET = 0,
        UCT_DEVICE_TYPE_SHM = 1,
        UCT_DEVICE_TYPE_ACC = 2,
        UCT_DEVICE_TYPE_SELF = 3,
        UCT_DEVICE_TYPE_LAST = 4,
    }
}

/// Names a transport on a device.
#[doc(alias = "uct_tl_resource_desc")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct uct_tl_resource_desc_t {
    pub tl_name: [c_char; UCT_TL_NAME_MAX],
    pub dev_name: [c_char; UCT_DEVICE_NAME_MAX],
    pub dev_type: uct_device_type_t,
    pub sys_device: ucs_sys_device_t,
}
