//! Tells peers whether a process is still there, with no system call and across any namespace.
//!
//! Its background thread holds a robust mutex in shared memory. The kernel marks that mutex when
//! the process dies, and leaves it alone when the process is only stopped or slow.
//!
//! Peers only read the mutex's word. It holds a thread id, and those repeat between PID namespaces:
//! the death of a peer in the middle of an attempt to lock it could pass for the holder's.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::io;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ucs::system::PerProcess;
use ucs::{Error, Result, error};
use uct::transport::call_in_background;

// The parts of a robust futex, from <linux/futex.h>.
const OWNER_DIED: u32 = 0x4000_0000;
const THREAD_ID: u32 = 0x3fff_ffff;
/// The kernel marks no more than this many mutexes of a thread that dies (`ROBUST_LIST_LIMIT`).
const MAX_HELD: usize = 2048;

static HELD: PerProcess<AtomicUsize> = PerProcess::new();

#[repr(C)]
pub(crate) struct Presence {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    #[cfg(all(test, loom))]
    modelled_word: loom::sync::atomic::AtomicU32,
}

// SAFETY: it is a mutex.
unsafe impl Sync for Presence {}

/// Runs `work` on the background thread, which is the one to announce and withdraw.
pub(crate) fn in_background<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let (mut work, mut result) = (Some(work), None);
    call_in_background(|| result = work.take().map(|work| work()))?;
    result.expect("the call has run")
}

impl Presence {
    /// # Safety
    /// This is the background thread. Nobody else announces here, and the memory stays mapped until
    /// [`Self::withdraw`].
    pub(crate) unsafe fn announce(&self) -> Result<()> {
        if HELD.get().load(Relaxed) >= MAX_HELD {
            return Err(error!(
                EXCEEDS_LIMIT,
                "this process uses {MAX_HELD} shared inboxes already"
            )
            .with_remedy("use fewer workers, here or in its peers on this host"));
        }
        // SAFETY: the attributes are initialised before use, and the mutex is ours to initialise.
        let code = unsafe {
            let mut storage = MaybeUninit::uninit();
            let attributes = storage.as_mut_ptr();
            libc::pthread_mutexattr_init(attributes);
            libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST);
            let code = libc::pthread_mutex_init(self.mutex.get(), attributes);
            libc::pthread_mutexattr_destroy(attributes);
            if code == 0 { libc::pthread_mutex_lock(self.mutex.get()) } else { code }
        };
        if code != 0 {
            return Err(Error::os(
                "cannot take a robust mutex",
                io::Error::from_raw_os_error(code),
            )
            .with_remedy("allow set_robust_list in the seccomp profile"));
        }
        HELD.get().fetch_add(1, Relaxed);
        Ok(())
    }

    /// For the thread that announced.
    pub(crate) fn withdraw(&self) {
        // SAFETY: a robust mutex refuses to be unlocked by anyone but its holder.
        if unsafe { libc::pthread_mutex_unlock(self.mutex.get()) } == 0 {
            HELD.get().fetch_sub(1, Relaxed);
        }
    }

    pub(crate) fn is_present(&self) -> bool {
        self.word().load(Acquire) & THREAD_ID != 0
    }

    /// Whether the process has ended without withdrawing.
    pub(crate) fn has_died(&self) -> bool {
        self.word().load(Acquire) & OWNER_DIED != 0
    }

    pub(crate) fn forget_death(&self) {
        self.word().swap(0, Relaxed);
    }

    #[cfg(not(all(test, loom)))]
    fn word(&self) -> &std::sync::atomic::AtomicU32 {
        // Mutexes are shared between programs, so each libc's layout is part of its ABI.
        const INDEX: usize = if cfg!(target_env = "musl") { 1 } else { 0 };
        // SAFETY: the word is aligned and inside the mutex, and is read here only by atomics.
        unsafe { std::sync::atomic::AtomicU32::from_ptr(self.mutex.get().cast::<u32>().add(INDEX)) }
    }
}

/// In a model, a thread plays the kernel's part.
#[cfg(all(test, loom))]
impl Presence {
    fn word(&self) -> &loom::sync::atomic::AtomicU32 {
        &self.modelled_word
    }

    pub(crate) fn die(&self) {
        self.word().swap(OWNER_DIED, std::sync::atomic::Ordering::Release);
    }
}

#[cfg(all(test, loom))]
impl Default for Presence {
    fn default() -> Self {
        Self { mutex: libc::PTHREAD_MUTEX_INITIALIZER.into(), modelled_word: Default::default() }
    }
}
