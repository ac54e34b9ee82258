//! What an iface remembers of its traffic, to move cache lines before they are needed.

use std::cell::Cell;
use std::ops::Range;

use ucs::prefetch;

use super::sync::LINE;

#[derive(Default)]
pub(crate) struct Pace {
    sends_since_poll: Cell<u32>,
    /// The address of the slot that a send to the last peer would take, or zero.
    next_slot: Cell<usize>,
    /// The addresses that the next payload is expected at, if it is only a few lines.
    awaited: Cell<(usize, usize)>,
}

impl Pace {
    /// Notes a send, and returns how many came before it with no poll between.
    #[inline(always)]
    pub(super) fn sent(&self, next_slot: usize) -> u32 {
        self.next_slot.set(next_slot);
        self.sends_since_poll.replace(self.sends_since_poll.get().wrapping_add(1))
    }

    #[inline(always)]
    pub(super) fn polled(&self) {
        self.sends_since_poll.set(0);
        let (mut line, end) = self.awaited.get();
        while line < end {
            prefetch::for_reading(line);
            line += LINE;
        }
    }

    /// Polls these lines too, so that they travel together with their flag and not after it.
    #[inline(always)]
    pub(super) fn await_lines(&self, lines: Range<usize>) {
        self.awaited.set((lines.start, lines.end));
    }

    /// A lone message that follows a send is usually answered. Taking the answer's line from the
    /// peer that polls it lasts about as long as our user does to get there, so it starts now.
    #[inline(always)]
    pub(super) fn expect_answer(&self) {
        if let slot @ 1.. = self.next_slot.take() {
            prefetch::for_writing(slot);
        }
    }
}
