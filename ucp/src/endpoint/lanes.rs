//! An endpoint's lanes: one ordered lane for all messages, and one for copies if there is any.
//!
//! Candidates are tried from the cheapest on, and each that fails leaves its reason.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ucs::{Error, Lent, Result, Status, error};
use uct::{Capabilities, ConnectParams, Loan, Resource, Sent};

use super::Endpoint;
use crate::Address;
use crate::address::Entry;
use crate::protocol::Plan;
use crate::wire::{self, Frame};

#[derive(Default)]
pub(super) struct Lanes {
    /// Borrowed only for a call into the transport, in which the only user code is a packer's.
    message: RefCell<Option<uct::Ep>>,
    port: Cell<Option<usize>>,
    /// The peer's iface that is known to be within reach.
    preferred: Cell<Option<u8>>,
    /// Something has gone out, so another lane could no longer keep the order.
    used: Cell<bool>,
    failover: Cell<bool>,
    /// Why each candidate before the current one was given up.
    rejected: Lent<Vec<String>>,
    /// `None` until a copy is first wanted.
    copy: Lent<Option<Option<Rc<CopyLane>>>>,
}

pub(crate) struct CopyLane {
    pub(crate) ep: uct::Ep,
    pub(crate) port: usize,
    /// The peer's number for its iface.
    pub(crate) peer_port: u8,
    /// The size from which a put or a get is better made here than emulated.
    pub(crate) worthwhile_from: usize,
    /// The size from which a rendezvous is better split here than pushed.
    pub(crate) split_from: usize,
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

    /// Too late once the peer is known: the candidates must keep their order.
    pub(crate) fn prefer_peer_port(&self, port: Option<u8>) {
        if self.peer.get().is_none() {
            self.lanes.preferred.set(port);
        }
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

    fn connect_params(&self) -> ConnectParams {
        let failover = self.lanes.failover.get() || self.worker.context().settings.failover;
        ConnectParams { cookie: self.key.to_bits(), failover }
    }

    /// Each of our ifaces that can do this, with each of the peer's on the same transport.
    fn candidates(&self, ability: Capabilities) -> Vec<(usize, Entry<'_>)> {
        let Some(peer) = self.peer.get() else { return Vec::new() };
        let mut pairs = Vec::new();
        for (index, port) in self.worker.ports().iter().enumerate() {
            let iface = &port.iface;
            if iface.attr().capabilities.contains(ability) {
                let same = peer
                    .entries()
                    .filter(|entry| entry.name == iface.resource().transport.as_str());
                pairs.extend(same.map(|entry| {
                    let is_preferred = self.lanes.preferred.get() == Some(entry.number);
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
        let tried = self.lanes.rejected.with(|rejected| rejected.len());
        for (port, entry) in self.candidates(Capabilities::MESSAGES).into_iter().skip(tried) {
            self.lanes.port.set(Some(port));
            match self.worker.port(port).iface.connect(entry.bytes, self.connect_params()) {
                Ok(ep) => {
                    self.lanes.message.replace(Some(ep));
                    return Ok(());
                }
                Err(error) => self.reject_lane(&error),
            }
        }
        Err(self.unreachable())
    }

    fn reject_lane(&self, error: &Error) {
        let Some(port) = self.lanes.port.take() else { return };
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

    pub(crate) fn rejected_lanes(&self) -> Vec<String> {
        self.lanes.rejected.with(|rejected| rejected.clone())
    }

    /// The transport has given the message lane up.
    pub(crate) fn on_lane_failed(&self, error: Error) {
        if self.lanes.used.get() || self.peer_announced.get() && self.outbox.is_empty() {
            return self.doom(error);
        }
        self.reject_lane(&error);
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
        self.lanes.copy.with(|copy| *copy = Some(None));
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

    /// The transports and devices in use: the message lane first.
    pub fn resources(&self) -> Vec<&Resource> {
        let copy = self.copy_lane().map(|lane| lane.port).filter(|port| Some(*port) != self.port());
        self.port()
            .into_iter()
            .chain(copy)
            .map(|port| self.worker.port(port).iface.resource())
            .collect()
    }

    pub(crate) fn copy_lane(&self) -> Option<Rc<CopyLane>> {
        let plan = self.plan()?;
        let open = || {
            self.candidates(Capabilities::REMOTE_COPY).into_iter().find_map(|(port, entry)| {
                let iface = &self.worker.port(port).iface;
                let connected = iface.connect(entry.bytes, self.key.to_bits());
                let log = |error: &Error| {
                    log::debug!(
                        "endpoint {} passes over {}: {error}",
                        self.label(),
                        iface.resource()
                    )
                };
                let worthwhile_from = plan.remote_copy_from(iface.attr().cost);
                let ep = connected.inspect_err(log).ok()?;
                Some(Rc::new(CopyLane {
                    ep,
                    port,
                    peer_port: entry.number,
                    worthwhile_from,
                    split_from: plan.split_from(iface.attr().cost),
                }))
            })
        };
        self.lanes.copy.with(|copy| copy.get_or_insert_with(open).clone())
    }

    /// The caller goes on by messages. Unless only its key was at fault, so does everyone after it.
    #[cold]
    pub(crate) fn copy_failed(&self, error: &Error) {
        if error.status() != Status::INVALID_PARAM {
            log::info!("endpoint {} stops making direct copies: {error}", self.label());
            self.lanes.copy.with(|copy| *copy = Some(None));
        }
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
        self.counted(self.on_lane(|ep| ep.send_short(id, word, payload)), payload.len())
    }

    #[inline(always)]
    pub(crate) fn counted(&self, sent: Sent, length: usize) -> Sent {
        if sent != Sent::Full {
            self.count_sent(length);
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

    pub(crate) fn transmit_frame(&self, frame: &Frame) -> Sent {
        self.transmit(frame.id, frame.as_bytes(), &[], 0, |_| 0)
    }

    pub(crate) fn transmit_loan(&self, frame: &Frame, loan: Loan) -> Sent {
        self.note(self.on_lane(|ep| ep.send_zcopy(frame.id, frame.as_bytes(), loan)))
    }

    /// `Done` if there is no lane, which holds nothing.
    pub(crate) fn flush_lane(&self) -> Sent {
        self.lanes.message.borrow().as_ref().map_or(Sent::Done, uct::Ep::flush)
    }

    pub(super) fn check_lane(&self) -> Result<()> {
        self.lanes.message.borrow().as_ref().map_or(Ok(()), uct::Ep::check)
    }
}
