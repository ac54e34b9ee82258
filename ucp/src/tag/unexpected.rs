//! Messages that wait for a receive. The oldest that matches wins.

use ucs::Result;
use ucs::growth::Room;

use super::index::Index;
use super::queue::{Place, Queue, Scan};

/// How many masks have an index at once. MPI uses at most four.
const MAX_INDEXES: usize = 8;
/// A queue that has grown past this gives its memory back when it is empty.
const KEPT_BYTES: usize = 8 << 20;

pub(super) struct Unexpected<T> {
    queue: Queue<(u64, T)>,
    /// By mask, the most recently made last.
    indexes: Vec<(u64, Index)>,
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        Self { queue: Queue::default(), indexes: Vec::new() }
    }
}

impl<T> Unexpected<T> {
    #[inline(always)]
    pub(super) fn shrink_when_empty(&mut self) {
        if self.queue.high_water() > KEPT_BYTES / Queue::<(u64, T)>::ITEM_BYTES {
            self.start_afresh();
        }
    }

    #[cold]
    fn start_afresh(&mut self) {
        self.indexes.clear();
        self.queue.clear();
    }

    /// Must come before each push.
    #[inline(always)]
    pub(super) fn make_room(&mut self) -> Result<()> {
        self.queue.make_room()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, tag: u64, message: T) {
        self.queue.push(|_| (tag, message));
    }

    #[inline(always)]
    pub(super) fn find(&mut self, tag: u64, mask: u64) -> Option<Place> {
        match self.queue.scan(|(sent, _)| (sent ^ tag) & mask == 0) {
            Scan::Found(place) => Some(place),
            Scan::Absent => None,
            Scan::Deeper => self.look_up(tag, mask),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(u64, T)> {
        self.queue.iter()
    }

    pub(super) fn find_near_ends(&self, is_meant: impl Fn(&T) -> bool) -> Option<Place> {
        self.queue.search_from_both_ends(|(_, message)| is_meant(message))
    }

    #[inline]
    pub(super) fn get(&self, place: Place) -> &(u64, T) {
        self.queue.get(place)
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, place: Place) -> (u64, T) {
        for (mask, index) in &mut self.indexes {
            if index.covers(&self.queue, place) {
                index.forget((*mask, self.queue.get(place).0 & *mask), place);
            }
        }
        self.queue.remove(place)
    }

    #[inline(never)]
    fn look_up(&mut self, tag: u64, mask: u64) -> Option<Place> {
        let indexed = self.ask_index(tag, mask);
        indexed.unwrap_or_else(|_| self.queue.search(|(sent, _)| (sent ^ tag) & mask == 0))
    }

    fn ask_index(&mut self, tag: u64, mask: u64) -> Result<Option<Place>> {
        let known = self.indexes.iter().position(|(indexed, _)| *indexed == mask);
        if known.is_none() {
            if self.indexes.len() == MAX_INDEXES {
                self.indexes.remove(0);
            }
            self.indexes.make_room(1)?;
            self.indexes.push((mask, Index::default()));
        }
        let position = known.unwrap_or(self.indexes.len() - 1);
        let index = &mut self.indexes[position].1;
        let key_of = |(sent, _): &(u64, T)| (mask, sent & mask);
        index.catch_up(&self.queue, key_of, drop)?;
        Ok(index.first(&self.queue, key_of, (mask, tag & mask)))
    }
}
