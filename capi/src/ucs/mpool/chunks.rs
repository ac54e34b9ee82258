//! Ready-made sources of chunks.

use std::ffi::c_void;
use std::ptr;

use ucs::Status;

use super::types::ucs_mpool_t;
use crate::base::ucs_status_t;
use crate::support::heap::{self, HUGE_PAGE};

/// A mapped chunk is preceded by the size of its mapping.
const MAPPING_HEADER: usize = 16;

/// Hands over what `allocate` makes of the size: a chunk or null, and its real size.
unsafe fn supply(
    size_p: *mut usize,
    chunk_p: *mut *mut c_void,
    allocate: impl FnOnce(usize) -> (*mut c_void, usize),
) -> Status {
    if size_p.is_null() || chunk_p.is_null() {
        return Status::INVALID_PARAM;
    }
    // SAFETY: the API's contract.
    unsafe {
        match (*size_p <= isize::MAX as usize).then(|| allocate(*size_p)) {
            Some(made) if !made.0.is_null() => (*chunk_p, *size_p) = made,
            _ => return Status::NO_MEMORY,
        }
    }
    Status::OK
}

/// A chunk from the heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_chunk_malloc(
    _mp: *mut ucs_mpool_t,
    size_p: *mut usize,
    chunk_p: *mut *mut c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { supply(size_p, chunk_p, |size| (libc::malloc(size), size)) }
}

/// Frees what `ucs_mpool_chunk_malloc` gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_chunk_free(_mp: *mut ucs_mpool_t, chunk: *mut c_void) {
    // SAFETY: the API's contract.
    unsafe { libc::free(chunk) }
}

/// A chunk from the heap, in transparent huge pages if it fills one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_hugetlb_malloc(
    _mp: *mut ucs_mpool_t,
    size_p: *mut usize,
    chunk_p: *mut *mut c_void,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe {
        supply(size_p, chunk_p, |size| match size {
            ..HUGE_PAGE => (libc::malloc(size), size),
            _ => heap::allocate(size, HUGE_PAGE),
        })
    }
}

/// Frees what `ucs_mpool_hugetlb_malloc` gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_hugetlb_free(_mp: *mut ucs_mpool_t, chunk: *mut c_void) {
    // SAFETY: the API's contract.
    unsafe { libc::free(chunk) }
}

/// A chunk in a mapping of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_chunk_mmap(
    _mp: *mut ucs_mpool_t,
    size_p: *mut usize,
    chunk_p: *mut *mut c_void,
) -> ucs_status_t {
    let (prot, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the API's contract, and the header is within the new mapping.
    unsafe {
        supply(size_p, chunk_p, |size| {
            let size = (MAPPING_HEADER + size).next_multiple_of(ucs::system::page_size());
            let mapping = libc::mmap(ptr::null_mut(), size, prot, flags, -1, 0);
            if mapping == libc::MAP_FAILED {
                return (ptr::null_mut(), 0);
            }
            mapping.cast::<usize>().write(size);
            (mapping.byte_add(MAPPING_HEADER), size - MAPPING_HEADER)
        })
    }
}

/// Frees what `ucs_mpool_chunk_mmap` gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_mpool_chunk_munmap(_mp: *mut ucs_mpool_t, chunk: *mut c_void) {
    if !chunk.is_null() {
        // SAFETY: the API's contract.
        unsafe {
            let mapping = chunk.byte_sub(MAPPING_HEADER);
            libc::munmap(mapping, mapping.cast::<usize>().read());
        }
    }
}
