//! What becomes of a finished handshake, on either side, and of a channel that has broken.

use std::sync::Arc;
use std::time::Instant;

use ucs::{Error, Key, error};

use super::caller::{Caller, send};
use super::dialer::Outcome;
use super::errand::{Errand, Goal, Purpose};
use super::{News, State};
use crate::channel::{Channel, Health, Strand};
use crate::wire::{Identity, Pair, Request, Verdict};

impl State {
    pub(super) fn on_request(&mut self, visitor: Key, request: Request, now: Instant) {
        if let Request::Open { iface, pair, .. } = request
            && self.has_crossed(iface, pair)
        {
            return;
        }
        let Some(mut caller) = self.door.take(visitor) else { return };
        let (verdict, channel) = self.judge(request);
        let note = caller.handshake.answer(verdict);
        if let (Request::Rail { number, .. }, Some(channel)) = (request, &channel) {
            // Once it has the verdict, the dialer may hop there at any moment.
            let strand =
                channel.with_bundle(|bundle| bundle.add_inbound(number, caller.into_strand()));
            if let Err(error) = send(&strand.socket, &note) {
                log::debug!("{error}");
            }
            return;
        }
        if let Err(error) = send(&caller.socket, &note) {
            return log::debug!("dropped a connection from {}: {error}", caller.peer);
        }
        match (request, channel) {
            (Request::Open { iface, pair, is_resumable }, _) if verdict == Verdict::Welcome => {
                if !self.is_with_itself(iface, pair) {
                    self.dialer.call_off(Goal::Channel { iface, pair });
                }
                let channel = self.open(caller, iface, pair, is_resumable, now);
                self.post(iface, pair, News::Opened { channel, we_dialed: false });
            }
            (Request::Resume { epoch, .. }, Some(channel)) => {
                self.resume(&channel, epoch, caller.into_strand(), now)
            }
            _ => {}
        }
    }

    /// Also returns the channel that a welcome socket joins.
    fn judge(&self, request: Request) -> (Verdict, Option<Arc<Channel>>) {
        let (session, epoch) = match request {
            Request::Open { iface, .. } => {
                let is_open = self.ifaces.iter().any(|one| one.number == iface && !one.is_closing);
                return (if is_open { Verdict::Welcome } else { Verdict::Gone }, None);
            }
            Request::Resume { session, epoch } | Request::Rail { session, epoch, .. } => {
                (session, epoch)
            }
        };
        let Some(channel) = self.channels.get(session) else { return (Verdict::Gone, None) };
        let verdict = channel.with_bundle(|bundle| match (bundle.health(), request) {
            (Health::Failed(_), _) => Verdict::Gone,
            (_, Request::Resume { .. }) if bundle.epochs.is_newer(epoch) => Verdict::Welcome,
            (Health::Working, Request::Rail { .. }) if bundle.epochs.current() == epoch => {
                Verdict::Welcome
            }
            _ => Verdict::Stale,
        });
        (verdict, Some(channel).filter(|_| verdict == Verdict::Welcome))
    }

    fn is_with_itself(&self, iface: u16, pair: Pair) -> bool {
        let identity = Identity { secret: self.secret, iface };
        pair == Pair::of(identity, identity)
    }

    /// Whether our own connection to the same peer is the one to keep.
    ///
    /// Until we have made our request, the peer cannot have taken ours, and may be out of our
    /// reach. After that it will take ours, and then close the one that we leave unanswered.
    fn has_crossed(&self, iface: u16, pair: Pair) -> bool {
        let ours = self.dialer.committed(Goal::Channel { iface, pair });
        ours.is_some_and(|errand| {
            matches!(errand.purpose, Purpose::Open { has_priority: true, .. })
        })
    }

