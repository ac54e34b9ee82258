//! The rendezvous in which devices move the message over rails: the receiver's get it, or the
//! sender's put it. Either can be repeated, so after a failure the message is pushed.

use std::collections::VecDeque;
use std::rc::Rc;

use ucs::{Key, Lent, Result, Status};
use zerocopy::IntoBytes;

use super::grant::{self, Grants};
use super::receiver::{Answer, Rendezvous};
use super::sender::OpenOffer;
use crate::endpoint::Notice;
use crate::inspect::Way;
use crate::link::{Action, Then};
use crate::protocol::Landing;
use crate::wire::{self, Frame, Head};
use crate::{Endpoint, Outcome, Worker};

/// A receive whose data is being fetched.
pub(crate) struct Fetched {
    answer: Answer,
    landing: Landing,
}

impl Fetched {
    /// Gives its arguments back if the message has to come another way.
    pub(super) fn start(
        answer: Answer,
        landing: Landing,
        address: u64,
        grants: &[u8],
    ) -> Option<(Answer, Landing)> {
        let endpoint = Rc::clone(&answer.endpoint);
        let stripe = |buffer| grant::stripes(&endpoint, grants, buffer, address, Action::Get);
        let Some(stripes) = landing.loan().and_then(stripe) else { return Some((answer, landing)) };
        endpoint.tallies.count(Way::Fetched, landing.loan().map_or(0, |buffer| buffer.length()));
        endpoint.moving.update(|moving| moving + 1);
        endpoint.worker().transfer(stripes, Then::Fetched(Self { answer, landing }));
        None
    }

    pub(crate) fn end(self, result: Result<()>) {
        let Self { answer, landing } = self;
        answer.endpoint.moving.update(|moving| moving - 1);
        match (answer.void(), result) {
            (Some(status), _) => answer.give_up(landing, status),
            (None, Ok(())) => answer.release(landing),
            (None, Err(error)) => {
                answer
                    .endpoint
                    .worker()
                    .counters
                    .fall_back("a push after a failed transfer", &error);
                answer.ask_for_push(landing);
            }
        }
    }
}

/// Asks the sender to put the message into `buffer`. False if there is no room to ask.
pub(super) fn invite(
    endpoint: &Endpoint,
    accept: wire::Accept,
    buffer: u64,
    grants: &Grants,
) -> bool {
    let (head, length) = (wire::Place { accept, buffer }, grants.packed_length());
    let sent =
        endpoint.transmit(wire::Place::ID, head.as_bytes(), &[], length, |room| grants.pack(room));
    sent != uct::Sent::Full
}

/// An offer whose data is being put. It is out of its place meanwhile, so nothing else ends it.
pub(crate) struct Delivered {
    offer: OpenOffer,
    accept: wire::Accept,
}

/// The registrations of offers that their senders have aborted. A receiver that has not heard of
/// that may still fetch, and a dead key would stop the link for every endpoint on it.
#[derive(Default)]
pub(crate) struct Withdrawn(Lent<VecDeque<(Key, Grants)>>);

impl Withdrawn {
    /// Beyond this many the oldest is let go, since a receiver need never answer.
    const MAX: usize = 256;

    pub(super) fn keep(&self, offer: Key, grants: Grants) {
        self.0.with(|kept| {
            kept.drain(..kept.len().saturating_sub(Self::MAX - 1));
            kept.push_back((offer, grants));
        });
    }

    pub(super) fn release(&self, offer: Key) {
        self.0.with(|kept| kept.retain(|(key, _)| *key != offer));
    }
}

impl Worker {
    pub(crate) fn awaits_delivery_from(&self, sender: &Endpoint) -> bool {
        self.receives.with(|receives| {
            let mut all = receives.iter().filter_map(|(_, receive)| receive.as_ref());
            all.any(|one| {
                one.endpoint.is(sender)
                    && one.rendezvous.as_ref().is_some_and(Rendezvous::is_delivered)
            })
        })
    }

    pub(crate) fn on_place(&self, wire::Place { accept, buffer }: wire::Place, grants: &[u8]) {
        let key = Key::from_bits(accept.offer);
        let Some(offer) = self.take_offer(key) else { return };
        let wanted = offer.loan().map(|all| all.part(0..all.length().min(accept.length as usize)));
        let stripe = |wanted| grant::stripes(&offer.endpoint, grants, wanted, buffer, Action::Put);
        match wanted.and_then(stripe) {
            Some(stripes) => {
                offer.endpoint.moving.update(|moving| moving + 1);
                self.transfer(stripes, Then::Delivered(Delivered { offer, accept }));
            }
            None => {
                self.put_back_offer(key, offer);
                self.on_accept(accept);
            }
        }
    }
}

impl Delivered {
    pub(crate) fn end(self, result: Result<()>) {
        let Self { offer, accept } = self;
        let (endpoint, key) = (Rc::clone(&offer.endpoint), Key::from_bits(accept.offer));
        let worker = endpoint.worker();
        if result.is_ok() {
            worker.offers.with(|offers| offers.remove(key));
            let placed = Frame::new(wire::Placed { receive: accept.receive });
            let completion = (offer.into_request(), Outcome::of(Status::OK));
            endpoint.submit_notice(Notice::then_complete(placed, completion));
        } else {
            worker.put_back_offer(key, offer);
            match endpoint.failure() {
                Some(status) => worker.close_offer(key, status),
                None => worker.on_accept(accept),
            }
        }
        endpoint.moving.update(|moving| moving - 1);
    }
}
