//! Flush and fence.
//!
//! A flush waits until the endpoint's earlier sends have left and its accesses are complete at
//! the target. It asks the peer only if emulated writes are unconfirmed.

use std::sync::atomic::{Ordering, fence};

use ucs::{Key, Result, Status};
use uct::Sent;

use crate::inspect::report::Waiting;
use crate::protocol::{Protocol, Work};
use crate::request::Share;
use crate::wire::{self, Frame};
use crate::{Endpoint, Immediacy, Options, Outcome, Started, Worker};

/// Holds the ordered queue until the reads and transfers before it are over; then has the target
/// confirm the emulated writes; then flushes, if it is a flush.
pub(crate) struct Barrier {
    flush: Option<Share>,
    /// How many emulated writes came before it.
    writes: u64,
    /// The last transfer before it, once its turn has come.
    transfers: Option<u64>,
}

impl Barrier {
    pub(crate) fn is_flush(&self) -> bool {
        self.flush.is_some()
    }

    pub(super) fn confirming(writes: u64) -> Self {
        Self { flush: None, writes, transfers: None }
    }
}

impl Protocol for Barrier {
    fn describe(&self) -> Option<Waiting> {
        self.flush.as_ref().map(|_| Waiting::new("flush", "the operations before it"))
    }

    fn advance(mut self, endpoint: &Endpoint) -> Option<Work> {
        let rma = &endpoint.rma;
        let transfers = *self.transfers.get_or_insert_with(|| endpoint.flush_rails());
        if rma.reads_sent.get() > 0 || !endpoint.has_finished(transfers) {
            return Some(self.into());
        }
        if self.writes <= rma.confirmed.get() {
            self.flush.into_iter().for_each(|flush| endpoint.end_when_left(flush));
            return None;
        }
        // An answer is on its way, and after a goodbye nobody would give another.
        if rma.probes.with(|probes| probes.back().is_some_and(|(asked, _)| *asked >= self.writes)) {
            return Some(self.into());
        }
        let probe = wire::Flush { from: endpoint.name(), asker: endpoint.key().to_bits() };
        if endpoint.transmit_frame(&Frame::new(probe)) == Sent::Full {
            return Some(self.into());
        }
        rma.probes.with(|probes| probes.push_back((self.writes, self.flush)));
        endpoint.worker().probing.with(|probing| probing.insert(endpoint.key(), endpoint.share()));
        None
    }

    fn abort(self, status: Status) {
        self.flush.into_iter().for_each(|flush| flush.end(status));
    }
}

impl Endpoint {
    pub fn flush(&self, options: &Options) -> Result<Started> {
        let status =
            if self.expects_failure() { self.failure().unwrap_or(Status::OK) } else { self.loss() };
        self.flush_or_report(options, status)
    }

    /// Ends with `status` at once if there is nothing to wait for.
    pub(crate) fn flush_or_report(&self, options: &Options, status: Status) -> Result<Started> {
        fence(Ordering::SeqCst);
        if self.is_settled() {
            return self.worker().finished(options, Outcome::of(status));
        }
        if options.immediacy == Immediacy::Required {
            return Ok(Started::NOT_NOW);
        }
        self.worker().start(options, |request| self.join(Share::new(request)))
    }

    fn is_settled(&self) -> bool {
        self.failure().is_some() || self.has_sent_everything() && !self.rma.is_outstanding()
    }

    fn join(&self, flush: Share) {
        self.submit(Barrier { flush: Some(flush), ..Barrier::confirming(self.rma.writes.get()) });
    }

    /// Puts the endpoint among those that a flush of the worker looks at.
    #[inline]
    pub(crate) fn mark_unsettled(&self) {
        if !self.rma.listed.replace(true) {
            self.worker().unsettled.with(|unsettled| unsettled.insert(self.key(), ()));
        }
    }
}

impl Worker {
    /// Accesses started after this take effect after those started before, at each peer.
    pub fn fence(&self) {
        fence(Ordering::SeqCst);
        self.epoch.update(|epoch| epoch + 1);
    }

    /// Flushes every endpoint, at no cost for those with nothing outstanding.
    pub fn flush(&self, options: &Options) -> Result<Started> {
        fence(Ordering::SeqCst);
        let (mut waiting, mut status) = (self.flushing.take(), Status::OK);
        self.unsettled.with(|unsettled| {
            unsettled.retain(|key, ()| {
                let Some(endpoint) = self.endpoint_at(*key) else { return false };
                let waits = !endpoint.is_settled() && !endpoint.is_only_saying_goodbye();
                endpoint.rma.listed.set(waits);
                if waits {
                    waiting.push(endpoint);
                } else if endpoint.is_held() && endpoint.loss().is_error() {
                    status = endpoint.loss();
                }
                waits
            });
        });
        let started = match options.immediacy {
            _ if waiting.is_empty() => self.finished(options, Outcome::of(status)),
            Immediacy::Required => Ok(Started::NOT_NOW),
            _ => self.start(options, |request| {
                let flush = Share::new(request);
                waiting.iter().for_each(|endpoint| endpoint.join(flush.another()));
                flush.end(status);
            }),
        };
        waiting.clear();
        self.flushing.set(waiting);
        started
    }

    pub(crate) fn forget_unsettled(&self, key: Key) {
        self.unsettled.with(|unsettled| unsettled.remove(&key));
    }

    pub(crate) fn on_flushed(&self, wire::Flushed { asker, status }: wire::Flushed) {
        let Some(endpoint) = self.endpoint_at(Key::from_bits(asker)) else { return };
        let (probe, is_last) =
            endpoint.rma.probes.with(|probes| (probes.pop_front(), probes.is_empty()));
        if is_last {
            drop(self.probing.with(|probing| probing.remove(&endpoint.key())));
        }
        let Some((writes, flush)) = probe else { return };
        endpoint.rma.confirmed.update(|confirmed| confirmed.max(writes));
        flush.into_iter().for_each(|flush| flush.end(status.into()));
    }
}
