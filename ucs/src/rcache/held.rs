//! A counted reference to a registration.
//!
//! It is an `Arc`, but for one thing. A cache hands out references under its lock, and there it
//! can take them from a stock that was counted in advance, which saves each hit a locked write.
#![allow(unsafe_code)]

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::system::Origin;

/// How many references are added to a stock at once.
const BATCH: u32 = 1024;
/// Leaves room for the threads that pass it before one of them aborts.
const MOST_REFERENCES: u32 = 1 << 31;

/// A registration that stays valid while this is alive, even after its cache is gone.
pub struct Held<R>(NonNull<Region<R>>);

// SAFETY: on the terms of an `Arc`.
unsafe impl<R: Send + Sync> Send for Held<R> {}
// SAFETY: as above.
unsafe impl<R: Send + Sync> Sync for Held<R> {}

/// What a hit touches comes first.
#[repr(C)]
struct Region<R> {
    /// The holders, and the stock.
    references: AtomicU32,
    stock: AtomicU32,
    /// On a cache's clock. Only the holder of that cache's lock uses it.
    used_at: AtomicU64,
    end: usize,
    registration: ManuallyDrop<R>,
    start: usize,
    origin: Origin,
}

impl<R> Held<R> {
    pub(super) fn new(Range { start, end }: Range<usize>, registration: R) -> Self {
        Self(NonNull::from(Box::leak(Box::new(Region {
            references: 1.into(),
            stock: 0.into(),
            used_at: 0.into(),
            end,
            registration: ManuallyDrop::new(registration),
            start,
            origin: Origin::here(),
        }))))
    }

    #[inline]
    fn region(&self) -> &Region<R> {
        // SAFETY: it lives while it has a holder.
        unsafe { self.0.as_ref() }
    }

    /// What was registered, which may be more than was asked for.
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.region().start..self.region().end
    }

    #[inline]
    pub(super) fn used_at(&self) -> &AtomicU64 {
        &self.region().used_at
    }

    pub(super) fn holders(&self) -> usize {
        (self.region().references.load(Acquire) - self.region().stock.load(Relaxed)) as usize
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    #[inline]
    fn add_references(&self, count: u32) {
        if self.region().references.fetch_add(count, Relaxed) > MOST_REFERENCES {
            std::process::abort();
        }
    }

    /// A clone. From now on the region lives until [`Self::return_stock`], at the least.
    ///
    /// # Safety
    /// One thread at a time uses a region's stock.
    #[inline]
    pub(super) unsafe fn take_from_stock(&self) -> Self {
        let stock = &self.region().stock;
        let left = stock.load(Relaxed).checked_sub(1).unwrap_or_else(|| {
            self.add_references(BATCH);
            BATCH - 1
        });
        stock.store(left, Relaxed);
        Self(self.0)
    }

    /// # Safety
    /// As for [`Self::take_from_stock`].
    pub(super) unsafe fn return_stock(&self) {
        self.region().references.fetch_sub(self.region().stock.swap(0, Relaxed), Relaxed);
    }

    /// # Safety
    /// This is the last reference, and is not used again.
    #[cold]
    unsafe fn free(&mut self) {
        // SAFETY: by the caller's promise, and `new` made the box.
        let region = *unsafe { Box::from_raw(self.0.as_ptr()) };
        // A forked child shares the device with its parent, which still uses the registration.
        if region.origin.is_here() {
            drop(ManuallyDrop::into_inner(region.registration));
        }
    }
}

impl<R> Clone for Held<R> {
    #[inline]
    fn clone(&self) -> Self {
        self.add_references(1);
        Self(self.0)
    }
}

impl<R> Deref for Held<R> {
    type Target = R;

    #[inline]
    fn deref(&self) -> &R {
        &self.region().registration
    }
}

impl<R> Drop for Held<R> {
    #[inline]
    fn drop(&mut self) {
        if self.region().references.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: no reference is left.
            unsafe { self.free() }
        }
    }
}

impl<R> fmt::Debug for Held<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Held({:#x}..{:#x})", self.region().start, self.region().end)
    }
}
