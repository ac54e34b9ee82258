//! The arrays that cross the API: buffers, scatter lists, and lists that the caller frees.

use std::ffi::{c_uint, c_void};
use std::slice;

use ucs::{Result, error};

use super::types::{uct_iov_t, uct_mem_h};
use crate::support::args;

/// The most entries of a scatter list.
pub(super) const MAX_IOV: usize = 16;

/// # Safety
/// As for [`args::slice`].
#[inline]
pub(super) unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Result<&'a [u8]> {
    // SAFETY: the caller's terms are the same.
    unsafe { args::slice(start.cast(), length, "a buffer") }
}

/// # Safety
/// `start` is null, or `length` bytes there are ours to write for `'a`.
#[inline]
pub(super) unsafe fn bytes_mut<'a>(start: *mut c_void, length: usize) -> Result<&'a mut [u8]> {
    if length == 0 {
        return Ok(&mut []);
    }
    let start = args::non_null(start.cast::<u8>(), "a buffer")?;
    // SAFETY: the caller vouches for every pointer but null.
    Ok(unsafe { slice::from_raw_parts_mut(start.as_ptr(), length) })
}

/// A caller's scatter list, with no null buffer and a length that does not overflow.
#[derive(Clone, Copy)]
pub(super) struct Scattered<'a> {
    entries: &'a [uct_iov_t],
    pub(super) length: usize,
}

impl Scattered<'_> {
    /// # Safety
    /// As for [`args::slice`], of the list and of each buffer in it.
    #[inline]
    pub(super) unsafe fn new(iov: *const uct_iov_t, count: usize) -> Result<Self> {
        if count > MAX_IOV {
            ucs::bail!(INVALID_PARAM, "an iov has {count} entries, and max_iov is {MAX_IOV}");
        }
        // SAFETY: the caller's terms are the same.
        let entries = unsafe { args::slice(iov, count, "iov") }?;
        let add = |sum: usize, entry: &uct_iov_t| {
            let length = entry.length.checked_mul(entry.count as usize)?;
            sum.checked_add(length).filter(|_| length == 0 || !entry.buffer.is_null())
        };
        let length = entries.iter().try_fold(0, add);
        let length = length.ok_or_else(|| error!(INVALID_PARAM, "an iov is NULL or too long"))?;
        Ok(Self { entries, length })
    }

    /// Each contiguous run that is not empty, in order.
    #[inline]
    pub(super) fn runs(self) -> impl Iterator<Item = *mut [u8]> {
        self.runs_with_handles().map(|(run, _)| run)
    }

    #[inline]
    pub(super) fn runs_with_handles(self) -> impl Iterator<Item = (*mut [u8], uct_mem_h)> {
        self.entries.iter().filter(|entry| entry.length > 0).flat_map(|entry| {
            (0..entry.count as usize).map(|run| {
                let start = entry.buffer.cast::<u8>().wrapping_add(run * entry.stride);
                (std::ptr::slice_from_raw_parts_mut(start, entry.length), entry.memh)
            })
        })
    }

    /// Copies the runs to the start of `into`.
    #[inline]
    pub(super) fn gather(self, mut into: &mut [u8]) {
        for run in self.runs() {
            let (part, rest) = into.split_at_mut(run.len());
            // SAFETY: the terms of `new`.
            ucs::copy::bytes(part, unsafe { &*run });
            into = rest;
        }
    }
}

/// Hands the caller a copy of `items`, in memory from `malloc`.
///
/// # Safety
/// Each pointer is null or writable.
pub(super) unsafe fn give_list<T: Copy>(
    items: &[T],
    list_p: *mut *mut T,
    count_p: *mut c_uint,
) -> Result<()> {
    // SAFETY: the caller vouches for the pointers, and the new block has room for the items.
    unsafe {
        let (list_p, count_p) = (args::out(list_p, "the list")?, args::out(count_p, "the count")?);
        let list = libc::malloc(size_of_val(items).max(1)).cast::<T>();
        if list.is_null() {
            ucs::bail!(NO_MEMORY, "cannot allocate a list of {}", items.len());
        }
        list.copy_from_nonoverlapping(items.as_ptr(), items.len());
        list_p.write(list);
        count_p.write(items.len() as c_uint);
    }
    Ok(())
}

/// A length, and its complement.
pub(super) const PREFIX: usize = 2;

/// Puts the length in front of an address or a key, since the API passes them without one.
pub(super) fn prefixed(bytes: &[u8]) -> Vec<u8> {
    let length = u8::try_from(bytes.len()).expect("addresses and keys have at most 255 bytes");
    [&[length, !length], bytes].concat()
}

/// Undoes [`prefixed`]. `what` names the bytes in errors.
///
/// # Safety
/// `start` is null, or has two bytes, and the rest too if those two agree.
pub(super) unsafe fn unprefixed<'a>(start: *const u8, what: &str) -> Result<&'a [u8]> {
    // SAFETY: the caller vouches for every pointer but null.
    unsafe {
        let [length, complement] = args::non_null(start, what)?.cast::<[u8; PREFIX]>().read();
        if length != !complement {
            ucs::bail!(INVALID_PARAM, "{what} is corrupt, or was not made by rucx");
        }
        args::slice(start.add(PREFIX), length.into(), what)
    }
}
