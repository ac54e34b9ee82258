//! Put, get and atomics on memory that is mapped in this process.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ucs::{Error, Result};

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Add,
    Swap,
    CompareSwap,
    And,
    Or,
    Xor,
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Bits32 = 4,
    Bits64 = 8,
}

impl Width {
    pub fn from_bytes(bytes: usize) -> Option<Self> {
        [Self::Bits32, Self::Bits64].into_iter().find(|width| width.bytes() == bytes)
    }

    pub fn bytes(self) -> usize {
        self as usize
    }
}

/// One atomic operation. A 32-bit one uses the low halves of its values.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    pub op: AtomicOp,
    pub width: Width,
    pub operand: u64,
    /// What [`AtomicOp::CompareSwap`] must find.
    pub expected: u64,
}

/// A range of memory that other processes may use at the same time, so it is only ever copied,
/// never borrowed. Accesses name it by its owner's addresses, and are checked against its bounds.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    address: usize,
    length: usize,
    owner_address: u64,
}

impl Window {
    /// # Safety
    /// The range stays mapped, with the access that is made, while the window or a copy is used.
    pub unsafe fn new(address: usize, length: usize) -> Self {
        Self { address, length, owner_address: address as u64 }
    }

    /// The same memory, which its owner has at `owner_address`.
    pub(crate) fn named(self, owner_address: u64) -> Self {
        Self { owner_address, ..self }
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// Where `length` bytes at the owner's `address` are in this process.
    #[inline]
    pub fn locate(&self, address: u64, length: usize) -> Result<*mut u8> {
        let offset = Self::offset_in(self.owner_address, self.length as u64, address, length)?;
        Ok(std::ptr::with_exposed_provenance_mut(self.address + offset as usize))
    }

    /// How far an access starts into the region of `size` bytes at `start`, if it is all inside.
    #[inline]
    pub fn offset_in(start: u64, size: u64, address: u64, length: usize) -> Result<u64> {
        let offset = address.wrapping_sub(start);
        if offset <= size && length as u64 <= size - offset {
            return Ok(offset);
        }
        Err(outside(start, size, address, length))
    }

    #[inline]
    pub fn put(&self, address: u64, from: &[u8]) -> Result<()> {
        let target = self.locate(address, from.len())?;
        // SAFETY: the target is inside the window. A process may put to itself, so they may overlap.
        unsafe { ucs::copy::overlapping(from.as_ptr(), target, from.len()) };
        Ok(())
    }

    #[inline]
    pub fn get(&self, address: u64, into: &mut [u8]) -> Result<()> {
        let source = self.locate(address, into.len())?;
        // SAFETY: as in `put`.
        unsafe { ucs::copy::overlapping(source, into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    /// Returns what the word held before.
    #[inline]
    pub fn apply(&self, address: u64, atomic: Atomic) -> Result<u64> {
        let word = self.locate(address, atomic.width.bytes())?;
        atomic.width.check_alignment(word.addr() as u64)?;
        macro_rules! apply {
            ($atomic:ty) => {{
                // SAFETY: the word is inside the window, and aligned.
                let word = unsafe { <$atomic>::from_ptr(word.cast()) };
                let operand = atomic.operand as _;
                match atomic.op {
                    AtomicOp::Add => word.fetch_add(operand, SeqCst),
                    AtomicOp::Swap => word.swap(operand, SeqCst),
                    AtomicOp::And => word.fetch_and(operand, SeqCst),
                    AtomicOp::Or => word.fetch_or(operand, SeqCst),
                    AtomicOp::Xor => word.fetch_xor(operand, SeqCst),
                    AtomicOp::CompareSwap => word
                        .compare_exchange(atomic.expected as _, operand, SeqCst, SeqCst)
                        .unwrap_or_else(|found| found),
                }
            }};
        }
        Ok(match atomic.width {
            Width::Bits32 => apply!(AtomicU32).into(),
            Width::Bits64 => apply!(AtomicU64),
        })
    }
}

impl Width {
    #[inline]
    pub fn check_alignment(self, address: u64) -> Result<()> {
        let bytes = self.bytes() as u64;
        if address & (bytes - 1) != 0 {
            ucs::bail!(
                INVALID_PARAM,
                "an atomic's address {address:#x} is not a multiple of {bytes}"
            );
        }
        Ok(())
    }
}

#[cold]
fn outside(start: u64, size: u64, address: u64, length: usize) -> Error {
    ucs::error!(
        INVALID_ADDR,
        "{length} bytes at {address:#x} are outside the key's region of {size} bytes at {start:#x}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window_on(words: &mut [u64; 2]) -> Window {
        // SAFETY: each test keeps its words for as long as the window.
        unsafe { Window::new(words.as_mut_ptr().expose_provenance(), 16) }.named(0x1000)
    }

    #[test]
    fn an_access_that_leaves_the_window_changes_nothing() {
        let mut words = [0; 2];
        let window = window_on(&mut words);
        for address in [0xfff, 0x1009, u64::MAX - 3, 0] {
            assert_eq!(
                window.put(address, &[1; 8]).unwrap_err().status(),
                ucs::Status::INVALID_ADDR
            );
        }
        window.put(0x1008, &[1; 8]).unwrap();
        assert_eq!(words, [0, u64::from_ne_bytes([1; 8])]);
    }

    #[test]
    fn atomics_return_the_old_value_and_refuse_a_misaligned_word() {
        let mut words = [12, 0];
        let window = window_on(&mut words);
        let atomic = |op, operand| Atomic { op, width: Width::Bits64, operand, expected: 5 };
        let steps = [
            (AtomicOp::And, 6, 12),
            (AtomicOp::CompareSwap, 9, 4),
            (AtomicOp::Or, 1, 4),
            (AtomicOp::CompareSwap, 9, 5),
            (AtomicOp::Xor, 3, 9),
            (AtomicOp::Add, 1, 10),
            (AtomicOp::Swap, 7, 11),
        ];
        for (op, operand, old) in steps {
            assert_eq!(window.apply(0x1000, atomic(op, operand)).unwrap(), old);
        }
        assert!(window.apply(0x1004, atomic(AtomicOp::Add, 1)).is_err());
        assert_eq!(words, [7, 0]);
    }
}
