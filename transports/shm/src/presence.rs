//! Tells peers whether an iface still exists, with no system call and across any namespace.
//!
//! The owner's background thread holds a robust mutex in the segment. The kernel marks that mutex
//! when the process dies, and leaves it alone when the process is only stopped or slow.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

use ucs::{Error, Result};
use uct::transport::call_in_background;

#[repr(transparent)]
pub(crate) struct Presence(UnsafeCell<libc::pthread_mutex_t>);

// SAFETY: it is a mutex.
unsafe impl Sync for Presence {}

impl Presence {
    /// # Safety
    /// No peer knows the segment yet, and it stays mapped until [`Self::withdraw`].
    pub(crate) unsafe fn announce(&self) -> Result<()> {
        let mut code = 0;
        // SAFETY: the attributes are initialised before use, and the mutex is ours to initialise.
        call_in_background(|| unsafe {
            let this: &Self = self;
            let mut attributes = MaybeUninit::uninit();
            libc::pthread_mutexattr_init(attributes.as_mut_ptr());
            libc::pthread_mutexattr_setpshared(
                attributes.as_mut_ptr(),
                libc::PTHREAD_PROCESS_SHARED,
            );
            libc::pthread_mutexattr_setrobust(attributes.as_mut_ptr(), libc::PTHREAD_MUTEX_ROBUST);
            code = libc::pthread_mutex_init(this.0.get(), attributes.as_ptr());
            libc::pthread_mutexattr_destroy(attributes.as_mut_ptr());
            if code == 0 {
                code = libc::pthread_mutex_lock(this.0.get());
            }
        })?;
        match code {
            0 => Ok(()),
            _ => Err(Error::os(
                "cannot take a robust mutex",
                std::io::Error::from_raw_os_error(code),
            )),
        }
    }

    /// For the process that announced.
    pub(crate) fn withdraw(&self) {
        // The thread is running, since it holds the mutex, so the call cannot fail.
        _ = call_in_background(|| self.unlock());
    }

    pub(crate) fn is_present(&self) -> bool {
        // SAFETY: the owner initialised the mutex before it gave out its address.
        match unsafe { libc::pthread_mutex_trylock(self.0.get()) } {
            libc::EBUSY => return true,
            0 => self.unlock(),
            libc::EOWNERDEAD => {
                // Left inconsistent, glibc's next `trylock` would keep it locked for good.
                // SAFETY: this thread holds the mutex.
                unsafe { libc::pthread_mutex_consistent(self.0.get()) };
                self.unlock();
            }
            _ => {}
        }
        false
    }

    fn unlock(&self) {
        // SAFETY: a robust mutex refuses to be unlocked by anyone but its holder.
        unsafe { libc::pthread_mutex_unlock(self.0.get()) };
    }
}