    pub(super) fn on_outcome(&mut self, errand: Errand, outcome: Outcome, now: Instant) {
        let Errand { iface, peer, purpose, .. } = errand;
        let welcome = match outcome {
            Outcome::Answered(caller, request, Verdict::Welcome) => Ok((caller, request)),
            // The peer's own connection is the newer, and is ours too by now or soon.
            Outcome::Answered(_, Request::Resume { .. } | Request::Rail { .. }, Verdict::Stale) => {
                return;
            }
            Outcome::Answered(caller, ..) => {
                Err(error!(CONNECTION_RESET, "the worker at {} has closed its end", caller.peer))
            }
            Outcome::Unreachable(error) => Err(error),
        };
        match (purpose, welcome) {
            (Purpose::Open { pair, is_resumable, .. }, Ok((caller, _))) => {
                log::debug!("connected to {}", caller.peer);
                let channel = self.open(caller, iface, pair, is_resumable, now);
                channel.peer.get_or_init(|| peer);
                self.post(iface, pair, News::Opened { channel, we_dialed: true });
            }
            (Purpose::Open { pair, .. }, Err(error)) => {
                self.post(iface, pair, News::Unreachable(error))
            }
            (
                Purpose::Resume { channel, .. } | Purpose::Rail { channel, .. },
                Ok((caller, request)),
            ) => {
                let (Some(channel), strand) = (channel.upgrade(), caller.into_strand()) else {
                    return;
                };
                match request {
                    Request::Resume { epoch, .. } => self.resume(&channel, epoch, strand, now),
                    Request::Rail { epoch, .. } => self.add_rail(&channel, epoch, strand, now),
                    Request::Open { .. } => {}
                }
            }
            (Purpose::Resume { channel, .. }, Err(error)) => {
                channel.upgrade().inspect(|channel| self.give_up(channel, &error));
            }
            (Purpose::Rail { .. }, Err(error)) => {
                log::debug!("large messages get no further rail: {error}")
            }
        }
    }

    fn open(
        &mut self,
        caller: Caller,
        iface: u16,
        pair: Pair,
        is_resumable: bool,
        now: Instant,
    ) -> Arc<Channel> {
        let channel = Channel::new(caller.handshake.session(), iface, pair, caller.into_strand());
        self.channels.add(&channel);
        self.patrol.add(&channel, now);
        if is_resumable {
            self.make_resumable(&channel, now);
        }
        channel
    }

    pub(super) fn make_resumable(&mut self, channel: &Arc<Channel>, now: Instant) -> bool {
        let is_news = channel.with_bundle(|bundle| bundle.make_resumable(&self.settings));
        if is_news {
            self.patrol.add_resumable(channel, now);
        }
        is_news
    }

    fn resume(&mut self, channel: &Arc<Channel>, epoch: u32, strand: Strand, now: Instant) {
        self.make_resumable(channel, now);
        let (peer, mut output) = (strand.peer, channel.output.lock());
        if !output.bundle.resume(epoch, strand) {
            return;
        }
        output.drain();
        drop(output);
        log::info!("a broken connection goes on with {peer}");
        // If the peer has granted a request of ours too, both sides need that connection.
        let goal = Goal::Resumption(channel.session);
        if self.dialer.committed(goal).is_none() {
            self.dialer.call_off(goal);
        }
        self.post(channel.iface, channel.pair, News::Changed);
    }

    /// Seeks a new socket for a channel, if it is broken.
    pub(super) fn mend(&mut self, channel: &Arc<Channel>, now: Instant) {
        if !self.dialer.is_pursuing(Goal::Resumption(channel.session))
            && let Some(errand) = Errand::resume(channel)
        {
            self.dialer.start(errand, now);
        }
    }

    /// Fails a channel, unless it has been mended meanwhile.
    pub(super) fn give_up(&self, channel: &Channel, why: &Error) {
        channel.with_bundle(|bundle| {
            if let Health::Broken(first) = bundle.health() {
                let cause = format!("{}, and no path is left: {}", first.cause(), why.cause());
                bundle.fail(Error::new(first.status(), cause));
            }
        });
        self.post(channel.iface, channel.pair, News::Changed);
    }

    pub(super) fn seek_rail(&mut self, channel: &Arc<Channel>, now: Instant) {
        if let Some(errand) = Errand::rail(channel, &self.dialer.router, &self.settings) {
            self.dialer.start(errand, now);
        }
    }

    fn add_rail(&mut self, channel: &Arc<Channel>, epoch: u32, strand: Strand, now: Instant) {
        let mut output = channel.output.lock();
        if output.bundle.is_working() && output.bundle.epochs.current() == epoch {
            let first = output.bundle.first().peer;
            log::info!("large messages to {first} go to {} too", strand.peer);
            output.bundle.add_outbound(strand);
            drop(output);
            self.seek_rail(channel, now);
        }
    }
}
