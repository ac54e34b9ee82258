//! State that its owner uses with no lock, and that another thread can borrow while the owner is away.
//!
//! Each side raises a flag and then looks at the other's. The visitor pays for the barrier that
//! this needs on both sides, with `membarrier`, once: its flag stays up until the owner returns.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

use parking_lot::Mutex;
use ucs::system::Origin;

struct Baton<T> {
    /// The owner is using the state.
    is_busy: AtomicBool,
    /// The owner must take the lock before it does.
    is_wanted: AtomicBool,
    /// Held for each visit. Says whether the owner is sure to see `is_wanted`.
    lock: Mutex<bool>,
    /// Without barriers, the owner always takes the lock.
    has_barriers: bool,
    origin: Origin,
    state: UnsafeCell<T>,
}

// SAFETY: the flags and the lock let one thread at a time at the state.
unsafe impl<T: Send> Sync for Baton<T> {}

/// The owner's handle. All its clones are used by one thread at a time, as those of an `Rc` are.
pub struct Owner<T>(Arc<Baton<T>>, PhantomData<*const ()>);

pub struct Visitor<T>(Arc<Baton<T>>);

impl<T> Owner<T> {
    pub fn new(state: T) -> Self {
        let offered = membarrier(libc::MEMBARRIER_CMD_QUERY).unwrap_or(0);
        Self::with_barriers(state, offered & libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED != 0)
    }

    fn with_barriers(state: T, has_barriers: bool) -> Self {
        let baton = Baton {
            is_busy: false.into(),
            is_wanted: (!has_barriers).into(),
            lock: Mutex::new(!has_barriers),
            has_barriers,
            origin: Origin::here(),
            state: state.into(),
        };
        Self(Arc::new(baton), PhantomData)
    }

    pub fn visitor(&self) -> Visitor<T> {
        Visitor(self.0.clone())
    }

    /// False in a forked child, which must leave the state alone.
    pub fn is_here(&self) -> bool {
        self.0.origin.is_here()
    }

    /// Lends the state to a closure that runs no user code.
    ///
    /// # Panics
    /// If it is already lent.
    #[inline(always)]
    pub fn with<R>(&self, borrower: impl FnOnce(&mut T) -> R) -> R {
        let baton = &*self.0;
        assert!(!baton.is_busy.load(Relaxed));
        baton.is_busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        if baton.is_wanted.load(Acquire) {
            baton.take_back();
        }
        // SAFETY: no visit is under way, and none starts while `is_busy`.
        let result = borrower(unsafe { &mut *baton.state.get() });
        baton.is_busy.store(false, Release);
        result
    }

    /// As [`Self::with`], but gives up instead of waiting, so that it makes no call of its own.
    #[inline(always)]
    pub fn try_with<R>(&self, borrower: impl FnOnce(&mut T) -> R) -> Option<R> {
        let baton = &*self.0;
        if baton.is_busy.load(Relaxed) {
            return None;
        }
        baton.is_busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        let result = match baton.is_wanted.load(Acquire) {
            true => None,
            // SAFETY: as in `with`.
            false => Some(borrower(unsafe { &mut *baton.state.get() })),
        };
        baton.is_busy.store(false, Release);
        result
    }
}

impl<T> Clone for Owner<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        if !self.is_here() {
            // A visitor may have been changing the state during the fork.
            std::mem::forget(self.0.clone());
        }
    }
}

impl<T> Baton<T> {
    /// Waits for a visit to end. Later ones see `is_busy` through the lock.
    #[cold]
    fn take_back(&self) {
        let mut is_seen = self.lock.lock();
        *is_seen = !self.has_barriers;
        self.is_wanted.store(*is_seen, Relaxed);
    }
}

impl<T> Visitor<T> {
    /// `None` if the owner is using the state.
    pub fn visit<R>(&self, borrower: impl FnOnce(&mut T) -> R) -> Option<R> {
        let baton = &*self.0;
        let mut is_seen = baton.lock.lock();
        if !*is_seen {
            baton.is_wanted.store(true, SeqCst);
            // Registering is slow only the first time, which is why the owner does not do it.
            membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)?;
            membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)?;
            *is_seen = true;
        }
        // SAFETY: the owner is away, and will wait for the lock when it returns.
        (!baton.is_busy.load(Acquire)).then(|| borrower(unsafe { &mut *baton.state.get() }))
    }
}

fn membarrier(command: libc::c_int) -> Option<libc::c_int> {
    // SAFETY: the call touches no memory.
    let result = unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) };
    (result >= 0).then_some(result as _)
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::thread;

    use super::*;

    fn count_slowly(count: &mut u64) {
        let before = black_box(*count);
        (0..50).for_each(|step| _ = black_box(step));
        *count = before + 1;
    }

    #[test]
    fn the_owner_and_a_visitor_never_overlap() {
        for owner in [Owner::new(0), Owner::with_barriers(0, false)] {
            let (visitor, mut own) = (owner.visitor(), 0);
            let visits = thread::spawn(move || {
                (0..).filter_map(|_| visitor.visit(count_slowly)).take(2000).count() as u64
            });
            while !visits.is_finished() {
                owner.with(count_slowly);
                own += 1;
                if own % 64 == 0 {
                    thread::yield_now();
                }
            }
            let total = own + visits.join().unwrap();
            assert_eq!(owner.with(|count| *count), total);
        }
    }

    #[test]
    fn a_visit_is_refused_only_while_the_owner_is_there() {
        let owner = Owner::new(7);
        let visitor = owner.visitor();
        assert_eq!(owner.with(|_| visitor.visit(|_| ())), None);
        assert_eq!(visitor.visit(|state| *state), Some(7));
    }
}
