//! The regions that one cache keeps, under its lock.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashSet};
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxBuildHasher;

use super::{Held, Limits, Registrar};
use crate::system::forks_made;
use crate::{RangeMap, Result, Status};

const HINTS_PER_REGION: usize = 4;
const LEAST_HINTS: usize = 1024;
/// How many held regions a miss passes over in search of an idle one, to keep under the limits.
const PATIENCE: usize = 64;

pub struct Regions<R> {
    /// Most lookups are of a buffer that was registered before, and end here.
    entries: HashSet<Entry<R>, FxBuildHasher>,
    /// The start of the region that was last found for a page. It spares most of the other lookups
    /// the search of `by_address`.
    hints: Vec<usize>,
    by_address: RangeMap<()>,
    /// Starts, by `Age::filed_at`. A hit only stamps its region, and eviction files it anew.
    by_age: BTreeMap<u64, usize>,
    clock: u64,
    bytes: usize,
    forks_seen: u64,
    limits: Limits,
}

/// A region, which its start stands for. A table of bare pointers stays in the CPU's cache.
struct Entry<R>(Held<R>);

impl<R> Borrow<usize> for Entry<R> {
    #[inline]
    fn borrow(&self) -> &usize {
        self.0.start()
    }
}

impl<R> Hash for Entry<R> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.start().hash(state);
    }
}

impl<R> PartialEq for Entry<R> {
    fn eq(&self, other: &Self) -> bool {
        self.0.start() == other.0.start()
    }
}

impl<R> Eq for Entry<R> {}

impl<R> Regions<R> {
    pub fn new(limits: Limits) -> Self {
        Self {
            entries: HashSet::default(),
            by_address: RangeMap::new(),
            hints: vec![0; LEAST_HINTS],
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
        let Entry(held) = match self.entries.get(&range.start) {
            Some(entry) => entry,
            None => Self::around(range.start, &self.entries, &mut self.hints, &self.by_address)?,
        };
        self.clock += 1;
        held.age().used_at.store(self.clock, Relaxed);
        (range.end <= held.range().end).then_some(held)
    }

    #[inline(never)]
    #[expect(clippy::mutable_key_type, reason = "only the start is hashed, which never changes")]
    fn around<'a>(
        address: usize,
        entries: &'a HashSet<Entry<R>, FxBuildHasher>,
        hints: &mut [usize],
        by_address: &RangeMap<()>,
    ) -> Option<&'a Entry<R>> {
        // The golden ratio spreads evenly spaced buffers best.
        let hash = (address >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hint = &mut hints[hash >> (usize::BITS - hints.len().ilog2())];
        entries.get(hint).filter(|Entry(held)| held.range().contains(&address)).or_else(|| {
            *hint = by_address.get(address)?.0.start;
            entries.get(hint)
        })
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
        Self::file(&mut self.by_age, &held, self.clock);
        self.entries.insert(Entry(held.clone()));
        self.by_address.insert(held.range(), ()).expect("overlapping regions have been removed");
        self.bytes += held.range().len();
        if self.hints.len() < self.entries.len() * HINTS_PER_REGION {
            self.hints = vec![0; self.hints.len() * 2];
        }
        held
    }

    fn file(by_age: &mut BTreeMap<u64, usize>, held: &Held<R>, at: u64) {
        held.age().used_at.store(at, Relaxed);
        held.age().filed_at.store(at, Relaxed);
        by_age.insert(at, *held.start());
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
            let (filed_at, start) = self.by_age.pop_first()?;
            let Entry(held) = self.entries.get(&start)?;
            let mut used_at = held.age().used_at.load(Relaxed);
            if held.is_shared() {
                self.clock += 1;
                used_at = self.clock;
                patience -= 1;
            } else if used_at == filed_at {
                return self.remove(start);
            }
            Self::file(&mut self.by_age, held, used_at);
        }
        None
    }

    #[cold]
    pub fn invalidate(&mut self, range: Range<usize>) {
        while self.remove_overlapping(&range).is_some() {}
    }

    pub fn forget(&mut self, held: &Held<R>) {
        if self.entries.get(held.start()).is_some_and(|Entry(kept)| kept.is(held)) {
            self.remove(*held.start());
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
        let (found, ()) = self.by_address.overlapping(range.clone()).next()?;
        self.remove(found.start)
    }

    fn remove(&mut self, start: usize) -> Option<Held<R>> {
        let Entry(held) = self.entries.take(&start)?;
        self.by_address.remove(start);
        self.by_age.remove(&held.age().filed_at.load(Relaxed));
        self.bytes -= held.range().len();
        Some(held)
    }
}
