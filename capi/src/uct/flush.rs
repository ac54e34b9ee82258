//! Flush and fence, and all that waits for a flush of the transport.

use std::collections::VecDeque;
use std::ffi::{c_uint, c_void};
use std::ptr::NonNull;
use std::rc::Rc;

use ucs::{Lent, Status};
use uct::Sent;

use super::endpoint::Endpoint;
use super::types::*;
use crate::base::ucs_status_t;
use crate::support::{boundary, handle};

/// One count of a caller's completion, shared by the endpoints that it waits for.
#[derive(Clone)]
struct Completion(Rc<NonNull<uct_completion_t>>);

impl Completion {
    /// # Safety
    /// `completion` is null, or valid until it is counted down.
    unsafe fn new(completion: *mut uct_completion_t) -> Option<Self> {
        NonNull::new(completion).map(|completion| Self(Rc::new(completion)))
    }

    fn finish(self, status: Status) {
        let completion = self.0.as_ptr();
        // SAFETY: the terms of `new`.
        unsafe {
            if (*completion).status == Status::OK {
                (*completion).status = status;
            }
            if Rc::into_inner(self.0).is_some() {
                (*completion).count -= 1;
                if let (0, Some(callback)) = ((*completion).count, (*completion).func) {
                    callback(completion);
                }
            }
        }
    }
}

/// Bytes of ours that a buffered put or get lends to the transport.
pub(super) struct Staged {
    pub(super) words: Vec<u128>,
    pub(super) length: usize,
    /// Takes the bytes of a get.
    unpack: (uct_unpack_callback_t, *mut c_void),
}

impl Staged {
    pub(super) fn new(length: usize, unpack: (uct_unpack_callback_t, *mut c_void)) -> Self {
        Self { words: vec![0; length.div_ceil(size_of::<u128>())], length, unpack }
    }
}

/// What is left to do when a flush of the transport completes.
#[derive(Default)]
pub(super) struct Waiter {
    completions: Vec<Completion>,
    staged: Option<Staged>,
}

impl Waiter {
    /// # Safety
    /// `completion` is null, or valid until it is counted down. So is a staged get's argument.
    pub(super) unsafe fn new(completion: *mut uct_completion_t, staged: Option<Staged>) -> Self {
        // SAFETY: the caller's terms are the same.
        Self { completions: Vec::from_iter(unsafe { Completion::new(completion) }), staged }
    }

    fn unpack(&self) {
        if let Some(Staged { words, length, unpack: (Some(unpack), arg) }) = &self.staged {
            // SAFETY: the terms of `new`.
            unsafe { unpack(*arg, words.as_ptr().cast(), *length) };
        }
    }

    pub(super) fn finish(self) {
        self.unpack();
        self.completions.into_iter().for_each(|completion| completion.finish(Status::OK));
    }

    /// An operation that ends within its call does not count its completion down.
    pub(super) fn finish_in_call(self) -> Status {
        self.unpack();
        Status::OK
    }

    /// The buffer stays, since the transport may still have it.
    fn give_up(&mut self) -> Vec<Completion> {
        self.staged.iter_mut().for_each(|staged| staged.unpack.0 = None);
        std::mem::take(&mut self.completions)
    }
}

/// Who waits for each of the flushes that an endpoint's transport has queued, oldest first.
#[derive(Default)]
pub(super) struct Flushes(Lent<VecDeque<Waiter>>);

impl Flushes {
    pub(super) fn finish_oldest(&self) {
        self.0.with(VecDeque::pop_front).into_iter().for_each(Waiter::finish);
    }
}

/// Completions that no flush of the transport will end.
#[derive(Default)]
#[must_use]
pub(super) struct Completions(Vec<Completion>);

impl Completions {
    pub(super) fn finish(self, status: Status) {
        self.0.into_iter().for_each(|completion| completion.finish(status));
    }
}

impl Endpoint {
    /// The flushes keep their places, since the transport may still report them.
    pub(super) fn abandon_waiters(&self) -> Completions {
        let mut all =
            self.flushes.0.with(|all| Vec::from_iter(all.iter_mut().flat_map(Waiter::give_up)));
        self.backlog
            .with(|backlog| all.extend(backlog.iter_mut().flat_map(|it| it.waiter.give_up())));
        all.extend(self.deferred.with(std::mem::take).0);
        Completions(all)
    }

