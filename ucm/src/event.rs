//! Kinds of event, and their details, with the values and the layout of the C API.

use crate::calls::{Brk, Madvise, Mmap, Mremap, Munmap, Sbrk, Shmat, Shmdt};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Events: u32 {
        const MMAP = 1;
        const MUNMAP = 1 << 1;
        const MREMAP = 1 << 2;
        const SHMAT = 1 << 3;
        const SHMDT = 1 << 4;
        const SBRK = 1 << 5;
        const MADVISE = 1 << 6;
        const BRK = 1 << 7;
        /// After any call that maps memory.
        const VM_MAPPED = 1 << 16;
        /// Before any call that unmaps memory or discards its pages.
        const VM_UNMAPPED = 1 << 17;
        const MEM_TYPE_ALLOC = 1 << 20;
        const MEM_TYPE_FREE = 1 << 21;
    }
}

impl Events {
    /// The events of a device's driver.
    pub const DEVICE: Self = Self::MEM_TYPE_ALLOC.union(Self::MEM_TYPE_FREE);
    /// The events of the C library.
    pub const HOST: Self = Self::all().difference(Self::DEVICE);
}

/// `ucm_event_t`. The kind of the event says which field is in use.
#[derive(Clone, Copy)]
#[repr(C)]
pub union Event {
    pub(crate) mmap: Mmap,
    pub(crate) munmap: Munmap,
    pub(crate) mremap: Mremap,
    pub(crate) shmat: Shmat,
    pub(crate) shmdt: Shmdt,
    pub(crate) sbrk: Sbrk,
    pub(crate) madvise: Madvise,
    pub(crate) brk: Brk,
    pub(crate) span: Span,
}

/// What `VM_*` and `MEM_TYPE_*` events start with.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Span {
    pub address: usize,
    pub size: usize,
}
