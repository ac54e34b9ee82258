//! Workers: their progress, and their sleep.

use std::fmt;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use crate::operation::Origin;
use crate::shared::{Entered, Shared};
use crate::{Address, Context, Operation, Result};

/// One thread's place in the network: it receives, and owns the endpoints that send.
///
/// Dropping it closes its endpoints at once, and ends its operations with `CANCELED`; so flush or
/// wait first. `Display` lists its transports.
///
/// It stays on the thread that made it:
///
/// ```compile_fail,E0277
/// fn hand_over(worker: rucx::Worker) {
///     std::thread::spawn(move || worker.progress());
/// }
/// ```
pub struct Worker {
    pub(crate) shared: Rc<Shared>,
}

impl Context {
    /// Opens the context's devices for the calling thread.
    pub fn worker(&self) -> Result<Worker> {
        self.worker_with(ucp::WorkerParams::default())
    }

    /// As [`Self::worker`], but each call takes the lock that a C program's multi-threaded worker
    /// takes. It is for measuring that: the worker still stays on its thread.
    pub fn locking_worker(&self) -> Result<Worker> {
        self.worker_with(ucp::WorkerParams { shared: true, ..Default::default() })
    }

    fn worker_with(&self, params: ucp::WorkerParams) -> Result<Worker> {
        Ok(Worker { shared: Shared::new(ucp::Worker::new(&self.0, params)?) })
    }
}

impl Worker {
    /// What peers connect to. [`Address::pack`] and [`Address::parse`] take it between processes.
    pub fn address(&self) -> Address {
        self.engine().address(false)
    }

    /// The context that it was made from.
    pub fn context(&self) -> Context {
        Context(self.engine().context().clone())
    }

    /// Moves every operation on as far as it can go without waiting, runs handlers and wakes
    /// tasks. Returns zero if nothing happened, as it does from inside a handler.
    ///
    /// # Panics
    /// If a handler did. The worker finishes its turn first, and is still good.
    #[inline]
    pub fn progress(&self) -> u32 {
        self.shared.progress()
    }

    /// Calls [`Self::progress`] until `done`, resting as [`Operation::wait`] does. So only what
    /// progress does may make `done` true.
    #[inline]
    pub fn progress_until(&self, mut done: impl FnMut() -> bool) {
        self.progress_until_some(|| done().then_some(()));
    }

    /// As [`Self::progress_until`], and returns what was found.
    #[inline]
    pub fn progress_until_some<T>(&self, find: impl FnMut() -> Option<T>) -> T {
        self.shared.progress_until_some(find)
    }

    /// Sleeps until progress may have something to do. Needs [`Features::WAKEUP`].
    ///
    /// [`Features::WAKEUP`]: crate::Features::WAKEUP
    pub fn sleep(&self) -> Result<()> {
        self.shared.sleep()
    }

    /// For an event loop: becomes readable, after [`Self::arm`], when progress has something to
    /// do. Needs [`Features::WAKEUP`](crate::Features::WAKEUP).
    pub fn event_fd(&self) -> Result<BorrowedFd<'_>> {
        self.shared.engine.event_fd()
    }

    /// Prepares for one sleep on [`Self::event_fd`]. False means: do not, call progress first.
    pub fn arm(&self) -> Result<bool> {
        self.shared.arm()
    }

    /// Flushes every endpoint. See [`Endpoint::flush`](crate::Endpoint::flush).
    pub fn flush(&self) -> Operation<()> {
        Operation::plain(self.origin(), |options| self.engine().flush(options))
    }

    /// Makes puts, gets and atomics started after this take effect after those started before,
    /// at each peer.
    #[inline]
    pub fn fence(&self) {
        self.engine().fence();
    }

    #[inline]
    pub(crate) fn engine(&self) -> Entered<'_> {
        self.shared.enter()
    }

    #[inline]
    pub(crate) fn origin(&self) -> Origin<'_> {
        Origin { shared: &self.shared, endpoint: None }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.condemn();
    }
}

impl fmt::Display for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine().fmt(f)
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Worker({:016x})", self.engine().id())
    }
}
