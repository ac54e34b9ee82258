//! The calls that change the address space, made with events around them.
//!
//! Each struct holds a call's result and then its arguments, as `ucm_event_t` does. A handler may
//! change the arguments, or make the call itself and store the result.
#![allow(unsafe_code)] // These calls can pull memory from under any reference.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::Read;
use std::{mem, ptr};

use libc::{MAP_FAILED, off_t};

use crate::registry::{dispatch, report_mapped, report_unmapped};
use crate::{Event, Events};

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
            unsafe fn make($($argument: $type),*) -> Self {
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

type Address = *mut c_void;

call!(MMAP, Mmap, fn mmap(address: Address, size: usize, prot: c_int, flags: c_int, fd: c_int,
    offset: off_t) -> Address, fails with MAP_FAILED, made by libc::mmap);
call!(MUNMAP, Munmap, fn munmap(address: Address, size: usize)
    -> c_int, fails with -1, made by libc::munmap);
call!(MREMAP, Mremap, fn mremap(address: Address, old_size: usize, new_size: usize, flags: c_int,
    new_address: Address) -> Address, fails with MAP_FAILED, made by libc::mremap);
call!(SHMAT, Shmat, fn shmat(id: c_int, address: *const c_void, flags: c_int)
    -> Address, fails with MAP_FAILED, made by libc::shmat);
call!(SHMDT, Shmdt, fn shmdt(address: *const c_void) -> c_int, fails with -1, made by libc::shmdt);
call!(SBRK, Sbrk, fn sbrk(increment: isize) -> Address, fails with MAP_FAILED, made by libc::sbrk);
call!(MADVISE, Madvise, fn madvise(address: Address, size: usize, advice: c_int)
    -> c_int, fails with -1, made by libc::madvise);
call!(BRK, Brk, fn brk(address: Address) -> c_int, fails with -1, made by libc::brk);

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
    if made.result != MAP_FAILED {
        report_mapped(made.result.addr(), segment_size(made.id));
    }
    made.result
}

/// # Safety
/// As for shmdt(2).
pub unsafe fn shmdt(address: *const c_void) -> c_int {
    // Reporting too much only costs subscribers time.
    let size = attached_size(address.addr()).unwrap_or(usize::MAX - address.addr());
    report_unmapped(address.addr(), size);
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
    let before = program_break();
    if !address.is_null() && address.addr() < before {
        report_unmapped(address.addr(), before - address.addr());
    }
    // SAFETY: the caller's terms are the same.
    let made = unsafe { Brk::make(address) };
    if program_break() > before {
        report_mapped(before, program_break() - before);
    }
    made.result
}

/// # Safety
/// As for madvise(2).
pub unsafe fn madvise(address: Address, size: usize, advice: c_int) -> c_int {
    use libc::{MADV_DONTNEED, MADV_DONTNEED_LOCKED, MADV_FREE, MADV_REMOVE};
    if matches!(advice, MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE | MADV_REMOVE) {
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

fn program_break() -> usize {
    // SAFETY: an increment of 0 changes nothing.
    unsafe { libc::sbrk(0) }.addr()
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
    let mut maps = File::open("/proc/self/maps").ok()?;
    let (mut chunk, mut line, mut line_len) = ([0; 1024], [0; 128], 0);
    let mut size = 0;
    while let count @ 1.. = maps.read(&mut chunk).ok()? {
        for &byte in &chunk[..count] {
            if byte == b'\n' {
                size = size.max(reach(&line[..mem::take(&mut line_len)], start).unwrap_or(0));
            } else if line_len < line.len() {
                line[line_len] = byte;
                line_len += 1;
            }
        }
    }
    Some(size)
}

/// Where a line of the map ends, counted from `start`, if it is part of a segment attached there.
fn reach(line: &[u8], start: usize) -> Option<usize> {
    let line = str::from_utf8(line).ok().filter(|line| line.contains("/SYSV"))?;
    let mut fields = line.split(['-', ' ']);
    let hex = |field: Option<&str>| usize::from_str_radix(field?, 16).ok();
    let (from, to) = (hex(fields.next())?, hex(fields.next())?);
    let offset = hex(line.split(' ').nth(2))?;
    (from.checked_sub(start)? == offset).then(|| to - start)
}
