//! Diverts a function of a loaded library to a hook, while other threads may be running it.
//!
//! Two things make that safe with no pause and no signal. Only one instruction is replaced, so no
//! thread can be stopped in the middle of the new one. And it is replaced in a copy of its page,
//! which the kernel then puts in place in one step.
#![allow(unsafe_code)] // Rewrites code.

#[cfg(any(target_arch = "aarch64", test))]
#[cfg_attr(not(target_arch = "aarch64"), expect(dead_code, reason = "only its tests use it here"))]
mod aarch64;
mod library;
mod pages;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};

#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
pub use library::{Function, Library, is_defined};
use pages::Pages;
use ucs::Result;
use ucs::system::PerProcess;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

/// The code that diverts one function.
struct Plan {
    /// The offset in the function of the instruction that `jump` replaces.
    site: usize,
    /// Leads to the start of `landing`.
    jump: Vec<u8>,
    /// Goes on to the hook.
    landing: Vec<u8>,
    /// The offset in `landing` of code that acts as the function did.
    original: usize,
}

/// The right to patch. Find the functions first: the loader's lock must not be taken under this
/// one, since a library's constructor may want to patch.
pub struct Patcher {
    _exclusive: MutexGuard<'static, ()>,
}

impl Patcher {
    pub fn lock() -> Self {
        static LOCK: PerProcess<Mutex<()>> = PerProcess::new();
        Library::keep_ours_loaded();
        Self { _exclusive: ucs::lock(LOCK.get()) }
    }

    /// Whether the function starts by jumping elsewhere, as it does after our patch or another's.
    pub fn is_diverted(&self, function: &Function) -> bool {
        arch::is_diverted(&function.code())
    }

    /// Makes each call of `function` a call of `hook`, for good. Before that, it stores in
    /// `original` the address of a function that acts as this one did. A failure changes nothing.
    ///
    /// # Safety
    /// `hook` is a C function that may stand for this one.
    pub unsafe fn divert(
        &self,
        function: &Function,
        hook: *const (),
        original: &AtomicUsize,
    ) -> Result<()> {
        let divert = || {
            let mut landing = Pages::near(function.address, arch::REACH)?;
            let plan =
                arch::plan(&function.code(), function.address, hook.addr(), landing.start())?;
            landing.write(0, &plan.landing);
            landing.make_executable()?;
            let before = original.swap(landing.start() + plan.original, SeqCst);
            // SAFETY: the plan replaces one whole instruction, and the caller vouches for the hook.
            unsafe { pages::replace_code(function.address + plan.site, &plan.jump) }
                .inspect(|()| landing.keep())
                .inspect_err(|_| original.store(before, SeqCst))
        };
        divert().map_err(|error| error.context(format_args!("cannot patch {function}")))
    }
}
