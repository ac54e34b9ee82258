//! An endpoint's message lane, which carries all that is ordered.
//!
//! Candidates are tried from the cheapest on, and each that fails leaves its reason.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ucs::{Error, Lent, Result, error};
use uct::{Capabilities, ConnectParams, Domain, Loan, Sent};

use super::Endpoint;
use crate::Address;
use crate::address::Entry;
use crate::inspect::Way;
use crate::link::{Link, Seat};
use crate::memory::Pinned;
use crate::protocol::Plan;
use crate::wire::{self, Frame};
use crate::worker::Port;

#[derive(Default)]
pub(super) struct Lanes {
    /// Borrowed only for a call into the transport, in which the only user code is a packer's.
    message: RefCell<Option<uct::Ep>>,
    port: Cell<Option<usize>>,
    /// A bit for each of the peer's ifaces that is known to be within reach.
    preferred: Cell<u64>,
    /// Something has gone out, so another lane could no longer keep the order.
    used: Cell<bool>,
    failover: Cell<bool>,
    is_courier: Cell<bool>,
    /// Where the lane is a link that other endpoints share.
    seat: Lent<Option<Seat>>,
    /// How many candidates have been given up.
    tried: Cell<u16>,
    /// Why they were, and the ways to move bulk data that could not be had.
    rejected: Lent<Vec<String>>,
}

impl Endpoint {
    /// Learns the peer's address, and opens the best lane to it. A second call does nothing.
    pub(crate) fn resolve(&self, address: &Address) -> Result<()> {
        if self.peer.get().is_some() || self.failure().is_some() {
            return Ok(());
        }
        self.peer.get_or_init(|| address.clone());
        self.open_lane()?;
        self.advance();
        Ok(())
    }

    /// The same, with a bit in `ports` for each of the peer's ifaces that is to be tried first.
    pub(crate) fn meet(&self, address: &Address, ports: u64) -> Result<()> {
        // Once the peer is known, the candidates must keep their order.
        if self.peer.get().is_none() {
            self.lanes.preferred.set(ports);
        }
        self.resolve(address)
    }

    /// A lane that has carried nothing is opened again for it.
    pub(super) fn ask_for_failover(&self, wanted: bool) {
        if wanted
            && !self.lanes.failover.replace(true)
            && self.port().is_some()
            && !self.lanes.used.get()
        {
            self.open_lane().unwrap_or_else(|error| self.doom(error));
        }
    }

    pub(super) fn serve_as_courier(&self) {
        self.lanes.is_courier.set(true);
    }

    fn may_use(&self, port: &Port) -> bool {
        if self.lanes.is_courier.get() {
            !port.can(Capabilities::PAIRED)
        } else {
            !port.is_auxiliary
        }
    }

    fn connect_params(&self) -> ConnectParams {
        let failover = self.lanes.failover.get() || self.worker.context().settings.failover;
        ConnectParams { cookie: self.key.to_bits(), failover }
    }

    /// Each of our ifaces that can do this, with each of the peer's on the same transport.
    pub(super) fn candidates(&self, ability: Capabilities) -> Vec<(usize, Entry<'_>)> {
        let Some(peer) = self.peer.get() else { return Vec::new() };
        let mut pairs = Vec::new();
        for (index, port) in self.worker.ports().iter().enumerate() {
            let iface = &port.iface;
            if port.can(ability) && self.may_use(port) {
                let same = peer
                    .entries()
                    .filter(|entry| entry.name == iface.resource().transport.as_str());
                pairs.extend(same.map(|entry| {
                    let is_preferred =
                        self.lanes.preferred.get().unbounded_shr(entry.number.into()) & 1 != 0;
                    let promise = (is_preferred, iface.affinity(entry.bytes));
                    (port.rank, std::cmp::Reverse(promise), index, entry)
                }));
            }
        }
        pairs.sort_by_key(|(rank, promise, ..)| (*rank, *promise));
        pairs.into_iter().map(|(_, _, index, entry)| (index, entry)).collect()
    }

    /// Replaces the message lane by one to the first candidate that has not been rejected.
    pub(super) fn open_lane(&self) -> Result<()> {
        let tried = self.lanes.tried.get().into();
        for (port, entry) in self.candidates(Capabilities::MESSAGES).into_iter().skip(tried) {
            self.lanes.port.set(Some(port));
            match self.connect_lane(port, &entry) {
                Ok((ep, seat)) => {
                    self.lanes.message.replace(ep);
                    drop(self.lanes.seat.with(|old| std::mem::replace(old, seat)));
                    return Ok(());
                }
                Err(error) => self.reject_lane(&error),
            }
        }
        Err(self.unreachable())
    }

