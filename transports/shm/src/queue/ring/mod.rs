//! A queue of messages with one reader.
//!
//! Each message takes one slot: a cache line with a header, which is also the ready flag, and a
//! small payload. A larger payload takes whole lines of a second circular buffer, so a flag is
//! never read from bytes that once held payload. A ring has either one writer, who keeps the tail
//! to itself, or many, who take turns at it by compare-and-swap. The reader cannot tell which.
#![allow(unsafe_code)]

mod cursor;
mod shared;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Release};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use self::cursor::Cursor;
use super::sync::{Apart, AtomicU64, Bytes, LINE};
use super::{prefetch, scaled};

pub(super) const SLOTS: usize = scaled(256, 2);
const BULK_LINES: usize = scaled(4096, 4);
/// The longest payload that shares a line with its header.
pub(crate) const INLINE: usize = LINE - size_of::<u64>();
/// Small enough that a writer fills one message while the reader empties another.
pub(crate) const MAX_MESSAGE: usize = scaled(32 << 10, 2 * LINE);

/// The reader returns space in batches this large, so that the two sides rarely share a line.
const SLOT_BATCH: u32 = SLOTS.div_ceil(4) as u32;
const LINE_BATCH: u32 = BULK_LINES.div_ceil(8) as u32;

const WRITE_AHEAD: u32 = 8;
const MAX_WRITE_AHEAD: usize = (8 << 10) + LINE;

// Space not yet returned, and the end of the buffer that a message skips, still leave it room.
const _: () = assert!(LINE_BATCH as usize - 1 + 2 * MAX_MESSAGE / LINE - 1 <= BULK_LINES);
const _: () = assert!(SLOTS.is_power_of_two() && BULK_LINES.is_power_of_two());
const _: () = assert!(MAX_MESSAGE <= u16::MAX as usize);

/// What a slot holds: a message with its id, or a note from one end of the transport to the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Label {
    Message(u8),
    Marker,
}

/// A slot's header: from the top, the slot's position plus one, two flags, the id and the length.
#[derive(Clone, Copy)]
struct Header(u64);

impl Header {
    const MARKER: u64 = 1 << 24;
    /// The payload is in the bulk buffer, and the slot holds its [`Extent`] there.
    const BULK: u64 = 1 << 25;

    #[inline]
    fn new(end: Cursor, label: Label, length: usize, flags: u64) -> Self {
        let label = match label {
            Label::Message(id) => u64::from(id) << 16,
            Label::Marker => Self::MARKER,
        };
        Self(u64::from(end.slots) << 32 | flags | label | length as u64)
    }

    #[inline]
    fn is_at(self, position: Cursor) -> bool {
        (self.0 >> 32) as u32 == position.slots.wrapping_add(1)
    }

    #[inline]
    fn label(self) -> Label {
        if self.0 & Self::MARKER == 0 {
            Label::Message((self.0 >> 16) as u8)
        } else {
            Label::Marker
        }
    }

    #[inline]
    fn length(self) -> usize {
        usize::from(self.0 as u16)
    }
}

#[repr(C, align(64))]
#[derive(Default)]
struct Slot {
    header: AtomicU64,
    body: Bytes<INLINE>,
}

/// The room that a payload was given in the bulk buffer. A reader needs nothing of earlier
/// messages to find it, and so can pass over one that was never written.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Extent {
    /// [`Cursor::lines`] after it.
    end: u32,
    capacity: u32,
}

impl Slot {
    /// # Safety
    /// The slot is filled, and its space has not been returned.
    #[inline]
    unsafe fn extent(&self) -> Extent {
        // SAFETY: by the caller's promise.
        let bytes = unsafe { self.body.read(0, size_of::<Extent>()) };
        bytes.and_then(|bytes| Extent::read_from_bytes(bytes).ok()).unwrap_or_default()
    }

    /// # Safety
    /// The slot is the caller's to fill.
    #[inline]
    unsafe fn set_extent(&self, extent: Extent) {
        // SAFETY: by the caller's promise.
        unsafe { self.body.write(0, size_of::<Extent>()) }.copy_from_slice(extent.as_bytes());
    }
}

/// All zeros is an empty ring.
#[repr(C)]
pub(super) struct Ring {
    /// How far the reader has returned space.
    head: Apart<AtomicU64>,
    /// Used only when the ring has many writers.
    shared_tail: Apart<AtomicU64>,
    slots: [Slot; SLOTS],
    bulk: Bytes<{ BULK_LINES * LINE }>,
}

#[cfg(all(test, loom))]
impl Default for Ring {
    fn default() -> Self {
        let (head, shared_tail, bulk) = Default::default();
        Self { head, shared_tail, slots: std::array::from_fn(|_| Slot::default()), bulk }
    }
}

impl Ring {
    #[inline]
    fn slot(&self, at: Cursor) -> &Slot {
        &self.slots[at.slots as usize % SLOTS]
    }

    #[inline]
    fn address(&self, at: Cursor) -> usize {
        std::ptr::from_ref(self.slot(at)).addr()
    }

    #[inline]
    fn head(&self) -> Cursor {
        Cursor::from_bits(self.head.load(Acquire))
    }
}

