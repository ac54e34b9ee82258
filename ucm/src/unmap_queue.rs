use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// A range is rounded out to units of this size, so that it fits one word.
const UNIT_BITS: u32 = 12;
const LENGTH_BITS: u32 = 19;
const VACANT: usize = 0;

/// Carries unmapped ranges from handlers, which may not lock or allocate, to a cache.
///
/// It may report more than was unmapped, but never less: after more than [`Self::CAPACITY`] ranges,
/// or one of 2 GiB or more, it reports the whole address space.
pub struct UnmapQueue {
    slots: [AtomicUsize; Self::CAPACITY],
    next_slot: AtomicUsize,
    overflowed: AtomicBool,
    pending: AtomicBool,
}

impl UnmapQueue {
    pub const CAPACITY: usize = 256;

    pub fn push(&self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        let slot = &self.slots[self.next_slot.fetch_add(1, SeqCst) % Self::CAPACITY];
        let store = |word| slot.compare_exchange(VACANT, word, SeqCst, SeqCst).is_ok();
        if !pack(range).is_some_and(store) {
            self.overflowed.store(true, SeqCst);
        }
        self.pending.store(true, SeqCst);
    }

    /// Reports each range whose `push` has returned. Call it under the cache's lock, before a
    /// lookup. It is one load if there are none.
    #[inline]
    pub fn drain(&self, mut unmapped: impl FnMut(Range<usize>)) {
        if !self.pending.load(SeqCst) {
            return;
        }
        self.pending.store(false, SeqCst);
        for slot in self.slots.iter().filter(|slot| slot.load(SeqCst) != VACANT) {
            unmapped(unpack(slot.swap(VACANT, SeqCst)));
        }
        if self.overflowed.swap(false, SeqCst) {
            unmapped(0..usize::MAX);
        }
    }
}

impl Default for UnmapQueue {
    fn default() -> Self {
        Self {
            slots: [const { AtomicUsize::new(VACANT) }; Self::CAPACITY],
            next_slot: AtomicUsize::new(0),
            overflowed: AtomicBool::new(false),
            pending: AtomicBool::new(false),
        }
    }
}

fn pack(range: Range<usize>) -> Option<usize> {
    let first = range.start >> UNIT_BITS;
    let length = range.end.div_ceil(1 << UNIT_BITS) - first;
    (length >> LENGTH_BITS == 0).then_some(first.checked_mul(1 << LENGTH_BITS)? | length)
}

fn unpack(word: usize) -> Range<usize> {
    let (first, length) = (word >> LENGTH_BITS, word % (1 << LENGTH_BITS));
    first << UNIT_BITS..(first + length) << UNIT_BITS
}