    /// A link has nothing to send on until it has paired.
    fn connect_lane(
        &self,
        port: usize,
        entry: &Entry<'_>,
    ) -> Result<(Option<uct::Ep>, Option<Seat>)> {
        let own = self.worker.port(port);
        let Some(peer) = self.peer.get().filter(|_| own.has_links()) else {
            return Ok((Some(own.iface.connect(entry.bytes, self.connect_params())?), None));
        };
        let link = self.worker.link_to(peer, port, entry)?;
        // A second seat on one link would be taken for the first when that is given up.
        drop(self.lanes.seat.with(Option::take));
        let seat = Seat::new(link, self.key);
        Ok((seat.ep(), Some(seat)))
    }

    fn reject_lane(&self, error: &Error) {
        if let Some(port) = self.lanes.port.take() {
            self.lanes.tried.update(|tried| tried + 1);
            self.pass_over(port, error);
        }
    }

    pub(super) fn pass_over(&self, port: usize, error: &Error) {
        let reason = format!("{}: {error}", self.worker.port(port).iface.resource());
        log::debug!("endpoint {} passes over {reason}", self.label());
        self.lanes.rejected.with(|rejected| rejected.push(reason));
    }

    fn unreachable(&self) -> Error {
        let mut reasons = self.rejected_lanes();
        reasons.dedup();
        reasons
            .extend(self.peer.get().into_iter().flat_map(|peer| self.worker.missing_ways_to(peer)));
        let ours = self.worker.ports().iter().map(|port| port.iface.resource().transport.as_str());
        let theirs = self.peer.get().into_iter().flat_map(Address::entries).map(|entry| entry.name);
        let [ours, theirs] = [Vec::from_iter(ours), Vec::from_iter(theirs)].map(|mut names| {
            names.dedup();
            names.join(",")
        });
        reasons.push(format!("this worker has {ours} and the peer has {theirs}"));
        error!(
            UNREACHABLE,
            "no transport reaches worker {:016x}: {}",
            self.peer_id().unwrap_or(0),
            reasons.join("; ")
        )
        .with_remedy(
            "check that the peer is running, and UCX_TLS and UCX_NET_DEVICES on both sides",
        )
    }

    /// Why no faster transport carries the messages, and why others do not help.
    pub(crate) fn reasons(&self) -> Vec<String> {
        let (Some(peer), Some(taken)) = (self.peer.get(), self.port()) else {
            return self.rejected_lanes();
        };
        let faster =
            self.worker.ports()[..taken].iter().filter(|port| port.can(Capabilities::MESSAGES));
        let names = faster.map(|port| port.iface.resource().transport.as_str());
        let lacking = names.filter(|name| peer.entries().all(|entry| entry.name != *name));
        let mut reasons = self.rejected_lanes();
        reasons.extend(lacking.map(|name| format!("{name}: the peer's address does not have it")));
        reasons.extend(self.worker.missing_ways_to(peer));
        reasons.dedup();
        reasons
    }

    pub(super) fn log_choice(&self) {
        self.explain_protocols();
        if log::log_enabled!(log::Level::Info) {
            let taken = Vec::from_iter(self.resources().iter().map(ToString::to_string)).join(", ");
            let reasons =
                String::from_iter(self.reasons().iter().map(|one| format!("; not {one}")));
            log::info!("endpoint to {:016x} takes {taken}{reasons}", self.peer_id().unwrap_or(0));
        }
    }

    fn rejected_lanes(&self) -> Vec<String> {
        self.lanes.rejected.with(|rejected| rejected.clone())
    }

    /// The transport has given the message lane up.
    pub(crate) fn on_lane_failed(&self, error: Error) {
        if self.lanes.used.get() || self.peer_announced.get() && self.outbox.is_empty() {
            return self.doom(error);
        }
        self.take_next_lane(&error);
    }

    pub(crate) fn on_link_failed(&self, link: &Link, error: Error) {
        if link.is_ready() { self.on_lane_failed(error) } else { self.take_next_lane(&error) }
    }

    pub(crate) fn on_link_ready(&self) {
        self.lanes.message.replace(self.lanes.seat.with(|seat| seat.as_ref()?.ep()));
        self.advance();
    }

    fn take_next_lane(&self, error: &Error) {
        self.worker.counters.fall_back("the next transport in place of one that failed", error);
        self.reject_lane(error);
        match self.open_lane() {
            Ok(()) => _ = self.advance(),
            Err(unreachable) => self.doom(unreachable),
        }
    }

    /// Returns false, and leaves them open, from inside a packing function.
    pub(super) fn close_lanes(&self) -> bool {
        let Ok(mut message) = self.lanes.message.try_borrow_mut() else { return false };
        *message = None;
        self.hang_up();
        drop(self.lanes.seat.with(Option::take));
        self.close_rails();
        true
    }

    pub(super) fn is_packing(&self) -> bool {
        self.lanes.message.try_borrow_mut().is_err()
    }

    pub(crate) fn port(&self) -> Option<usize> {
        self.lanes.port.get()
    }

