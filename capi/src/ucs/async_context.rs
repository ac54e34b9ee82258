//! Handlers for descriptors and timers, run on the background thread or by `ucs_async_poll`.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Weak};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use parking_lot::{Mutex, MutexGuard};
use ucs::background::Watch;
use ucs::system::PerProcess;
use ucs::{Error, Interest, Result, Status, bail};

use super::event_set::{events_of, interest_in};
use crate::base::*;
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary};

/// Far above any descriptor, which is its own handler's id.
const FIRST_TIMER_ID: c_int = 1 << 30;

pub struct Context {
    mode: ucs_async_mode_t,
}

impl Handle for ucs_async_context_t {
    type Target = Context;
    const NAME: &str = "async";
}

/// What the user asked for. The pointers are only passed back, or compared.
#[derive(Clone, Copy)]
struct Order {
    mode: ucs_async_mode_t,
    events: ucs_event_set_types_t,
    callback: ucs_async_event_cb_t,
    arg: usize,
    context: usize,
}

enum Source {
    /// A duplicate, since a watch may end after the user has closed the original.
    Descriptor(OwnedFd),
    Timer(TimerFd),
}

#[derive(Default)]
struct State {
    is_running: bool,
    is_removed: bool,
    watch: Option<Watch>,
    /// Earlier forms of this handler, whose callback may still be running.
    replaced: Vec<Weak<Handler>>,
}

struct Handler {
    id: c_int,
    order: Order,
    state: Mutex<State>,
    source: Source,
}

fn handlers() -> MutexGuard<'static, BTreeMap<c_int, Arc<Handler>>> {
    static HANDLERS: PerProcess<Mutex<BTreeMap<c_int, Arc<Handler>>>> = PerProcess::new();
    HANDLERS.get().lock()
}

impl Order {
    /// # Safety
    /// `context` is null or live.
    unsafe fn new(
        mode: ucs_async_mode_t,
        events: ucs_event_set_types_t,
        callback: ucs_async_event_cb_t,
        arg: *mut c_void,
        context: *mut ucs_async_context_t,
    ) -> Result<Self> {
        // SAFETY: the caller's terms are the same.
        if !context.is_null() && unsafe { handle::get(context) }?.mode != known(mode)? {
            bail!(INVALID_PARAM, "a handler's mode must be that of its context");
        }
        if known(mode)? == UCS_ASYNC_MODE_SIGNAL {
            bail!(UNSUPPORTED, "rucx runs no handler from a signal; use a thread mode");
        }
        if callback.is_none() {
            bail!(INVALID_PARAM, "cb is NULL");
        }
        Ok(Self { mode, events, callback, arg: arg.expose_provenance(), context: context.addr() })
    }
}

fn known(mode: ucs_async_mode_t) -> Result<ucs_async_mode_t> {
    if mode.0 >= UCS_ASYNC_MODE_LAST.0 {
        bail!(INVALID_PARAM, "{} is not an async mode", mode.0);
    }
    Ok(mode)
}

impl Handler {
    fn start(id: c_int, order: Order, source: Source) -> Result<Arc<Self>> {
        let handler = Arc::new(Self { id, order, state: Mutex::default(), source });
        if order.mode != UCS_ASYNC_MODE_POLL {
            let (this, mut state) = (handler.clone(), handler.state.lock());
            state.watch =
                Some(Watch::new(handler.fd(), interest_in(order.events), move || this.run())?);
        }
        Ok(handler)
    }

    fn on_descriptor(id: c_int, order: Order) -> Result<Arc<Self>> {
        if id < 0 {
            bail!(INVALID_PARAM, "{id} is not a descriptor");
        }
        // SAFETY: only the number is passed on, and the kernel refuses one that is not open.
        let copy = unsafe { BorrowedFd::borrow_raw(id) }.try_clone_to_owned();
        let copy = copy.map_err(|cause| Error::os(format_args!("cannot watch {id}"), cause))?;
        Self::start(id, order, Source::Descriptor(copy))
    }

    fn fd(&self) -> BorrowedFd<'_> {
        match &self.source {
            Source::Descriptor(fd) => fd.as_fd(),
            Source::Timer(timer) => timer.as_fd(),
        }
    }

    /// What has happened, if anything has.
    fn happened(&self) -> Option<ucs_event_set_types_t> {
        if let Source::Timer(timer) = &self.source {
            return timer.wait().ok().map(|()| 0);
        }
        // Linux gives `poll` and `epoll` the same bits.
        let wanted = PollFlags::from_bits_truncate(interest_in(self.order.events).bits() as _);
        let mut asked = [PollFd::new(self.fd(), wanted)];
        poll(&mut asked, PollTimeout::ZERO).ok().filter(|ready| *ready > 0)?;
        let found = asked[0].revents()?;
        let mut interest = Interest::from_bits_truncate(found.bits() as _);
        if found.contains(PollFlags::POLLHUP) {
            interest |= Interest::ERROR;
        }
        Some(events_of(interest))
    }

    fn run(&self) {
        {
            let mut state = self.state.lock();
            if state.is_removed || std::mem::replace(&mut state.is_running, true) {
                return;
            }
        }
        if let Some((events, callback)) = self.happened().zip(self.order.callback) {
            // SAFETY: the callback came with its argument, and may be called from any thread.
            unsafe {
                callback(self.id, events, std::ptr::with_exposed_provenance_mut(self.order.arg))
            };
        }
        let mut state = self.state.lock();
        state.is_running = false;
        let ended = if state.is_removed { state.watch.take() } else { None };
        drop((state, ended));
    }

    /// Dropping the watch waits for a running callback. Unless `wait`, that is left to the callback.
    fn stop(&self, wait: bool) {
        let mut state = self.state.lock();
        state.is_removed = true;
        let ended = if wait || !state.is_running { state.watch.take() } else { None };
        let replaced = Vec::from_iter(state.replaced.iter().filter_map(Weak::upgrade));
        drop((state, ended));
        replaced.iter().for_each(|earlier| earlier.stop(wait));
    }

    /// A handler for the same descriptor and other events, to take this one's place.
    fn successor(self: &Arc<Self>, events: ucs_event_set_types_t) -> Result<Arc<Self>> {
        let successor = Self::on_descriptor(self.id, Order { events, ..self.order })?;
        let mut replaced = std::mem::take(&mut self.state.lock().replaced);
        replaced.retain(|earlier| earlier.strong_count() > 0);
        replaced.push(Arc::downgrade(self));
        successor.state.lock().replaced = replaced;
        Ok(successor)
    }
}

