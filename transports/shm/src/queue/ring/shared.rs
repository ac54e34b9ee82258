//! A ring with many writers, any of which may die between taking a slot and filling it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Cursor, Extent, Header, LINE, Label, MAX_MESSAGE, Reader, Reservation, Ring, SLOTS};

/// The writers of a shared ring keep no state: a remembered head could be a whole wrap stale.
impl Ring {
    pub(in crate::queue) fn reserve_shared(&self, capacity: usize) -> Option<Reservation<'_>> {
        assert!(capacity <= MAX_MESSAGE);
        loop {
            let (start, end) = self.next_shared(capacity)?;
            let (seen, claimed) = (start.to_bits(), end.to_bits());
            if self.shared_tail.compare_exchange(seen, claimed, Release, Relaxed).is_ok() {
                return Some(Reservation { ring: self, start, end, capacity });
            }
        }
    }

    pub(in crate::queue) fn has_room_shared(&self, capacity: usize) -> bool {
        self.next_shared(capacity).is_some()
    }

    fn next_shared(&self, capacity: usize) -> Option<(Cursor, Cursor)> {
        // In this order, since a head that has passed our copy of the tail would look like a
        // full ring.
        let head = self.head();
        let start = Cursor::from_bits(self.shared_tail.load(Relaxed));
        let end = start.after(capacity);
        end.fits_behind(head).then_some((start, end))
    }
}

/// The slots of a shared ring that had been reserved, and not read, at one moment.
pub(in crate::queue) struct Backlog<'a> {
    ring: &'a Ring,
    start: Cursor,
    end: Cursor,
}

impl Reader {
    /// What each writer did before it reserved its part of the backlog is visible after this.
    pub(in crate::queue) fn backlog<'a>(&self, ring: &'a Ring) -> Backlog<'a> {
        let end = Cursor::from_bits(ring.shared_tail.load(Acquire));
        Backlog { ring, start: self.next.get(), end }
    }
}

impl Backlog<'_> {
    pub(in crate::queue) fn slots(&self) -> u32 {
        self.end.slots.wrapping_sub(self.start.slots).min(SLOTS as u32)
    }

    /// Puts an empty marker in each slot that is still unfilled.
    ///
    /// # Safety
    /// Each writer of the backlog has finished or is dead, and the reader has not moved since.
    pub(in crate::queue) unsafe fn fill_gaps(self) {
        // Only the dead writer knew where its payload was to end: no later than the next begins.
        let mut next_payload = self.end.lines;
        for at in (0..self.slots()).rev().map(|slot| self.start.ahead(slot)) {
            let slot = self.ring.slot(at);
            let header = Header(slot.header.load(Acquire));
            if !header.is_at(at) {
                // SAFETY: its writer is dead, and its space has not been returned.
                unsafe { slot.set_extent(Extent { end: next_payload, capacity: 0 }) };
                let marker = Header::new(at.ahead(1), Label::Marker, 0, Header::BULK);
                slot.header.store(marker.0, Relaxed);
            } else if header.0 & Header::BULK != 0 {
                // SAFETY: it is filled, and its space has not been returned.
                let extent = unsafe { slot.extent() };
                next_payload = extent.end.wrapping_sub(extent.capacity.div_ceil(LINE as u32));
            }
        }
    }
}
