//! How channels start and end.

use std::time::Duration;

use ucs::time::coarse_now;
use ucs::{Error, Key, Result, bail, error};

use super::{Hub, Notice};
use crate::reliable::channel::{Channel, Phase};
use crate::reliable::lane::Lane;
use crate::seam::{Device, Pairing, Path, ReliableQueues, Retries, Sender};
use crate::wire::{Address, PairAddress, Request};

/// How long transfers get to complete after the peer's goodbye, which may have overtaken them.
const GRACE: Duration = Duration::from_millis(200);

impl<Q: ReliableQueues> Hub<Q> {
    fn path_to(&self, peer: &Address) -> Result<Path> {
        let path = self.fabric.path_to(&peer.place)?;
        let (ours, theirs) = (self.address.max_message, peer.max_message);
        if ours != theirs {
            let error =
                error!(UNREACHABLE, "the peer's buffers have {theirs} bytes, and ours {ours}");
            return Err(error.with_remedy("give all processes the same UCX_IB_SEG_SIZE"));
        }
        Ok(path)
    }

    /// Returns the channel, and its address if it needs pairing.
    pub fn connect(&mut self, peer: &Address, cookie: u64) -> Result<(Key, Option<PairAddress>)> {
        let path = self.path_to(peer)?;
        let route = self.queues.route(&path, peer.target)?;
        if Q::SHARED {
            return Ok((
                self.channels.insert(Channel::new(route, Phase::Open, cookie, peer.window)),
                None,
            ));
        }
        let sender = self.queues.open_sender()?;
        let own = PairAddress::new(
            self.address.token_with(peer),
            sender.number(),
            self.plan.retries.reads,
        );
        let phase = Phase::Unpaired(Box::new(path));
        let key = self.channels.insert(Channel::new(route, phase, cookie, peer.window));
        self.assign(key, Lane::new(sender, self.plan.send_depth, false));
        Ok((key, Some(own)))
    }

    /// Points a channel that is not paired yet at another iface. [`Self::pair`] refuses any other.
    pub fn redirect(&mut self, key: Key, peer: &Address) -> Result<()> {
        let path = self.path_to(peer)?;
        let route = self.queues.route(&path, peer.target)?;
        if let Some(channel) = self.channels.get_mut(key)
            && matches!(channel.phase, Phase::Unpaired(_))
        {
            let phase = Phase::Unpaired(Box::new(path));
            let fresh = Channel::new(route, phase, channel.cookie, peer.window);
            *channel = Channel { lane: channel.lane.take(), ..fresh };
        }
        Ok(())
    }

    pub fn pair(&mut self, key: Key, own: &PairAddress, peer: &PairAddress) -> Result<()> {
        if own.token != peer.token {
            bail!(INVALID_ADDR, "the endpoint to pair with is not between the same two ifaces");
        }
        let Some(Channel { phase, lane: Some(lane), .. }) = self.channels.get_mut(key) else {
            bail!(NOT_CONNECTED, "the endpoint has failed");
        };
        let Phase::Unpaired(path) = phase else {
            bail!(ALREADY_EXISTS, "the endpoint is paired already");
        };
        lane.sender.pair(&Pairing {
            path: **path,
            peer_number: peer.number,
            own_sequence: own.sequence,
            peer_sequence: peer.sequence,
            retries: Retries { reads: own.reads.min(peer.reads), ..self.plan.retries },
        })?;
        *phase = Phase::Open;
        self.pressure.ease();
        Ok(())
    }

    /// Answers an ask that came with no channel of ours, through one made for the purpose.
    pub(super) fn grant_to(&mut self, Request { channel, address }: &Request) {
        let path = self.fabric.path_to(&address.place);
        match path.and_then(|path| self.queues.route(&path, address.target)) {
            Ok(route) => {
                let mut courier = Channel::new(route, Phase::Orphan, *channel, 1);
                courier.debts.grants = 1;
                let key = self.channels.insert(courier);
                self.pay(key);
            }
            Err(error) => log::warn!("cannot give a peer room to send: {error}"),
        }
    }

    /// Has the peer's adapter answer something, unless a completion is on its way anyway.
    pub fn check(&mut self, key: Key) -> Result<()> {
        if let Err(error) = self.device.check() {
            self.fail(key, error);
        }
        let Some(channel) = self.channels.get_mut(key) else { return Ok(()) };
        match &channel.phase {
            Phase::Failed(error) => return Err(error.clone()),
            Phase::Open if !channel.lane.as_ref().is_some_and(|lane| lane.awaits_completion()) => {
                channel.debts.probe = true;
                self.pay(key);
            }
            _ => {}
        }
        Ok(())
    }

