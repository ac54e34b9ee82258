//! The owner's side of an inbox.
//!
//! Each turn polls the shared ring and the private rings that are busy. A ring that stays quiet is
//! parked, and its sender then rings the doorbell. To spare every send a memory barrier that
//! handshake is allowed to race: a ring is polled for one more period after it is flagged, and a
//! periodic sweep looks at all of them. The sweep also clears up after senders that have died.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::inbox::{Inbox, PRIVATE_RINGS};
use super::pace::Pace;
use super::recovery::Recovery;
use super::ring::{Label, ONE_LINE, Reader, Ring};
use super::scaled;
use super::sync::fence;

const TURNS_PER_SWEEP: u32 = scaled(1024, 1) as u32;
/// Polling this few rings costs less than a doorbell.
const NEVER_PARKED: u32 = scaled(2, 0) as u32;
/// The most messages taken from one ring in a turn, so that no sender starves another.
const BURST: u32 = scaled(16, 2) as u32;
/// How many slots ahead it asks for them. Further on, it would take them from their writer.
const READ_AHEAD: u32 = 4;

#[derive(Default)]
pub(crate) struct Receiver {
    turns: Cell<u32>,
    /// The last turn that found a message in a private ring.
    busy_turn: Cell<u32>,
    /// Of the last message that came alone.
    last_length: Cell<usize>,
    /// Private rings polled on each turn, one bit each.
    polled: Cell<u32>,
    /// Private rings whose marker has been read.
    joined: Cell<u32>,
    shared: Reader,
    private: [Reader; PRIVATE_RINGS],
    positions_at_sweep: [Cell<u32>; PRIVATE_RINGS],
    naps: Cell<u32>,
    recovery: Recovery,
}

/// How a receiver may sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rest {
    /// Not at all: there is a message.
    Refused,
    /// For a while. Messages wait behind one that is being written, and nobody rings if its
    /// sender dies.
    Brief,
    UntilRung,
}

/// What a turn works on, and where its results go. It is passed in registers.
pub(crate) trait Turn: Copy {
    fn inbox(&self) -> &Inbox;
    fn pace(&self) -> &Pace;
    fn deliver(&self, id: u8, payload: &[u8]);
    /// Wakes a sender that waits for room.
    fn ring(&self, bell: u64);
}

#[inline(always)]
fn pay_what_is_owed(turn: impl Turn, reader: &Reader, ring: &Ring) {
    #[inline(never)]
    fn return_space(turn: impl Turn, reader: &Reader, ring: &Ring) {
        reader.return_space(ring);
        turn.inbox().waiters.wake_all(&|bell| turn.ring(bell));
    }
    if reader.owes_a_batch() {
        return_space(turn, reader, ring);
    }
}

impl Receiver {
    /// Takes a turn, and returns how many slots it emptied. Not to be called from `deliver`.
    #[inline(always)]
    pub(crate) fn poll(&self, turn: impl Turn) -> u32 {
        let (inbox, pace) = (turn.inbox(), turn.pace());
        pace.polled();
        // An idle turn calls nothing, and so saves no registers.
        self.turns.set(self.turns.get() + 1);
        let mut rest = self.polled.get();
        while rest != 0 {
            let index = rest.trailing_zeros() as usize % PRIVATE_RINGS;
            if self.private[index].has_message(&inbox.private[index]) {
                break;
            }
            rest &= rest - 1;
        }
        if rest == 0 && !self.has_rarer_work(inbox) {
            return 0;
        }
        // After an idle turn, a message is most likely alone, and its answer is waited for. A look
        // at the next slot would only put a cache miss before that.
        if rest != 0
            && self.busy_turn.replace(self.turns.get()).wrapping_add(1) != self.turns.get()
            && !self.has_rarer_work(inbox)
        {
            return self.take_one(turn, rest.trailing_zeros() as usize % PRIVATE_RINGS);
        }
        self.work(turn, rest)
    }

    #[inline(never)]
    fn take_one(&self, turn: impl Turn, index: usize) -> u32 {
        let (reader, ring) = (&self.private[index], &*turn.inbox().private[index]);
        let mut length = 0;
        let is_small = reader.pop_small(ring, |id, payload| {
            length = payload.len();
            turn.deliver(id, payload);
            // No sooner, or the peer would take the line back before the answer is written.
            if length <= ONE_LINE {
                turn.pace().expect_answer();
            }
        });
        if !is_small {
            length = self.take_any(turn, reader, ring);
        }
        // The next is likely to be as long as this one or, if this only confirms ours, the last.
        turn.pace().await_lines(reader.awaited(ring, length.max(self.last_length.replace(length))));
        pay_what_is_owed(turn, reader, ring);
        1
    }

    #[inline(always)]
    fn has_rarer_work(&self, inbox: &Inbox) -> bool {
        self.shared.has_message(&inbox.shared)
            || self.turns.get() >= TURNS_PER_SWEEP
            || inbox.doorbell.load(Relaxed) != 0
    }

    #[inline(never)]
    fn work(&self, turn: impl Turn, rings: u32) -> u32 {
        let drain =
            |index: usize| self.drain(turn, &self.private[index], &turn.inbox().private[index]);
        let count = bits(rings).map(drain).sum();
        if self.has_rarer_work(turn.inbox()) { count + self.do_rarer_work(turn) } else { count }
    }

