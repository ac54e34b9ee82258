//! Receives that wait for a message. The oldest that matches wins, whatever its mask.

use super::queue::{Index, Key, Place, Queue, Scan};

struct Receive<T> {
    key: Key,
    value: T,
}

pub(super) struct Posted<T> {
    queue: Queue<Receive<T>>,
    index: Index,
    /// The masks of the indexed receives, with how many have each. MPI uses at most four.
    masks: Vec<(u64, usize)>,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        Self { queue: Queue::default(), index: Index::default(), masks: Vec::new() }
    }
}

impl<T> Posted<T> {
    /// `make` is given the ticket that [`Self::cancel`] takes.
    #[inline(always)]
    pub(super) fn post(&mut self, tag: u64, mask: u64, make: impl FnOnce(u64) -> T) {
        self.queue.push(|ticket| Receive { key: (mask, tag & mask), value: make(ticket) });
    }

    #[inline(always)]
    pub(super) fn take(&mut self, tag: u64) -> Option<T> {
        let place = match self.queue.scan(|receive| tag & receive.key.0 == receive.key.1) {
            Scan::Found(place) => place,
            Scan::Absent => return None,
            Scan::Deeper => self.look_up(tag)?,
        };
        Some(self.remove(place))
    }

    /// Any number may be tried as a ticket, so `is_meant` has the last word.
    pub(super) fn cancel(&mut self, ticket: u64, is_meant: impl FnOnce(&T) -> bool) -> Option<T> {
        let place = self.queue.find_ticket(ticket)?;
        is_meant(&self.queue.get(place).value).then(|| self.remove(place))
    }

    #[inline(never)]
    fn look_up(&mut self, tag: u64) -> Option<Place> {
        self.index.catch_up(&self.queue, |receive| {
            match self.masks.iter_mut().find(|(mask, _)| *mask == receive.key.0) {
                Some((_, count)) => *count += 1,
                None => self.masks.push((receive.key.0, 1)),
            }
            receive.key
        });
        let firsts =
            self.masks.iter().filter_map(|&(mask, _)| self.index.first((mask, tag & mask)));
        firsts.min_by_key(|place| self.queue.serial(*place))
    }

    #[inline(always)]
    fn remove(&mut self, place: Place) -> T {
        if self.index.covers(&self.queue, place) {
            self.unindex(place);
        }
        self.queue.remove(place).value
    }

    #[inline(never)]
    fn unindex(&mut self, place: Place) {
        let key = self.queue.get(place).key;
        self.index.forget(key, place);
        self.masks.retain_mut(|(mask, count)| {
            *count -= usize::from(*mask == key.0);
            *count > 0
        });
    }
}
