//! Buffers in a GPU's memory, and what they have in common with those in the host's.
#![allow(unsafe_code)] // Lends the engine memory that the CPU cannot borrow.

use std::fmt;
use std::ptr::with_exposed_provenance_mut;
use std::rc::Rc;

use ucp::{Sink, Source};

use crate::{Access, Buffer, BufferMut, Context, MemoryType, Result};

/// Memory that may be a GPU's. It is sent and received into as a [`Buffer`] is, and an `Rc` of it
/// can be sent. Its content starts undefined.
pub struct DeviceBuffer(ucp::Memory);

impl Context {
    /// Allocates on the GPU of the thread's CUDA context, or else on one that the process uses, or
    /// else on the first. That takes the `cuda_copy` transport.
    pub fn device_buffer(&self, length: usize, memory: MemoryType) -> Result<DeviceBuffer> {
        self.0.allocate_as(length, Access::empty(), memory).map(DeviceBuffer)
    }
}

impl DeviceBuffer {
    /// For CUDA's calls and kernels, which must leave it alone while an operation has it.
    pub fn address(&self) -> usize {
        self.0.address()
    }

    /// How many bytes it has.
    pub fn length(&self) -> usize {
        self.0.length()
    }

    pub(crate) fn memory_type(&self) -> MemoryType {
        self.0.memory_type()
    }
}

impl fmt::Debug for DeviceBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceBuffer({} bytes of {})", self.length(), self.0.memory_type())
    }
}

/// What can be sent: a [`Buffer`], a [`DeviceBuffer`] or [`Parts`](crate::Parts).
pub trait Sendable: 'static + sealed::Sealed {
    /// # Safety
    /// Nobody gets at the value until the engine is done with the source.
    #[doc(hidden)]
    unsafe fn source(&self, worker: &ucp::Worker) -> Result<Source>;
}

/// What can be received into: a [`BufferMut`], a [`DeviceBuffer`] or [`Parts`](crate::Parts).
pub trait Receivable: Sendable {
    /// # Safety
    /// As for [`Sendable::source`].
    #[doc(hidden)]
    unsafe fn sink(&mut self, worker: &ucp::Worker) -> Result<Sink>;
}

mod sealed {
    pub trait Sealed {}

    impl<B: crate::Buffer> Sealed for B {}
    impl Sealed for super::DeviceBuffer {}
    impl Sealed for std::rc::Rc<super::DeviceBuffer> {}
    impl Sealed for crate::Parts {}
    impl Sealed for std::rc::Rc<crate::Parts> {}
}

impl<B: Buffer> Sendable for B {
    #[inline(always)]
    unsafe fn source(&self, _: &ucp::Worker) -> Result<Source> {
        let bytes = self.bytes();
        // SAFETY: a buffer's bytes stay put, and the caller answers for the rest.
        Ok(unsafe { Source::contiguous(bytes.as_ptr(), bytes.len()) })
    }
}

impl<B: BufferMut> Receivable for B {
    #[inline(always)]
    unsafe fn sink(&mut self, _: &ucp::Worker) -> Result<Sink> {
        let room = self.bytes_mut();
        // SAFETY: as in `source`.
        Ok(unsafe { Sink::contiguous(room.as_mut_ptr(), room.len()) })
    }
}

impl Sendable for DeviceBuffer {
    unsafe fn source(&self, worker: &ucp::Worker) -> Result<Source> {
        let start = with_exposed_provenance_mut::<u8>(self.address());
        // SAFETY: the memory is ours, and is located before anything touches it.
        unsafe { Source::contiguous(start, self.length()) }
            .located(worker, Some(self.0.memory_type()))
    }
}

impl Sendable for Rc<DeviceBuffer> {
    unsafe fn source(&self, worker: &ucp::Worker) -> Result<Source> {
        // SAFETY: by the caller's promise; and a shared buffer cannot be received into.
        unsafe { DeviceBuffer::source(self, worker) }
    }
}

impl Receivable for DeviceBuffer {
    unsafe fn sink(&mut self, worker: &ucp::Worker) -> Result<Sink> {
        let start = with_exposed_provenance_mut(self.address());
        // SAFETY: as in `source`.
        unsafe { Sink::contiguous(start, self.length()) }
            .located(worker, Some(self.0.memory_type()))
    }
}
