//! Kinds of event, and their details, with the values and the layout of the C API.

use std::fmt;

use ucs::MemoryType;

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
    /// The events that are about a range, and not about a call.
    pub(crate) const RANGES: Self = Self::VM_MAPPED.union(Self::VM_UNMAPPED).union(Self::DEVICE);
}

impl fmt::Display for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bitflags::parser::to_writer(self, f)
    }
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
    pub(crate) device: DeviceSpan,
}

/// What `VM_*` and `MEM_TYPE_*` events start with.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Span {
    pub address: usize,
    pub size: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct DeviceSpan {
    span: Span,
    memory: u32,
    system_device: u8,
    flags: u8,
}

impl DeviceSpan {
    pub fn new(address: usize, size: usize, memory: Option<MemoryType>) -> Self {
        const UNKNOWN_MEMORY: u32 = 10;
        const UNKNOWN_DEVICE: u8 = u8::MAX;
        let memory = memory.map_or(UNKNOWN_MEMORY, |memory| memory as u32);
        Self { span: Span { address, size }, memory, system_device: UNKNOWN_DEVICE, flags: 0 }
    }
}
