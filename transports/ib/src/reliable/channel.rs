//! The state of one endpoint.

use ucs::Error;

use super::lane::Lane;
use crate::seam::{Path, ReliableQueues};
use crate::wire::Label;

pub(super) enum Phase {
    Unpaired(Box<Path>),
    Open,
    /// It has no endpoint, and stays until what it has posted has arrived.
    Orphan,
    Failed(Error),
}

/// A post of the protocol's own.
#[derive(Clone, Copy)]
pub(super) enum Control {
    Send(Label),
    /// An empty write, which the peer's adapter answers by itself.
    Probe,
}

/// The control posts that wait for room.
#[derive(Default)]
pub(super) struct Debts {
    pub asks: u32,
    pub grants: u32,
    pub probe: bool,
    pub bye: bool,
}

impl Debts {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.asks == 0 && self.grants == 0 && !self.probe && !self.bye
    }

    pub fn take(&mut self) -> Option<Control> {
        let take_one = |count: &mut u32| count.checked_sub(1).map(|less| *count = less).is_some();
        if take_one(&mut self.grants) {
            Some(Control::Send(Label::Grant))
        } else if take_one(&mut self.asks) {
            Some(Control::Send(Label::Ask))
        } else if std::mem::take(&mut self.probe) {
            Some(Control::Probe)
        } else {
            std::mem::take(&mut self.bye).then_some(Control::Send(Label::Bye))
        }
    }
}

/// Keeps an endpoint from filling its peer's receive queue. Each half window of messages ends
/// with an ask, which the peer grants when it gets that far.
pub(super) struct Credits {
    left: u32,
    step: u32,
    until_ask: u32,
}

impl Credits {
    pub fn new(window: u32) -> Self {
        let step = window.div_ceil(2);
        Self { left: window, step, until_ask: step }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.left == 0
    }

    /// How many can be spent with no ask falling due.
    #[inline]
    pub fn quietly(&self) -> u32 {
        self.left.min(self.until_ask - 1)
    }

    /// Returns whether an ask is due.
    #[inline]
    pub fn spend(&mut self, messages: u32) -> bool {
        self.left -= messages;
        self.until_ask -= messages;
        let is_due = self.until_ask == 0;
        if is_due {
            self.until_ask = self.step;
        }
        is_due
    }

    pub fn grant(&mut self) {
        self.left = self.left.saturating_add(self.step);
    }
}

pub(super) struct Channel<Q: ReliableQueues> {
    pub lane: Option<Box<Lane<Q::Sender>>>,
    pub route: Q::Route,
    pub phase: Phase,
    /// For an orphan that only carries a grant: what the peer calls the channel that asked.
    pub cookie: u64,
    pub credits: Credits,
    pub debts: Debts,
    /// Those that answered `Queued`, and have not been reported.
    pub flushes: u32,
    /// The user's next post waits for earlier reads and atomics.
    pub is_fenced: bool,
    /// The user is filling a buffer, and the room for its post is promised.
    pub is_packing: bool,
    pub is_in_debtors: bool,
    pub is_in_line: bool,
    pub has_peer_left: bool,
}

impl<Q: ReliableQueues> Channel<Q> {
    pub fn new(route: Q::Route, phase: Phase, cookie: u64, window: u32) -> Self {
        Self {
            lane: None,
            route,
            phase,
            cookie,
            credits: Credits::new(window),
            debts: Debts::default(),
            flushes: 0,
            is_fenced: false,
            is_packing: false,
            is_in_debtors: false,
            is_in_line: false,
            has_peer_left: false,
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// Brings the counts up to date, as all but the shortest way of sending must first do.
    #[inline]
    pub fn close_gate(&mut self) -> Option<&mut Lane<Q::Sender>> {
        let lane = self.lane.as_deref_mut()?;
        self.credits.spend(lane.close_gate());
        Some(lane)
    }

    pub fn is_idle(&mut self) -> bool {
        self.close_gate().is_none_or(|lane| lane.is_idle())
            && self.debts.is_empty()
            && !self.is_packing
    }
}
