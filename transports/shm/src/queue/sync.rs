//! Atomics and shared bytes: the real ones, or `loom`'s.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Deref;
#[cfg(not(all(test, loom)))]
pub(super) use std::sync::atomic::{AtomicU32, AtomicU64, fence};

#[cfg(all(test, loom))]
pub(super) use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

pub(super) const LINE: usize = 64;

/// Keeps a value away from others' cache lines. Two lines, since CPUs fetch them in pairs.
#[repr(C, align(128))]
#[derive(Default)]
pub(super) struct Apart<T>(T);

impl<T> Deref for Apart<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Bytes that a ring hands back and forth between two processes.
#[repr(C)]
pub(super) struct Bytes<const N: usize> {
    bytes: UnsafeCell<[u8; N]>,
    /// Lets the model see each line's readers and writers.
    #[cfg(all(test, loom))]
    lines: Vec<loom::cell::UnsafeCell<()>>,
}

// SAFETY: every access is unsafe, and states who may make it.
unsafe impl<const N: usize> Sync for Bytes<N> {}

impl<const N: usize> Default for Bytes<N> {
    fn default() -> Self {
        Self {
            bytes: UnsafeCell::new([0; N]),
            #[cfg(all(test, loom))]
            lines: (0..N.div_ceil(LINE)).map(|_| Default::default()).collect(),
        }
    }
}

impl<const N: usize> Bytes<N> {
    /// `None` if the range is not inside.
    ///
    /// # Safety
    /// Nobody writes the range while the slice lives.
    #[inline]
    pub(super) unsafe fn read(&self, start: usize, length: usize) -> Option<&[u8]> {
        let first = self.locate(start, length)?;
        #[cfg(all(test, loom))]
        self.lines_of(start, length).iter().for_each(|line| line.with(|_| ()));
        // SAFETY: the range is inside, and the caller answers for writers.
        Some(unsafe { std::slice::from_raw_parts(first, length) })
    }

    /// # Safety
    /// Nobody else touches the range while the slice lives.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the ring's protocol grants the exclusive access")]
    pub(super) unsafe fn write(&self, start: usize, length: usize) -> &mut [u8] {
        let first = self.locate(start, length).expect("a sender reserves inside the ring");
        #[cfg(all(test, loom))]
        self.lines_of(start, length).iter().for_each(|line| line.with_mut(|_| ()));
        // SAFETY: the range is inside, and the caller answers for others.
        unsafe { std::slice::from_raw_parts_mut(first, length) }
    }

    #[inline]
    fn locate(&self, start: usize, length: usize) -> Option<*mut u8> {
        (length <= N && start <= N - length)
            .then(|| self.bytes.get().cast::<u8>().wrapping_add(start))
    }

    #[cfg(all(test, loom))]
    fn lines_of(&self, start: usize, length: usize) -> &[loom::cell::UnsafeCell<()>] {
        &self.lines[start / LINE..(start + length).div_ceil(LINE)]
    }
}
