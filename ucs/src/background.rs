//! The process's one background thread.
//!
//! It starts on first need with all signals blocked, and lives until the process ends. A forked
//! child gets a new one. Handlers share it, so they must not block.
#![allow(unsafe_code)] // Lends descriptors and closures to the thread.

use std::cell::Cell;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::{Arc, Mutex, mpsc};
use std::{fmt, mem, thread};

use nix::sys::signal::{SigSet, SigmaskHow};

use crate::system::{Origin, PerProcess};
use crate::{Error, EventSet, Interest, Key, Result, Signal, Slab, lock};

/// Locked while it runs, and `None` once its watch is gone.
type Handler = Arc<Mutex<Option<Box<dyn FnMut() + Send>>>>;

/// A task, and where to say that it is done.
type Errand = (&'static mut (dyn FnMut() + Send), mpsc::Sender<()>);

/// No watch has this token.
const ERRANDS: u64 = u64::MAX;

thread_local! {
    static IS_BACKGROUND: Cell<bool> = const { Cell::new(false) };
}

struct Reactor {
    events: EventSet,
    handlers: Mutex<Slab<Handler>>,
    errands: mpsc::Sender<Errand>,
    /// Made in advance, so that a call works in a process that has run out of descriptors.
    has_errands: Signal,
}

impl Reactor {
    fn get() -> Result<Arc<Self>> {
        static RUNNING: PerProcess<Mutex<Option<Arc<Reactor>>>> = PerProcess::new();
        match &mut *lock(RUNNING.get()) {
            Some(reactor) => Ok(reactor.clone()),
            none => Ok(none.insert(Self::start()?).clone()),
        }
    }

    fn start() -> Result<Arc<Self>> {
        let (events, has_errands) = (EventSet::new()?, Signal::new()?);
        events.add(has_errands.as_fd(), ERRANDS, Interest::READ)?;
        let (errands, to_run) = mpsc::channel();
        let reactor = Arc::new(Self { events, handlers: Mutex::default(), errands, has_errands });
        let mask_failed = |errno| Error::os("cannot set the signal mask", errno);
        // The thread inherits the mask, so there is no moment at which it could take a signal.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(mask_failed)?;
        let spawned = thread::Builder::new().name("rucx".into()).spawn({
            let reactor = reactor.clone();
            move || reactor.run(&to_run)
        });
        mask.thread_set_mask().map_err(mask_failed)?;
        spawned.map_err(|error| {
            Error::os("cannot start the background thread", error)
                .with_remedy("check the limit on threads (ulimit -u, the cgroup's pids.max)")
        })?;
        Ok(reactor)
    }

    fn run(&self, errands: &mpsc::Receiver<Errand>) {
        IS_BACKGROUND.set(true);
        let run_errand = |(task, done): Errand| {
            task();
            _ = done.send(());
        };
        let on_event = |token, _| match token {
            ERRANDS => {
                self.has_errands.clear();
                errands.try_iter().for_each(run_errand);
            }
            _ => self.dispatch(token),
        };
        loop {
            if let Err(error) = self.events.wait(None, on_event) {
                log::error!("the background thread watches no more descriptors: {error}");
                // Peers would take the end of this thread for the death of the process.
                return errands.iter().for_each(run_errand);
            }
        }
    }

    fn dispatch(&self, token: u64) {
        let Some(handler) = lock(&self.handlers).get(Key::from_bits(token)).cloned() else {
            return;
        };
        if let Some(handler) = &mut *lock(&handler) {
            handler();
        }
    }
}

/// Runs a handler on the background thread whenever, and for as long as, a descriptor is ready.
///
/// Dropping it waits for the handler if that is running, so do not hold a lock that the handler
/// takes. Any handler may drop any watch, its own included.
pub struct Watch {
    reactor: Arc<Reactor>,
    origin: Origin,
    fd: RawFd,
    key: Key,
}

impl Watch {
    /// `fd` must stay open until the watch is dropped, and can have one watch at a time.
    pub fn new(
        fd: BorrowedFd<'_>,
        interest: Interest,
        handler: impl FnMut() + Send + 'static,
    ) -> Result<Self> {
        let reactor = Reactor::get()?;
        let key = lock(&reactor.handlers).insert(Arc::new(Mutex::new(Some(Box::new(handler)))));
        if let Err(error) = reactor.events.add(fd, key.to_bits(), interest) {
            // Dropped outside the lock: a handler may own other watches.
            let _handler = lock(&reactor.handlers).remove(key);
            return Err(error);
        }
        Ok(Self { reactor, origin: Origin::here(), fd: fd.as_raw_fd(), key })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // A forked child shares the event set with its parent.
        if !self.origin.is_here() {
            return;
        }
        // SAFETY: the descriptor outlives the watch, and only its number is passed on.
        if let Err(error) = self.reactor.events.remove(unsafe { BorrowedFd::borrow_raw(self.fd) }) {
            log::debug!("{error}");
        }
        let handler = lock(&self.reactor.handlers).remove(self.key);
        // On the background thread, the only handler that can be running is our caller.
        if let Some(handler) = handler
            && !IS_BACKGROUND.get()
        {
            let _finished = lock(&handler).take();
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("fd", &self.fd).finish_non_exhaustive()
    }
}

/// Runs `task` once on the background thread, and waits for it.
pub fn call(task: &mut (dyn FnMut() + Send)) -> Result<()> {
    if IS_BACKGROUND.get() {
        task();
        return Ok(());
    }
    let reactor = Reactor::get()?;
    // SAFETY: this function returns only once the errand has been run or dropped.
    let task: &'static mut (dyn FnMut() + Send) = unsafe { mem::transmute(task) };
    let (done, finished) = mpsc::channel();
    _ = reactor.errands.send((task, done));
    reactor.has_errands.raise();
    finished.recv().map_err(|_| crate::error!(CANCELED, "the background thread has stopped"))
}
