//! Operations, which own their buffers for as long as the engine uses them.
#![allow(unsafe_code)] // This is where the engine's promise about buffers is made, and kept.

mod borrowed;
mod kind;
mod request;

use std::any::type_name_of_val;
use std::fmt;
use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::task::{Context, Poll};

pub(crate) use borrowed::{receive_now, send_now};
pub use kind::{Fetching, Kind, Received, Receiving, Sending};
pub(crate) use request::Origin;
use ucp::{Options, Sink, Source, Started};
use ucs::profile::calls;

use self::request::Request;
use crate::{Error, Receivable, Result, Sendable, TagInfo, Word};

/// Something that a worker is doing: [`wait`](Self::wait) for it, or await it.
///
/// It has already started. If it is dropped it goes on, and the worker keeps its buffer until it
/// is over. A tagged receive is cancelled instead, unless it has matched, and then its message is
/// lost: `cancel` and wait, to lose none. If an operation is leaked, so is its buffer. Either way
/// the buffer is out of reach meanwhile:
///
/// ```compile_fail,E0382
/// fn peek(worker: &rucx::Worker) -> u8 {
///     let buffer = vec![0; 8];
///     let receive = worker.tag_receive(0, buffer);
///     buffer[0]
/// }
/// ```
#[must_use = "dropping an operation loses its buffer and its result, and cancels a tagged receive"]
pub struct Operation<K: Kind> {
    /// There until the state is `Spent`. Moving a bare `Box` would assert that nothing else points
    /// into it; and if the engine panics, this leaks what it may still use.
    held: MaybeUninit<K>,
    state: State,
}

enum State {
    Pending(Request),
    Succeeded(TagInfo),
    Failed(Error),
    Spent,
}

impl Operation<()> {
    #[inline]
    pub(crate) fn plain(
        origin: Origin<'_>,
        start: impl FnOnce(&Options) -> Result<Started>,
    ) -> Self {
        Self::start(origin, (), |(), options| start(options))
    }
}

impl<B: Sendable> Operation<Sending<B>> {
    #[inline(always)]
    pub(crate) fn send(
        origin: Origin<'_>,
        buffer: B,
        start: impl FnOnce(Source, &Options) -> Result<Started>,
    ) -> Self {
        Self::start(
            origin,
            Sending(buffer),
            #[inline(always)]
            |Sending(buffer), options| {
                // SAFETY: nobody gets the buffer until the engine is done.
                start(unsafe { buffer.source(&origin.shared.engine) }?, options)
            },
        )
    }

    /// Ends a tagged, active or stream send with `CANCELED` if none of it has left, and a tagged
    /// one also if it waits at the peer unmatched. Waiting for it then tells which: the message is
    /// either received whole or not at all. Puts are left alone.
    pub fn cancel(&self) {
        if let State::Pending(request) = &self.state {
            request.cancel();
        }
    }
}

impl<B: Receivable> Operation<Receiving<B>> {
    #[inline(always)]
    pub(crate) fn receive(
        origin: Origin<'_>,
        buffer: B,
        start: impl FnOnce(Sink, &Options) -> Result<Started>,
    ) -> Self {
        Self::start(
            origin,
            Receiving(buffer),
            #[inline(always)]
            |Receiving(buffer), options| {
                // SAFETY: as in `send`.
                start(unsafe { buffer.sink(&origin.shared.engine) }?, options)
            },
        )
    }

    /// Ends a tagged receive with `CANCELED`, unless it has matched a message. Waiting for it then
    /// tells which, and gives the buffer back. Other receives are left alone.
    pub fn cancel(&self) {
        if let State::Pending(request) = &self.state {
            request.cancel();
        }
    }
}

impl<T: Word> Operation<Fetching<T>> {
    #[inline]
    pub(crate) fn fetch(
        origin: Origin<'_>,
        start: impl FnOnce(Sink, &Options) -> Result<Started>,
    ) -> Self {
        Self::start(origin, Fetching::new(), |fetching, options| {
            let room = fetching.make_room(&origin.shared.engine)?;
            // SAFETY: as in `send`.
            start(unsafe { Sink::contiguous(room.as_mut_ptr(), room.len()) }, options)
        })
    }
}

