//! The calls that change the address space, made straight to the kernel.
//!
//! They raise no event, since no hook is in their way: neither ours nor another library's. Each has
//! the terms and the results of the C function of its name.
#![allow(unsafe_code)] // These calls can pull memory from under any reference.
#![allow(clippy::missing_safety_doc, reason = "said once, above")]

use std::arch::asm;
use std::ffi::{c_int, c_long, c_void};
use std::ptr;

use libc::{MAP_FAILED, off_t};

pub(crate) type Address = *mut c_void;

unsafe extern "C" {
    /// The program's break, as the C library believes it to be.
    static mut __curbrk: Address;
}

/// Makes a system call with up to six arguments. Like `syscall`, it fails with -1 and `errno`.
macro_rules! syscall {
    ($number:expr $(, $argument:expr)*) => {
        $crate::kernel::enter($number, [$($argument as usize),*])
    };
}
pub(crate) use syscall;

#[inline(always)]
pub(crate) unsafe fn enter<const N: usize>(number: c_long, given: [usize; N]) -> isize {
    let [a, b, c, d, e, f] = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
    let result: isize;
    // SAFETY: the kernel's calling convention. The caller vouches for the call.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number as isize => result, in("rdi") a, in("rsi") b,
            in("rdx") c, in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _,
            options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            in("x3") d, in("x4") e, in("x5") f, options(nostack));
    }
    if (-4095..0).contains(&result) { fail(-result as c_int) } else { result }
}

#[cold]
fn fail(errno: c_int) -> isize {
    // SAFETY: it is this thread's own variable.
    unsafe { *libc::__errno_location() = errno };
    -1
}

fn address(result: isize) -> Address {
    ptr::with_exposed_provenance_mut(result.cast_unsigned())
}

#[inline]
pub unsafe fn mmap(
    start: Address,
    size: usize,
    prot: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> Address {
    // SAFETY: the caller's terms are the same.
    address(unsafe { syscall!(libc::SYS_mmap, start, size, prot, flags, fd, offset) })
}

#[inline]
pub unsafe fn munmap(start: Address, size: usize) -> c_int {
    // SAFETY: the caller's terms are the same.
    unsafe { syscall!(libc::SYS_munmap, start, size) as c_int }
}

pub unsafe fn mremap(
    start: Address,
    old_size: usize,
    new_size: usize,
    flags: c_int,
    new_start: Address,
) -> Address {
    // SAFETY: the caller's terms are the same.
    address(unsafe { syscall!(libc::SYS_mremap, start, old_size, new_size, flags, new_start) })
}

pub unsafe fn madvise(start: Address, size: usize, advice: c_int) -> c_int {
    // SAFETY: the caller's terms are the same.
    unsafe { syscall!(libc::SYS_madvise, start, size, advice) as c_int }
}

pub unsafe fn shmat(id: c_int, start: *const c_void, flags: c_int) -> Address {
    // SAFETY: the caller's terms are the same.
    address(unsafe { syscall!(libc::SYS_shmat, id, start, flags) })
}

pub unsafe fn shmdt(start: *const c_void) -> c_int {
    // SAFETY: the caller's terms are the same.
    unsafe { syscall!(libc::SYS_shmdt, start) as c_int }
}

pub unsafe fn brk(end: Address) -> c_int {
    // SAFETY: the caller's terms are the same, and they keep other threads from the variable.
    let reached = unsafe {
        __curbrk = address(syscall!(libc::SYS_brk, end));
        __curbrk
    };
    if reached < end { fail(libc::ENOMEM) as c_int } else { 0 }
}

pub unsafe fn sbrk(increment: isize) -> Address {
    // SAFETY: as in `brk`.
    unsafe {
        if __curbrk.is_null() {
            brk(ptr::null_mut());
        }
        let before = __curbrk;
        match before.addr().checked_add_signed(increment) {
            None => address(fail(libc::ENOMEM)),
            Some(end) if increment != 0 && brk(before.with_addr(end)) != 0 => MAP_FAILED,
            Some(_) => before,
        }
    }
}

pub(crate) fn program_break() -> usize {
    // SAFETY: the kernel refuses a break of 0, and answers with the present one.
    unsafe { syscall!(libc::SYS_brk, 0) }.cast_unsigned()
}
