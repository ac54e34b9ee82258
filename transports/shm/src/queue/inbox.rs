//! Everything that a receiver shares with its senders.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::ring::Ring;
use super::scaled;
use super::sync::{Apart, AtomicU32, AtomicU64, fence};

/// How many senders can have a ring to themselves. The rest share one.
pub(super) const PRIVATE_RINGS: usize = scaled(16, 1);
const WAITERS: usize = scaled(30, 1);

/// All zeros is an empty inbox.
#[repr(C)]
#[cfg_attr(all(test, loom), derive(Default))]
pub(crate) struct Inbox {
    /// A bit for each parked ring that has been written.
    pub(super) doorbell: Apart<AtomicU32>,
    /// Non-zero while the receiver waits for a system call to wake it.
    pub(super) asleep: Apart<AtomicU32>,
    /// A bit for each private ring that has an owner.
    pub(super) claimed: Apart<AtomicU32>,
    pub(super) waiters: Apart<Waiters>,
    pub(super) flags: [Apart<RingFlags>; PRIVATE_RINGS],
    pub(super) shared: Ring,
    pub(super) private: [Ring; PRIVATE_RINGS],
}

impl Inbox {
    /// With no barrier this can miss a ring being parked, which the receiver's sweep makes good.
    #[inline(always)]
    pub(super) fn ring_if_parked(&self, index: usize) {
        if self.flags[index].parked.load(Relaxed) != 0 {
            self.doorbell.fetch_or(1 << index, Release);
        }
    }
}

#[repr(C)]
#[derive(Default)]
pub(super) struct RingFlags {
    /// The receiver no longer polls the ring on each turn, and asks for the doorbell.
    pub(super) parked: AtomicU32,
    /// The sender has written its last message.
    pub(super) retired: AtomicU32,
}

/// The bells of senders that sleep until there is room.
#[repr(C)]
#[derive(Default)]
pub(super) struct Waiters {
    any: AtomicU32,
    bells: [AtomicU64; WAITERS],
}

impl Waiters {
    /// False if the list is full. Otherwise the caller must look for room once more.
    pub(super) fn join(&self, bell: u64) -> bool {
        let joined = self.bells.iter().any(|place| {
            place
                .compare_exchange(0, bell, SeqCst, SeqCst)
                .map_or_else(|held| held == bell, |_| true)
        });
        self.any.swap(1, SeqCst);
        fence(SeqCst);
        joined
    }

    /// To be called after making room.
    pub(super) fn wake_all(&self, ring_bell: &impl Fn(u64)) {
        fence(SeqCst);
        if self.any.load(Relaxed) != 0 && self.any.swap(0, SeqCst) != 0 {
            let bells = self.bells.iter().map(|place| place.swap(0, SeqCst));
            bells.filter(|bell| *bell != 0).for_each(ring_bell);
        }
    }
}
