use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

/// Holds a shared worker's lock. The locking is out of line, so that a worker which is not shared
/// pays one branch on each side, and no registers.
#[must_use]
pub struct Lock<'a>(Option<ReentrantMutexGuard<'a, ()>>);

impl<'a> Lock<'a> {
    #[inline(always)]
    pub(super) fn new(mutex: Option<&'a ReentrantMutex<()>>) -> Self {
        #[inline(never)]
        fn acquire(mutex: &ReentrantMutex<()>) -> ReentrantMutexGuard<'_, ()> {
            mutex.lock()
        }
        Self(mutex.map(acquire))
    }
}

impl Drop for Lock<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn release(_guard: ReentrantMutexGuard<'_, ()>) {}
        if let Some(guard) = self.0.take() {
            release(guard);
        }
    }
}