/// Creates a context, which groups handlers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_async_context_create(
    mode: ucs_async_mode_t,
    async_p: *mut *mut ucs_async_context_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        unsafe { args::out(async_p, "async_p") }?
            .write(handle::give(Context { mode: known(mode)? }));
        Ok(())
    })
}

/// Destroys a context, and removes any handlers that it still has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_async_context_destroy(context: *mut ucs_async_context_t) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let _context = unsafe { handle::take(context) }?;
        for handler in select(|order| order.context == context.addr()) {
            log::warn!("the async handler {} was still set when its context ended", handler.id);
            ucs_async_remove_handler(handler.id, 1);
        }
        Ok(())
    });
}

fn select(wanted: impl Fn(Order) -> bool) -> Vec<Arc<Handler>> {
    handlers().values().filter(|handler| wanted(handler.order)).cloned().collect()
}

/// Calls `cb` when a descriptor is ready. In a thread mode it runs on the library's one
/// background thread, and must not block. `context` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_async_set_event_handler(
    mode: ucs_async_mode_t,
    event_fd: c_int,
    events: ucs_event_set_types_t,
    cb: ucs_async_event_cb_t,
    arg: *mut c_void,
    context: *mut ucs_async_context_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let order = unsafe { Order::new(mode, events, cb, arg, context) }?;
        let mut handlers = handlers();
        if handlers.contains_key(&event_fd) {
            bail!(ALREADY_EXISTS, "the descriptor {event_fd} has a handler already");
        }
        handlers.insert(event_fd, Handler::on_descriptor(event_fd, order)?);
        Ok(())
    })
}

/// Calls `cb` every `interval` nanoseconds, as `ucs_async_set_event_handler` would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_async_add_timer(
    mode: ucs_async_mode_t,
    interval: ucs_time_t,
    cb: ucs_async_event_cb_t,
    arg: *mut c_void,
    context: *mut ucs_async_context_t,
    timer_id_p: *mut c_int,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (order, out) = unsafe {
            let order = Order::new(mode, UCS_EVENT_SET_EVREAD, cb, arg, context)?;
            (order, args::out(timer_id_p, "timer_id_p")?)
        };
        // Zero would turn the timer off.
        let period = Expiration::Interval(Duration::from_nanos(interval.max(1)).into());
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)
            .and_then(|timer| timer.set(period, TimerSetTimeFlags::empty()).map(|()| timer))
            .map_err(|errno| Error::os("cannot create a timer", errno))?;
        let mut handlers = handlers();
        let id = (FIRST_TIMER_ID..).find(|id| !handlers.contains_key(id)).unwrap_or_default();
        out.write(id);
        handlers.insert(id, Handler::start(id, order, Source::Timer(timer))?);
        Ok(())
    })
}

/// Removes the handler of a descriptor or a timer. With `sync`, waits if another thread runs it.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_async_remove_handler(id: c_int, sync: c_int) -> ucs_status_t {
    let Some(handler) = handlers().remove(&id) else { return Status::NO_ELEM };
    handler.stop(sync != 0);
    Status::OK
}

/// Changes what a descriptor's handler waits for.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_async_modify_handler(
    fd: c_int,
    events: ucs_event_set_types_t,
) -> ucs_status_t {
    boundary::status(|| {
        let old = match handlers().get_mut(&fd).filter(|_| fd < FIRST_TIMER_ID) {
            Some(slot) => {
                let new = slot.successor(events)?;
                std::mem::replace(slot, new)
            }
            None => return Ok(Status::NO_ELEM),
        };
        old.stop(false);
        Ok(Status::OK)
    })
}

/// Runs the ready handlers of `UCS_ASYNC_MODE_POLL`: those of `context`, or with NULL all.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_async_poll(context: *mut ucs_async_context_t) {
    let is_asked = |order: Order| context.is_null() || order.context == context.addr();
    select(|order| order.mode == UCS_ASYNC_MODE_POLL && is_asked(order))
        .iter()
        .for_each(|it| it.run());
}

/// Does nothing: no call here blocks a context, so no event is ever missed.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "the name goes into the header")]
pub extern "C" fn __ucs_async_poll_missed(context: *mut ucs_async_context_t) {}
