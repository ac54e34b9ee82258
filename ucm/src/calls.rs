//! The calls that change the address space, made with events around them.
//!
//! Each struct holds a call's result and then its arguments, as `ucm_event_t` does. A handler may
//! change the arguments, or make the call itself and store the result.
#![allow(unsafe_code)] // These calls can pull memory from under any reference.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use libc::{MAP_FAILED, off_t};

use crate::kernel::{self, Address, program_break, syscall};
use crate::registry::{dispatch, is_wanted, report_mapped, report_unmapped};
use crate::{Event, Events, maps};

/// Declares a call: its struct, and a function that makes it between the handlers.
macro_rules! call {
    (
        $kind:ident, $call:ident, fn $name:ident($($argument:ident: $type:ty),*)
            -> $result:ty, fails with $failure:expr, made by $original:path
    ) => {
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub(crate) struct $call {
            result: $result,
            $($argument: $type),*
        }

        impl $call {
            #[inline]
            unsafe fn make($($argument: $type),*) -> Self {
                if !is_wanted(Events::$kind) {
                    // SAFETY: the caller vouches for the call.
                    return Self { result: unsafe { $original($($argument),*) }, $($argument),* };
                }
                let mut event = Event { $name: Self { result: $failure, $($argument),* } };
                dispatch(Events::$kind, ..0, &mut event);
                // SAFETY: handlers keep to the field of this kind. The caller vouches for the call.
                unsafe {
                    if event.$name.result == $failure {
                        event.$name.result = $original($(event.$name.$argument),*);
                    }
                    let errno = *libc::__errno_location();
                    dispatch(Events::$kind, 0.., &mut event);
                    *libc::__errno_location() = errno;
                    event.$name
                }
            }
        }
    };
}

call!(MMAP, Mmap, fn mmap(address: Address, size: usize, prot: c_int, flags: c_int, fd: c_int,
    offset: off_t) -> Address, fails with MAP_FAILED, made by kernel::mmap);
call!(MUNMAP, Munmap, fn munmap(address: Address, size: usize)
    -> c_int, fails with -1, made by kernel::munmap);
call!(MREMAP, Mremap, fn mremap(address: Address, old_size: usize, new_size: usize, flags: c_int,
    new_address: Address) -> Address, fails with MAP_FAILED, made by kernel::mremap);
call!(SHMAT, Shmat, fn shmat(id: c_int, address: *const c_void, flags: c_int)
    -> Address, fails with MAP_FAILED, made by kernel::shmat);
call!(SHMDT, Shmdt, fn shmdt(address: *const c_void) -> c_int, fails with -1, made by kernel::shmdt);
call!(SBRK, Sbrk, fn sbrk(increment: isize) -> Address, fails with MAP_FAILED, made by kernel::sbrk);
call!(MADVISE, Madvise, fn madvise(address: Address, size: usize, advice: c_int)
    -> c_int, fails with -1, made by kernel::madvise);
call!(BRK, Brk, fn brk(address: Address) -> c_int, fails with -1, made by kernel::brk);

