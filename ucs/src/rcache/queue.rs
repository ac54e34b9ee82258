//! Carries unmapped ranges from handlers, which may not lock or allocate, to a cache.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// A range is rounded out to units of this size, so that it fits one word: its first unit, and its
/// length as an exponent and a mantissa.
const UNIT_BITS: u32 = 12;
const EXPONENT_BITS: u32 = 6;
const MANTISSA_BITS: u32 = 13;
const LENGTH_BITS: u32 = EXPONENT_BITS + MANTISSA_BITS;
const VACANT: u64 = 0;

const BUCKETS: usize = 63;
const SLOTS_PER_BUCKET: usize = 32;
const OVERFLOWED: u64 = 1 << BUCKETS;

/// A set of ranges, so a loop that frees the same block again and again takes one slot.
///
/// It may report more than was unmapped, but never less. When a bucket is full, which takes about
/// 1,500 different ranges, it reports the whole address space.
pub struct UnmapQueue {
    /// A bit for each bucket that holds something, and `OVERFLOWED`.
    pending: AtomicU64,
    buckets: [[AtomicU64; SLOTS_PER_BUCKET]; BUCKETS],
}

impl UnmapQueue {
    #[inline]
    pub fn push(&self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        let bit = pack(range).and_then(|word| self.store(word)).unwrap_or(OVERFLOWED);
        if self.pending.load(SeqCst) & bit == 0 {
            self.pending.fetch_or(bit, SeqCst);
        }
    }

    /// Returns the bit of the bucket, unless that is full.
    #[inline]
    fn store(&self, word: u64) -> Option<u64> {
        let bucket = (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % BUCKETS;
        let takes = |slot: &AtomicU64| match slot.load(SeqCst) {
            VACANT => slot.compare_exchange(VACANT, word, SeqCst, SeqCst).is_ok(),
            present => present == word,
        };
        self.buckets[bucket].iter().any(takes).then_some(1 << bucket)
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.pending.load(SeqCst) != 0
    }

    /// Reports each range whose `push` has returned. One thread at a time may call it.
    #[cold]
    pub fn drain(&self, mut unmapped: impl FnMut(Range<usize>)) {
        let pending = self.pending.swap(0, SeqCst);
        let buckets = (0..BUCKETS).filter(|bucket| pending & 1 << bucket != 0);
        let slots = buckets.flat_map(|bucket| &self.buckets[bucket]);
        for slot in slots.filter(|slot| slot.load(SeqCst) != VACANT) {
            unmapped(unpack(slot.swap(VACANT, SeqCst)));
        }
        if pending & OVERFLOWED != 0 {
            unmapped(0..usize::MAX);
        }
    }
}

impl Default for UnmapQueue {
    fn default() -> Self {
        Self {
            pending: AtomicU64::new(0),
            buckets: [const { [const { AtomicU64::new(VACANT) }; SLOTS_PER_BUCKET] }; BUCKETS],
        }
    }
}

#[inline]
fn pack(range: Range<usize>) -> Option<u64> {
    let first = range.start as u64 >> UNIT_BITS;
    let units = (range.end as u64).div_ceil(1 << UNIT_BITS) - first;
    // One bit of the mantissa is left for rounding up.
    let exponent = (units.ilog2() + 2).saturating_sub(MANTISSA_BITS);
    let length = u64::from(exponent) << MANTISSA_BITS | units.div_ceil(1 << exponent);
    Some(first.checked_mul(1 << LENGTH_BITS)? | length)
}

fn unpack(word: u64) -> Range<usize> {
    let (first, length) = (word >> LENGTH_BITS, word % (1 << LENGTH_BITS));
    let units = (length % (1 << MANTISSA_BITS)) << (length >> MANTISSA_BITS);
    (first << UNIT_BITS) as usize..(first + units).saturating_mul(1 << UNIT_BITS) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drained(queue: &UnmapQueue) -> Vec<(usize, usize)> {
        let mut ranges = Vec::new();
        queue.drain(|Range { start, end }| ranges.push((start, end)));
        ranges.sort();
        ranges
    }

    #[test]
    fn ranges_are_rounded_out_and_reported_once() {
        let queue = UnmapQueue::default();
        queue.push(0..1);
        queue.push(0x5000..0x5000);
        (0..10_000).for_each(|_| queue.push(0x7fff_0000_1010..0x7fff_0000_2001));
        assert_eq!(drained(&queue), [(0, 0x1000), (0x7fff_0000_1000, 0x7fff_0000_3000)]);
        assert!(!queue.is_pending());
    }

    #[test]
    fn a_long_range_grows_by_under_a_thousandth() {
        let start = 0x7000_0000_0000;
        for length in (12..63).flat_map(|bits| [1 << bits, (1 << bits) + 4096, (2 << bits) - 4096])
        {
            let reported = unpack(pack(start..start + length).unwrap());
            assert_eq!(reported.start, start);
            assert!((length..=length + length / 1000).contains(&reported.len()), "{length:#x}");
        }
        assert_eq!(pack(0..usize::MAX).map(unpack), Some(0..usize::MAX));
    }

    #[test]
    fn what_does_not_fit_becomes_everything() {
        let queue = UnmapQueue::default();
        let push_pages =
            |count| (0..count).for_each(|page| queue.push(page << 12..(page + 1) << 12));
        push_pages(1000);
        assert!(drained(&queue).iter().map(|(start, end)| end - start).eq([4096; 1000]));
        push_pages(BUCKETS * SLOTS_PER_BUCKET + 1);
        assert!(drained(&queue).contains(&(0, usize::MAX)));
        queue.push(usize::MAX - 8..usize::MAX);
        assert_eq!(drained(&queue), [(0, usize::MAX)]);
    }
}
