//! Put, get and atomics, with fence and flush.
//!
//! An access is a load or a store where the memory is mapped, one call where the endpoint has a
//! copy lane and the size is worth it, a transfer where it has a rail, and otherwise a message that
//! the target's worker carries out. The first two are over when they return. A rail orders its own
//! accesses, and the message lane orders emulated ones, but for gets, whose memory is read a little
//! later. So after a fence, an access follows the earlier ones down their one rail, or else goes
//! down the message lane once the rails are done.
//!
//! The owner of the memory says whether its atomics are all the CPU's or all one device's, so those
//! that come different ways are atomic with each other.

mod direct;
mod flush;
mod origin;
mod target;

use std::cell::Cell;
use std::collections::VecDeque;

pub(crate) use direct::{Accessed, LateAtomic};
pub(crate) use flush::Barrier;
pub(crate) use origin::{Ask, Put};
pub(crate) use target::GetReply;
use ucs::{Lent, Status};

use crate::request::Share;

/// What an endpoint's accesses still wait for.
#[derive(Default)]
pub(crate) struct RmaState {
    /// Puts and posted atomics so far, and how many of them the target has confirmed.
    writes: Cell<u64>,
    confirmed: Cell<u64>,
    /// Gets and fetching atomics with no answer yet: those still queued, and those sent.
    reads_queued: Cell<u32>,
    reads_sent: Cell<u32>,
    direct: direct::Direct,
    /// The worker's fence count at the oldest outstanding access, and at the newest emulated one.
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
        self.awaits_target() || self.direct.is_outstanding()
    }

    /// Whether emulated accesses are outstanding.
    #[inline]
    fn awaits_target(&self) -> bool {
        self.writes.get() != self.confirmed.get()
            || self.reads_queued.get() | self.reads_sent.get() != 0
    }

    pub(crate) fn is_flushing(&self) -> bool {
        self.probes.with(|probes| probes.iter().any(|(_, flush)| flush.is_some()))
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
        self.direct.discard();
    }
}
