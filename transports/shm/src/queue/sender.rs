//! One endpoint's way into an inbox: the shared ring at first, a private one once it is busy.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::inbox::{Inbox, PRIVATE_RINGS};
use super::pace::Pace;
use super::ring::{Label, Writer};
use super::scaled;
use super::seats::SeatNumber;
use super::sync::fence;

/// Peers that only exchange a greeting should not use up the private rings.
const MESSAGES_BEFORE_CLAIM: u32 = scaled(16, 1) as u32;

pub(crate) struct Sender {
    private: Cell<Option<u8>>,
    writer: Writer,
    shared_messages: Cell<u32>,
    seat: SeatNumber,
}

impl Sender {
    /// The seat must stay taken until the sender has retired.
    pub(crate) fn new(seat: SeatNumber) -> Self {
        let (private, writer, shared_messages) = Default::default();
        Self { private, writer, shared_messages, seat }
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
        let Some(index) = self.private.get() else {
            return self.send_shared(inbox, id, capacity, pack);
        };
        let index = usize::from(index) % PRIVATE_RINGS;
        let Some(room) = self.writer.reserve_alone(&inbox.private[index], capacity) else {
            return false;
        };
        room.fill(Label::Message(id), pack);
        pace.sent(self.writer.next_slot(&inbox.private[index]));
        self.writer.write_ahead_bulk(&inbox.private[index], capacity);
        inbox.ring_if_parked(index);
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
        let Some(index) = self.private.get() else { return false };
        let index = usize::from(index) % PRIVATE_RINGS;
        let length = size_of::<u64>() + payload.len();
        let Some(room) = self.writer.reserve_slot(&inbox.private[index], length) else {
            return false;
        };
        room.fill(
            Label::Message(id),
            #[inline(always)]
            |room| uct::transport::pack_short(room, header, payload),
        );
        // For a lone message it would only take a line that the reader is about to poll.
        let earlier = pace.sent(self.writer.next_slot(&inbox.private[index]));
        if earlier > 0 {
            self.writer.write_ahead(&inbox.private[index], earlier == 1);
        }
        inbox.ring_if_parked(index);
        true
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
        self.shared_messages.set(self.shared_messages.get().saturating_add(1));
        if self.shared_messages.get() >= MESSAGES_BEFORE_CLAIM && self.private.get().is_none() {
            self.claim_ring(inbox);
        }
        true
    }

    /// The receiver starts on the new ring when it reads our marker, so the order is kept.
    fn claim_ring(&self, inbox: &Inbox) {
        if !inbox.owners.has_free_ring() {
            return;
        }
        let Some(room) = inbox.reserve_shared(self.seat, 1) else { return };
        let index = inbox.owners.claim(self.seat);
        room.fill(Label::Marker, |body| {
            let Some(index) = index else { return 0 };
            self.writer.take_over(&inbox.private[index]);
            self.private.set(Some(index as u8));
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
            && !match self.private.get() {
                Some(index) => {
                    self.writer.has_room_alone(&inbox.private[usize::from(index)], capacity)
                }
                None => inbox.shared.has_room_shared(capacity),
            }
    }

    /// Gives up the private ring. What is in it still arrives.
    pub(crate) fn retire(&self, inbox: &Inbox) {
        if let Some(index) = self.private.take() {
            inbox.flags[usize::from(index)].retired.store(1, Release);
        }
    }
}
