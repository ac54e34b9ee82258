//! Gets, puts and atomics that devices carry out. A transfer is one or more stripes, each on a
//! link, and owns its buffer until the last has ended: nothing can cut it short but its links.

use std::rc::Rc;

use ucs::{Key, Result};
use uct::{Atomic, Loan, PackedKey, Sent};

use super::{Link, Waiter};
use crate::memory::Pinned;
use crate::protocol::{Delivered, Fetched};
use crate::request::Request;
use crate::rma::Accessed;
use crate::{Outcome, Worker};

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Get(Loan),
    Put(Loan),
    /// With a place for the old value, if that is wanted.
    Atomic(Atomic, Option<Loan>),
}

/// An action on the peer's memory at `address`.
pub(crate) struct Access {
    action: Action,
    address: u64,
    key: PackedKey,
    registration: Option<Pinned>,
    /// It must follow the link's earlier accesses.
    pub(crate) fenced: bool,
}

pub(super) struct Stripe {
    transfer: Key,
    /// `None` only waits for the link's earlier accesses.
    access: Option<Access>,
}

/// A get or a put.
type Start = fn(&uct::Ep, Loan, u64, &[u8]) -> Result<Sent>;

pub(super) struct Transfer {
    stripes: u32,
    result: Result<()>,
    then: Then,
}

/// Who hears of a transfer's end.
pub(crate) enum Then {
    Fetched(Fetched),
    Delivered(Delivered),
    Accessed(Accessed),
    /// A close, which succeeds whatever became of the accesses before it.
    Drained(Request),
}

impl Link {
    /// Registers the action's buffer where that is needed. `None` if this link cannot use it.
    pub(crate) fn prepare(&self, mut action: Action, address: u64, key: &[u8]) -> Option<Access> {
        let mut registration = None;
        if let Action::Get(loan) | Action::Put(loan) = &mut action {
            if !self.attr().memory.has(loan.memory()) {
                return None;
            }
            if loan.length() > self.attr().max_unregistered {
                *loan = registration.insert(self.worker.pin(self.port(), loan)?).lend(*loan);
            }
        }
        Some(Access { action, address, key: PackedKey::new(key)?, registration, fenced: false })
    }

    /// Starts an access that takes one call, if nothing waits in front of it. Otherwise `Full`.
    pub(crate) fn start_at_once(&self, access: &mut Access) -> Result<Sent> {
        let fits = match access.action {
            Action::Get(loan) | Action::Put(loan) => loan.length() <= self.attr().max_transfer,
            Action::Atomic(..) => true,
        };
        match fits && self.is_ready() && !self.has_failed() && self.queue.is_empty() {
            true => self.start(access),
            false => Ok(Sent::Full),
        }
    }

    /// `Full` leaves in `access` what found no room.
    fn start(&self, access: &mut Access) -> Result<Sent> {
        if std::mem::take(&mut access.fenced) {
            self.ep.fence();
        }
        let (key, mut weakest) = (access.key.as_bytes(), Sent::Done);
        loop {
            let (rest, start): (_, Start) = match &mut access.action {
                Action::Atomic(atomic, old) => {
                    return self.ep.atomic(*atomic, access.address, key, *old);
                }
                Action::Get(rest) => (rest, uct::Ep::get),
                Action::Put(rest) => (rest, uct::Ep::put),
            };
            let length = rest.length().min(self.attr().max_transfer);
            match start(&self.ep, rest.part(0..length), access.address, key)? {
                Sent::Full => return Ok(Sent::Full),
                Sent::Queued => weakest = Sent::Queued,
                Sent::Done => {}
            }
            self.transferred.update(|bytes| bytes.wrapping_add(length as u64));
            *rest = rest.part(length..rest.length());
            access.address = access.address.wrapping_add(length as u64);
            if rest.length() == 0 {
                access.registration.take().into_iter().for_each(|pinned| self.hold(pinned));
                return Ok(weakest);
            }
        }
    }

    /// Gives back a stripe that found no room.
    pub(super) fn run(&self, mut stripe: Stripe) -> Option<Stripe> {
        if let Some(error) = self.failure.get() {
            self.worker.end_stripe(stripe.transfer, Err(error.clone()));
            return None;
        }
        if let Some(access) = &mut stripe.access {
            match self.start(access) {
                Ok(Sent::Full) => return Some(stripe),
                Ok(_) => {}
                // Its first parts may be on their way, so it too ends with a flush.
                Err(error) => {
                    self.shun(&error);
                    access.registration.take().into_iter().for_each(|pinned| self.hold(pinned));
                    self.worker.note_in_transfer(stripe.transfer, 0, Err(error));
                }
            }
        }
        if self.flush(Waiter::Transfer(stripe.transfer)) == Sent::Done {
            self.worker.end_stripe(stripe.transfer, Ok(()));
        }
        None
    }
}

impl Worker {
    /// Runs `then` when each link has completed its access, and all that it started before.
    pub(crate) fn transfer(
        &self,
        stripes: impl IntoIterator<Item = (Rc<Link>, Option<Access>)>,
        then: Then,
    ) {
        // One more stripe stands for those that are yet to be added.
        let transfer = Transfer { stripes: 1, result: Ok(()), then };
        let transfer = self.links.transfers.with(|transfers| transfers.insert(transfer));
        for (link, access) in stripes {
            self.note_in_transfer(transfer, 1, Ok(()));
            link.queue.push(Stripe { transfer, access });
            link.advance();
        }
        self.interrupt_sleep();
        self.end_stripe(transfer, Ok(()));
    }

    /// Returns how many stripes it then has.
    fn note_in_transfer(&self, key: Key, stripes: i32, result: Result<()>) -> Option<u32> {
        self.links.transfers.with(|transfers| {
            let transfer = transfers.get_mut(key)?;
            transfer.stripes = transfer.stripes.wrapping_add_signed(stripes);
            if transfer.result.is_ok() {
                transfer.result = result;
            }
            Some(transfer.stripes)
        })
    }

    pub(super) fn end_stripe(&self, key: Key, result: Result<()>) {
        if self.note_in_transfer(key, -1, result) == Some(0)
            && let Some(ended) = self.links.transfers.with(|transfers| transfers.remove(key))
        {
            match ended.then {
                Then::Fetched(fetched) => fetched.end(ended.result),
                Then::Delivered(delivered) => delivered.end(ended.result),
                Then::Accessed(accessed) => accessed.end(ended.result),
                Then::Drained(request) => request.complete(Outcome::OK),
            }
        }
    }
}
