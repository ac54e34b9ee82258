//! The calls that change the address space, with their events and without.

use std::ffi::{c_char, c_int, c_void};

use libc::{intptr_t, off_t};
use ucm::{calls, kernel};

/// `mmap`, with its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_mmap(
    addr: *mut c_void,
    length: usize,
    prot: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { calls::mmap(addr, length, prot, flags, fd, offset) }
}

/// `mmap`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_orig_mmap(
    addr: *mut c_void,
    length: usize,
    prot: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { kernel::mmap(addr, length, prot, flags, fd, offset) }
}

/// `munmap`, with its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_munmap(addr: *mut c_void, length: usize) -> c_int {
    // SAFETY: the API's contract.
    unsafe { calls::munmap(addr, length) }
}

/// `munmap`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_orig_munmap(addr: *mut c_void, length: usize) -> c_int {
    // SAFETY: the API's contract.
    unsafe { kernel::munmap(addr, length) }
}

/// C declares this as variadic. Linux passes such arguments as it does fixed ones, on both of our
/// CPUs, and the header generator does not look into this module.
mod variadic {
    use super::*;

    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn ucm_mremap(
        old_address: *mut c_void,
        old_size: usize,
        new_size: usize,
        flags: c_int,
        new_address: *mut c_void,
    ) -> *mut c_void {
        // SAFETY: the API's contract.
        unsafe { calls::mremap(old_address, old_size, new_size, flags, new_address) }
    }
}

/// `mremap`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_orig_mremap(
    old_address: *mut c_void,
    old_size: usize,
    new_size: usize,
    flags: c_int,
    new_address: *mut c_void,
) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { kernel::mremap(old_address, old_size, new_size, flags, new_address) }
}

/// `shmat`, with its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_shmat(
    shmid: c_int,
    shmaddr: *const c_void,
    shmflg: c_int,
) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { calls::shmat(shmid, shmaddr, shmflg) }
}

/// `shmat`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_orig_shmat(
    shmid: c_int,
    shmaddr: *const c_void,
    shmflg: c_int,
) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { kernel::shmat(shmid, shmaddr, shmflg) }
}

/// `shmdt`, with its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_shmdt(shmaddr: *const c_void) -> c_int {
    // SAFETY: the API's contract.
    unsafe { calls::shmdt(shmaddr) }
}

/// `shmdt`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_orig_shmdt(shmaddr: *const c_void) -> c_int {
    // SAFETY: the API's contract.
    unsafe { kernel::shmdt(shmaddr) }
}

/// `sbrk`, with its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_sbrk(increment: intptr_t) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { calls::sbrk(increment) }
}

/// `sbrk`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_orig_sbrk(increment: intptr_t) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { kernel::sbrk(increment) }
}

/// `brk`, with its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_brk(addr: *mut c_void) -> c_int {
    // SAFETY: the API's contract.
    unsafe { calls::brk(addr) }
}

/// `brk`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_orig_brk(addr: *mut c_void) -> c_int {
    // SAFETY: the API's contract.
    unsafe { kernel::brk(addr) }
}

/// `madvise`, with its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_madvise(addr: *mut c_void, length: usize, advice: c_int) -> c_int {
    // SAFETY: the API's contract.
    unsafe { calls::madvise(addr, length, advice) }
}

/// `madvise`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_orig_madvise(
    addr: *mut c_void,
    length: usize,
    advice: c_int,
) -> c_int {
    // SAFETY: the API's contract.
    unsafe { kernel::madvise(addr, length, advice) }
}

/// `dlopen`. No hooks need to be put into the new library.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_dlopen(filename: *const c_char, flag: c_int) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { libc::dlopen(filename, flag) }
}
