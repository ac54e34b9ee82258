//! A cache of memory registrations, which threads may share.
//!
//! ```
//! use ucs::rcache::{Cache, Limits};
//!
//! let mut unmaps = None;
//! let cache = Cache::new(Limits::NONE, |invalidator| {
//!     unmaps = Some(invalidator);
//!     Ok(())
//! })?;
//! assert_eq!(*cache.get(0x1000..0x3000, |_| Ok("first"))?, "first");
//! assert_eq!(*cache.get(0x1800..0x2000, |_| Ok("second"))?, "first");
//! unmaps.unwrap().invalidate(0x2000..0x3000);
//! assert_eq!(*cache.get(0x1800..0x2000, |_| Ok("third"))?, "third");
//! # Ok::<(), ucs::Error>(())
//! ```

mod held;
mod index;
mod invalidator;
mod queue;
mod regions;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

pub use held::Held;
pub use invalidator::Invalidator;
use regions::Regions;

use crate::Result;
use crate::background::Watch;
use crate::system::{Origin, forks_made};

/// How much a cache may keep. A region that does not fit lasts only for its holders.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub regions: usize,
    pub bytes: usize,
    /// Unmapped regions wait for the cache's next call. Once this many bytes have been unmapped,
    /// the background thread releases them instead.
    pub unreleased_bytes: usize,
    /// Whether a fork invalidates every region of the parent, whose pages may then be copied.
    pub purge_on_fork: bool,
}

impl Limits {
    pub const NONE: Self = Self {
        regions: usize::MAX,
        bytes: usize::MAX,
        unreleased_bytes: usize::MAX,
        purge_on_fork: false,
    };
}

/// Whatever feeds a cache's [`Invalidator`]. It is dropped with the cache.
pub trait Watcher: Send + Sync {
    /// Whether every unmapping so far has been reported. It is asked before each lookup.
    fn is_reliable(&self) -> bool;
}

/// For an owner that reports every unmapping itself.
impl Watcher for () {
    fn is_reliable(&self) -> bool {
        true
    }
}

/// Registers memory for [`Cache::get_with`], where registrations differ in more than their range.
///
/// It runs under the cache's lock, as may the drop of an `R`. Neither may use the cache.
pub trait Registrar<R> {
    /// Whether a registration that covers the request will do.
    fn accepts(&self, _registration: &R) -> bool {
        true
    }

    /// Is shown each registration that the new one is about to replace, and may widen `union`.
    fn absorb(&mut self, _registration: &R, _union: &mut Range<usize>) {}

    /// Registers the request together with what it has absorbed. If that fails, `register` follows.
    fn register_merged(&mut self, union: Range<usize>) -> Result<R> {
        self.register(union)
    }

    /// After `NO_MEMORY` or `EXCEEDS_LIMIT`, it is called again while there are idle regions to
    /// evict.
    fn register(&mut self, range: Range<usize>) -> Result<R>;
}

impl<R, F: FnMut(Range<usize>) -> Result<R>> Registrar<R> for F {
    fn register(&mut self, range: Range<usize>) -> Result<R> {
        self(range)
    }
}

/// Registrations of type `R`, by the range that they cover. Dropping an `R` deregisters it.
///
/// A forked child gets no hits, and never drops a registration of its parent.
pub struct Cache<R>(Option<Store<R>>);

struct Store<R> {
    shared: Arc<Shared<R>>,
    origin: Origin,
    watcher: Box<dyn Watcher>,
    _collector: Option<Watch>,
}

struct Shared<R> {
    regions: Mutex<Regions<R>>,
    unmapped: Invalidator,
}

impl<R: Send + Sync + 'static> Cache<R> {
    /// `watch` arranges that the invalidator hears of each range before it is unmapped.
    pub fn new<W: Watcher + 'static>(
        limits: Limits,
        watch: impl FnOnce(Invalidator) -> Result<W>,
    ) -> Result<Self> {
        let origin = Origin::here();
        let unmapped = Invalidator::new(limits.unreleased_bytes)?;
        let watcher = Box::new(watch(unmapped.clone())?);
        let shared = Arc::new(Shared { regions: Mutex::new(Regions::new(limits)), unmapped });
        let _collector = shared.unmapped.on_backlog({
            let shared = shared.clone();
            move || drop(shared.lock())
        })?;
        Ok(Self(Some(Store { shared, origin, watcher, _collector })))
    }
}

impl<R> Cache<R> {
    /// A cache in which each lookup registers anew, which is right even if nothing reports unmaps.
    pub const fn keeping_nothing() -> Self {
        Self(None)
    }

    /// Whether a second lookup of a range can be cheaper than the first.
    pub fn keeps_regions(&self) -> bool {
        self.lock().is_some()
    }

    /// A registration that covers `range`. If there is none, `register` is called with `range`,
    /// or first with its union with the regions that it overlaps. Nothing is rounded to pages.
    #[inline]
    pub fn get(
        &self,
        range: Range<usize>,
        register: impl FnMut(Range<usize>) -> Result<R>,
    ) -> Result<Held<R>> {
        self.get_with(range, register)
    }

    #[inline]
    pub fn get_with(
        &self,
        range: Range<usize>,
        mut registrar: impl Registrar<R>,
    ) -> Result<Held<R>> {
        let Some(mut regions) = self.lock() else {
            return Ok(Held::new(range.clone(), registrar.register(range)?));
        };
        let hit = regions.recall(&range).filter(|held| registrar.accepts(held));
        hit.map_or_else(|| regions.find_or_register(range, &mut registrar), Ok)
    }

    /// Hides a region from lookups. It is deregistered when its last holder lets go.
    pub fn invalidate(&self, held: &Held<R>) {
        if let Some(mut regions) = self.lock() {
            regions.forget(held);
        }
    }

    /// Deregisters the idle regions that have been unmapped, as each lookup does.
    pub fn collect(&self) {
        drop(self.lock());
    }

    /// The regions, less those that have gone stale. `None` if nothing may be kept.
    #[inline]
    fn lock(&self) -> Option<MutexGuard<'_, Regions<R>>> {
        // In a forked child, the lock may be held for good.
        let store = self.0.as_ref().filter(|store| store.origin.is_here())?;
        let is_reliable = store.watcher.is_reliable();
        let mut regions = store.shared.lock();
        if !is_reliable {
            regions.invalidate(0..usize::MAX);
        }
        is_reliable.then_some(regions)
    }
}

impl<R> Shared<R> {
    #[inline]
    fn lock(&self) -> MutexGuard<'_, Regions<R>> {
        let mut regions = crate::lock(&self.regions);
        self.unmapped.drain(|range| regions.invalidate(range));
        regions.note_forks(forks_made());
        regions
    }
}

impl<R> Drop for Store<R> {
    fn drop(&mut self) {
        // Another thread of the parent may have been in the middle of changing the regions.
        if !self.origin.is_here() {
            std::mem::forget(self.shared.clone());
        }
    }
}
