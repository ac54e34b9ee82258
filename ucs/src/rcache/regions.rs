//! The regions that one cache keeps, under its lock.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::index::Index;
use super::{Held, Limits, Registrar};
use crate::system::forks_made;
use crate::{Result, Status};

/// How many held regions a miss passes over in search of an idle one, to keep under the limits.
const PATIENCE: usize = 64;

pub struct Regions<R> {
    by_address: Index<R>,
    /// Starts, by `Entry::filed_at`. A hit only stamps its region, and eviction files it anew.
    by_age: BTreeMap<u64, usize>,
    clock: u64,
    bytes: usize,
    forks_seen: u64,
    limits: Limits,
}

impl<R> Regions<R> {
    pub fn new(limits: Limits) -> Self {
        Self {
            by_address: Index::new(),
            by_age: BTreeMap::new(),
            clock: 0,
            bytes: 0,
            forks_seen: forks_made(),
            limits,
        }
    }

    /// The region that covers `range`, if one has been found for its start before.
    #[inline]
    pub fn recall(&mut self, range: &Range<usize>) -> Option<Held<R>> {
        let held = self.by_address.recall(range.start)?;
        self.use_for(held, range)
    }

    /// The region that covers `range`, or else a new one.
    #[inline(never)]
    pub fn find_or_register(
        &mut self,
        range: Range<usize>,
        registrar: &mut dyn Registrar<R>,
    ) -> Result<Held<R>> {
        let found = self.by_address.learn(range.start).cloned();
        let hit = found.and_then(|held| self.use_for(held, &range));
        hit.filter(|held| registrar.accepts(held))
            .map_or_else(|| self.register(range, registrar), Ok)
    }

    /// Counts a use of a region that holds the start of `range`. Returns it if it holds the rest.
    #[inline]
    fn use_for(&mut self, held: Held<R>, range: &Range<usize>) -> Option<Held<R>> {
        self.clock += 1;
        held.used_at().store(self.clock, Relaxed);
        (range.end <= held.range().end).then_some(held)
    }

    /// Makes a region for `range`, in place of those that overlap it.
    #[cold]
    fn register(
        &mut self,
        range: Range<usize>,
        registrar: &mut dyn Registrar<R>,
    ) -> Result<Held<R>> {
        if range.is_empty() || range.len() > self.limits.bytes {
            return Ok(Held::new(range.clone(), self.register_evicting(range, registrar)?));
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
                Ok(registration) => return Ok(self.insert(union, registration)),
                Err(error) => log::debug!("cannot register merged regions: {error}"),
            }
        }
        let fits = self.make_room(range.len());
        let registration = self.register_evicting(range.clone(), registrar)?;
        Ok(if fits { self.insert(range, registration) } else { Held::new(range, registration) })
    }

    fn register_evicting(
        &mut self,
        range: Range<usize>,
        registrar: &mut dyn Registrar<R>,
    ) -> Result<R> {
        let lacks_room = |status| status == Status::NO_MEMORY || status == Status::EXCEEDS_LIMIT;
        let mut wanted = range.len().max(1);
        loop {
            match registrar.register(range.clone()) {
                // Doubling keeps the tries few when the failure has another cause.
                Err(error) if lacks_room(error.status()) && self.evict(wanted) => {
                    wanted = wanted.saturating_mul(2);
                }
                outcome => return outcome,
            }
        }
    }

    fn insert(&mut self, range: Range<usize>, registration: R) -> Held<R> {
        self.clock += 1;
        self.bytes += range.len();
        self.by_age.insert(self.clock, range.start);
        let held = self.by_address.insert(range, registration, self.clock);
        held.used_at().store(self.clock, Relaxed);
        held
    }

    /// Returns whether one more region of this size now fits the limits.
    fn make_room(&mut self, bytes: usize) -> bool {
        while self.by_address.len() >= self.limits.regions || bytes > self.limits.bytes - self.bytes
        {
            if self.remove_oldest_idle(PATIENCE).is_none() {
                return false;
            }
        }
        true
    }

    /// Frees up to `bytes`, and returns whether it freed any.
    fn evict(&mut self, bytes: usize) -> bool {
        let before = self.bytes;
        while before - self.bytes < bytes && self.remove_oldest_idle(usize::MAX).is_some() {}
        self.bytes < before
    }

    fn remove_oldest_idle(&mut self, patience: usize) -> Option<Held<R>> {
        let mut patience = patience.min(self.by_address.len());
        while patience > 0 {
            let (filed_at, start) = self.by_age.pop_first()?;
            let entry = self.by_address.entry(start)?;
            let mut used_at = entry.held().used_at().load(Relaxed);
            if !entry.is_idle() {
                self.clock += 1;
                used_at = self.clock;
                patience -= 1;
            } else if used_at == filed_at {
                return self.remove(start);
            }
            entry.held().used_at().store(used_at, Relaxed);
            entry.filed_at = used_at;
            self.by_age.insert(used_at, start);
        }
        None
    }

    #[cold]
    pub fn invalidate(&mut self, range: Range<usize>) {
        while self.remove_overlapping(&range).is_some() {}
    }

    pub fn forget(&mut self, held: &Held<R>) {
        if self.by_address.entry(held.range().start).is_some_and(|kept| kept.held().is(held)) {
            self.remove(held.range().start);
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
        self.remove(self.by_address.first_in(range.clone())?.range().start)
    }

    fn remove(&mut self, start: usize) -> Option<Held<R>> {
        let entry = self.by_address.remove(start)?;
        self.by_age.remove(&entry.filed_at);
        let held = entry.held().clone();
        self.bytes -= held.range().len();
        Some(held)
    }
}
