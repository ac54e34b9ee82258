//! The C library's heap under UCX's names, which no header has but its Java binding imports.

use std::ffi::{c_char, c_void};

/// Like `malloc`. Allocations are not tracked, so the name is not used.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_malloc(size: usize, _name: *const c_char) -> *mut c_void {
    // SAFETY: it takes any size.
    unsafe { libc::malloc(size) }
}

/// Like `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_free(ptr: *mut c_void) {
    // SAFETY: the API's contract.
    unsafe { libc::free(ptr) }
}
