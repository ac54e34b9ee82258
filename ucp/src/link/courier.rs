//! The messages of a pairing, and the endpoint that carries them: one of the worker's own, over a
//! transport that needs no pairing.

use std::rc::Rc;

use ucs::{Error, Key, Result, Status, error};
use uct::{Capabilities, Sent};

use super::pairing::{Heard, Pairing};
use super::{Link, Route};
use crate::protocol::{Protocol, Work};
use crate::wire::{self, Head};
use crate::{Address, Endpoint, Worker};

impl Worker {
    /// Its failure concerns nobody, until it is given a link to serve.
    pub(super) fn courier_to(&self, peer: &Address) -> Result<Rc<Endpoint>> {
        let courier = self.new_courier(peer).map_err(|error| {
            error!(UNREACHABLE, "no other transport can pair its endpoints: {}", error.cause())
                .with_remedy("add ud or tcp to UCX_TLS")
        })?;
        courier.set_error_handler(Some(Box::new(|_, _| {})));
        Ok(courier)
    }

    pub(crate) fn on_pair_request(&self, head: wire::PairRequest, tail: &[u8]) -> Result<()> {
        let (end, peer) = tail
            .split_at_checked(head.end_length as usize)
            .ok_or_else(|| error!(IO_ERROR, "a request to pair is cut short"))?;
        let peer = Address::parse(peer)?;
        let route = Route { peer: peer.worker_id(), port: head.peer_port, peer_port: head.port };
        let heard = Heard::Request { from: head.from };
        if let Some(known) = self.links.along(route)
            && let Err(replaced) = known.pairing.get().after(heard)
        {
            known.fail(replaced);
        }
        match self.links.along(route).map_or_else(|| self.open_asked_link(&peer, route), Ok) {
            Ok(link) => link.hear(heard, end),
            Err(error) => self.courier_to(&peer)?.submit_notice(refusal(head.from, &error)),
        }
        Ok(())
    }

    fn open_asked_link(&self, peer: &Address, route: Route) -> Result<Rc<Link>> {
        let iface = self.ports().get(usize::from(route.port)).map(|port| &port.iface);
        let entry = peer.entries().find(|entry| entry.number == route.peer_port);
        match iface.zip(entry) {
            Some((iface, entry))
                if iface.attr().capabilities.contains(Capabilities::PAIRED)
                    && iface.resource().transport.as_str() == entry.name =>
            {
                self.open_link(peer, route, &entry)
            }
            _ => Err(error!(UNREACHABLE, "the two ifaces are not of one transport that pairs")),
        }
    }

    pub(crate) fn on_pair_answer(
        &self,
        wire::PairAnswer { from, to }: wire::PairAnswer,
        end: &[u8],
    ) {
        self.links.at(Key::from_bits(to)).inspect(|link| link.hear(Heard::Answer { from }, end));
    }

    pub(crate) fn on_pair_probe(&self, wire::PairProbe { to }: wire::PairProbe) {
        self.links.at(Key::from_bits(to)).inspect(|link| link.hear(Heard::Probe, &[]));
    }

    pub(crate) fn on_pair_refusal(&self, wire::PairRefusal { to }: wire::PairRefusal, why: &[u8]) {
        let why = String::from_utf8_lossy(why);
        if let Some(link) = self.links.at(Key::from_bits(to)) {
            link.courier.take();
            link.fail(error!(UNREACHABLE, "the peer cannot pair: {}", why.escape_debug()));
        }
    }
}

/// Makes the courier's failure that of the `link`.
pub(super) fn serve(courier: &Endpoint, link: Key) {
    courier.set_error_handler(Some(Box::new(move |courier, error| {
        if let Some(link) = courier.worker().links.at(link).filter(|link| !link.is_ready()) {
            link.fail(error.clone().context("cannot pair"));
        }
    })));
}

fn refusal(to: u64, error: &Error) -> Letter {
    let why = error.to_string();
    Letter::new(wire::PairRefusal { to }, &[&why.as_bytes()[..why.len().min(1024)]])
}

impl Link {
    pub(super) fn ask_to_pair(&self) {
        let (Route { port, peer_port, .. }, end) = (self.route, self.ep.address());
        let head = wire::PairRequest {
            from: self.key.to_bits(),
            end_length: end.len() as u32,
            port,
            peer_port,
            padding: 0,
        };
        self.post(Letter::new(head, &[&end, self.worker.packed_address()]));
    }

    fn post(&self, letter: Letter) {
        let courier = self.courier.take();
        courier.as_ref().inspect(|courier| courier.submit_notice(letter));
        self.courier.set(courier);
    }

    /// `end` is the address of the peer's end, which a probe does not have.
    fn hear(self: &Rc<Self>, heard: Heard, end: &[u8]) {
        let before = self.pairing.get();
        let joined = before.after(heard).and_then(|after| {
            self.pairing.set(after);
            if before == Pairing::Unpaired { self.ep.pair(end) } else { Ok(()) }
        });
        if let Err(error) = joined {
            return self.fail(error);
        }
        if let Heard::Request { from: to } = heard {
            let head = wire::PairAnswer { from: self.key.to_bits(), to };
            self.post(Letter::new(head, &[&self.ep.address()]));
        }
        self.begin_service_if_ready(before);
        self.advance();
    }

    pub(super) fn send_probe(&self) {
        let before = self.pairing.get();
        if let Some(to) = before.peer().filter(|_| before.owes_probe() && !self.has_failed())
            && self.ep.send_short(wire::PairProbe::ID, to, &[]) != Sent::Full
        {
            self.pairing.set(before.after_probing());
            self.begin_service_if_ready(before);
        }
    }

    fn begin_service_if_ready(&self, before: Pairing) {
        if self.is_ready() && !before.is_ready() {
            drop(self.courier.take());
            self.users().for_each(|user| user.on_link_ready());
        }
    }

    /// The peer's side may be waiting for a probe that will never come.
    pub(super) fn give_up_pairing(&self, error: &Error) {
        if let Some((courier, to)) = self.courier.take().zip(self.pairing.get().peer()) {
            courier.submit_notice(refusal(to, error));
        }
    }
}

/// One message of a pairing.
pub(crate) struct Letter {
    id: u8,
    bytes: Vec<u8>,
}

impl Letter {
    fn new<H: Head>(head: H, tail: &[&[u8]]) -> Self {
        Self { id: H::ID, bytes: [head.as_bytes(), &tail.concat()].concat() }
    }
}

impl Protocol for Letter {
    fn advance(self, courier: &Endpoint) -> Option<Work> {
        match courier.transmit(self.id, &self.bytes, &[], 0, |_| 0) {
            Sent::Full => return Some(self.into()),
            Sent::Queued => courier.stay_until_left(),
            Sent::Done => {}
        }
        None
    }

    fn abort(self, _: Status) {}
}