/// # Safety
/// As for mmap(2).
pub unsafe fn mmap(
    address: Address,
    size: usize,
    prot: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> Address {
    if flags & libc::MAP_FIXED != 0 {
        report_unmapped(address.addr(), size);
    }
    // SAFETY: the caller's terms are the same.
    let made = unsafe { Mmap::make(address, size, prot, flags, fd, offset) };
    mapped(made.result, made.size)
}

/// # Safety
/// As for munmap(2).
pub unsafe fn munmap(address: Address, size: usize) -> c_int {
    report_unmapped(address.addr(), size);
    // SAFETY: the caller's terms are the same.
    unsafe { Munmap::make(address, size) }.result
}

/// # Safety
/// As for mremap(2).
pub unsafe fn mremap(
    address: Address,
    old_size: usize,
    new_size: usize,
    flags: c_int,
    new_address: Address,
) -> Address {
    // C callers leave the last argument out unless a flag asks for it.
    let is_given = flags & (libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP) != 0;
    let new_address = if is_given { new_address } else { ptr::null_mut() };
    report_unmapped(address.addr(), old_size);
    if flags & libc::MREMAP_FIXED != 0 {
        report_unmapped(new_address.addr(), new_size);
    }
    // SAFETY: the caller's terms are the same.
    let made = unsafe { Mremap::make(address, old_size, new_size, flags, new_address) };
    mapped(made.result, made.new_size)
}

/// # Safety
/// As for shmat(2).
pub unsafe fn shmat(id: c_int, address: *const c_void, flags: c_int) -> Address {
    if flags & libc::SHM_REMAP != 0 {
        let page_start = address.addr() & !(ucs::system::page_size() - 1);
        report_unmapped(page_start, segment_size(id));
    }
    // SAFETY: the caller's terms are the same.
    let made = unsafe { Shmat::make(id, address, flags) };
    if made.result != MAP_FAILED && is_wanted(Events::VM_MAPPED) {
        report_mapped(made.result.addr(), segment_size(made.id));
    }
    made.result
}

/// # Safety
/// As for shmdt(2).
pub unsafe fn shmdt(address: *const c_void) -> c_int {
    if is_wanted(Events::VM_UNMAPPED) {
        // Reporting too much only costs subscribers time.
        let size = attached_size(address.addr()).unwrap_or(usize::MAX - address.addr());
        report_unmapped(address.addr(), size);
    }
    // SAFETY: the caller's terms are the same.
    unsafe { Shmdt::make(address) }.result
}

/// # Safety
/// As for sbrk(2).
pub unsafe fn sbrk(increment: isize) -> Address {
    if increment < 0 {
        report_unmapped(program_break().wrapping_add_signed(increment), increment.unsigned_abs());
    }
    // SAFETY: the caller's terms are the same.
    let made = unsafe { Sbrk::make(increment) };
    mapped(made.result, made.increment.try_into().unwrap_or(0))
}

/// # Safety
/// As for brk(2).
pub unsafe fn brk(address: Address) -> c_int {
    // SAFETY: the caller's terms are the same.
    move_break(address, || unsafe { Brk::make(address) }.result)
}

/// The system call, which answers with the new break and does not tell the C library.
pub(crate) unsafe fn kernel_brk(address: Address) -> isize {
    // SAFETY: the caller's terms are the same.
    move_break(address, || unsafe { syscall!(libc::SYS_brk, address) })
}

fn move_break<T>(address: Address, call: impl FnOnce() -> T) -> T {
    let before = program_break();
    if !address.is_null() && address.addr() < before {
        report_unmapped(address.addr(), before - address.addr());
    }
    let result = call();
    if is_wanted(Events::VM_MAPPED)
        && let grown @ 1.. = program_break().saturating_sub(before)
    {
        report_mapped(before, grown);
    }
    result
}

/// # Safety
/// As for madvise(2).
pub unsafe fn madvise(address: Address, size: usize, advice: c_int) -> c_int {
    use libc::{MADV_DONTNEED, MADV_DONTNEED_LOCKED, MADV_FREE, MADV_REMOVE};
    const MADV_GUARD_INSTALL: c_int = 102;
    if let MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE | MADV_REMOVE | MADV_GUARD_INSTALL =
        advice
    {
        report_unmapped(address.addr(), size);
    }
    // SAFETY: the caller's terms are the same.
    unsafe { Madvise::make(address, size, advice) }.result
}

fn mapped(result: Address, size: usize) -> Address {
    if result != MAP_FAILED && size != 0 {
        report_mapped(result.addr(), size);
    }
    result
}

fn segment_size(id: c_int) -> usize {
    // SAFETY: the struct is plain numbers, and the call only fills it.
    unsafe {
        let mut status: libc::shmid_ds = mem::zeroed();
        libc::shmctl(id, libc::IPC_STAT, ptr::from_mut(&mut status));
        status.shm_segsz
    }
}

/// How far the SysV segment attached at `start` reaches, found without allocating. `mprotect` can
/// split it over several lines of the map, each with its offset in the segment.
fn attached_size(start: usize) -> Option<usize> {
    let mut size = 0;
    maps::for_each(|mapping| {
        if mapping.name_has("/SYSV")
            && mapping.range.start.checked_sub(start) == Some(mapping.offset)
        {
            size = mapping.range.end - start;
        }
    })
    .ok()?;
    Some(size)
}
