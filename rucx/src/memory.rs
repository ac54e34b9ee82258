//! Memory that peers can reach.

use std::fmt;

use crate::{Access, Atomic, Context, MemoryType, Result, Word};

/// Memory that peers put to, get from and change atomically.
///
/// They may do so at any moment, so it is copied in and out and never lent. A copy that races with
/// a write may see any mix of old and new bytes: order them with a flush and then a message or an
/// atomic. Any thread may use it.
///
/// Dropping it is always safe. A peer's later access fails, or, where the peer has mapped the
/// memory, goes to pages that are no longer ours.
pub struct Memory(ucp::Memory);

impl Context {
    /// Allocates zeroed memory. Peers on this host reach it by plain loads and stores; the others
    /// need one of this context's workers to make progress.
    pub fn allocate(&self, length: usize, access: Access) -> Result<Memory> {
        self.0.allocate(length, access).map(Memory)
    }

    /// As [`Self::allocate`], of any type. A GPU's starts undefined, and only peers and CUDA can
    /// touch it: [`Memory::read`], [`Memory::write`] and [`Memory::fetch`] refuse.
    pub fn allocate_as(&self, length: usize, access: Access, memory: MemoryType) -> Result<Memory> {
        self.0.allocate_as(length, access, memory).map(Memory)
    }
}

impl Memory {
    /// How many bytes it has.
    pub fn length(&self) -> usize {
        self.0.length()
    }

    /// As [`DeviceBuffer::address`](crate::DeviceBuffer::address).
    pub fn address(&self) -> usize {
        self.0.address()
    }

    /// The bytes that a peer gives to [`Endpoint::unpack_key`](crate::Endpoint::unpack_key).
    pub fn pack_key(&self) -> Result<Vec<u8>> {
        self.0.pack_key()
    }

    /// Fills `room` from `offset` on.
    #[inline]
    pub fn read(&self, offset: usize, room: &mut [u8]) -> Result<()> {
        self.window()?.get(self.address_of(offset), room)
    }

    /// Copies `bytes` to `offset`.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.window()?.put(self.address_of(offset), bytes)
    }

    /// Changes the aligned word at `offset`, atomically with peers, and returns its old value.
    #[inline]
    pub fn fetch<T: Word>(&self, offset: usize, atomic: Atomic<T>) -> Result<T> {
        self.window()?.apply(self.address_of(offset), atomic.into()).map(T::from_low_bits)
    }

    #[inline]
    fn window(&self) -> Result<&uct::Window> {
        match self.0.memory_type() {
            MemoryType::Host => Ok(self.0.window()),
            other => Err(ucs::error!(UNSUPPORTED, "{other} memory is not the CPU's to touch")),
        }
    }

    #[inline]
    fn address_of(&self, offset: usize) -> u64 {
        self.0.address().wrapping_add(offset) as u64
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("length", &self.length()).finish()
    }
}
