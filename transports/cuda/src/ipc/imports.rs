//! The memory of other processes that is open in this one.
//!
//! A peer does not say when it frees memory. But each key has the allocation's buffer id, so
//! addresses that come with a new id show that whatever was open at them is gone.

use std::ops::Range;
use std::sync::{Arc, Weak};

use cuda_driver::{Context, IpcHandle, Owned};
use parking_lot::Mutex;
use ucs::{IntMap, RangeMap, Result};

use super::{RegionKey, Settings};

/// Each peer's memory, for as long as any worker has an endpoint to that process.
#[derive(Default)]
pub(crate) struct Peers(Mutex<IntMap<u64, Weak<Imports>>>);

impl Peers {
    pub(super) fn imports_from(&self, process: u64) -> Arc<Imports> {
        let mut peers = self.0.lock();
        peers.get(&process).and_then(Weak::upgrade).unwrap_or_else(|| {
            let imports = Arc::default();
            peers.retain(|_, known| known.strong_count() > 0);
            peers.insert(process, Arc::downgrade(&imports));
            imports
        })
    }
}

struct Entry {
    buffer_id: u64,
    last_used: u64,
    /// One for each of our contexts that has used it. Copies in flight hold shares too.
    opened: Vec<Arc<Owned>>,
}

#[derive(Default)]
struct Cache {
    /// By the peer's addresses.
    entries: RangeMap<Entry>,
    bytes: usize,
    clock: u64,
}

#[derive(Default)]
pub(super) struct Imports(Mutex<Cache>);

impl Imports {
    /// The allocation behind `key`, which is at `range` in its owner, as `context` sees it.
    pub(super) fn open(
        &self,
        key: &RegionKey,
        range: Range<usize>,
        context: Context,
        settings: &Settings,
    ) -> Result<Arc<Owned>> {
        let mut cache = self.0.lock();
        cache.clock += 1;
        let now = cache.clock;
        if let Some((_, entry)) = cache.entries.get_mut(range.start)
            && entry.buffer_id == key.buffer_id
            && let Some(import) = entry.opened.iter().find(|import| import.is_in(context))
        {
            entry.last_used = now;
            return Ok(import.clone());
        }

        // The driver may refuse new memory while old memory at its addresses is open.
        let mut opened = cache.take_all_at(range.clone(), key.buffer_id);
        opened.retain(|import| import.context().is_some());
        cache.make_room(range.len(), settings);
        let import = Arc::new(context.enter()?.import(IpcHandle(key.handle))?);
        opened.push(import.clone());
        let entry = Entry { buffer_id: key.buffer_id, last_used: now, opened };
        let fits = settings.max_regions > 0 && range.len() <= settings.max_size.0;
        if settings.cache && fits && cache.entries.insert(range.clone(), entry).is_ok() {
            cache.bytes += range.len();
        }
        Ok(import)
    }
}

impl Cache {
    /// Forgets what overlaps `range`, and returns what of that is still the peer's.
    fn take_all_at(&mut self, range: Range<usize>, buffer_id: u64) -> Vec<Arc<Owned>> {
        let found: Vec<_> = self.entries.overlapping(range).map(|(range, _)| range).collect();
        let entries = found.into_iter().filter_map(|range| self.remove(range));
        entries.filter(|it| it.buffer_id == buffer_id).flat_map(|entry| entry.opened).collect()
    }

    fn make_room(&mut self, length: usize, settings: &Settings) {
        let Some(allowed) = settings.max_size.0.checked_sub(length) else { return };
        while self.entries.len() >= settings.max_regions || self.bytes > allowed {
            let all = self.entries.overlapping(0..usize::MAX);
            let Some((oldest, _)) = all.min_by_key(|(_, entry)| entry.last_used) else { return };
            self.remove(oldest);
        }
    }

    fn remove(&mut self, range: Range<usize>) -> Option<Entry> {
        self.entries.remove(range.start).inspect(|_| self.bytes -= range.len())
    }
}
