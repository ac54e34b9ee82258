//! Aligned memory that C may `free`.

use std::ffi::c_void;

/// The size of a transparent huge page.
pub const HUGE_PAGE: usize = 2 << 20;

/// Whole `unit`s that hold `length` bytes, or null, and their size. A unit is a power of two.
pub fn allocate(length: usize, unit: usize) -> (*mut c_void, usize) {
    let length = length.next_multiple_of(unit);
    // SAFETY: the advice is about the new allocation, which still works if the kernel declines.
    unsafe {
        let address = libc::aligned_alloc(unit, length);
        if unit == HUGE_PAGE && !address.is_null() {
            libc::madvise(address, length, libc::MADV_HUGEPAGE);
        }
        (address, length)
    }
}
