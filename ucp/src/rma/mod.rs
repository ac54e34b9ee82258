//! Put, get and atomics, with fence and flush.
//!
//! An access is a load or a store where the memory is mapped, one call where the endpoint has a
//! copy lane and the size is worth it, and otherwise a message that the target's worker carries
//! out. The first two are over when they return. So only emulated accesses need ordering, and
//! the message lane orders those, but for gets, whose memory is read a little later.
//! All atomics are the CPU's, so those that come different ways are atomic with each other.

mod flush;
mod origin;
mod target;

use std::cell::Cell;
use std::collections::VecDeque;

pub(crate) use flush::Barrier;
pub(crate) use origin::{Ask, Put};
pub(crate) use target::GetReply;
use ucs::{Lent, Status};

use crate::request::Share;

/// What an endpoint's emulated accesses still wait for.
#[derive(Default)]
pub(crate) struct RmaState {
    /// Puts and posted atomics so far, and how many of them the target has confirmed.
    writes: Cell<u64>,
    confirmed: Cell<u64>,
    /// Gets and fetching atomics with no answer yet: those still queued, and those sent.
    reads_queued: Cell<u32>,
    reads_sent: Cell<u32>,
    /// The worker's fence count at the oldest outstanding access, and at the newest.
    first_epoch: Cell<u64>,
    last_epoch: Cell<u64>,
    /// Flushes sent to the target, each with the count of writes that it confirms.
    probes: Lent<VecDeque<(u64, Option<Share>)>>,
    /// As the target: the first error in the peer's writes since its last flush.
    refusal: Cell<Option<Status>>,
    /// The endpoint is in the worker's `unsettled`.
    listed: Cell<bool>,
}

impl RmaState {
    #[inline]
    pub(crate) fn is_outstanding(&self) -> bool {
        self.writes.get() != self.confirmed.get()
            || self.reads_queued.get() | self.reads_sent.get() != 0
    }

    pub(crate) fn read_answered(&self) {
        self.reads_sent.update(|reads| reads - 1);
    }

    /// After the queued accesses have been aborted. Returns whether a flush was waiting.
    pub(crate) fn abort(&self, status: Status) -> bool {
        self.reads_queued.set(0);
        self.confirmed.set(self.writes.get());
        // The places stay, since the answers may still come.
        let flushes = self
            .probes
            .with(|probes| Vec::from_iter(probes.iter_mut().filter_map(|probe| probe.1.take())));
        let any = !flushes.is_empty();
        flushes.into_iter().for_each(|flush| flush.end(status));
        any
    }

    pub(crate) fn discard(&self) {
        drop(self.probes.with(std::mem::take));
    }
}
