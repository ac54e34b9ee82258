//! Flush and fence. Remote access ends within its call, so only messages are ever waited for.

use std::collections::VecDeque;
use std::ffi::c_uint;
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

/// Who waits for each of the flushes that an endpoint's transport has queued, oldest first.
#[derive(Default)]
pub(super) struct Flushes(Lent<VecDeque<Option<Completion>>>);

impl Flushes {
    pub(super) fn finish_oldest(&self) {
        if let Some(completion) = self.0.with(VecDeque::pop_front).flatten() {
            completion.finish(Status::OK);
        }
    }

    /// The flushes keep their places, since the transport may still report them.
    pub(super) fn abort(&self, status: Status) {
        let waiting: Vec<_> = self.0.with(|all| all.iter_mut().filter_map(Option::take).collect());
        waiting.into_iter().for_each(|completion| completion.finish(status));
    }
}

impl Endpoint {
    /// Returns whether anything has yet to leave.
    fn start_flush(&self, completion: Option<&Completion>) -> bool {
        self.flushes.0.with(|queued| {
            // A caller who polls must not make the queue grow.
            if completion.is_none() && !queued.is_empty() {
                return true;
            }
            let waits = self.transport.flush() == Sent::Queued;
            queued.extend(waits.then(|| completion.cloned()));
            waits
        })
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
            endpoint.flushes.abort(Status::CANCELED);
            return Ok(Status::OK);
        }
        Ok(match endpoint.gate() {
            Status::OK => in_progress_if(endpoint.start_flush(completion.as_ref())),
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
        unsafe { handle::get(ep) }?.transport.fence();
        Ok(Status::OK)
    })
}

pub(super) unsafe extern "C" fn fence_iface(iface: uct_iface_h, _flags: c_uint) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let iface = unsafe { handle::get(iface) }?;
        iface.endpoints.with(|all| all.iter().for_each(|(_, endpoint)| endpoint.transport.fence()));
        Ok(Status::OK)
    })
}
