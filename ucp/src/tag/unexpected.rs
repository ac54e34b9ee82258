//! Messages that wait for a receive. The oldest that matches wins.

use super::queue::{Index, Place, Queue, Scan};

/// How many masks have an index at once. MPI uses at most four.
const MAX_INDEXES: usize = 4;

pub(super) struct Unexpected<T> {
    count: usize,
    queue: Queue<(u64, T)>,
    /// By mask, the most recently made last.
    indexes: Vec<(u64, Index)>,
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        Self { count: 0, queue: Queue::default(), indexes: Vec::new() }
    }
}

impl<T> Unexpected<T> {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline(always)]
    pub(super) fn push(&mut self, tag: u64, message: T) {
        self.count += 1;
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
        self.count -= 1;
        self.queue.remove(place)
    }

    #[inline(never)]
    fn look_up(&mut self, tag: u64, mask: u64) -> Option<Place> {
        let known = self.indexes.iter().position(|(indexed, _)| *indexed == mask);
        let position = known.unwrap_or_else(|| {
            if self.indexes.len() == MAX_INDEXES {
                self.indexes.remove(0);
            }
            self.indexes.push((mask, Index::default()));
            self.indexes.len() - 1
        });
        let index = &mut self.indexes[position].1;
        index.catch_up(&self.queue, |(sent, _)| (mask, sent & mask));
        index.first((mask, tag & mask))
    }
}
