//! The writing end of a ring.

use std::cell::Cell;
use std::sync::atomic::Ordering::Release;

use ucs::prefetch;

use super::{
    Cursor, Extent, Header, INLINE, LINE, Label, MAX_AWAITED, MAX_FETCHED_AHEAD, MAX_MESSAGE,
    ONE_LINE, Ring, SLOTS,
};

/// How many slots ahead a burst asks for lines, so that it does not wait for each in turn.
const WRITE_AHEAD: u32 = 8;
/// Longer payloads may be streamed to memory, which needs no line.
const MAX_WRITE_AHEAD: usize = (8 << 10) + LINE;

/// The space for one message. The reader waits at it until it is filled.
#[must_use]
pub(in crate::queue) struct Reservation<'a> {
    pub(super) ring: &'a Ring,
    pub(super) start: Cursor,
    pub(super) end: Cursor,
    pub(super) capacity: usize,
}

impl Reservation<'_> {
    #[inline(always)]
    pub(in crate::queue) fn fill(self, label: Label, pack: impl FnOnce(&mut [u8]) -> usize) {
        let Self { ring, start, end, capacity } = self;
        let slot = ring.slot(start);
        // SAFETY: the reader has returned this space, and no other writer was given it.
        let (length, flags) = unsafe {
            if capacity <= INLINE {
                (pack(slot.body.write(0, capacity)), 0)
            } else {
                let length = pack(ring.bulk.write(end.bulk_start(capacity), capacity));
                slot.set_extent(Extent { end: end.lines, capacity: capacity as u32 });
                (length, Header::BULK)
            }
        };
        slot.header.store(Header::new(end, label, length.min(capacity), flags).0, Release);
    }
}

/// One writer's view of a ring. It looks at the reader's line only when the ring seems full.
#[derive(Default)]
pub(in crate::queue) struct Writer {
    tail: Cell<Cursor>,
    known_head: Cell<Cursor>,
}

impl Writer {
    /// Becomes the only writer of a ring whose reader has returned all its space.
    pub(in crate::queue) fn take_over(&self, ring: &Ring) {
        self.known_head.set(ring.head());
        self.tail.set(self.known_head.get());
    }

    #[inline]
    fn has_room_up_to(&self, ring: &Ring, end: Cursor) -> bool {
        end.fits_behind(self.known_head.get()) || {
            self.known_head.set(ring.head());
            end.fits_behind(self.known_head.get())
        }
    }

    /// For the ring that was taken over.
    #[inline]
    pub(in crate::queue) fn reserve_alone<'a>(
        &self,
        ring: &'a Ring,
        capacity: usize,
    ) -> Option<Reservation<'a>> {
        assert!(capacity <= MAX_MESSAGE);
        let start = self.tail.get();
        let end = start.after(capacity);
        self.has_room_up_to(ring, end).then(|| {
            self.tail.set(end);
            Reservation { ring, start, end, capacity }
        })
    }

    /// As [`Self::reserve_alone`], if a copy into a slot takes no call, and one is known to be free.
    #[inline(always)]
    pub(in crate::queue) fn reserve_slot<'a>(
        &self,
        ring: &'a Ring,
        capacity: usize,
    ) -> Option<Reservation<'a>> {
        let start = self.tail.get();
        let in_use = start.slots.wrapping_sub(self.known_head.get().slots);
        (capacity <= INLINE.min(size_of::<u64>() + ucs::copy::INLINE) && in_use < SLOTS as u32)
            .then(|| {
                let end = start.after(capacity);
                self.tail.set(end);
                Reservation { ring, start, end, capacity }
            })
    }

    #[inline(always)]
    pub(in crate::queue) fn next_slot(&self, ring: &Ring) -> usize {
        ring.address(self.tail.get())
    }

    /// Asks for room further on, in a burst with `earlier` messages before this one of `capacity`
    /// bytes. For a lone message it would only take a line that the reader is about to poll.
    #[inline(always)]
    pub(in crate::queue) fn write_ahead(&self, ring: &Ring, capacity: usize, earlier: u32) {
        let ask = |slot| {
            let first = ring.address(self.tail.get().ahead(slot));
            prefetch::for_writing(first);
            if (ONE_LINE + 1..=INLINE).contains(&capacity) {
                prefetch::for_writing(first + LINE);
            }
        };
        match earlier {
            0 => {}
            1 => (0..WRITE_AHEAD).for_each(ask),
            _ => ask(WRITE_AHEAD - 1),
        }
        if earlier > 0 && (INLINE + 1..=MAX_FETCHED_AHEAD).contains(&capacity) {
            let end = self.tail.get().after(capacity).after(capacity);
            ring.bulk_addresses(end, capacity).step_by(LINE).for_each(prefetch::for_writing);
        }
    }

    /// Takes the lines of one more message of this size, which the reader has had since the last
    /// lap. They come while we wait for its answer. By stores, since a CPU drops such a run of hints.
    #[inline(always)]
    pub(in crate::queue) fn write_ahead_bulk(&self, ring: &Ring, capacity: usize) {
        let end = self.tail.get().after(capacity);
        if (MAX_AWAITED + 1..=MAX_WRITE_AHEAD).contains(&capacity) && self.has_room_up_to(ring, end)
        {
            // SAFETY: the reader has returned this space, and we are the only writer.
            let room = unsafe { ring.bulk.write(end.bulk_start(capacity), capacity) };
            room.iter_mut().step_by(LINE).for_each(|byte| *byte = 0);
        }
    }

    pub(in crate::queue) fn has_room_alone(&self, ring: &Ring, capacity: usize) -> bool {
        self.has_room_up_to(ring, self.tail.get().after(capacity))
    }
}
