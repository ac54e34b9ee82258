use std::cell::RefCell;

/// State that is only ever lent to a closure.
///
/// User code re-enters the worker, so the closure must run none: no callback, waker or foreign
/// `Drop`. It returns what is to be run instead.
#[derive(Debug, Default)]
pub struct Lent<T>(RefCell<T>);

impl<T> Lent<T> {
    pub const fn new(state: T) -> Self {
        Self(RefCell::new(state))
    }

    /// # Panics
    /// If the state is already lent.
    #[inline(always)]
    #[track_caller]
    pub fn with<R>(&self, borrower: impl FnOnce(&mut T) -> R) -> R {
        borrower(&mut self.0.borrow_mut())
    }

    #[inline]
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}