    /// Gives `waiter` back if all that was started is complete. One that waits for nothing leaves
    /// the flush to the caller.
    pub(super) fn wait_for_flush(&self, waiter: Waiter) -> Option<Waiter> {
        if waiter.completions.is_empty() && waiter.staged.is_none() {
            return None;
        }
        if self.transport.flush() == Sent::Done {
            return Some(waiter);
        }
        self.flushes.0.with(|queued| queued.push_back(waiter));
        None
    }

    /// Returns whether anything has yet to complete.
    fn start_flush(&self, completion: Option<&Completion>) -> bool {
        let completions = Vec::from_iter(completion.cloned());
        if self.has_backlog() {
            self.backlog.with(|backlog| {
                backlog
                    .iter_mut()
                    .for_each(|it| it.waiter.completions.extend_from_slice(&completions));
            });
            return true;
        }
        self.flushes.0.with(|queued| {
            // A caller who polls must not make the queue grow.
            if completion.is_none() && !queued.is_empty() {
                return true;
            }
            let waits = self.transport.flush() == Sent::Queued;
            queued.extend(waits.then_some(Waiter { completions, staged: None }));
            waits
        })
    }

    /// Open MPI's `btl/uct` flushes its connection requests, and then waits for the completion even
    /// if the answer was `UCS_OK`. So on a device's iface, progress completes a flush that is done.
    fn defer(&self, completion: Option<Completion>) -> bool {
        let is_device = self.iface().transport.domain().attr().pins();
        let Some(completion) = completion.filter(|_| is_device) else { return false };
        self.deferred.with(|deferred| deferred.0.push(completion));
        self.iface().is_restless.set(true);
        self.schedule();
        true
    }

    fn fence(&self) {
        self.backlog.with(|backlog| match backlog {
            Some(backlog) => backlog.is_fenced = true,
            None => self.transport.fence(),
        });
    }
}

fn in_progress_if(waits: bool) -> Status {
    if waits { Status::IN_PROGRESS } else { Status::OK }
}

pub(super) unsafe extern "C" fn flush_endpoint(
    ep: uct_ep_h,
    flags: c_uint,
    comp: *mut uct_completion_t,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (endpoint, completion) = unsafe { (handle::get(ep)?, Completion::new(comp)) };
        if flags & UCT_FLUSH_FLAG_CANCEL != 0 {
            // A device cannot be called back, so its transfers end as they would have.
            if endpoint.iface().abilities.transfers && !endpoint.has_ended() {
                return Ok(in_progress_if(endpoint.start_flush(completion.as_ref())));
            }
            endpoint.abandon_waiters().finish(Status::CANCELED);
            return Ok(Status::OK);
        }
        Ok(match endpoint.gate() {
            Status::OK => in_progress_if(
                endpoint.start_flush(completion.as_ref()) || endpoint.defer(completion),
            ),
            refusal => refusal,
        })
    })
}

pub(super) unsafe extern "C" fn flush_iface(
    iface: uct_iface_h,
    flags: c_uint,
    comp: *mut uct_completion_t,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (iface, completion) = unsafe { (handle::get(iface)?, Completion::new(comp)) };
        if flags & UCT_FLUSH_FLAG_CANCEL != 0 {
            ucs::bail!(INVALID_PARAM, "only an endpoint's flush can cancel");
        }
        let waits = iface.endpoints.with(|endpoints| {
            let working = endpoints.iter().filter(|(_, endpoint)| !endpoint.has_ended());
            working.fold(false, |waits, (_, one)| waits | one.start_flush(completion.as_ref()))
        });
        Ok(in_progress_if(waits))
    })
}

pub(super) unsafe extern "C" fn fence_endpoint(ep: uct_ep_h, _flags: c_uint) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        unsafe { handle::get(ep) }?.fence();
        Ok(Status::OK)
    })
}

pub(super) unsafe extern "C" fn fence_iface(iface: uct_iface_h, _flags: c_uint) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let iface = unsafe { handle::get(iface) }?;
        iface.endpoints.with(|all| all.iter().for_each(|(_, endpoint)| endpoint.fence()));
        Ok(Status::OK)
    })
}
