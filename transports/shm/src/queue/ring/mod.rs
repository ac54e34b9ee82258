//! A queue of messages with one reader.
//!
//! Each message takes one slot: two cache lines with a header, which is also the ready flag, and a
//! small payload. A larger payload takes whole lines of a second circular buffer, so a flag is
//! never read from bytes that once held payload. A ring has either one writer, who keeps the tail
//! to itself, or many, who take turns at it by compare-and-swap. The reader cannot tell which.
#![allow(unsafe_code)]

mod cursor;
mod reader;
mod shared;
mod writer;

use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use self::cursor::Cursor;
pub(super) use self::reader::Reader;
pub(super) use self::writer::{Reservation, Writer};
use super::scaled;
use super::sync::{Apart, AtomicU64, Bytes, LINE};

pub(super) const SLOTS: usize = scaled(256, 2);
/// A writer that is a whole cache ahead gets its lines back without asking the reader's core.
const BULK_LINES: usize = scaled(8192, 4);
/// The longest payload that fits a slot.
pub(crate) const INLINE: usize = scaled(2, 1) * LINE - size_of::<u64>();
/// The longest that shares a line with its header. The slot's other line then never moves.
pub(super) const ONE_LINE: usize = LINE - size_of::<u64>();
/// A payload of up to this length is polled beside its flag. A longer one would be taken from its
/// writer half-way.
const MAX_AWAITED: usize = 5 * LINE;
/// In a burst, payloads of up to this length are fetched ahead. The CPU does that for longer ones.
const MAX_FETCHED_AHEAD: usize = (2 << 10) + LINE;
/// Small enough that a writer fills one message while the reader empties another.
pub(crate) const MAX_MESSAGE: usize = scaled(32 << 10, 2 * LINE);

/// The reader returns space in batches this large, so that the two sides rarely share a line.
const SLOT_BATCH: u32 = SLOTS.div_ceil(4) as u32;
const LINE_BATCH: u32 = BULK_LINES.div_ceil(8) as u32;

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

/// A slot's header: from the top, two flags, the length, the id, and the slot's position plus one.
#[derive(Clone, Copy)]
struct Header(u64);

impl Header {
    const MARKER: u64 = 1 << 56;
    /// The payload is in the bulk buffer, and the slot holds its [`Extent`] there.
    const BULK: u64 = 1 << 57;

    #[inline]
    fn new(end: Cursor, label: Label, length: usize, flags: u64) -> Self {
        let label = match label {
            Label::Message(id) => u64::from(id) << 32,
            Label::Marker => Self::MARKER,
        };
        Self(flags | (length as u64) << 40 | label | u64::from(end.slots))
    }

    #[inline]
    fn is_at(self, position: Cursor) -> bool {
        self.0 as u32 == position.slots.wrapping_add(1)
    }

    /// The length of a message that has all its bytes in the slot. Either flag makes it too long.
    #[inline]
    fn small_length(self) -> Option<usize> {
        Some((self.0 >> 40) as usize).filter(|length| *length <= INLINE)
    }

    #[inline]
    fn id(self) -> u8 {
        (self.0 >> 32) as u8
    }

    #[inline]
    fn label(self) -> Label {
        if self.0 & Self::MARKER == 0 { Label::Message(self.id()) } else { Label::Marker }
    }

    #[inline]
    fn length(self) -> usize {
        usize::from((self.0 >> 40) as u16)
    }
}

#[repr(C, align(128))]
#[cfg_attr(all(test, loom), derive(Default))]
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
    fn bulk_addresses(&self, end: Cursor, length: usize) -> Range<usize> {
        let start = std::ptr::from_ref(&self.bulk).addr() + end.bulk_start(length);
        start..start + length
    }

    #[inline]
    fn head(&self) -> Cursor {
        Cursor::from_bits(self.head.load(Acquire))
    }
}
