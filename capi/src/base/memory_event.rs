//! Changes to the address space, and how they are caught.

use std::ffi::{c_int, c_uint, c_void};

use libc::{intptr_t, off_t};

use super::{ucs_log_level_t, ucs_memory_type_t, ucs_sys_device_t};

c_flags! {
    /// The events that a handler can ask for.
    #[doc(alias = "ucm_event_type")]
    #[repr(c_uint)]
    pub enum ucm_event_type_t {
        UCM_EVENT_NONE = 0,
        UCM_EVENT_MMAP = 1 << 0,
        UCM_EVENT_MUNMAP = 1 << 1,
        UCM_EVENT_MREMAP = 1 << 2,
        UCM_EVENT_SHMAT = 1 << 3,
        UCM_EVENT_SHMDT = 1 << 4,
        UCM_EVENT_SBRK = 1 << 5,
        UCM_EVENT_MADVISE = 1 << 6,
        UCM_EVENT_BRK = 1 << 7,
        /// Any call has added a range.
        UCM_EVENT_VM_MAPPED = 1 << 16,
        /// Any call is about to remove a range.
        UCM_EVENT_VM_UNMAPPED = 1 << 17,
        UCM_EVENT_MEM_TYPE_ALLOC = 1 << 20,
        UCM_EVENT_MEM_TYPE_FREE = 1 << 21,
        /// Add the handler, but hook nothing for it.
        UCM_EVENT_FLAG_NO_INSTALL = 1 << 24,
        /// Also report device memory that is already allocated.
        UCM_EVENT_FLAG_EXISTING_ALLOC = 1 << 25,
    }
}

/// A call of `mmap`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_mmap_event_t {
    pub result: *mut c_void,
    pub address: *mut c_void,
    pub size: usize,
    pub prot: c_int,
    pub flags: c_int,
    pub fd: c_int,
    pub offset: off_t,
}

/// A call of `munmap`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_munmap_event_t {
    pub result: c_int,
    pub address: *mut c_void,
    pub size: usize,
}

/// A call of `mremap`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_mremap_event_t {
    pub result: *mut c_void,
    pub address: *mut c_void,
    pub old_size: usize,
    pub new_size: usize,
    pub flags: c_int,
    pub new_address: *mut c_void,
}

/// A call of `shmat`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_shmat_event_t {
    pub result: *mut c_void,
    pub shmid: c_int,
    pub shmaddr: *const c_void,
    pub shmflg: c_int,
}

/// A call of `shmdt`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_shmdt_event_t {
    pub result: c_int,
    pub shmaddr: *const c_void,
}

/// A call of `sbrk`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_sbrk_event_t {
    pub result: *mut c_void,
    pub increment: intptr_t,
}

/// A call of `madvise`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_madvise_event_t {
    pub result: c_int,
    pub addr: *mut c_void,
    pub length: usize,
    pub advice: c_int,
}

/// A call of `brk`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_brk_event_t {
    pub result: c_int,
    pub addr: *mut c_void,
}

/// A range that comes or goes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_range_event_t {
    pub address: *mut c_void,
    pub size: usize,
}

/// Device memory that comes or goes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_mem_type_event_t {
    pub address: *mut c_void,
    pub size: usize,
    pub mem_type: ucs_memory_type_t,
    pub sys_dev: ucs_sys_device_t,
    pub mem_flags: u8,
}

/// The details of an event. Its type says which member holds them.
#[doc(alias = "ucm_event")]
#[repr(C)]
#[derive(Clone, Copy)]
pub union ucm_event_t {
    pub mmap: ucm_mmap_event_t,
    pub munmap: ucm_munmap_event_t,
    pub mremap: ucm_mremap_event_t,
    pub shmat: ucm_shmat_event_t,
    pub shmdt: ucm_shmdt_event_t,
    pub sbrk: ucm_sbrk_event_t,
    pub madvise: ucm_madvise_event_t,
    pub brk: ucm_brk_event_t,
    pub vm_mapped: ucm_range_event_t,
    pub vm_unmapped: ucm_range_event_t,
    pub mem_type: ucm_mem_type_event_t,
}

/// Handles an event, inside the call that causes it.
pub type ucm_event_callback_t = Option<
    unsafe extern "C" fn(event_type: ucm_event_type_t, event: *mut ucm_event_t, arg: *mut c_void),
>;

c_enum! {
    /// How calls are caught: not at all, through relocation tables, or by patching code.
    #[doc(alias = "ucm_mmap_hook_mode")]
    pub enum ucm_mmap_hook_mode_t {
        UCM_MMAP_HOOK_NONE = 0,
        UCM_MMAP_HOOK_RELOC = 1,
        UCM_MMAP_HOOK_BISTRO = 2,
        UCM_MMAP_HOOK_LAST = 3,
    }
}

c_enum! {
    /// How a library with hooks is kept loaded.
    #[doc(alias = "ucm_module_unload_prevent_mode")]
    pub enum ucm_module_unload_prevent_mode_t {
        UCM_UNLOAD_PREVENT_MODE_LAZY = 0,
        UCM_UNLOAD_PREVENT_MODE_NOW = 1,
        UCM_UNLOAD_PREVENT_MODE_NONE = 2,
        UCM_UNLOAD_PREVENT_MODE_LAST = 3,
    }
}

/// The settings of memory events.
#[doc(alias = "ucm_global_config")]
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_global_config_t {
    pub log_level: ucs_log_level_t,
    pub enable_events: c_int,
    pub mmap_hook_mode: ucm_mmap_hook_mode_t,
    pub enable_malloc_hooks: c_int,
    pub enable_malloc_reloc: c_int,
    pub cuda_hook_modes: u64,
    pub enable_dynamic_mmap_thresh: c_int,
    pub alloc_alignment: usize,
    pub dlopen_process_rpath: c_int,
    pub module_unload_prevent_mode: c_int,
    pub bistro_force_far_jump: c_int,
    pub bistro_grace_duration: f64,
}