    /// The endpoint is gone. Its channel goes too, once its messages and a goodbye have arrived.
    pub fn orphan(&mut self, key: Key) {
        let Some(channel) = self.channels.get_mut(key) else { return };
        let has_peer = channel.is_open() && !channel.has_peer_left;
        if let Some(lane) = channel.close_gate() {
            lane.forget_fetches();
        }
        if matches!(channel.phase, Phase::Orphan) {
            return;
        }
        channel.phase = Phase::Orphan;
        channel.debts = Default::default();
        channel.debts.bye = !Q::SHARED;
        if has_peer && !channel.is_idle() {
            return self.pay(key);
        }
        self.release_lane(key);
        self.remove(key, false);
    }

    /// Whether the device may still use memory that was lent to this channel.
    pub fn has_loans(&self, key: Key) -> bool {
        self.channels
            .get(key)
            .is_some_and(|channel| channel.lane.as_ref().is_some_and(|lane| lane.has_loans()))
    }

    /// Does what progress would do for sends, and delivers nothing.
    pub fn help_sends(&mut self) {
        self.gather();
        self.do_chores();
    }

    /// Whether all that the user has sent has arrived, or never will.
    pub fn is_delivered(&mut self) -> bool {
        self.help_sends();
        let mut is_delivered = true;
        for key in self.by_number.values().copied().collect::<Vec<_>>() {
            let Some(channel) = self.channels.get_mut(key).filter(|one| !one.has_peer_left) else {
                continue;
            };
            let Some(lane) = channel.close_gate() else { continue };
            is_delivered &= !lane.has_undelivered();
            channel.debts.probe |= lane.has_unsignalled() && !channel.debts.bye;
            self.pay(key);
        }
        is_delivered
    }

    /// Ends the channels whose peer has said goodbye.
    pub(super) fn part(&mut self) {
        let now = coarse_now();
        for (key, when) in std::mem::take(&mut self.parting) {
            let Some(channel) = self.channels.get(key) else { continue };
            let has_transfers = channel.lane.as_ref().is_some_and(|lane| lane.has_transfers());
            if has_transfers && now < when + GRACE {
                self.parting.push((key, when));
            } else {
                self.fail(key, error!(NOT_CONNECTED, "the peer has closed its endpoint"));
            }
        }
    }

    #[cold]
    pub fn fail(&mut self, key: Key, error: Error) {
        self.end(key, error, false);
    }

    /// As [`Self::fail`], for an error that the device has reported, and stopped the queue for.
    #[cold]
    pub(super) fn fail_stopped(&mut self, key: Key, error: Error) {
        self.end(key, error, true);
    }

    fn end(&mut self, key: Key, error: Error, is_stopped: bool) {
        let Some(channel) = self.channels.get_mut(key) else { return };
        match channel.phase {
            Phase::Failed(_) => {}
            Phase::Orphan => self.remove(key, is_stopped),
            Phase::Unpaired(_) | Phase::Open => {
                (channel.phase, channel.debts) = (Phase::Failed(error), Default::default());
                self.notices.push_back(Notice::Failed(key));
                if let Some(lane) = channel.lane.take() {
                    self.retire(lane, is_stopped);
                }
            }
        }
    }

    pub fn remove(&mut self, key: Key, is_stopped: bool) {
        if let Some(lane) = self.channels.remove(key).and_then(|channel| channel.lane) {
            self.retire(lane, is_stopped);
        }
    }

    /// When this returns, the device no longer uses any loan of the lane.
    fn retire(&mut self, mut lane: Box<Lane<Q::Sender>>, is_stopped: bool) {
        self.by_number.remove(&lane.sender.number());
        self.pool.missing += u32::from(Q::SHARED);
        lane.sender.stop();
        if lane.has_loans() && !is_stopped {
            return self.destroy(*lane);
        }
        self.stopped.push_back((lane, coarse_now()));
    }

    pub(super) fn destroy(&mut self, lane: Lane<Q::Sender>) {
        self.gather();
        let posts = lane.destroy(&mut self.spare);
        self.free(posts);
    }

    /// Destroys every lane, with whatever is outstanding on it.
    pub fn clear(&mut self) {
        self.channels = Default::default();
        self.by_number.clear();
        self.stopped.clear();
    }
}
