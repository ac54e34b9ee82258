//! One connection as the iface's user sees it, from before it is dialed until it is closed.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use ucs::{Key, Lent, Slab};

use crate::channel::{Channel, Strand};
use crate::input::Input;
use crate::pace::Burst;
use crate::wire::{Address, Pair};

pub(crate) enum Stage {
    /// Nothing has been sent, so nothing has been dialed.
    Unused,
    Dialing,
    Open(Arc<Channel>),
    Closed,
}

/// An endpoint on a link.
pub(crate) struct Member {
    pub cookie: u64,
    pub queued_flushes: usize,
}

/// A flush that is complete when the kernel has taken the stream up to `position`.
pub(crate) struct Flush {
    pub position: u64,
    pub member: Key,
}

/// The sending side. No user code runs while this is lent.
#[derive(Default)]
pub(crate) struct Ledger {
    pub members: Slab<Member>,
    pub flushes: VecDeque<Flush>,
    /// The bytes of all frames so far.
    pub accepted: u64,
    /// How many of them needed no more of this process when we last looked.
    pub written: u64,
    /// The member whose payload is on loan, if one is.
    pub lender: Option<Key>,
    pub burst: Burst,
    /// Output waits for room in a socket, or for a new socket.
    pub is_blocked: bool,
    pub watched: Watched,
    /// The hub will visit the link in the next turn.
    pub is_listed: bool,
    /// A send was refused, and its sender has not been told of room since.
    pub has_refused: bool,
    pub said_bye: bool,
    pub heard_bye: bool,
    pub said_end: bool,
    /// The position that the peer is to be told of, as soon as no loan is in the way.
    pub receipt: Option<u64>,
}

/// The sockets of a link that are in the hub's event set. Any other would be ready in vain.
#[derive(Clone, Default)]
pub(crate) struct Watched {
    pub reading: Option<Arc<Strand>>,
    pub writing: Option<Arc<Strand>>,
}

impl Ledger {
    #[inline]
    pub(crate) fn has_complete_flush(&self) -> bool {
        self.flushes.front().is_some_and(|flush| flush.position <= self.written)
    }

    /// Takes the next complete flush, and returns its endpoint's cookie.
    #[inline]
    pub(crate) fn next_flushed(&mut self) -> Option<u64> {
        while self.has_complete_flush() {
            if let Some(member) = self.members.get_mut(self.flushes.pop_front()?.member) {
                member.queued_flushes -= 1;
                return Some(member.cookie);
            }
        }
        None
    }

    /// Whether neither side will ever send again, so that closing loses nothing.
    pub(crate) fn is_spent(&self) -> bool {
        self.heard_bye && self.members.is_empty() && self.written == self.accepted
    }
}

pub(crate) struct Link {
    pub key: Key,
    pub pair: Pair,
    /// Known once there has been an endpoint.
    pub peer: OnceCell<Arc<Address>>,
    /// An endpoint on either side has asked for failover.
    pub is_resumable: Cell<bool>,
    /// Changed from `Open` only by progress between its handlers, which may borrow it.
    pub stage: RefCell<Stage>,
    pub ledger: Lent<Ledger>,
    /// Used only by progress.
    pub input: RefCell<Input>,
    /// A message is being packed. One sent from inside that must not overtake it.
    pub is_packing: Cell<bool>,
}

impl Link {
    pub(crate) fn new(key: Key, pair: Pair, stage: Stage) -> Self {
        Self {
            key,
            pair,
            peer: OnceCell::new(),
            is_resumable: Cell::new(false),
            stage: RefCell::new(stage),
            ledger: Lent::default(),
            input: RefCell::default(),
            is_packing: Cell::new(false),
        }
    }

    /// Runs `work` if the link is open.
    #[inline]
    pub(crate) fn if_open<R>(&self, work: impl FnOnce(&Arc<Channel>) -> R) -> Option<R> {
        match &*self.stage.borrow() {
            Stage::Open(channel) => Some(work(channel)),
            _ => None,
        }
    }

    pub(crate) fn is_unused(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Unused)
    }

    pub(crate) fn channel(&self) -> Option<Arc<Channel>> {
        self.if_open(Arc::clone)
    }

    pub(crate) fn lacks_socket(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Unused | Stage::Dialing)
    }

    pub(crate) fn takes_members(&self) -> bool {
        self.ledger.with(|ledger| !ledger.said_bye && !ledger.heard_bye)
    }
}
