//! Pushing a message from a device's memory. The device fills pinned fragments ahead of the lane,
//! so its copies, the transfer and the receiver's copies overlap.
//!
//! A receiver that has mapped the sender's pool is only told where each fragment is, and copies
//! from there: no CPU touches a message between two devices.

use std::collections::VecDeque;
use std::rc::Rc;

use ucs::{Key, Result, Status};
use uct::{Loan, Sent};

use crate::Endpoint;
use crate::device::{Devices, FRAGMENT, Fragment, Pool, Ticket};
use crate::protocol::{Fragments, Step};
use crate::wire::{self, Frame};

/// A message is cut in four, so that its two ends overlap, unless that leaves less than this.
pub(super) const MIN_PIECE: usize = 256 << 10;

/// The sender's side.
pub(super) struct Staging {
    devices: Rc<Devices>,
    pool: Option<Rc<Pool>>,
    receiver_maps_pool: bool,
    /// What the device has yet to be asked for.
    rest: Loan,
    piece: usize,
    /// How much has been sent, but for what is `sending`.
    offset: usize,
    /// Oldest first, each with its length.
    filling: VecDeque<(Fragment, usize, Ticket)>,
    sending: Option<(Fragment, Fragments)>,
    /// Those that the receiver has been told of, and has not said that it has taken.
    lent: VecDeque<Fragment>,
}

impl Staging {
    /// `mapped` is the pool that the receiver has mapped, if any.
    pub(super) fn new(devices: &Rc<Devices>, message: Loan, mapped: Option<Rc<Pool>>) -> Box<Self> {
        Box::new(Self {
            devices: Rc::clone(devices),
            receiver_maps_pool: mapped.is_some(),
            pool: mapped.or_else(|| devices.pool(None)),
            rest: message,
            piece: (message.length() / 4).next_multiple_of(4096).clamp(MIN_PIECE, FRAGMENT),
            offset: 0,
            filling: VecDeque::new(),
            sending: None,
            lent: VecDeque::new(),
        })
    }

    pub(super) fn pump(&mut self, endpoint: &Endpoint, accept: &wire::Accept) -> Step {
        self.try_pump(endpoint, accept).unwrap_or_else(|error| {
            log::error!("cannot stage a message from {} memory: {error}", self.rest.memory());
            Step::Failed(error.status())
        })
    }

    fn try_pump(&mut self, endpoint: &Endpoint, accept: &wire::Accept) -> Result<Step> {
        let wire::Accept { offer, receive, .. } = *accept;
        loop {
            self.fill_ahead(endpoint.key())?;
            if let Some((fragment, mut bytes)) = self.sending.take() {
                let start = self.offset;
                let head = |later: Option<usize>| {
                    Frame::new(wire::Data { receive, offset: (start + later.unwrap_or(0)) as u64 })
                };
                if bytes.pump(endpoint, &[], head).ended().is_none() {
                    self.sending = Some((fragment, bytes));
                    return Ok(Step::Unfinished);
                }
                self.offset += bytes.length();
                endpoint.keep_until_left(fragment);
                continue;
            }
            let Some(&(ref fragment, length, ticket)) = self.filling.front() else {
                return Ok(if self.rest.length() == 0 { Step::Finished } else { Step::Unfinished });
            };
            if self.devices.poll(ticket).transpose()?.is_none() {
                endpoint.worker().stay_awake();
                return Ok(Step::Unfinished);
            }
            if self.receiver_maps_pool && fragment.pool().key().is_some() {
                let (address, length) = (fragment.address() as u64, length as u64);
                let staged = Frame::new(wire::Staged { offer, receive, address, length });
                if endpoint.transmit_frame(&staged) == Sent::Full {
                    return Ok(Step::Unfinished);
                }
                self.offset += length as usize;
                self.lent.extend(self.filling.pop_front().map(|(fragment, ..)| fragment));
            } else {
                let bytes = Fragments::new(fragment.source(length));
                self.sending = self.filling.pop_front().map(|(fragment, ..)| (fragment, bytes));
            }
        }
    }

    fn fill_ahead(&mut self, holder: Key) -> Result<()> {
        while self.rest.length() > 0 {
            let pool = self.pool.as_ref();
            let fragment = match pool.and_then(|pool| pool.take(holder)) {
                Some(fragment) => fragment,
                None if pool.is_some_and(|pool| pool.will_serve(holder)) => break,
                None if !self.filling.is_empty() || self.sending.is_some() => break,
                // Other peers hold every fragment, and this one must not wait for them.
                None => Fragment::spare()?,
            };
            let length = self.rest.length().min(self.piece);
            let ticket = self.devices.start_read(self.rest, fragment.loan(length))?;
            self.rest = self.rest.part(length..self.rest.length());
            self.filling.push_back((fragment, length, ticket));
        }
        Ok(())
    }

    pub(super) fn take_back_oldest(&mut self) {
        self.lent.pop_front();
    }

    /// Ends the message. Unless the receiver has said so, it may still read what it was lent.
    pub(super) fn end(mut self, endpoint: &Endpoint, status: Status) {
        if status != Status::OK {
            self.lent.iter().for_each(|fragment| fragment.pool().retire());
        }
        self.sending
            .take()
            .into_iter()
            .for_each(|(fragment, _)| endpoint.keep_until_left(fragment));
    }
}

impl Drop for Staging {
    /// The device must be done with the user's buffer and with ours.
    fn drop(&mut self) {
        self.filling.iter().for_each(|&(.., ticket)| self.devices.wait(ticket));
    }
}
