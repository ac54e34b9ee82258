//! Where the memory behind an address lives.

use std::fmt;

use bitflags::bitflags;

/// The values are those of `ucs_memory_type_t`.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum MemoryType {
    /// Pinned or not.
    #[default]
    Host,
    /// The CPU cannot touch it.
    Cuda,
    /// The CPU can touch it, at the price of moving its pages.
    CudaManaged,
}

impl MemoryType {
    pub const ALL: [Self; 3] = [Self::Host, Self::Cuda, Self::CudaManaged];

    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.get(number as usize).copied()
    }

    /// As UCX's tools spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Cuda => "cuda",
            Self::CudaManaged => "cuda-managed",
        }
    }
}

impl fmt::Display for MemoryType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

bitflags! {
    /// A set of memory types, with the bits that UCX's masks use.
    #[repr(transparent)]
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MemoryTypes: u32 {
        const HOST = 1 << MemoryType::Host as u8;
        const CUDA = 1 << MemoryType::Cuda as u8;
        const CUDA_MANAGED = 1 << MemoryType::CudaManaged as u8;
    }
}

impl MemoryTypes {
    #[inline]
    pub fn has(self, memory: MemoryType) -> bool {
        self.contains(memory.into())
    }
}

impl From<MemoryType> for MemoryTypes {
    #[inline]
    fn from(memory: MemoryType) -> Self {
        Self::from_bits_retain(1 << memory as u8)
    }
}

/// One allocation of a device's driver.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub memory: MemoryType,
    pub start: usize,
    pub length: usize,
    /// No other allocation of this process has it, not even a later one at the same address.
    pub id: u64,
}
