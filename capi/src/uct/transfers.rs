//! Puts, gets and atomics that a device carries out after their call has returned.

use std::collections::VecDeque;

use ucs::{MemoryType, Result, Status, bail};
use uct::{Atomic, Loan, PackedKey, Sent};

use super::domain::Memory;
use super::endpoint::Endpoint;
use super::flush::Waiter;
use super::types::uct_mem_h;
use crate::support::handle;

#[derive(Clone, Copy)]
pub(super) enum Work {
    Put(Loan),
    Get(Loan),
    Atomic(Atomic, Option<Loan>),
}

/// One call to the transport.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) work: Work,
    pub(super) address: u64,
    pub(super) key: PackedKey,
}

/// The rest of an operation that was accepted, but found no room for all of its steps. It shuts
/// its endpoint's gate.
pub(super) struct Backlog {
    steps: VecDeque<Step>,
    pub(super) waiter: Waiter,
    pub(super) is_fenced: bool,
}

/// Whether an operation may still be refused for lack of room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Promise {
    None,
    /// The caller's packing callback has run, and might not give the same bytes again.
    Accepted,
}

impl Endpoint {
    /// A loan of a caller's buffer, with its registration if `memh` has one.
    ///
    /// # Safety
    /// `memh` is null or live, and the buffer is valid until the operation completes.
    pub(super) unsafe fn lend(&self, buffer: *mut [u8], memh: uct_mem_h) -> Result<Loan> {
        let iface = &self.iface().transport;
        let (address, length) = (buffer.cast::<u8>().expose_provenance(), buffer.len());
        // SAFETY: the caller's terms are the same.
        let memory = (!memh.is_null()).then(|| unsafe { handle::get(memh.cast::<Memory>()) });
        let Some(Memory { region: Some(region), kind }) = memory.transpose()? else {
            let (limit, resource) = (iface.attr().max_unregistered, iface.resource());
            if length > limit {
                bail!(INVALID_PARAM, "{resource} needs a memh for more than {limit} bytes");
            }
            let kind = iface.domain().detect(address).map_or(MemoryType::Host, |it| it.memory);
            // SAFETY: the caller's terms are the same.
            return Ok(unsafe { Loan::from_raw(address, length, kind) });
        };
        let (info, name) = (region.info(), iface.domain().attr().name);
        let is_inside = (address.checked_sub(info.address))
            .is_some_and(|offset| offset.saturating_add(length) <= info.length);
        if !is_inside || region.domain().attr().name != name {
            bail!(INVALID_PARAM, "memh is not {name}'s for {length} bytes at {address:#x}");
        }
        // SAFETY: the region covers the loan, and the API forbids ending it before the operation.
        Ok(unsafe { Loan::from_raw(address, length, *kind).registered(region) })
    }

    fn post(&self, Step { work, address, key }: &Step) -> Result<Sent> {
        let (address, key) = (*address, key.as_bytes());
        let sent = match *work {
            Work::Put(from) => self.transport.put(from, address, key),
            Work::Get(into) => self.transport.get(into, address, key),
            Work::Atomic(atomic, old) => self.transport.atomic(atomic, address, key, old),
        }?;
        self.is_full.set(sent == Sent::Full);
        Ok(sent)
    }

    /// Starts an operation, through an open gate. Returns `IN_PROGRESS` if `waiter` is kept.
    pub(super) fn transfer(
        &self,
        steps: impl IntoIterator<Item = Step>,
        waiter: Waiter,
        promise: Promise,
    ) -> Result<Status> {
        let (mut steps, mut has_begun, mut has_loans) = (steps.into_iter(), false, false);
        while let Some(step) = steps.next() {
            match self.post(&step) {
                Ok(Sent::Full) if !has_begun && promise == Promise::None => {
                    return Ok(Status::NO_RESOURCE);
                }
                Ok(Sent::Full) => {
                    let steps = [step].into_iter().chain(steps).collect();
                    let backlog = Box::new(Backlog { steps, waiter, is_fenced: false });
                    self.backlog.with(|none| *none = Some(backlog));
                    self.hold_back();
                    return Ok(Status::IN_PROGRESS);
                }
                Ok(sent) => (has_begun, has_loans) = (true, has_loans || sent == Sent::Queued),
                // Half an operation cannot be taken back.
                Err(error) if has_begun => {
                    self.fail(error.clone());
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
        let finished = if has_loans { self.wait_for_flush(waiter) } else { Some(waiter) };
        Ok(finished.map_or(Status::IN_PROGRESS, Waiter::finish_in_call))
    }

    /// Posts as much of the backlog as there is room for. Returns whether none is left.
    pub(super) fn work_off_backlog(&self) -> bool {
        let Some(mut backlog) = self.backlog.with(Option::take) else { return true };
        while let Some(step) = backlog.steps.front() {
            let sent = self.post(step).inspect_err(|error| self.fail(error.clone()));
            if !sent.is_ok_and(|sent| sent != Sent::Full) {
                self.backlog.with(|none| *none = Some(backlog));
                return false;
            }
            backlog.steps.pop_front();
        }
        if backlog.is_fenced {
            self.transport.fence();
        }
        if let Some(waiter) = self.wait_for_flush(backlog.waiter) {
            waiter.finish();
        }
        true
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.backlog.with(|backlog| backlog.is_some())
    }
}
