//! Finds the region around an address.
//!
//! Programs send from the same few places again and again. So an address that has been searched
//! for is remembered, and then takes one probe, whatever the number and the sizes of the regions.
//! The room for that is made when a region is inserted, so that no lookup allocates.
#![allow(unsafe_code)] // A region is in one index, which alone uses its stock.

use std::ops::Range;

use super::Held;
use crate::{IntMap, RangeMap};

/// The most addresses that are remembered in one region. Any other is searched for each time.
const SHORTCUTS: usize = 8;
/// The room for more addresses is this, and one for each region.
const LEAST_ROOM: usize = 64;

/// Regions that are not empty, and do not overlap.
pub struct Index<R> {
    shortcuts: IntMap<usize, Held<R>>,
    all: RangeMap<Entry<R>>,
}

pub struct Entry<R> {
    held: Held<R>,
    /// Its place in the order of eviction.
    pub filed_at: u64,
    /// Its keys among the shortcuts.
    addresses: Vec<usize>,
}

impl<R> Index<R> {
    pub fn new() -> Self {
        Self { shortcuts: IntMap::default(), all: RangeMap::new() }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// The region that holds `address`, if that is remembered.
    #[inline]
    pub fn recall(&mut self, address: usize) -> Option<Held<R>> {
        // SAFETY: `insert` made the region, and we have the index to ourselves.
        self.shortcuts.get(&address).map(|held| unsafe { held.take_from_stock() })
    }

    /// The region that holds `address`, which is remembered from now on if there is room.
    pub fn learn(&mut self, address: usize) -> Option<&Held<R>> {
        let (_, Entry { held, addresses, .. }) = self.all.get_mut(address)?;
        let has_room =
            addresses.len() < SHORTCUTS && self.shortcuts.len() < self.shortcuts.capacity();
        if has_room && self.shortcuts.insert(address, held.clone()).is_none() {
            addresses.push(address);
        }
        Some(held)
    }

    /// The lowest region that shares an address with `range`.
    pub fn first_in(&self, range: Range<usize>) -> Option<&Held<R>> {
        self.all.overlapping(range).next().map(|(_, entry)| &entry.held)
    }

    /// The region that holds `address`. Nothing is remembered.
    pub fn entry(&mut self, address: usize) -> Option<&mut Entry<R>> {
        self.all.get_mut(address).map(|(_, entry)| entry)
    }

    /// # Panics
    /// If the region is empty, or overlaps another.
    pub fn insert(&mut self, range: Range<usize>, registration: R, filed_at: u64) -> Held<R> {
        let held = Held::new(range.clone(), registration);
        let entry =
            Entry { held: held.clone(), filed_at, addresses: Vec::with_capacity(SHORTCUTS) };
        let inserted = self.all.insert(range.clone(), entry);
        assert!(inserted.is_ok(), "a region is empty, or overlaps another");
        self.shortcuts.reserve(self.len() + LEAST_ROOM);
        self.learn(range.start);
        held
    }

    /// Removes the region that holds `address`.
    pub fn remove(&mut self, address: usize) -> Option<Entry<R>> {
        let entry = self.all.remove(address)?;
        for address in &entry.addresses {
            self.shortcuts.remove(address);
        }
        Some(entry)
    }
}

impl<R> Entry<R> {
    pub fn held(&self) -> &Held<R> {
        &self.held
    }

    /// Whether only the index holds the region.
    pub fn is_idle(&self) -> bool {
        self.held.holders() == 1 + self.addresses.len()
    }
}

impl<R> Drop for Entry<R> {
    fn drop(&mut self) {
        // SAFETY: the region has left the index, or goes with it.
        unsafe { self.held.return_stock() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index_of<const N: usize>(ranges: [Range<usize>; N]) -> Index<()> {
        let mut index = Index::new();
        ranges.into_iter().for_each(|range| drop(index.insert(range, (), 0)));
        index
    }

    #[test]
    fn a_start_or_an_address_that_was_searched_for_is_remembered_until_its_region_goes() {
        let (mut index, addresses) = (index_of([10..20, 20..30]), [9, 10, 19, 20, 30]);
        let recalled = |index: &mut Index<()>| addresses.map(|at| Some(index.recall(at)?.range()));
        assert_eq!(recalled(&mut index), [None, Some(10..20), None, Some(20..30), None]);
        let found = addresses.map(|at| index.learn(at).map(Held::range));
        assert_eq!(found, [None, Some(10..20), Some(10..20), Some(20..30), None]);
        assert_eq!(recalled(&mut index), found);
        assert_eq!(index.remove(15).unwrap().held.holders(), 1);
        assert_eq!(recalled(&mut index), [None, None, None, Some(20..30), None]);
    }

    #[test]
    fn a_walk_finds_each_region_everywhere_and_the_shortcuts_keep_to_their_room() {
        let mut index = index_of::<100>(std::array::from_fn(|at| 100 * at..100 * (at + 1)));
        let room = index.shortcuts.capacity();
        assert!((0..10_000).all(|at| index.learn(at).unwrap().range().contains(&at)));
        assert_eq!((0..100).filter(|&at| index.recall(at).is_some()).count(), SHORTCUTS);
        assert_eq!([index.shortcuts.len(), index.shortcuts.capacity()], [room; 2]);
    }

    #[test]
    fn a_registration_ends_with_its_last_holder_after_any_number_of_hits() {
        for hits in [1, 1024, 1025, 5000] {
            let (mut index, witness) = (Index::new(), std::rc::Rc::new(()));
            index.insert(0..10, witness.clone(), 0);
            let mut holders = Vec::from_iter((0..hits).map(|_| index.recall(0).unwrap()));
            drop(index);
            holders.truncate(1);
            assert_eq!(std::rc::Rc::strong_count(&witness), 2);
            holders.clear();
            assert_eq!(std::rc::Rc::strong_count(&witness), 1);
        }
    }

    #[test]
    fn neither_shortcuts_nor_the_stock_count_as_holders() {
        let mut index = index_of([0..10, 10..20]);
        let held = [1, 2, 2].map(|at| (index.learn(at).cloned(), index.recall(at)));
        assert!(!index.entry(0).unwrap().is_idle() && index.entry(10).unwrap().is_idle());
        drop(held);
        assert!(index.entry(0).unwrap().is_idle());
    }
}
