//! Clearing up after senders that have died: their unfinished messages, their rings and their seats.
//!
//! Only the kernel's word counts as death, never the time that has passed.
#![allow(unsafe_code)]

use std::cell::Cell;

use super::inbox::{Inbox, PRIVATE_RINGS};
use super::ring::Reader;
use super::seats::SeatNumber;

#[derive(Default)]
pub(super) struct Recovery {
    last_seat: Cell<u32>,
}

impl Recovery {
    /// Looks at one seat in each call, so that it costs the same with any number of senders.
    /// `joined` has a bit for each private ring that the receiver reads.
    pub(super) fn step(&self, inbox: &Inbox, shared: &Reader, joined: u32) {
        unblock(inbox, shared);
        let seat = SeatNumber((self.last_seat.get() + 1) % inbox.seats.used().max(1));
        self.last_seat.set(seat.0);
        if inbox.seats.has_died(seat) {
            release(inbox, shared, joined, seat);
        }
    }
}

/// Senders stop writing when a blocked ring has filled, so a moment comes at which none is.
fn unblock(inbox: &Inbox, shared: &Reader) {
    let backlog = shared.backlog(&inbox.shared);
    if backlog.slots() > 0 && !shared.has_message(&inbox.shared) && !inbox.seats.has_living_writer()
    {
        // SAFETY: since the backlog was taken, each seat has been seen dead or not writing.
        unsafe { backlog.fill_gaps() };
    }
}

/// The receiver frees a ring that it has joined once that is empty, and the seat waits for it.
fn release(inbox: &Inbox, shared: &Reader, joined: u32, dead: SeatNumber) {
    let mut holds_a_ring = false;
    for ring in (0..PRIVATE_RINGS).filter(|ring| inbox.owners.of(*ring) == Some(dead)) {
        if joined & 1 << ring == 0 && shared.backlog(&inbox.shared).slots() == 0 {
            // No marker is on its way, and a sender uses its ring only after writing one.
            inbox.owners.free(ring);
        } else {
            holds_a_ring = true;
        }
    }
    if !holds_a_ring {
        inbox.seats.clear(dead);
    }
}