    #[inline]
    pub(crate) fn plan(&self) -> Option<&Plan> {
        self.lanes.port.get().map(|port| &self.worker.port(port).plan)
    }

    pub(super) fn message_link(&self) -> Option<Rc<Link>> {
        self.lanes.seat.with(|seat| seat.as_ref().map(|seat| Rc::clone(seat.link())))
    }

    /// The domain of the message lane, if the two sides can share memory through it.
    pub(crate) fn shared_domain(&self) -> Option<&Domain> {
        let domain = self.worker.port(self.port()?).iface.domain();
        domain.attr().shares_segments().then_some(domain)
    }

    /// Whether the lane is a link whose device may still read a message from a user's buffer.
    pub(super) fn is_lending(&self) -> bool {
        self.message_link().is_some_and(|link| link.holds_loans())
    }

    /// After this, the user's buffers are free and no earlier flush is reported. Not for a lane
    /// that [is lending](Self::is_lending).
    pub(super) fn take_back_loans(&self) -> Result<()> {
        // Any lane but a link gives back what it has borrowed when it is dropped.
        let is_link =
            self.lanes.seat.with(|seat| seat.as_ref().map(Seat::forget_flushes)).is_some();
        if is_link || self.flush_lane() == Sent::Done { Ok(()) } else { self.open_lane() }
    }

    /// `Full` if there is no lane.
    #[inline(always)]
    fn on_lane(&self, send: impl FnOnce(&uct::Ep) -> Sent) -> Sent {
        self.lanes.message.borrow().as_ref().map_or(Sent::Full, send)
    }

    #[inline(always)]
    fn note(&self, sent: Sent) -> Sent {
        if sent != Sent::Full {
            self.lanes.used.set(true);
        }
        sent
    }

    /// `Full` also if the gate does not let this size through.
    #[inline(always)]
    pub(crate) fn send_short(&self, id: u8, word: u64, payload: &[u8]) -> Sent {
        if payload.len() >= self.gate().short_below {
            return Sent::Full;
        }
        // An open gate means that the lane has been used.
        self.counted(self.on_lane(|ep| ep.send_short(id, word, payload)), Way::Short, payload.len())
    }

    #[inline(always)]
    pub(crate) fn counted(&self, sent: Sent, way: Way, length: usize) -> Sent {
        if sent != Sent::Full {
            self.tallies.count(way, length);
        }
        sent
    }

    /// Sends a head, a user's header, and what `fill` writes into `room` bytes.
    #[inline]
    pub(crate) fn transmit(
        &self,
        id: u8,
        head: &[u8],
        user_header: &[u8],
        room: usize,
        mut fill: impl FnMut(&mut [u8]) -> usize,
    ) -> Sent {
        let before = head.len() + wire::padded(user_header.len());
        self.note(self.on_lane(|ep| {
            ep.send_packed(id, before + room, |buffer| {
                let (start, payload) = buffer.split_at_mut(before);
                let (for_head, for_header) = start.split_at_mut(head.len());
                ucs::copy::bytes(for_head, head);
                if !user_header.is_empty() {
                    let (for_header, padding) = for_header.split_at_mut(user_header.len());
                    ucs::copy::bytes(for_header, user_header);
                    padding.fill(0);
                }
                before + fill(payload)
            })
        }))
    }

    #[inline]
    pub(crate) fn transmit_bytes(&self, id: u8, head: &[u8], payload: &[u8]) -> Sent {
        self.transmit(id, head, &[], payload.len(), |room| {
            self.hand_over(room, payload);
            room.len()
        })
    }

    pub(crate) fn transmit_frame(&self, frame: &Frame) -> Sent {
        let (word, rest) = frame.as_short();
        self.note(self.on_lane(|ep| ep.send_short(frame.id, word, rest)))
    }

    pub(crate) fn transmit_loan(&self, frame: &Frame, loan: Loan, pinned: Option<&Pinned>) -> Sent {
        let sent = self.note(self.on_lane(|ep| ep.send_zcopy(frame.id, frame.as_bytes(), loan)));
        if let Some(pinned) = pinned.filter(|_| sent == Sent::Queued) {
            self.lanes.seat.with(|seat| seat.as_ref().map(|seat| seat.hold(pinned.clone())));
        }
        sent
    }

    /// `Done` if there is no lane, which holds nothing.
    pub(crate) fn flush_lane(&self) -> Sent {
        let shared = self.lanes.seat.with(|seat| seat.as_ref().map(Seat::flush));
        shared.unwrap_or_else(|| {
            self.lanes.message.borrow().as_ref().map_or(Sent::Done, uct::Ep::flush)
        })
    }

    /// A link is checked once for all its users.
    pub(super) fn check_lane(&self) -> Result<()> {
        if self.lanes.seat.with(|seat| seat.is_some()) {
            return Ok(());
        }
        self.lanes.message.borrow().as_ref().map_or(Ok(()), uct::Ep::check)
    }
}
