//! The regions that one cache keeps, under its lock.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Held, Limits, Registrar};
use crate::system::forks_made;
use crate::{Key, RangeMap, Result, Slab, Status};

const NO_HINT: Key = Key::from_bits(0);
const HINTS_PER_REGION: usize = 4;
const LEAST_HINTS: usize = 1024;
/// How many held regions a miss passes over in search of an idle one, to keep under the limits.
const PATIENCE: usize = 64;

pub struct Regions<R> {
    entries: Slab<Entry<R>>,
    by_address: RangeMap<Key>,
    /// What was last found for a page. It spares most hits the search of `by_address`.
    hints: Vec<Key>,
    /// By `Entry::filed_at`. A hit only stamps its entry, and eviction files it anew.
    by_age: BTreeMap<u64, Key>,
    clock: u64,
    bytes: usize,
    forks_seen: u64,
    limits: Limits,
}

struct Entry<R> {
    held: Held<R>,
    used_at: u64,
    filed_at: u64,
}

impl<R> Regions<R> {
    pub fn new(limits: Limits) -> Self {
        Self {
            entries: Slab::new(),
            by_address: RangeMap::new(),
            hints: vec![NO_HINT; LEAST_HINTS],
            by_age: BTreeMap::new(),
            clock: 0,
            bytes: 0,
            forks_seen: forks_made(),
            limits,
        }
    }

    /// The region that covers `range`, which counts as a use of it.
    #[inline]
    pub fn find(&mut self, range: &Range<usize>) -> Option<&Held<R>> {
        let place = self.hint_place(range.start);
        let hinted = self.entries.get(self.hints[place]);
        if !hinted.is_some_and(|entry| entry.held.range().contains(&range.start)) {
            self.hints[place] = self.search(range.start)?;
        }
        let entry = self.entries.get_mut(self.hints[place])?;
        self.clock += 1;
        entry.used_at = self.clock;
        (range.end <= entry.held.range().end).then_some(&entry.held)
    }

    #[inline(never)]
    fn search(&self, address: usize) -> Option<Key> {
        self.by_address.get(address).map(|(_, &key)| key)
    }

    /// Neighbouring pages get neighbouring places, and the higher bits spread aligned buffers.
    #[inline]
    fn hint_place(&self, address: usize) -> usize {
        let (page, bits) = (address >> 12, self.hints.len().trailing_zeros());
        (page ^ page >> bits ^ page >> bits >> bits) & (self.hints.len() - 1)
    }

    /// Makes a region for `range`, in place of those that overlap it.
    #[cold]
    pub fn register(
        &mut self,
        range: Range<usize>,
        registrar: &mut dyn Registrar<R>,
    ) -> Result<Held<R>> {
        if range.is_empty() || range.len() > self.limits.bytes {
            return self.register_evicting(range, registrar);
        }
        let (mut union, mut overlaps) = (range.clone(), false);
        while let Some(old) = self.remove_overlapping(&union) {
            union = union.start.min(old.range().start)..union.end.max(old.range().end);
            registrar.absorb(&old, &mut union);
            overlaps = true;
        }
        // The union may have more pages, or more rights, than the memory or the limits allow.
        if overlaps && union.len() <= self.limits.bytes && self.make_room(union.len()) {
            match registrar.register_merged(union.clone()) {
                Ok(registration) => return Ok(self.insert(Held::new(union, registration))),
                Err(error) => log::debug!("cannot register merged regions: {error}"),
            }
        }
        let fits = self.make_room(range.len());
        let held = self.register_evicting(range, registrar)?;
        Ok(if fits { self.insert(held) } else { held })
    }

    fn register_evicting(
        &mut self,
        range: Range<usize>,
        registrar: &mut dyn Registrar<R>,
    ) -> Result<Held<R>> {
        let lacks_room = |status| status == Status::NO_MEMORY || status == Status::EXCEEDS_LIMIT;
        let mut wanted = range.len().max(1);
        loop {
            match registrar.register(range.clone()) {
                Ok(registration) => return Ok(Held::new(range, registration)),
                // Doubling keeps the tries few when the failure has another cause.
                Err(error) if lacks_room(error.status()) && self.evict(wanted) => {
                    wanted = wanted.saturating_mul(2);
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn insert(&mut self, held: Held<R>) -> Held<R> {
        self.clock += 1;
        let entry = Entry { held: held.clone(), used_at: self.clock, filed_at: self.clock };
        let key = self.entries.insert(entry);
        self.by_address.insert(held.range(), key).expect("overlapping regions have been removed");
        self.by_age.insert(self.clock, key);
        self.bytes += held.range().len();
        if self.hints.len() < self.entries.len() * HINTS_PER_REGION {
            self.hints = vec![NO_HINT; self.hints.len() * 2];
        }
        held
    }

    /// Returns whether one more region of this size now fits the limits.
    fn make_room(&mut self, bytes: usize) -> bool {
        while self.entries.len() >= self.limits.regions || bytes > self.limits.bytes - self.bytes {
            if self.remove_oldest_idle(PATIENCE).is_none() {
                return false;
            }
        }
        true
    }

    /// Frees up to `bytes`, and returns whether it freed any.
    pub fn evict(&mut self, bytes: usize) -> bool {
        let before = self.bytes;
        while before - self.bytes < bytes && self.remove_oldest_idle(usize::MAX).is_some() {}
        self.bytes < before
    }

    fn remove_oldest_idle(&mut self, patience: usize) -> Option<Held<R>> {
        let mut patience = patience.min(self.entries.len());
        while patience > 0 {
            let (_, key) = self.by_age.pop_first()?;
            let entry = self.entries.get_mut(key)?;
            if entry.held.is_shared() {
                self.clock += 1;
                entry.used_at = self.clock;
                patience -= 1;
            } else if entry.used_at == entry.filed_at {
                return self.remove(key);
            }
            entry.filed_at = entry.used_at;
            self.by_age.insert(entry.filed_at, key);
        }
        None
    }

    #[cold]
    pub fn invalidate(&mut self, range: Range<usize>) {
        while self.remove_overlapping(&range).is_some() {}
    }

    pub fn forget(&mut self, held: &Held<R>) {
        if let Some(key) = self.search(held.range().start)
            && self.entries.get(key).is_some_and(|entry| entry.held.is(held))
        {
            self.remove(key);
        }
    }

    #[inline]
    pub fn note_forks(&mut self, forks: u64) {
        if forks != self.forks_seen && self.limits.purge_on_fork {
            self.forks_seen = forks;
            self.invalidate(0..usize::MAX);
        }
    }

    fn remove_overlapping(&mut self, range: &Range<usize>) -> Option<Held<R>> {
        let (_, &key) = self.by_address.overlapping(range.clone()).next()?;
        self.remove(key)
    }

    fn remove(&mut self, key: Key) -> Option<Held<R>> {
        let Entry { held, filed_at, .. } = self.entries.remove(key)?;
        self.by_address.remove(held.range().start);
        self.by_age.remove(&filed_at);
        self.bytes -= held.range().len();
        Some(held)
    }
}
