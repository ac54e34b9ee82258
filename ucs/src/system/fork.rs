//! What a forked child must leave alone, or make anew.
#![allow(unsafe_code)] // Fork handlers have no safe wrapper.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64};

/// 0 until forks are being counted.
static FORK_EPOCH: AtomicU64 = AtomicU64::new(0);
static FORKS_MADE: AtomicU64 = AtomicU64::new(0);

/// A number that is different in a forked child.
#[inline]
pub fn fork_epoch() -> u64 {
    match FORK_EPOCH.load(Relaxed) {
        0 => start_counting_forks(),
        epoch => epoch,
    }
}

/// A number that grows in the parent with each fork after the first call of [`fork_epoch`].
#[inline]
pub fn forks_made() -> u64 {
    FORKS_MADE.load(Relaxed)
}

/// Takes no lock, which a fork could leave held. Threads that race here only count a fork twice.
#[cold]
fn start_counting_forks() -> u64 {
    extern "C" fn in_parent() {
        FORKS_MADE.fetch_add(1, Relaxed);
    }
    extern "C" fn in_child() {
        FORK_EPOCH.fetch_add(1, Relaxed);
        for fd in NOT_INHERITED.iter().map(|place| place.swap(NO_FD, Relaxed)) {
            if fd != NO_FD {
                // SAFETY: its `CloseOnFork` neither uses nor closes it in this process.
                unsafe { libc::close(fd) };
            }
        }
    }
    // SAFETY: the handlers are async-signal-safe, and libc forgets them if we are unloaded.
    unsafe { libc::pthread_atfork(None, Some(in_parent), Some(in_child)) };
    FORK_EPOCH.fetch_max(1, Relaxed).max(1)
}

/// The process that made an object, so that a forked child can leave the object alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin(u64);

impl Origin {
    #[inline]
    pub fn here() -> Self {
        Self(fork_epoch())
    }

    #[inline]
    pub fn is_here(self) -> bool {
        self == Self::here()
    }
}

const NO_FD: i32 = -1;
static NOT_INHERITED: [AtomicI32; 64] = [const { AtomicI32::new(NO_FD) }; 64];

/// Owns a descriptor that tells others that this process is there, and so must not live on in a
/// forked child. It is for the few that a whole process shares: past 64, they are inherited.
pub struct CloseOnFork<T> {
    owner: ManuallyDrop<T>,
    place: Option<&'static AtomicI32>,
    origin: Origin,
}

impl<T: AsRawFd> CloseOnFork<T> {
    pub fn new(owner: T) -> Self {
        let (origin, fd) = (Origin::here(), owner.as_raw_fd());
        let take = |place: &&AtomicI32| place.compare_exchange(NO_FD, fd, AcqRel, Relaxed).is_ok();
        Self { owner: ManuallyDrop::new(owner), place: NOT_INHERITED.iter().find(take), origin }
    }
}

impl<T> Deref for CloseOnFork<T> {
    type Target = T;

    fn deref(&self) -> &T {
        assert!(self.origin.is_here(), "a forked child uses its parent's descriptor");
        &self.owner
    }
}

impl<T> DerefMut for CloseOnFork<T> {
    fn deref_mut(&mut self) -> &mut T {
        assert!(self.origin.is_here(), "a forked child uses its parent's descriptor");
        &mut self.owner
    }
}

impl<T> Drop for CloseOnFork<T> {
    fn drop(&mut self) {
        if self.origin.is_here() {
            self.place.inspect(|place| _ = place.swap(NO_FD, AcqRel));
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.owner) };
        }
    }
}

/// A static that starts afresh in a forked child, where a lock in the parent's may be held for good.
pub struct PerProcess<T>(AtomicPtr<(Origin, T)>, PhantomData<T>);

impl<T: Default> PerProcess<T> {
    #[expect(clippy::new_without_default, reason = "only for statics")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub fn get(&self) -> &T {
        loop {
            let current = self.0.load(Acquire);
            // SAFETY: a published value is never freed.
            if let Some((origin, value)) = unsafe { current.as_ref() }
                && origin.is_here()
            {
                return value;
            }
            let fresh = Box::into_raw(Box::new((Origin::here(), T::default())));
            if self.0.compare_exchange(current, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: it was never published.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}
