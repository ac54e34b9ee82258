use std::sync::{Mutex, MutexGuard, PoisonError};

/// Takes a lock, even one whose holder has panicked.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
