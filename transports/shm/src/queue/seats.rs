//! Who sends to an inbox. Each sending process has a seat, which shows the receiver whether it is
//! alive, and whether it is in the middle of a write to the shared ring.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::scaled;
use super::sync::AtomicU32;
use crate::presence::Presence;

/// How many processes can send to one inbox at a time.
pub(crate) const SEATS: usize = scaled(1024, 3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SeatNumber(pub(super) u32);

#[repr(C, align(64))]
#[cfg_attr(all(test, loom), derive(Default))]
struct Seat {
    taken: AtomicU32,
    /// How many of its sends may hold an unfilled slot.
    writing: AtomicU32,
    presence: Presence,
}

#[repr(C)]
#[cfg_attr(all(test, loom), derive(Default))]
pub(crate) struct Seats {
    /// The highest number first.
    seats: [Seat; SEATS],
    /// None from this number on has ever been taken.
    used: AtomicU32,
}

impl Seats {
    /// The caller goes on to announce its [`Self::presence`].
    pub(crate) fn take(&self) -> Option<SeatNumber> {
        let take = |seat: &Seat| {
            seat.taken.load(Relaxed) == 0
                && seat.taken.compare_exchange(0, 1, Acquire, Relaxed).is_ok()
        };
        let number = self.seats.iter().rev().position(take)? as u32;
        self.used.fetch_max(number + 1, Relaxed);
        Some(SeatNumber(number))
    }

    /// For a sender that has withdrawn its presence.
    pub(crate) fn leave(&self, seat: SeatNumber) {
        self.at(seat).taken.swap(0, Release);
    }

    pub(crate) fn presence(&self, seat: SeatNumber) -> &Presence {
        &self.at(seat).presence
    }

    /// Published by the reservation that follows.
    pub(super) fn start_writing(&self, seat: SeatNumber) {
        self.at(seat).writing.fetch_add(1, Relaxed);
    }

    pub(super) fn stop_writing(&self, seat: SeatNumber) {
        self.at(seat).writing.fetch_sub(1, Release);
    }

    pub(super) fn has_died(&self, seat: SeatNumber) -> bool {
        self.presence(seat).has_died()
    }

    /// False proves that each reservation seen before has been filled, or never will be.
    pub(super) fn has_living_writer(&self) -> bool {
        let is_writing = |seat: &Seat| seat.writing.load(Acquire) != 0 && !seat.presence.has_died();
        self.seats.iter().rev().take(self.used() as usize).any(is_writing)
    }

    pub(super) fn used(&self) -> u32 {
        self.used.load(Relaxed)
    }

    /// For the receiver, once it has nothing more to learn from a dead sender's seat.
    pub(super) fn clear(&self, seat: SeatNumber) {
        self.at(seat).writing.swap(0, Relaxed);
        self.presence(seat).forget_death();
        self.leave(seat);
    }

    fn at(&self, seat: SeatNumber) -> &Seat {
        &self.seats[SEATS - 1 - seat.0 as usize % SEATS]
    }
}
