//! One endpoint's way into an inbox: the shared ring at first, a private one once it is busy.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::inbox::{Inbox, PRIVATE_RINGS};
use super::pace::Pace;
use super::ring::{Label, Writer};
use super::scaled;
use super::sync::fence;

/// Peers that only exchange a greeting should not use up the private rings.
const MESSAGES_BEFORE_CLAIM: u32 = scaled(16, 1) as u32;

#[derive(Default)]
pub(crate) struct Sender {
    private: Cell<Option<u8>>,
    writer: Writer,
    shared_messages: Cell<u32>,
}

impl Sender {
    /// Returns false if there is no room. A send from inside `pack` is delivered after this one.
    #[inline(always)]
    pub(crate) fn send(
        &self,
        inbox: &Inbox,
        id: u8,
        capacity: usize,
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
        let Some(room) = inbox.shared.reserve_shared(capacity) else { return false };
        room.fill(Label::Message(id), pack);
        self.shared_messages.set(self.shared_messages.get().saturating_add(1));
        if self.shared_messages.get() >= MESSAGES_BEFORE_CLAIM && self.private.get().is_none() {
            self.claim_ring(inbox);
        }
        true
    }

    /// The receiver starts on the new ring when it reads our marker, so the order is kept.
    fn claim_ring(&self, inbox: &Inbox) {
        let first_free = |claimed: u32| {
            Some(claimed.trailing_ones() as usize).filter(|index| *index < PRIVATE_RINGS)
        };
        if first_free(inbox.claimed.load(Relaxed)).is_none() {
            return;
        }
        let Some(room) = inbox.shared.reserve_shared(1) else { return };
        let claim = |claimed| first_free(claimed).map(|index| claimed | 1 << index);
        let index = inbox.claimed.fetch_update(Acquire, Relaxed, claim).ok().and_then(first_free);
        room.fill(Label::Marker, |body| {
            let Some(index) = index else { return 0 };
            self.writer.take_over(&inbox.private[index]);
            self.private.set(Some(index as u8));
            body[0] = index as u8;
            1
        });
    }

    /// After a send to a receiver that may sleep: whether it is ours to wake.
    pub(crate) fn must_wake(&self, inbox: &Inbox) -> bool {
        fence(SeqCst);
        inbox.asleep.load(Relaxed) != 0 && inbox.asleep.swap(0, Relaxed) != 0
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
