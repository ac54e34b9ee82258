use std::collections::BTreeMap;
use std::ops::{Bound, Range};

/// Values over address ranges that do not overlap.
#[derive(Clone, Debug)]
pub struct RangeMap<T> {
    /// Keyed by end, so that a search starts at the first range that reaches past an address.
    by_end: BTreeMap<usize, (usize, T)>,
}

impl<T> RangeMap<T> {
    pub const fn new() -> Self {
        Self { by_end: BTreeMap::new() }
    }

    /// Hands `value` back if `range` is empty or overlaps another.
    pub fn insert(&mut self, range: Range<usize>, value: T) -> Result<(), T> {
        if range.is_empty() || self.overlapping(range.clone()).next().is_some() {
            return Err(value);
        }
        self.by_end.insert(range.end, (range.start, value));
        Ok(())
    }

    /// The entry that holds `address`.
    pub fn get(&self, address: usize) -> Option<(Range<usize>, &T)> {
        self.overlapping(address..address.saturating_add(1)).next()
    }

    pub fn get_mut(&mut self, address: usize) -> Option<(Range<usize>, &mut T)> {
        let mut later = self.by_end.range_mut((Bound::Excluded(address), Bound::Unbounded));
        let (&end, (start, value)) = later.next()?;
        (*start <= address).then_some((*start..end, value))
    }

    /// Removes the entry that holds `address`.
    pub fn remove(&mut self, address: usize) -> Option<T> {
        let end = self.get(address)?.0.end;
        self.by_end.remove(&end).map(|(_, value)| value)
    }

    /// The entries that share an address with `range`, in order.
    pub fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, &T)> {
        (self.by_end.range((Bound::Excluded(range.start), Bound::Unbounded)))
            .map(|(&end, (start, value))| (*start..end, value))
            .take_while(move |(found, _)| found.start.max(range.start) < range.end)
    }

    pub fn len(&self) -> usize {
        self.by_end.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_end.is_empty()
    }
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self::new()
    }
}
