//! The receiving half: takes packets in order, joins them, and says when a receipt is due.

use ucs::BufferPool;

use super::{FIRST_WINDOW, MAX_MESSAGE, MAX_PARTS, ahead};
use crate::wire::{Head, Kind, Receipt};

/// What a packet has brought the user.
#[derive(Debug, PartialEq, Eq)]
pub enum Taken {
    Nothing,
    /// Its payload is a message with this id.
    Whole(u8),
    /// It ends a message of several.
    Joined {
        id: u8,
        bytes: Vec<u8>,
        packets: u32,
    },
}

/// How soon the peer needs a receipt.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Debt {
    None,
    /// It can wait for a packet that goes that way anyway.
    Fresh,
    /// It has waited through a tick.
    Aged,
    Due,
}

pub(super) struct Incoming {
    is_open: bool,
    expected: u32,
    capacity: u32,
    pub held: u32,
    /// The end of the window in the last receipt.
    promised: u32,
    debt: Debt,
    /// The last packet that came too early, since `expected` last moved.
    stray: Option<u32>,
    has_gap_to_report: bool,
    partial: Vec<u8>,
    parts: u32,
}

impl Incoming {
    pub fn new(window: u16) -> Self {
        Self {
            is_open: false,
            expected: 0,
            capacity: window.into(),
            held: 0,
            promised: 0,
            debt: Debt::None,
            stray: None,
            has_gap_to_report: false,
            partial: Vec::new(),
            parts: 0,
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    #[inline]
    pub fn accept(&mut self, head: &Head, payload: &[u8], pool: &BufferPool) -> Taken {
        let lead = ahead(head.sequence, self.expected);
        match head.kind {
            Kind::Hello if !self.is_open || lead >= 0 => {
                let (expected, held) = (head.sequence.wrapping_add(1), self.held);
                *self = Self { is_open: true, expected, held, ..Self::new(self.capacity as u16) };
                self.debt = Debt::Due;
            }
            _ if !self.is_open => {}
            Kind::Part | Kind::End(_) if lead == 0 => return self.take(head, payload, pool),
            Kind::Part | Kind::End(_) if lead > 0 => {
                // Once for each pass of the sender over the gap.
                let last = self.stray.replace(head.sequence);
                if last.is_none_or(|last| ahead(head.sequence, last) < 0) {
                    (self.has_gap_to_report, self.debt) = (true, Debt::Due);
                }
            }
            Kind::Probe if lead > 0 => (self.has_gap_to_report, self.debt) = (true, Debt::Due),
            _ if head.asks => self.debt = Debt::Due,
            _ => {}
        }
        Taken::Nothing
    }

    #[inline]
    fn take(&mut self, head: &Head, payload: &[u8], pool: &BufferPool) -> Taken {
        // No sender that keeps the rules is refused.
        let is_whole = self.parts == 0 && head.kind != Kind::Part;
        if self.held >= self.capacity + FIRST_WINDOW + MAX_PARTS
            || !is_whole && !self.join(payload, pool)
        {
            return Taken::Nothing;
        }
        self.expected = self.expected.wrapping_add(1);
        (self.stray, self.has_gap_to_report) = (None, false);
        self.debt = self.debt.max(if head.asks { Debt::Due } else { Debt::Fresh });
        match head.kind {
            Kind::End(id) if is_whole => Taken::Whole(id),
            Kind::End(id) => {
                let (bytes, packets) =
                    (std::mem::take(&mut self.partial), std::mem::take(&mut self.parts));
                Taken::Joined { id, bytes, packets }
            }
            _ => Taken::Nothing,
        }
    }

    fn join(&mut self, payload: &[u8], pool: &BufferPool) -> bool {
        if self.parts == MAX_PARTS || self.partial.len() + payload.len() > MAX_MESSAGE {
            return false;
        }
        if self.parts == 0 {
            let Ok(buffer) = pool.take(MAX_MESSAGE) else { return false };
            self.partial = buffer;
        }
        self.partial.extend_from_slice(payload);
        self.parts += 1;
        true
    }

    #[inline]
    fn window(&self) -> u32 {
        self.capacity.saturating_sub(self.held)
    }

    #[inline]
    pub fn owes_receipt(&self) -> bool {
        self.debt != Debt::None
    }

    /// One is due too when the window has moved by half, since the sender may be waiting for it.
    #[inline]
    pub fn is_receipt_due(&self) -> bool {
        let moved = ahead(self.expected.wrapping_add(self.window()), self.promised);
        self.debt == Debt::Due || self.is_open && moved >= self.capacity.div_ceil(2) as i32
    }

    /// For a packet that is about to be sent.
    #[inline]
    pub fn receipt(&mut self) -> Option<Receipt> {
        let (expected, window) = (self.expected, self.window());
        (self.promised, self.debt) = (expected.wrapping_add(window), Debt::None);
        let has_gap = std::mem::take(&mut self.has_gap_to_report);
        self.is_open.then_some(Receipt { expected, window: window as u16, has_gap })
    }

    pub fn hurry(&mut self) {
        if self.owes_receipt() {
            self.debt = Debt::Due;
        }
    }

    pub fn tick(&mut self) {
        self.debt = match self.debt {
            Debt::None => Debt::None,
            Debt::Fresh => Debt::Aged,
            Debt::Aged | Debt::Due => Debt::Due,
        };
    }
}
