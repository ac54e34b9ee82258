//! Addresses and keys as C holds them: bytes from `malloc`, passed around with no length.

use std::ffi::c_void;

use ucs::sealed::Format;
use ucs::{Result, error};

use crate::support::args;

pub(super) fn give(bytes: &[u8]) -> Result<*mut c_void> {
    // SAFETY: the copy goes to memory of its length.
    unsafe {
        let copy = libc::malloc(bytes.len());
        if copy.is_null() {
            return Err(error!(NO_MEMORY, "cannot allocate {} bytes", bytes.len()));
        }
        Ok(libc::memcpy(copy, bytes.as_ptr().cast(), bytes.len()))
    }
}

/// # Safety
/// `buffer` is null, or came from [`give`] and is not used again.
pub(super) unsafe fn release(buffer: *mut c_void) {
    // SAFETY: by the caller's promise.
    unsafe { libc::free(buffer) }
}

/// # Safety
/// `buffer` is null or points to readable memory, which may be cut short or hold anything.
pub(super) unsafe fn read(format: &Format, buffer: *const c_void) -> Result<Vec<u8>> {
    // SAFETY: by the caller's promise.
    unsafe { format.copy_from_ptr(args::non_null(buffer, format.what)?.as_ptr().cast()) }
}
