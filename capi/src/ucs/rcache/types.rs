//! The structs of a registration cache.
#![allow(dead_code, reason = "only C uses some of the constants")]

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};

use crate::base::{ucs_list_link_t, ucs_status_t, ucs_time_t};
use crate::ucs::pgtable::ucs_pgt_region_t;

/// A cache of registered memory. Threads may share it.
#[doc(alias = "ucs_rcache")]
pub struct ucs_rcache_t;

/// The region's `mem_reg` has succeeded.
pub const UCS_RCACHE_REGION_FLAG_REGISTERED: u8 = 1;
/// The library never sets it.
pub const UCS_RCACHE_REGION_FLAG_PGTABLE: u8 = 2;

/// Tells `mem_reg` not to log a failure, because a smaller region is tried next.
pub const UCS_RCACHE_MEM_REG_HIDE_ERRORS: u16 = 1;

/// Accepted, and has no effect.
pub const UCS_RCACHE_FLAG_NO_PFN_CHECK: c_int = 1;
/// A fork invalidates every region.
pub const UCS_RCACHE_FLAG_PURGE_ON_FORK: c_int = 2;
/// Accepted, and has no effect.
pub const UCS_RCACHE_FLAG_SYNC_EVENTS: c_int = 4;
/// Accepted: the cache always locks.
pub const UCS_RCACHE_FLAG_NEED_LRU_LOCK: c_int = 8;

/// Called when an invalidated region has been deregistered. It must not use the cache.
pub type ucs_rcache_invalidate_comp_func_t = Option<unsafe extern "C" fn(arg: *mut c_void)>;

/// A cache's callbacks, which must not use it. Any thread may run them.
#[doc(alias = "ucs_rcache_ops")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_rcache_ops_t {
    /// Registers a region, and fills in the caller's part of it.
    pub mem_reg: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            rcache: *mut ucs_rcache_t,
            arg: *mut c_void,
            region: *mut ucs_rcache_region_t,
            flags: u16,
        ) -> ucs_status_t,
    >,
    pub mem_dereg: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            rcache: *mut ucs_rcache_t,
            region: *mut ucs_rcache_region_t,
        ),
    >,
    /// Is shown each region that a new one is about to take in. It may be null.
    pub merge: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            rcache: *mut ucs_rcache_t,
            arg: *mut c_void,
            region: *mut ucs_rcache_region_t,
        ),
    >,
    /// The library does not call it.
    pub dump_region: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            rcache: *mut ucs_rcache_t,
            region: *mut ucs_rcache_region_t,
            buf: *mut c_char,
            max: usize,
        ),
    >,
}

/// The shape of a cache.
#[doc(alias = "ucs_rcache_params")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_rcache_params_t {
    /// The size of the caller's struct, which starts with a `ucs_rcache_region_t`.
    pub region_struct_size: usize,
    /// The memory events that invalidate regions. If nothing reports them, nothing is cached.
    pub ucm_events: c_int,
    pub ucm_event_priority: c_int,
    pub ops: *const ucs_rcache_ops_t,
    /// Passed to the callbacks.
    pub context: *mut c_void,
    pub flags: c_int,
    /// Beyond this many regions, the least recently used idle ones are deregistered.
    pub max_regions: c_ulong,
    /// The same, in bytes.
    pub max_size: usize,
    /// Unmapped regions are deregistered by the next call on the cache, or by a background thread
    /// once this many bytes have been unmapped.
    pub max_unreleased: usize,
}

/// The settings that `ucs_config_rcache_table` describes.
#[doc(alias = "ucs_rcache_config")]
#[repr(C)]
pub struct ucs_rcache_config_t {
    pub event_prio: c_uint,
    pub overhead: ucs_time_t,
    pub max_regions: c_ulong,
    pub max_size: usize,
    pub max_unreleased: usize,
    pub purge_on_fork: c_int,
}

/// A registered range. Callers only read it.
/// cbindgen:field-names=[super]
#[doc(alias = "ucs_rcache_region")]
#[repr(C)]
pub struct ucs_rcache_region_t {
    pub super_: ucs_pgt_region_t,
    pub lru_list: ucs_list_link_t,
    pub tmp_list: ucs_list_link_t,
    pub comp_list: ucs_list_link_t,
    pub alignment: usize,
    /// Its holders.
    pub refcount: u32,
    pub status: ucs_status_t,
    /// `PROT_READ` and `PROT_WRITE`.
    pub prot: u8,
    pub flags: u8,
    pub lru_flags: u8,
    pub r#priv: u64,
}
