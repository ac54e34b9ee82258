//! Everything that a receiver shares with its senders.

use std::ops::Deref;
use std::sync::atomic;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::ring::{Label, Reservation, Ring};
use super::scaled;
use super::seats::{SeatNumber, Seats};
use super::sync::{Apart, AtomicU32, AtomicU64, fence};
use crate::presence::Presence;

/// How many senders can have a ring to themselves. The rest share one.
pub(super) const PRIVATE_RINGS: usize = scaled(16, 1);
const WAITERS: usize = scaled(30, 1);

/// All zeros is an empty inbox.
#[repr(C)]
#[cfg_attr(all(test, loom), derive(Default))]
pub(crate) struct Inbox {
    /// First, and taken from the back, so that a peer that only says hello touches few pages.
    pub(crate) seats: Seats,
    pub(crate) nameplate: Nameplate,
    /// A bit for each parked ring that has been written.
    pub(super) doorbell: Apart<AtomicU32>,
    /// While the receiver waits for a system call to wake it, the number of its nap. Else zero.
    pub(super) asleep: Apart<AtomicU32>,
    pub(super) owners: Apart<Owners>,
    pub(super) waiters: Apart<Waiters>,
    pub(super) shared: Ring,
    pub(super) private: [PrivateRing; PRIVATE_RINGS],
}

/// What a peer reads of the inbox's owner.
#[repr(C)]
#[cfg_attr(all(test, loom), derive(Default))]
pub(crate) struct Nameplate {
    /// Random, and in the address too: finding it proves that this is the right segment.
    pub(crate) token: atomic::AtomicU64,
    /// Zero until the iface has a peer, so that an unused one is not polled.
    pub(crate) attention: atomic::AtomicU32,
    pub(crate) may_sleep: atomic::AtomicU32,
    pub(crate) presence: Presence,
}

#[repr(C)]
#[cfg_attr(all(test, loom), derive(Default))]
pub(super) struct PrivateRing {
    pub(super) flags: Apart<RingFlags>,
    ring: Ring,
}

impl Deref for PrivateRing {
    type Target = Ring;

    #[inline(always)]
    fn deref(&self) -> &Ring {
        &self.ring
    }
}

impl Inbox {
    /// Whether a private ring's sender has written its last message, by choice or not.
    pub(super) fn is_abandoned(&self, index: usize) -> bool {
        self.private[index].flags.retired.load(Acquire) != 0
            || self.owners.of(index).is_some_and(|seat| self.seats.has_died(seat))
    }
}

/// Room in the shared ring. Its sender counts as writing until it is filled.
#[must_use]
pub(super) struct SharedRoom<'a> {
    reservation: Reservation<'a>,
    seats: &'a Seats,
    seat: SeatNumber,
}

impl Inbox {
    pub(super) fn reserve_shared(
        &self,
        seat: SeatNumber,
        capacity: usize,
    ) -> Option<SharedRoom<'_>> {
        // A sender that only waits for room must not seem to be writing.
        if !self.shared.has_room_shared(capacity) {
            return None;
        }
        self.seats.start_writing(seat);
        let Some(reservation) = self.shared.reserve_shared(capacity) else {
            self.seats.stop_writing(seat);
            return None;
        };
        Some(SharedRoom { reservation, seats: &self.seats, seat })
    }
}

impl SharedRoom<'_> {
    pub(super) fn fill(self, label: Label, pack: impl FnOnce(&mut [u8]) -> usize) {
        self.reservation.fill(label, pack);
        self.seats.stop_writing(self.seat);
    }
}

/// For each private ring, the seat of its sender plus one, or zero if it is free.
#[repr(C)]
#[derive(Default)]
pub(super) struct Owners([AtomicU32; PRIVATE_RINGS]);

impl Owners {
    pub(super) fn of(&self, ring: usize) -> Option<SeatNumber> {
        self.0[ring].load(Relaxed).checked_sub(1).map(SeatNumber)
    }

    pub(super) fn free_rings(&self) -> usize {
        (0..PRIVATE_RINGS).filter(|ring| self.of(*ring).is_none()).count()
    }

    pub(super) fn claim(&self, seat: SeatNumber) -> Option<usize> {
        self.0
            .iter()
            .position(|owner| owner.compare_exchange(0, seat.0 + 1, Acquire, Relaxed).is_ok())
    }

    pub(super) fn free(&self, ring: usize) {
        self.0[ring].swap(0, Release);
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