impl<K: Kind> Operation<K> {
    #[inline(always)]
    fn start(
        origin: Origin<'_>,
        held: K,
        start: impl FnOnce(&mut K, &Options) -> Result<Started>,
    ) -> Self {
        let _call = calls::enter(type_name_of_val(&start));
        let (mut held, _inside) = (MaybeUninit::new(held), origin.shared.enter());
        // SAFETY: it was just written.
        let state = match start(unsafe { held.assume_init_mut() }, &Options::default()) {
            // SAFETY: the engine has just made the request, for this worker.
            Ok(Started::Pending(handle)) => State::Pending(unsafe { Request::new(handle, origin) }),
            Ok(Started::Done(outcome)) => {
                origin.explain(outcome).map_or_else(State::Failed, State::Succeeded)
            }
            Err(error) => State::Failed(error),
        };
        Self { held, state }
    }

    /// Whether [`Self::wait`] would return at once. This makes no progress.
    #[inline]
    pub fn is_done(&self) -> bool {
        !matches!(&self.state, State::Pending(request) if !request.is_over())
    }

    /// Makes progress until the operation is over. It polls at first. After some microseconds with
    /// nothing to do it sleeps, if the context has [`Features::WAKEUP`], and otherwise yields
    /// between polls.
    ///
    /// # Panics
    /// If a handler panics; or if this is a handler, and the operation needs progress.
    ///
    /// [`Features::WAKEUP`]: crate::Features::WAKEUP
    #[inline(always)]
    pub fn wait(mut self) -> K::Output {
        if let State::Pending(request) = &self.state {
            let _call = calls::enter("Operation::wait");
            request.wait();
        }
        // SAFETY: it is over.
        let output = unsafe { self.finish() };
        // It is spent, and holds nothing.
        mem::forget(self);
        output
    }

    /// # Safety
    /// The operation is done.
    #[inline(always)]
    unsafe fn finish(&mut self) -> K::Output {
        let result = match mem::replace(&mut self.state, State::Spent) {
            State::Pending(request) => request.into_result(),
            State::Succeeded(info) => Ok(info),
            State::Failed(error) => Err(error),
            State::Spent => panic!("the operation has already given its result"),
        };
        // SAFETY: it was not spent, and now is; and the engine has let go of the buffer.
        unsafe { self.held.assume_init_read() }.finish(result)
    }

    #[cold]
    fn abandon(&mut self) {
        // SAFETY: the caller has seen that it is not spent, and does not use it again.
        let held = unsafe { (&raw const self.held).read() };
        match mem::replace(&mut self.state, State::Spent) {
            State::Pending(request) => request.abandon(Abandoned(held)),
            _ => drop(Abandoned(held)),
        }
    }
}

/// What a dropped operation held.
struct Abandoned<K>(MaybeUninit<K>);

impl<K> Drop for Abandoned<K> {
    fn drop(&mut self) {
        // SAFETY: it came from an operation that was not spent.
        unsafe { self.0.assume_init_drop() };
    }
}

impl<K: Kind> Drop for Operation<K> {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.state, State::Spent) {
            self.abandon();
        }
    }
}

/// The buffer's bytes are elsewhere, so nothing points into an operation.
impl<K: Kind> Unpin for Operation<K> {}

/// Polling makes no progress: that is for [`Worker::drive`](crate::Worker::drive).
impl<K: Kind> Future for Operation<K> {
    type Output = K::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<K::Output> {
        if let State::Pending(request) = &self.state
            && request.poll(task).is_pending()
        {
            return Poll::Pending;
        }
        // SAFETY: it is over.
        Poll::Ready(unsafe { self.finish() })
    }
}

impl<K: Kind> fmt::Debug for Operation<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").field("done", &self.is_done()).finish()
    }
}
