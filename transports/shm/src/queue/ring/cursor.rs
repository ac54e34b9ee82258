//! Positions in a ring.

use super::{BULK_LINES, INLINE, LINE, SLOTS};

/// A place in both buffers. The counts wrap.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Cursor {
    pub(super) slots: u32,
    pub(super) lines: u32,
}

impl Cursor {
    pub(super) fn from_bits(bits: u64) -> Self {
        Self { slots: bits as u32, lines: (bits >> 32) as u32 }
    }

    pub(super) fn to_bits(self) -> u64 {
        u64::from(self.lines) << 32 | u64::from(self.slots)
    }

    #[inline]
    pub(super) fn ahead(self, slots: u32) -> Self {
        Self { slots: self.slots.wrapping_add(slots), ..self }
    }

    /// The tail after a message of `length` bytes, whose payload never wraps around.
    #[inline]
    pub(super) fn after(self, length: usize) -> Self {
        let slots = self.slots.wrapping_add(1);
        if length <= INLINE {
            return Self { slots, ..self };
        }
        let needed = length.div_ceil(LINE);
        let until_end = BULK_LINES - self.lines as usize % BULK_LINES;
        let skipped = if needed > until_end { until_end } else { 0 };
        Self { slots, lines: self.lines.wrapping_add((skipped + needed) as u32) }
    }

    /// Where the bulk payload of `length` bytes that ends here starts.
    #[inline]
    pub(super) fn bulk_start(self, length: usize) -> usize {
        self.lines.wrapping_sub(length.div_ceil(LINE) as u32) as usize % BULK_LINES * LINE
    }

    #[inline]
    pub(super) fn fits_behind(self, head: Self) -> bool {
        self.slots.wrapping_sub(head.slots) <= SLOTS as u32
            && self.lines.wrapping_sub(head.lines) <= BULK_LINES as u32
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Header, Label, MAX_MESSAGE};
    use super::*;

    #[test]
    fn payloads_stay_inside_and_apart_when_the_counts_wrap() {
        let mut tail = Cursor { slots: u32::MAX - 2, lines: u32::MAX - 700 };
        for length in [MAX_MESSAGE, INLINE + 1, MAX_MESSAGE].repeat(9) {
            let end = tail.after(length);
            let start = end.bulk_start(length);
            assert!(start + length <= BULK_LINES * LINE);
            assert!(start == tail.lines as usize % BULK_LINES * LINE || start == 0);
            assert!(end.fits_behind(tail) && !tail.fits_behind(end));
            assert!(Header::new(end, Label::Marker, length, 0).is_at(tail));
            tail = end;
        }
    }
}