    #[inline(always)]
    fn drain(&self, turn: impl Turn, reader: &Reader, ring: &Ring) -> u32 {
        (1..READ_AHEAD).for_each(|slot| reader.read_ahead(ring, slot, 0));
        let deliver = |id, payload: &[u8]| {
            reader.read_ahead(ring, READ_AHEAD - 1, payload.len());
            turn.deliver(id, payload);
        };
        let mut count = 0;
        while count < BURST {
            if !reader.pop_small(ring, deliver) {
                if !reader.has_message(ring) {
                    break;
                }
                reader.read_ahead(ring, READ_AHEAD, 0);
                reader.read_ahead_bulk(ring);
                self.take_any(turn, reader, ring);
            }
            count += 1;
        }
        pay_what_is_owed(turn, reader, ring);
        count
    }

    /// Returns the message's length.
    #[inline(never)]
    fn take_any(&self, turn: impl Turn, reader: &Reader, ring: &Ring) -> usize {
        let mut length = 0;
        reader.pop(ring, |label, payload| {
            length = payload.len();
            match label {
                Label::Message(id) => turn.deliver(id, payload),
                Label::Marker => self.join(payload),
            }
        });
        pay_what_is_owed(turn, reader, ring);
        length
    }

    #[cold]
    fn join(&self, marker: &[u8]) {
        // An empty marker is from a sender that lost the race for the last ring, or stands in for
        // the message of one that died.
        if let [index] = *marker {
            let bit = 1 << (usize::from(index) % PRIVATE_RINGS);
            self.joined.set(self.joined.get() | bit);
            self.polled.set(self.polled.get() | bit);
        }
    }

    #[inline(never)]
    fn do_rarer_work(&self, turn: impl Turn) -> u32 {
        let inbox = turn.inbox();
        let mut count = 0;
        if self.shared.has_message(&inbox.shared) {
            count += self.drain(turn, &self.shared, &inbox.shared);
        }
        if self.turns.get() >= TURNS_PER_SWEEP {
            self.turns.set(0);
            bits(self.joined.get()).for_each(|index| self.sweep(inbox, index));
            self.recover(inbox);
        }
        if inbox.doorbell.load(Relaxed) != 0 {
            for index in bits(inbox.doorbell.swap(0, Acquire) & self.joined.get()) {
                self.unpark(inbox, index);
                count += self.drain(turn, &self.private[index], &inbox.private[index]);
            }
        }
        count
    }

    /// Clears up after dead senders, as each sweep does. Not to be called from `deliver`.
    pub(crate) fn recover(&self, inbox: &Inbox) {
        self.recovery.step(inbox, &self.shared, self.joined.get());
    }

    fn sweep(&self, inbox: &Inbox, index: usize) {
        let (reader, ring, flags) =
            (&self.private[index], &inbox.private[index], &inbox.private[index].flags);
        let others = !(1 << index);
        let retired = inbox.is_abandoned(index);
        let moved = self.positions_at_sweep[index].replace(reader.position()) != reader.position();
        if moved || reader.has_message(ring) {
            self.unpark(inbox, index);
        } else if retired {
            reader.return_space(ring);
            flags.retired.store(0, Relaxed);
            flags.parked.store(0, Relaxed);
            self.joined.set(self.joined.get() & others);
            self.polled.set(self.polled.get() & others);
            inbox.owners.free(index);
        } else if self.polled.get().count_ones() > NEVER_PARKED {
            if flags.parked.load(Relaxed) == 0 {
                flags.parked.store(1, Relaxed);
            } else {
                self.polled.set(self.polled.get() & others);
            }
        }
    }

    fn unpark(&self, inbox: &Inbox, index: usize) {
        self.polled.set(self.polled.get() | 1 << index);
        // A needless store would take the line from the sender, who reads it on each send.
        if inbox.private[index].flags.parked.load(Relaxed) != 0 {
            inbox.private[index].flags.parked.store(0, Relaxed);
        }
    }

    /// Asks senders for a wake-up, then looks once more.
    pub(crate) fn fall_asleep(&self, inbox: &Inbox) -> Rest {
        self.naps.set(self.naps.get().wrapping_add(1).max(1));
        inbox.asleep.swap(self.naps.get(), Relaxed);
        fence(SeqCst);
        self.recover(inbox);
        let mut idle = !self.shared.has_message(&inbox.shared);
        for index in bits(self.joined.get()) {
            if self.private[index].has_message(&inbox.private[index]) {
                self.unpark(inbox, index);
                idle = false;
            } else if inbox.is_abandoned(index) {
                // A receiver that sleeps between messages takes few turns, and so few sweeps.
                self.sweep(inbox, index);
            }
        }
        if !idle {
            inbox.asleep.swap(0, Relaxed);
            return Rest::Refused;
        }
        if self.shared.backlog(&inbox.shared).slots() > 1 { Rest::Brief } else { Rest::UntilRung }
    }
}

#[inline(always)]
fn bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (mask != 0).then(|| mask.trailing_zeros() as usize % PRIVATE_RINGS)?;
        mask &= mask - 1;
        Some(index)
    })
}
