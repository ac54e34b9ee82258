use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::system::Origin;

/// A registration that stays valid while this is alive, even after its cache is gone.
pub struct Held<R>(Arc<Region<R>>);

/// What a hit touches comes first, beside the count of holders.
#[repr(C)]
struct Region<R> {
    range: Range<usize>,
    origin: Origin,
    age: Age,
    registration: R,
}

/// Times on a cache's clock, which only the holder of that cache's lock uses.
#[derive(Default)]
pub(super) struct Age {
    pub used_at: AtomicU64,
    pub filed_at: AtomicU64,
}

impl<R> Held<R> {
    /// A registration that is in no cache.
    pub fn new(range: Range<usize>, registration: R) -> Self {
        Self(Arc::new(Region { range, origin: Origin::here(), age: Age::default(), registration }))
    }

    /// What was registered, which may be more than was asked for.
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.0.range.clone()
    }

    #[inline]
    pub(super) fn start(&self) -> &usize {
        &self.0.range.start
    }

    #[inline]
    pub(super) fn age(&self) -> &Age {
        &self.0.age
    }

    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<R> Clone for Held<R> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R> Deref for Held<R> {
    type Target = R;

    #[inline]
    fn deref(&self) -> &R {
        &self.0.registration
    }
}

impl<R> Drop for Held<R> {
    #[inline]
    fn drop(&mut self) {
        // A forked child shares the device with its parent, which still uses the registration.
        if !self.0.origin.is_here() {
            std::mem::forget(self.0.clone());
        }
    }
}

impl<R> fmt::Debug for Held<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Held({:#x}..{:#x})", self.0.range.start, self.0.range.end)
    }
}
