//! One endpoint's way into an inbox: the shared ring at first, a private one once it is busy.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::inbox::{Inbox, PRIVATE_RINGS, PrivateRing};
use super::pace::Pace;
use super::ring::{Label, Writer};
use super::scaled;
use super::seats::SeatNumber;
use super::sync::fence;

/// Peers that only exchange a greeting should not use up the private rings.
const MESSAGES_BEFORE_CLAIM: u32 = scaled(16, 1) as u32;
const NO_RING: u8 = u8::MAX;

/// A ring cannot be taken back from a sender that has gone quiet. So once over half are gone, each
/// further one takes twice as many messages, and the last go to the busiest peers.
fn messages_before_claim(free_rings: usize) -> Option<u32> {
    (free_rings > 0)
        .then(|| MESSAGES_BEFORE_CLAIM << (PRIVATE_RINGS / 2).saturating_sub(free_rings))
}

pub(crate) struct Sender {
    /// The number of its private ring, or [`NO_RING`].
    private: Cell<u8>,
    writer: Writer,
    shared_messages: Cell<u32>,
    seat: SeatNumber,
}

impl Sender {
    /// The seat must stay taken until the sender has retired.
    pub(crate) fn new(seat: SeatNumber) -> Self {
        let (writer, shared_messages) = Default::default();
        Self { private: Cell::new(NO_RING), writer, shared_messages, seat }
    }

    /// Returns false if there is no room. A send from inside `pack` is delivered after this one.
    #[inline(always)]
    pub(crate) fn send(
        &self,
        inbox: &Inbox,
        id: u8,
        capacity: usize,
        pace: &Pace,
        pack: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        let Some(ring) = self.private_ring(inbox) else {
            return self.send_shared(inbox, id, capacity, pack);
        };
        let Some(room) = self.writer.reserve_alone(ring, capacity) else { return false };
        room.fill(Label::Message(id), pack);
        match pace.sent(self.writer.next_slot(ring)) {
            0 => self.writer.write_ahead_bulk(ring, capacity),
            earlier => self.writer.write_ahead(ring, capacity, earlier),
        }
        self.ring_if_parked(inbox, ring);
        true
    }

    /// The commonest send, with nothing that needs a call. False leaves it to [`Self::send`].
    #[inline(always)]
    pub(crate) fn send_small(
        &self,
        inbox: &Inbox,
        id: u8,
        header: u64,
        payload: &[u8],
        pace: &Pace,
    ) -> bool {
        let Some(ring) = self.private_ring(inbox) else { return false };
        let length = size_of::<u64>() + payload.len();
        let Some(room) = self.writer.reserve_slot(ring, length) else {
            return false;
        };
        room.fill(
            Label::Message(id),
            #[inline(always)]
            |room| uct::transport::pack_short(room, header, payload),
        );
        self.writer.write_ahead(ring, length, pace.sent(self.writer.next_slot(ring)));
        self.ring_if_parked(inbox, ring);
        true
    }

    #[inline(always)]
    fn private_ring<'a>(&self, inbox: &'a Inbox) -> Option<&'a PrivateRing> {
        inbox.private.get(usize::from(self.private.get()))
    }

    /// With no barrier this can miss a ring being parked, which the receiver's sweep makes good.
    #[inline(always)]
    fn ring_if_parked(&self, inbox: &Inbox, ring: &PrivateRing) {
        if ring.flags.parked.load(Relaxed) != 0 {
            inbox.doorbell.fetch_or(1 << self.private.get(), Release);
        }
    }

    #[inline(never)]
    fn send_shared(
        &self,
        inbox: &Inbox,
        id: u8,
        capacity: usize,
        pack: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        let Some(room) = inbox.reserve_shared(self.seat, capacity) else { return false };
        room.fill(Label::Message(id), pack);
        self.shared_messages.set(self.shared_messages.get().wrapping_add(1));
        if self.shared_messages.get().is_multiple_of(MESSAGES_BEFORE_CLAIM)
            && self.private.get() == NO_RING
        {
            self.claim_ring(inbox);
        }
        true
    }

    /// The receiver starts on the new ring when it reads our marker, so the order is kept.
    fn claim_ring(&self, inbox: &Inbox) {
        if messages_before_claim(inbox.owners.free_rings())
            .is_none_or(|needed| self.shared_messages.get() < needed)
        {
            return;
        }
        let Some(room) = inbox.reserve_shared(self.seat, 1) else { return };
        let index = inbox.owners.claim(self.seat);
        room.fill(Label::Marker, |body| {
            let Some(index) = index else { return 0 };
            self.writer.take_over(&inbox.private[index]);
            self.private.set(index as u8);
            body[0] = index as u8;
            1
        });
    }

    /// After a send to a receiver that may sleep: calls `ring` if it does.
    pub(crate) fn wake(&self, inbox: &Inbox, ring: impl FnOnce()) {
        fence(SeqCst);
        if let nap @ 1.. = inbox.asleep.load(Relaxed) {
            // In this order: if we died between the two, the next sender would still ring.
            ring();
            _ = inbox.asleep.compare_exchange(nap, 0, Relaxed, Relaxed);
        }
    }

    /// Asks for `bell` to be rung when room is made. False if the caller must not sleep on that.
    pub(crate) fn wait_for_room(&self, inbox: &Inbox, capacity: usize, bell: u64) -> bool {
        inbox.waiters.join(bell)
            && !match self.private_ring(inbox) {
                Some(ring) => self.writer.has_room_alone(ring, capacity),
                None => inbox.shared.has_room_shared(capacity),
            }
    }

    /// Gives up the private ring. What is in it still arrives.
    pub(crate) fn retire(&self, inbox: &Inbox) {
        if let Some(ring) = self.private_ring(inbox) {
            self.private.set(NO_RING);
            ring.flags.retired.store(1, Release);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_last_rings_are_kept_for_busy_senders() {
        let needed = [16, 8, 7, 1, 0].map(messages_before_claim);
        assert_eq!(needed, [Some(16), Some(16), Some(32), Some(2048), None]);
    }
}
