//! A user's buffer, lent to a transport beyond the call.
#![allow(unsafe_code)]

use std::ops::Range;

use ucs::MemoryType;

use crate::Region;

/// The payload of a zero-copy send, or this side of a transfer.
///
/// A loan ends with the call that it is passed to, unless that answers
/// [`Queued`](crate::Sent::Queued). Then it lasts until a later flush completes, or the endpoint
/// fails (by an event or a check) or is dropped.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Loan {
    address: usize,
    length: usize,
    registration: u64,
    memory: MemoryType,
}

impl Loan {
    /// # Safety
    /// `bytes` stay valid and unchanged until the loan ends, and are only sent or put.
    pub unsafe fn new(bytes: &[u8]) -> Self {
        // SAFETY: by the caller's promise.
        unsafe { Self::from_raw(bytes.as_ptr().expose_provenance(), bytes.len(), MemoryType::Host) }
    }

    /// # Safety
    /// Until the loan ends, the range stays valid and unchanged; and if it is to be filled, it is
    /// writable and nobody else uses it.
    pub unsafe fn from_raw(address: usize, length: usize, memory: MemoryType) -> Self {
        Self { address, length, registration: 0, memory }
    }

    /// # Safety
    /// `region` covers the loan, is of the domain of the endpoint that gets it, and outlives it.
    pub unsafe fn registered(self, region: &Region) -> Self {
        // SAFETY: by the caller's promise.
        unsafe { self.registered_as(region.info().handle) }
    }

    /// For a transport that lends to itself, and so has only the region's handle.
    ///
    /// # Safety
    /// As for [`Self::registered`].
    pub unsafe fn registered_as(self, handle: u64) -> Self {
        Self { registration: handle, ..self }
    }

    /// # Panics
    /// If `range` is not inside the loan.
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.length);
        Self { address: self.address + range.start, length: range.len(), ..self }
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn memory(&self) -> MemoryType {
        self.memory
    }

    /// The handle of a live region of the transport's own domain that covers the loan.
    pub fn registration(&self) -> Option<u64> {
        (self.registration != 0).then_some(self.registration)
    }

    /// # Safety
    /// The loan has not ended, and the CPU can touch its memory.
    pub unsafe fn bytes(&self) -> &[u8] {
        let start = std::ptr::with_exposed_provenance(self.address);
        // SAFETY: by the promises of the lender and of the caller.
        unsafe { std::slice::from_raw_parts(start, self.length) }
    }

    /// # Safety
    /// As for [`Self::bytes`], and the loan was given to be filled.
    pub unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        let start = std::ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: by the promises of the lender and of the caller.
        unsafe { std::slice::from_raw_parts_mut(start, self.length) }
    }
}
