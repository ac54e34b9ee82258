//! Finds the oldest item of a queue that has a key. It is brought up to date only when it is asked.
//!
//! The table holds no keys, since the items have them. At five bytes a key it stays in the cache
//! long after the queue has outgrown that.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use ucs::growth::{self, Room};
use ucs::{IntHasher, Result};

use super::queue::{Place, Queue};

/// A mask, and the bits of a tag that it keeps.
pub(super) type Key = (u64, u64);

/// An item's neighbours in the circle of those that have its key.
#[derive(Clone, Copy, Default)]
struct Kin {
    older: Place,
    newer: Place,
}

/// Each call must be given the same queue and the same `key_of`.
#[derive(Default)]
pub(super) struct Index {
    oldest: HashTable<Place>,
    kin: Vec<Kin>,
    /// The items with lower serials are indexed.
    covered: u64,
}

fn hash(key: Key) -> u64 {
    IntHasher::default().hash_one(key)
}

impl Index {
    /// Tells `added` each new item's key. After an error it covers the items that it has got to.
    pub(super) fn catch_up<T>(
        &mut self,
        queue: &Queue<T>,
        key_of: impl Fn(&T) -> Key,
        mut added: impl FnMut(Key),
    ) -> Result<()> {
        self.kin.make_room(queue.high_water() + 1 - self.kin.len())?;
        self.kin.resize(queue.high_water() + 1, Kin::default());
        let key_at = |place: &Place| key_of(queue.get(*place));
        let rehash = |place: &Place| hash(key_at(place));
        for place in queue.since(self.covered) {
            if self.oldest.len() == self.oldest.capacity() {
                growth::attempt("an index of tags", || self.oldest.try_reserve(1, rehash).ok())?;
            }
            let key = key_at(&place);
            let oldest = match self.oldest.entry(hash(key), |other| key_at(other) == key, rehash) {
                Entry::Occupied(entry) => *entry.get(),
                Entry::Vacant(entry) => {
                    self.kin[place.number()].older = place;
                    *entry.insert(place).get()
                }
            };
            let newest = std::mem::replace(&mut self.kin[oldest.number()].older, place);
            self.kin[newest.number()].newer = place;
            self.kin[place.number()] = Kin { older: newest, newer: oldest };
            self.covered = queue.serial(place) + 1;
            added(key);
        }
        Ok(())
    }

    pub(super) fn first<T>(
        &self,
        queue: &Queue<T>,
        key_of: impl Fn(&T) -> Key,
        key: Key,
    ) -> Option<Place> {
        self.oldest.find(hash(key), |place| key_of(queue.get(*place)) == key).copied()
    }

    #[inline]
    pub(super) fn covers<T>(&self, queue: &Queue<T>, place: Place) -> bool {
        queue.serial(place) < self.covered
    }

    /// For an item that the index covers, as it leaves the queue.
    pub(super) fn forget(&mut self, key: Key, place: Place) {
        let Kin { older, newer } = self.kin[place.number()];
        self.kin[older.number()].newer = newer;
        self.kin[newer.number()].older = older;
        match self.oldest.find_entry(hash(key), |oldest| *oldest == place) {
            Ok(entry) if newer == place => _ = entry.remove(),
            Ok(entry) => *entry.into_mut() = newer,
            Err(_) => {}
        }
    }
}
