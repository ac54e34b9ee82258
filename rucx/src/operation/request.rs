//! The engine's request, owned.

use std::any::Any;
use std::ffi::c_void;
use std::rc::Rc;
use std::task::{Context, Poll};

use ucp::{Callback, Outcome, RequestHandle};

use crate::shared::{Shared, Waiter};
use crate::{Error, Result, Status, TagInfo};

/// Where an operation starts.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub(crate) shared: &'a Rc<Shared>,
    pub(crate) endpoint: Option<&'a Rc<ucp::Endpoint>>,
}

impl Origin<'_> {
    #[inline]
    pub(super) fn explain(self, Outcome { status, info }: Outcome) -> Result<TagInfo> {
        if status == Status::OK {
            Ok(info)
        } else {
            Err(failure(status, info, self.endpoint.map(|endpoint| &**endpoint)))
        }
    }
}

/// The engine ends an operation with a status alone. A failed endpoint knows the cause.
#[cold]
fn failure(status: Status, info: TagInfo, endpoint: Option<&ucp::Endpoint>) -> Error {
    let known = endpoint.and_then(ucp::Endpoint::error);
    if let Some(error) = known.filter(|error| error.status() == status) {
        return error.clone();
    }
    match status {
        Status::MESSAGE_TRUNCATED => {
            let cause = format!("a message of {} bytes is longer than its buffer", info.length);
            Error::new(status, cause).with_remedy("probe for the length first")
        }
        Status::CANCELED => {
            Error::new(status, "the operation was cancelled, or its endpoint was closed")
        }
        _ => Error::new(status, format!("the operation failed: {status}")),
    }
}

pub(super) struct Request {
    /// Valid until this is dropped: the engine's pool lives as long as `shared`.
    handle: RequestHandle,
    shared: Rc<Shared>,
    endpoint: Option<Rc<ucp::Endpoint>>,
}

impl Request {
    /// # Safety
    /// The request is from the origin's worker, and nothing else has it.
    #[inline]
    pub(super) unsafe fn new(handle: RequestHandle, origin: Origin<'_>) -> Self {
        Self { handle, shared: Rc::clone(origin.shared), endpoint: origin.endpoint.cloned() }
    }

    #[inline]
    fn outcome(&self) -> Option<Outcome> {
        // SAFETY: the handle is valid.
        unsafe { self.handle.outcome() }
    }

    /// Whether the engine has let go of the buffer.
    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.outcome().is_some() || self.shared.is_destroyed()
    }

    #[inline(always)]
    pub(super) fn wait(&self) {
        // By value, so that an operation which need not wait can stay in registers.
        let (handle, shared) = (self.handle, &*self.shared);
        // SAFETY: the handle is valid.
        let is_over = move || unsafe { handle.outcome() }.is_some() || shared.is_destroyed();
        if !is_over() {
            shared.progress_until_some(move || is_over().then_some(()));
        }
    }

    #[inline]
    pub(super) fn poll(&self, task: &Context<'_>) -> Poll<()> {
        if !self.is_over() {
            // Cloning a waker is user code too, so look again.
            let waker = task.waker().clone();
            if !self.is_over() {
                self.notify(Waiter::Task(waker));
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    #[inline(always)]
    pub(super) fn into_result(self) -> Result<TagInfo> {
        let origin = Origin { shared: &self.shared, endpoint: self.endpoint.as_ref() };
        self.outcome().map_or_else(|| Err(worker_dropped()), |outcome| origin.explain(outcome))
    }

    pub(super) fn cancel(&self) {
        if !self.is_over() {
            // SAFETY: the handle is valid.
            unsafe { self.shared.enter().cancel(self.handle) };
        }
    }

    /// Drops `held` once the engine is done with it.
    pub(super) fn abandon(self, held: impl Any) {
        if !self.is_over() {
            // SAFETY: the handle is valid.
            unsafe { self.shared.enter().cancel_receive(self.handle) };
        }
        if !self.is_over() {
            self.notify(Waiter::Orphan(Box::new(held)));
        }
    }

    /// For a request that is not over.
    fn notify(&self, waiter: Waiter) {
        let shared = Rc::as_ptr(&self.shared).cast_mut().cast();
        // SAFETY: the handle is valid. `Shared` destroys the worker before it goes, and after that
        // no callback runs.
        unsafe { self.handle.set_callback(Callback::Send(on_completion), shared) };
        drop(self.shared.keep(self.handle.as_ptr().addr(), waiter));
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the handle is valid, and this is its last use.
        unsafe { self.handle.release() };
    }
}

unsafe extern "C" fn on_completion(request: *mut c_void, _: Status, shared: *mut c_void) {
    // SAFETY: `notify` gave this pointer, and whoever called the engine holds a share.
    unsafe { &*shared.cast::<Shared>() }.on_completion(request.addr());
}

#[cold]
fn worker_dropped() -> Error {
    Error::new(Status::CANCELED, "the worker was dropped before the operation was over")
}
