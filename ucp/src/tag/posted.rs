//! Receives that wait for a message. The oldest that matches wins, whatever its mask.
//!
//! Most messages match the oldest receive, which takes only a short, plain queue. Receives are
//! filed in one that can be searched when that is full, or when a message has to look past its front.

use ucs::Result;

use super::index::{Index, Key};
use super::lineup::Lineup;
use super::queue::{Place, Queue, Scan};

pub(super) trait Cancellable {
    /// Keeps what [`Posted::cancel`] finds the receive by.
    fn set_ticket(&self, ticket: u64);
}

struct Receive<T> {
    key: Key,
    value: T,
}

impl<T> Receive<T> {
    #[inline(always)]
    fn matches(&self, tag: u64) -> bool {
        tag & self.key.0 == self.key.1
    }
}

pub(super) struct Posted<T> {
    /// All newer than those that are filed.
    fresh: Lineup<Receive<T>>,
    filed_count: usize,
    filed: Queue<Receive<T>>,
    index: Index,
    /// The masks of the indexed receives, with how many have each. MPI uses at most four.
    masks: Vec<(u64, usize)>,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        let (fresh, filed_count, filed, index, masks) = Default::default();
        Self { fresh, filed_count, filed, index, masks }
    }
}

impl<T: Cancellable> Posted<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn len(&self) -> usize {
        self.filed_count + self.fresh.len()
    }

    /// Each with its mask and tag, oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        self.filed.iter().chain(self.fresh.iter()).map(|receive| (receive.key, &receive.value))
    }

    /// Whether [`Self::post`] must wait for [`Self::make_room`].
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.fresh.is_full()
    }

    pub(super) fn make_room(&mut self) -> Result<()> {
        if self.is_full() { self.file_oldest() } else { Ok(()) }
    }

    #[inline(always)]
    pub(super) fn post(&mut self, tag: u64, mask: u64, value: T) {
        self.fresh.push(Receive { key: (mask, tag & mask), value });
    }

    /// The quick case of [`Self::take`], for an oldest receive that matches and that `suits`.
    #[inline(always)]
    pub(super) fn take_oldest(&mut self, tag: u64, suits: impl FnOnce(&T) -> bool) -> Option<T> {
        if self.filed_count != 0 {
            return None;
        }
        let oldest = self.fresh.pop_if(|oldest| oldest.matches(tag) && suits(&oldest.value));
        oldest.map(|receive| receive.value)
    }

    #[inline]
    pub(super) fn take(&mut self, tag: u64) -> Option<T> {
        self.take_oldest(tag, |_| true).or_else(|| self.search(tag))
    }

    #[inline(never)]
    fn search(&mut self, tag: u64) -> Option<T> {
        if let filed @ Some(_) = self.take_filed(tag) {
            return filed;
        }
        if self.fresh.len() == 0 {
            return None;
        }
        if let Some(oldest) = self.fresh.pop_if(|oldest| oldest.matches(tag)) {
            return Some(oldest.value);
        }
        self.file_all();
        self.take_filed(tag).or_else(|| self.take_unfiled(|receive| receive.matches(tag)))
    }

    fn take_filed(&mut self, tag: u64) -> Option<T> {
        let place = match self.filed.scan(|receive| receive.matches(tag)) {
            Scan::Found(place) => place,
            Scan::Absent => return None,
            Scan::Deeper => self.look_up(tag)?,
        };
        Some(self.remove(place))
    }

    /// A receive has its ticket only once it is filed, so `ticket` is asked after that. Any number
    /// may be tried as one, so `is_meant` has the last word.
    pub(super) fn cancel(
        &mut self,
        ticket: impl FnOnce() -> u64,
        is_meant: impl Fn(&T) -> bool,
    ) -> Option<T> {
        self.file_all();
        match self.filed.find_ticket(ticket()) {
            Some(place) if is_meant(&self.filed.get(place).value) => Some(self.remove(place)),
            _ => self.take_unfiled(|receive| is_meant(&receive.value)),
        }
    }

    /// Those for which there is no memory stay as they are.
    fn file_all(&mut self) {
        while self.fresh.len() > 0 && self.file_oldest().is_ok() {}
    }

    fn file_oldest(&mut self) -> Result<()> {
        self.filed.make_room()?;
        if let Some(receive) = self.fresh.pop_if(|_| true) {
            self.filed_count += 1;
            self.filed.push(|ticket| {
                receive.value.set_ticket(ticket);
                receive
            });
        }
        Ok(())
    }

    fn take_unfiled(&mut self, is_meant: impl Fn(&Receive<T>) -> bool) -> Option<T> {
        self.fresh.take_first(is_meant).map(|receive| receive.value)
    }

    #[inline(never)]
    fn look_up(&mut self, tag: u64) -> Option<Place> {
        let key_of = |receive: &Receive<T>| receive.key;
        let indexed = self.index.catch_up(&self.filed, key_of, |(added, _)| {
            match self.masks.iter_mut().find(|(mask, _)| *mask == added) {
                Some((_, count)) => *count += 1,
                None => self.masks.push((added, 1)),
            }
        });
        if indexed.is_err() {
            return self.filed.search(|receive| receive.matches(tag));
        }
        let first =
            |&(mask, _): &(u64, _)| self.index.first(&self.filed, key_of, (mask, tag & mask));
        self.masks.iter().filter_map(first).min_by_key(|place| self.filed.serial(*place))
    }

    fn remove(&mut self, place: Place) -> T {
        if self.index.covers(&self.filed, place) {
            let key = self.filed.get(place).key;
            self.index.forget(key, place);
            self.masks.retain_mut(|(mask, count)| {
                *count -= usize::from(*mask == key.0);
                *count > 0
            });
        }
        self.filed_count -= 1;
        self.filed.remove(place).value
    }
}
