//! The sending half: keeps messages until they are acknowledged, and paces them.

use std::collections::VecDeque;

use ucs::BufferPool;

use super::{FIRST_WINDOW, ahead};
use crate::wire::{Kind, Receipt};

const LEAST_PACE: u32 = 2;
const MOST_PACE: u32 = u16::MAX as u32;
/// How far a new start is from the old numbers, so that neither side can confuse the two.
const RESTART_GAP: u32 = 1 << 20;

/// A kind, a sequence number, whether to ask for a receipt, and a payload.
type Piece<'a> = (Kind, u32, bool, &'a [u8]);

struct Message {
    kind: Kind,
    /// The sequence numbers of its first packet, and of the one after its last.
    start: u32,
    end: u32,
    bytes: Vec<u8>,
}

/// How many packets the network and the peer's queue seem to take: more with each receipt, and half
/// after a loss.
struct Pace {
    packets: u32,
    /// Below this it doubles in a round trip. From here it grows by one.
    threshold: u32,
    confirmed: u32,
}

impl Pace {
    #[inline]
    fn grow(&mut self, confirmed: u32) {
        if self.packets < self.threshold {
            self.packets = self.threshold.min(self.packets + confirmed);
            return;
        }
        self.confirmed += confirmed;
        if self.confirmed >= self.packets {
            (self.packets, self.confirmed) = (MOST_PACE.min(self.packets + 1), 0);
        }
    }

    fn shrink(&mut self, in_flight: u32) {
        let packets = (self.packets.min(in_flight) / 2).max(LEAST_PACE);
        *self = Self { packets, threshold: packets, confirmed: 0 };
    }
}

/// Its sequence numbers keep the order `acked <= cursor <= sent <= next`.
pub(super) struct Outgoing {
    messages: VecDeque<Message>,
    payload: usize,
    acked: u32,
    /// The packet to send next, which is an old one after a loss.
    cursor: u32,
    sent: u32,
    next: u32,
    /// The end of the peer's window.
    limit: u32,
    /// After the last packet that asked for a receipt, or `acked` if that is later.
    asked: u32,
    pace: Pace,
    has_greeted: bool,
}

impl Outgoing {
    pub fn new(first: u32, payload: usize) -> Self {
        Self {
            messages: VecDeque::new(),
            payload,
            acked: first,
            cursor: first,
            sent: first,
            next: first,
            limit: first.wrapping_add(FIRST_WINDOW),
            asked: first,
            pace: Pace { packets: FIRST_WINDOW, threshold: MOST_PACE, confirmed: 0 },
            has_greeted: false,
        }
    }

    pub fn restart(&mut self) {
        *self = Self::new(self.next.wrapping_add(RESTART_GAP), self.payload);
    }

    #[inline]
    pub fn has_greeted(&self) -> bool {
        self.has_greeted
    }

    #[inline]
    pub fn is_delivered(&self) -> bool {
        self.acked == self.next
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.is_window_open() && self.next.wrapping_sub(self.acked) < self.pace.packets
    }

    /// The receipt that opens a window may be lost too.
    #[inline]
    pub fn awaits_receipt(&self) -> bool {
        !self.is_delivered() || !self.is_window_open()
    }

    #[inline]
    fn is_window_open(&self) -> bool {
        ahead(self.limit, self.next) > 0
    }

    #[inline]
    pub fn packets_for(&self, length: usize) -> u32 {
        if length <= self.payload { 1 } else { length.div_ceil(self.payload) as u32 }
    }

    #[inline]
    pub fn push(&mut self, kind: Kind, bytes: Vec<u8>) {
        let (start, end) = (self.next, self.next.wrapping_add(self.packets_for(bytes.len())));
        self.messages.push_back(Message { kind, start, end, bytes });
        (self.next, self.has_greeted) = (end, true);
    }

    /// A message that has been started is finished, whatever the pace.
    #[inline]
    pub fn has_output(&self) -> bool {
        self.cursor != self.next
            && (self.cursor.wrapping_sub(self.acked) < self.pace.packets
                || self.messages[self.current()].start != self.cursor)
    }

    /// Only if it [`has_output`](Self::has_output).
    #[inline]
    pub fn next_packet(&mut self) -> Piece<'_> {
        let (message, sequence) = (&self.messages[self.current()], self.cursor);
        self.cursor = sequence.wrapping_add(1);
        if sequence == self.sent {
            self.sent = self.cursor;
        }
        // Receipts come four times in a window, unless the peer's own packets bring them sooner.
        let window = self.pace.packets.min(self.limit.wrapping_sub(self.acked));
        let asks = self.cursor.wrapping_sub(self.asked) >= (window / 4).max(LEAST_PACE);
        if asks {
            self.asked = self.cursor;
        }
        let rest = &message.bytes[sequence.wrapping_sub(message.start) as usize * self.payload..];
        match self.cursor == message.end {
            true => (message.kind, sequence, asks, rest),
            false => (Kind::Part, sequence, asks, &rest[..self.payload]),
        }
    }

    /// A peer that has missed the hello could not answer anything else.
    pub fn probe(&self) -> Piece<'_> {
        match self.messages.front() {
            Some(Message { kind: Kind::Hello, start, bytes, .. }) => {
                (Kind::Hello, *start, true, bytes)
            }
            _ => (Kind::Probe, self.cursor, true, &[]),
        }
    }

    /// Returns whether the receipt acknowledges anything new, or widens the window.
    #[inline]
    pub fn confirm(&mut self, receipt: Receipt, pool: &BufferPool) -> bool {
        let Receipt { expected, window, has_gap } = receipt;
        let confirmed = expected.wrapping_sub(self.acked);
        if confirmed > self.sent.wrapping_sub(self.acked) {
            return false;
        }
        self.acked = expected;
        while let Some(message) = self.messages.pop_front_if(|one| ahead(expected, one.end) >= 0) {
            pool.give(message.bytes);
        }
        self.pace.grow(confirmed);
        if has_gap && ahead(self.cursor, expected) > 0 {
            self.pace.shrink(self.cursor.wrapping_sub(expected));
            (self.cursor, self.asked) = (expected, expected);
        }
        let (old_limit, limit) = (self.limit, expected.wrapping_add(window.into()));
        for (number, least) in
            [(&mut self.cursor, expected), (&mut self.asked, expected), (&mut self.limit, limit)]
        {
            if ahead(least, *number) > 0 {
                *number = least;
            }
        }
        confirmed != 0 || self.limit != old_limit
    }

    /// The index of the message that the cursor is in, which is the last one but after a loss.
    #[inline]
    fn current(&self) -> usize {
        match self.messages.back() {
            Some(last) if ahead(self.cursor, last.start) >= 0 => self.messages.len() - 1,
            _ => self.messages.partition_point(|message| ahead(self.cursor, message.end) >= 0),
        }
    }
}