/// The space for one message. The reader waits at it until it is filled.
#[must_use]
pub(super) struct Reservation<'a> {
    ring: &'a Ring,
    start: Cursor,
    end: Cursor,
    capacity: usize,
}

impl Reservation<'_> {
    #[inline(always)]
    pub(super) fn fill(self, label: Label, pack: impl FnOnce(&mut [u8]) -> usize) {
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
pub(super) struct Writer {
    tail: Cell<Cursor>,
    known_head: Cell<Cursor>,
}

impl Writer {
    /// Becomes the only writer of a ring whose reader has returned all its space.
    pub(super) fn take_over(&self, ring: &Ring) {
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
    pub(super) fn reserve_alone<'a>(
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

    /// As [`Self::reserve_alone`], if the message fits a slot and one is known to be free.
    #[inline(always)]
    pub(super) fn reserve_slot<'a>(
        &self,
        ring: &'a Ring,
        capacity: usize,
    ) -> Option<Reservation<'a>> {
        let start = self.tail.get();
        let in_use = start.slots.wrapping_sub(self.known_head.get().slots);
        (capacity <= INLINE && in_use < SLOTS as u32).then(|| {
            let end = start.after(capacity);
            self.tail.set(end);
            Reservation { ring, start, end, capacity }
        })
    }

    #[inline(always)]
    pub(super) fn next_slot(&self, ring: &Ring) -> usize {
        ring.address(self.tail.get())
    }

    /// Asks for free slots further on, so that a burst does not wait for each line in turn: for
    /// all of them at its start, and for one more after that.
    #[inline(always)]
    pub(super) fn write_ahead(&self, ring: &Ring, burst_starts: bool) {
        let tail = self.tail.get();
        if tail.ahead(WRITE_AHEAD).slots.wrapping_sub(self.known_head.get().slots) > SLOTS as u32 {
            return;
        }
        if burst_starts {
            (0..WRITE_AHEAD - 1)
                .for_each(|slot| prefetch::for_writing(ring.address(tail.ahead(slot))));
        }
        prefetch::for_writing(ring.address(tail.ahead(WRITE_AHEAD - 1)));
    }

    /// Asks for the lines of one more message of this size, which the reader has had since the last
    /// lap. They come while we wait for its answer.
    #[inline(always)]
    pub(in crate::queue) fn write_ahead_bulk(&self, ring: &Ring, capacity: usize) {
        let end = self.tail.get().after(capacity);
        if (INLINE + 1..=MAX_WRITE_AHEAD).contains(&capacity)
            && end.fits_behind(self.known_head.get())
        {
            let start = std::ptr::from_ref(&ring.bulk).addr() + end.bulk_start(capacity);
            (start..start + capacity).step_by(LINE).for_each(prefetch::for_writing);
        }
    }

    pub(in crate::queue) fn has_room_alone(&self, ring: &Ring, capacity: usize) -> bool {
        self.has_room_up_to(ring, self.tail.get().after(capacity))
    }
}

/// The reader's view of a ring.
#[derive(Default)]
pub(super) struct Reader {
    next: Cell<Cursor>,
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
    pub(super) fn has_message(&self, ring: &Ring) -> bool {
        self.ready(ring).is_some()
    }

    /// Lends the next message to `take`, if there is one. Not to be called from inside `take`.
    #[inline(always)]
    pub(super) fn pop(&self, ring: &Ring, take: impl FnOnce(Label, &[u8])) -> bool {
        let Some((slot, header)) = self.ready(ring) else { return false };
        let start = self.next.get();
        // SAFETY: the writer is done with the message, and gets its space back only from us.
        let (end, payload) = unsafe {
            if header.0 & Header::BULK == 0 {
                (start.after(0), slot.body.read(0, header.length()))
            } else {
                let extent = slot.extent();
                let end = Cursor { lines: extent.end, ..start.ahead(1) };
                (end, ring.bulk.read(end.bulk_start(extent.capacity as usize), header.length()))
            }
        };
        match payload {
            Some(payload) => take(header.label(), payload),
            None => report_overrun(header),
        }
        self.next.set(end);
        true
    }

    /// Starts to fetch the next slots, for a reader that has fallen behind.
    #[inline]
    pub(super) fn read_ahead(&self, ring: &Ring, slots: u32) {
        (0..slots)
            .for_each(|slot| prefetch::for_reading(ring.address(self.next.get().ahead(slot))));
    }

    #[inline]
    pub(super) fn owes_a_batch(&self) -> bool {
        let (next, returned) = (self.next.get(), self.returned.get());
        next.slots.wrapping_sub(returned.slots) >= SLOT_BATCH
            || next.lines.wrapping_sub(returned.lines) >= LINE_BATCH
    }

    pub(super) fn return_space(&self, ring: &Ring) {
        self.returned.set(self.next.get());
        ring.head.store(self.next.get().to_bits(), Release);
    }

    /// Changes with each message.
    pub(super) fn position(&self) -> u32 {
        self.next.get().slots
    }
}

#[cold]
fn report_overrun(header: Header) {
    log::error!("dropped a message of {} bytes that overruns its shared ring", header.length());
}
