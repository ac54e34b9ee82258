//! The reading end of a ring.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

use ucs::prefetch;

use super::{
    Cursor, Extent, Header, INLINE, LINE, LINE_BATCH, Label, MAX_AWAITED, MAX_FETCHED_AHEAD,
    ONE_LINE, Ring, SLOT_BATCH, Slot,
};
use crate::queue::scaled;

#[derive(Default)]
pub(in crate::queue) struct Reader {
    pub(super) next: Cell<Cursor>,
    returned: Cell<Cursor>,
}

impl Reader {
    #[inline]
    fn ready<'a>(&self, ring: &'a Ring) -> Option<(&'a Slot, Header)> {
        let slot = ring.slot(self.next.get());
        let header = Header(slot.header.load(Acquire));
        header.is_at(self.next.get()).then_some((slot, header))
    }

    #[inline]
    pub(in crate::queue) fn has_message(&self, ring: &Ring) -> bool {
        self.ready(ring).is_some()
    }

    /// Lends the next message to `take`, if there is one. Not to be called from inside `take`.
    #[inline(always)]
    pub(in crate::queue) fn pop(&self, ring: &Ring, take: impl FnOnce(Label, &[u8])) {
        let Some((slot, header)) = self.ready(ring) else { return };
        let mut end = self.next.get().ahead(1);
        // SAFETY: the writer is done with the message, and gets its space back only from us.
        let payload = unsafe {
            if header.0 & Header::BULK == 0 {
                slot.body.read(0, header.length())
            } else {
                let extent = slot.extent();
                end.lines = extent.end;
                ring.bulk.read(end.bulk_start(extent.capacity as usize), header.length())
            }
        };
        match payload {
            Some(payload) => take(header.label(), payload),
            None => report_overrun(header),
        }
        self.next.set(end);
    }

    /// As [`Self::pop`], if the next message is all in its slot.
    #[inline(always)]
    pub(in crate::queue) fn pop_small(&self, ring: &Ring, take: impl FnOnce(u8, &[u8])) -> bool {
        let Some((slot, header)) = self.ready(ring) else { return false };
        let Some(length) = header.small_length() else { return false };
        self.next.set(self.next.get().ahead(1));
        // SAFETY: as in `pop`.
        take(header.id(), unsafe { slot.body.read(0, length) }.unwrap_or_default());
        true
    }

    /// The addresses beside its flag's line that a message of this length would take if it came
    /// next, if they are few enough to poll.
    #[inline]
    pub(in crate::queue) fn awaited(&self, ring: &Ring, length: usize) -> Range<usize> {
        let next = self.next.get();
        if length <= ONE_LINE || length > MAX_AWAITED {
            0..0
        } else if length <= INLINE {
            ring.address(next) + LINE..ring.address(next) + 2 * LINE
        } else {
            ring.bulk_addresses(next.after(length), length)
        }
    }

    /// Starts to fetch a later slot, for a message of this length.
    #[inline(always)]
    pub(in crate::queue) fn read_ahead(&self, ring: &Ring, slot: u32, length: usize) {
        let first = ring.address(self.next.get().ahead(slot));
        prefetch::for_reading(first);
        if length > ONE_LINE {
            prefetch::for_reading(first + LINE);
        }
    }

    /// Starts to fetch a later message's payload, if it has been written and is short.
    #[inline]
    pub(in crate::queue) fn read_ahead_bulk(&self, ring: &Ring) {
        let later = self.next.get().ahead(scaled(2, 1) as u32);
        let slot = ring.slot(later);
        let header = Header(slot.header.load(Acquire));
        if header.is_at(later)
            && header.0 & Header::BULK != 0
            && header.length() <= MAX_FETCHED_AHEAD
        {
            // SAFETY: as in `pop`.
            let Extent { end, capacity } = unsafe { slot.extent() };
            let lines = ring.bulk_addresses(Cursor { lines: end, ..later }, capacity as usize);
            lines.take(header.length()).step_by(LINE).for_each(prefetch::for_reading);
        }
    }

    #[inline]
    pub(in crate::queue) fn owes_a_batch(&self) -> bool {
        let (next, returned) = (self.next.get(), self.returned.get());
        next.slots.wrapping_sub(returned.slots) >= SLOT_BATCH
            || next.lines.wrapping_sub(returned.lines) >= LINE_BATCH
    }

    pub(in crate::queue) fn return_space(&self, ring: &Ring) {
        self.returned.set(self.next.get());
        ring.head.store(self.next.get().to_bits(), Release);
    }

    /// Changes with each message.
    pub(in crate::queue) fn position(&self) -> u32 {
        self.next.get().slots
    }
}

#[cold]
fn report_overrun(header: Header) {
    log::error!("dropped a message of {} bytes that overruns its shared ring", header.length());
}
