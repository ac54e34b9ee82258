//! Copies that fail with an error, and not with `SIGBUS`, when the peer dies or unmaps its memory.
//!
//! The copy is a few instructions at known addresses. For a fault in those, a signal handler resumes
//! after them; any other fault goes to whoever handled it before.
#![allow(unsafe_code)]

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{io, mem, ptr};

use ucs::{Error, Result, bail};

use crate::driver::Attachment;

impl Attachment {
    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        let from = ptr::with_exposed_provenance(self.locate(address, into.len()));
        // SAFETY: one side is borrowed, and the other is inside the attachment.
        unsafe { copy(into.as_mut_ptr(), from, into.len()) }
    }

    pub(crate) fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        let into = ptr::with_exposed_provenance_mut(self.locate(address, from.len()));
        // SAFETY: as in `read`.
        unsafe { copy(into, from.as_ptr(), from.len()) }
    }
}

/// # Safety
/// Both ranges are mapped, though touching them may raise `SIGBUS`, and `into` may be written.
unsafe fn copy(into: *mut u8, from: *const u8, length: usize) -> Result<()> {
    // SAFETY: by the caller's promise.
    if unsafe { !machine::copy(into, from, 0, length) } {
        bail!(CONNECTION_RESET, "the peer has exited, or has no memory at that address");
    }
    Ok(())
}

#[cfg(target_arch = "x86_64")]
mod machine {
    /// The bytes of [`copy`] that may fault. What follows them reports success.
    pub(super) const MAY_FAULT: usize = 2;

    /// The unused argument puts the length in the register that the instruction counts with.
    #[unsafe(naked)]
    pub(super) unsafe extern "C" fn copy(_: *mut u8, _: *const u8, _: usize, _: usize) -> bool {
        super::naked_asm!("rep movsb", "mov eax, 1", "ret")
    }

    pub(super) fn program_counter(context: &mut libc::ucontext_t) -> &mut i64 {
        &mut context.uc_mcontext.gregs[libc::REG_RIP as usize]
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    /// The bytes of [`copy`] that may fault. What follows them reports success.
    pub(super) const MAY_FAULT: usize = 13 * 4;

    #[unsafe(naked)]
    pub(super) unsafe extern "C" fn copy(_: *mut u8, _: *const u8, _: usize, _: usize) -> bool {
        super::naked_asm!(
            "2: cmp x3, 64",
            "b.lo 3f",
            "ldp q2, q3, [x1, 32]",
            "ldp q0, q1, [x1], 64",
            "stp q2, q3, [x0, 32]",
            "stp q0, q1, [x0], 64",
            "sub x3, x3, 64",
            "b 2b",
            "3: cbz x3, 4f",
            "ldrb w2, [x1], 1",
            "strb w2, [x0], 1",
            "sub x3, x3, 1",
            "b 3b",
            "4: mov w0, 1",
            "ret",
        )
    }

    pub(super) fn program_counter(context: &mut libc::ucontext_t) -> &mut u64 {
        &mut context.uc_mcontext.pc
    }
}

/// Returns in the place of `machine::copy`, which has not touched the stack.
extern "C" fn report_failure() -> bool {
    false
}

static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler that was installed with `SA_SIGINFO`.
    let (was_sent, counter) =
        unsafe { ((*info).si_code <= 0, machine::program_counter(&mut *context.cast())) };
    let offset = (*counter as usize).wrapping_sub(machine::copy as *const () as usize);
    if offset < machine::MAY_FAULT && !was_sent {
        *counter = report_failure as *const () as _;
        return;
    }
    let Some(earlier) = EARLIER_ACTION.get() else { return };
    // SAFETY: the flag says which kind of function the action holds.
    unsafe {
        match earlier.sa_sigaction {
            libc::SIG_IGN if was_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// Installs the handler, once for the life of the process.
pub(crate) fn catch_faults() -> Result<()> {
    static INSTALLED: OnceLock<Result<()>> = OnceLock::new();
    // SAFETY: zeros are an empty action, and the handler's code stays, since plugins are never
    // unloaded.
    let install = || unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &raw mut action);
        EARLIER_ACTION.get_or_init(|| action);
        action.sa_sigaction = on_fault as Handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        match libc::sigaction(libc::SIGBUS, &raw const action, ptr::null_mut()) {
            0 => Ok(()),
            _ => Err(Error::os("cannot handle SIGBUS", io::Error::last_os_error())),
        }
    };
    INSTALLED.get_or_init(install).clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two pages, of which the second raises `SIGBUS`.
    fn half_backed() -> (*mut u8, usize) {
        let page = ucs::system::page_size();
        // SAFETY: makes a new mapping.
        unsafe {
            let file = libc::memfd_create(c"half".as_ptr(), 0);
            assert_eq!(libc::ftruncate(file, page as libc::off_t), 0);
            let access = libc::PROT_READ | libc::PROT_WRITE;
            (libc::mmap(ptr::null_mut(), 2 * page, access, libc::MAP_SHARED, file, 0).cast(), page)
        }
    }

    #[test]
    fn a_copy_that_runs_into_missing_memory_is_an_error() {
        catch_faults().unwrap();
        let (mapped, page) = half_backed();
        let (from, mut into) =
            (Vec::from_iter((0..2 * page).map(|at| at as u8)), vec![0; 2 * page]);
        // SAFETY: every range is inside its mapping or vector.
        unsafe {
            for length in (0..200).chain([page]) {
                copy(mapped, from.as_ptr(), length).unwrap();
                copy(into.as_mut_ptr(), mapped, page).unwrap();
                assert_eq!(into[..length], from[..length]);
                assert!(into[length..].iter().all(|&byte| byte == 0));
            }
            assert!(copy(mapped, from.as_ptr(), page + 1).is_err());
            assert!(copy(into.as_mut_ptr(), mapped, 2 * page).is_err());
        }
    }

    #[test]
    fn a_fault_elsewhere_still_ends_the_process() {
        catch_faults().unwrap();
        let ((mapped, page), mut status) = (half_backed(), 0);
        // SAFETY: the child makes only system calls, and one load.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                libc::_exit(mapped.add(page).read_volatile().into());
            }
            libc::waitpid(child, &raw mut status, 0);
        }
        assert!(libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGBUS);
    }
}
