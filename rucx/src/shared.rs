//! What a worker shares with its endpoints and operations, and the wall between the engine and
//! the user's code.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::{Rc, Weak};
use std::task::Waker;

use ucs::profile::calls;
use ucs::{IntMap, Lent};

use crate::{Features, Result};

/// A sleep and its wake-up cost about as much as this many idle turns.
const TURNS_BEFORE_REST: u32 = 4096;

/// What is kept for a request until it completes.
pub(crate) enum Waiter {
    Task(Waker),
    /// The buffer of an operation that was dropped.
    Orphan(Box<dyn Any>),
}

impl Waiter {
    fn end(self) {
        match self {
            Self::Task(waker) => waker.wake(),
            Self::Orphan(buffer) => drop(buffer),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Running,
    /// The user dropped the worker from code that the engine had called.
    Condemned,
    Destroyed,
}

/// The engine's worker, which no visitor looks at meanwhile.
pub(crate) struct Entered<'a> {
    engine: &'a ucp::Worker,
    _lock: ucp::Lock<'a>,
}

impl std::ops::Deref for Entered<'_> {
    type Target = ucp::Worker;

    #[inline(always)]
    fn deref(&self) -> &ucp::Worker {
        self.engine
    }
}

pub(crate) struct Shared {
    pub(crate) engine: Rc<ucp::Worker>,
    /// The end of progress has a panic to resume, or a worker to destroy.
    has_loose_ends: Cell<bool>,
    life: Cell<Life>,
    in_user_code: Cell<bool>,
    panic: Cell<Option<Box<dyn Any + Send>>>,
    /// By the address of the request.
    waiters: Lent<IntMap<usize, Waiter>>,
}

impl Shared {
    pub(crate) fn new(engine: Rc<ucp::Worker>) -> Rc<Self> {
        let (has_loose_ends, in_user_code, panic, waiters) = Default::default();
        let life = Cell::new(Life::Running);
        Rc::new(Self { engine, has_loose_ends, life, in_user_code, panic, waiters })
    }

    #[inline(always)]
    pub(crate) fn enter(&self) -> Entered<'_> {
        Entered { engine: &self.engine, _lock: self.engine.lock() }
    }

    #[inline]
    pub(crate) fn progress(&self) -> u32 {
        let _call = calls::enter("Worker::progress");
        let events = self.enter().progress();
        if self.has_loose_ends.get() {
            self.tie_loose_ends();
        }
        events
    }

    #[cold]
    fn tie_loose_ends(&self) {
        if self.in_user_code.get() {
            return;
        }
        if self.life.get() == Life::Condemned {
            self.destroy();
        }
        self.has_loose_ends.set(false);
        if let Some(panic) = self.panic.take() {
            resume_unwind(panic);
        }
    }

    /// Calls progress until `find` does, and gives up the processor when there is nothing to do.
    #[inline]
    pub(crate) fn progress_until_some<T>(&self, mut find: impl FnMut() -> Option<T>) -> T {
        let mut idle_turns = 0;
        loop {
            if let Some(found) = find() {
                return found;
            }
            if self.progress() != 0 {
                idle_turns = 0;
            } else if idle_turns < TURNS_BEFORE_REST {
                idle_turns += 1;
            } else {
                self.rest();
            }
        }
    }

    #[cold]
    fn rest(&self) {
        assert!(!self.in_user_code.get(), "a handler cannot wait: its worker is stopped meanwhile");
        // Where sleeping fails, polling still gets there.
        if !self.engine.context().features().contains(Features::WAKEUP) || self.sleep().is_err() {
            std::thread::yield_now();
        }
    }

    pub(crate) fn arm(&self) -> Result<bool> {
        Ok(self.may_sleep() && self.enter().arm()?)
    }

    pub(crate) fn sleep(&self) -> Result<()> {
        if self.may_sleep() { self.engine.wait() } else { Ok(()) }
    }

    fn may_sleep(&self) -> bool {
        !(self.has_loose_ends.get() || self.in_user_code.get() || self.is_destroyed())
    }

    /// Runs the user's code on the engine's behalf. A panic waits until the engine has returned.
    #[inline]
    pub(crate) fn shield(&self, user_code: impl FnOnce()) {
        let outer = self.in_user_code.replace(true);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(user_code)) {
            // The first is resumed. Dropping another could panic again.
            match self.panic.take() {
                None => self.panic.set(Some(panic)),
                first => {
                    self.panic.set(first);
                    std::mem::forget(panic);
                }
            }
            self.has_loose_ends.set(true);
        }
        self.in_user_code.set(outer);
    }

    /// Returns the waiter that it replaces, whose drop is user code.
    pub(crate) fn keep(&self, request: usize, waiter: Waiter) -> Option<Waiter> {
        self.waiters.with(|waiters| waiters.insert(request, waiter))
    }

    pub(crate) fn on_completion(&self, request: usize) {
        if let Some(waiter) = self.waiters.with(|waiters| waiters.remove(&request)) {
            self.shield(|| waiter.end());
        }
    }

    /// Whether the engine has let go of every buffer, and will complete nothing more.
    #[inline]
    pub(crate) fn is_destroyed(&self) -> bool {
        self.life.get() == Life::Destroyed
    }

    /// Destroys the engine's worker, as soon as that is not on the stack.
    pub(crate) fn condemn(&self) {
        self.life.set(Life::Condemned);
        self.has_loose_ends.set(true);
        if std::thread::panicking() && !self.in_user_code.get() {
            self.destroy();
        } else {
            self.tie_loose_ends();
        }
    }

    fn destroy(&self) {
        // The engine drops handlers as it goes, and those must not come back here.
        self.shield(|| self.engine.destroy());
        self.life.set(Life::Destroyed);
        for waiter in self.waiters.with(std::mem::take).into_values() {
            self.shield(|| waiter.end());
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if !self.is_destroyed() {
            self.destroy();
        }
    }
}

/// A closure of the user's, which the engine may call and drop.
pub(crate) struct Handler<F> {
    closure: RefCell<Option<F>>,
    shared: Weak<Shared>,
}

impl<F> Handler<F> {
    pub(crate) fn new(shared: &Rc<Shared>, closure: F) -> Self {
        Self { closure: RefCell::new(Some(closure)), shared: Rc::downgrade(shared) }
    }

    /// Progress does not nest, so neither do the calls of one handler.
    #[inline]
    pub(crate) fn call(&self, call: impl FnOnce(&mut F, &Rc<Shared>)) {
        let Some(shared) = self.shared.upgrade() else { return };
        shared.shield(|| {
            if let Some(closure) = &mut *self.closure.borrow_mut() {
                call(closure, &shared);
            }
        });
    }

    pub(crate) fn call_once(mut self, call: impl FnOnce(F)) {
        if let Some((shared, closure)) = self.shared.upgrade().zip(self.closure.get_mut().take()) {
            shared.shield(|| call(closure));
        }
    }
}

impl<F> Drop for Handler<F> {
    fn drop(&mut self) {
        let closure = self.closure.get_mut().take();
        match self.shared.upgrade() {
            Some(shared) => shared.shield(|| drop(closure)),
            // Nobody is left to hear of a panic.
            None => std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(closure)))),
        }
    }
}
