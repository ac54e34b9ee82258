//! Registration caches that memory events keep right.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ucs::config::{Size, Source, Ternary};
use ucs::rcache::{Cache, Limits};
use ucs::{MemoryType, Result};

use crate::{Events, Settings, Watch, hooks};

/// A cache for registrations of one type of memory, which forgets what is unmapped or freed.
///
/// This installs the hooks that it needs, and proves them. If that fails, or the settings say so,
/// the cache keeps nothing. Only a bad setting is an error.
///
/// Host and device memory go away by different calls, and one set of hooks may work without the
/// other. So each needs a cache of its own. One for `Cuda` serves `CudaManaged` too.
pub fn registration_cache<R: Send + Sync + 'static>(
    source: &dyn Source,
    memory: MemoryType,
) -> Result<Cache<R>> {
    let settings = Settings::read(source)?;
    if settings.registration_cache == Ternary::No {
        return Ok(Cache::keeping_nothing());
    }
    let events = match memory {
        MemoryType::Host => Events::VM_UNMAPPED,
        // An allocation also shows that whatever had its address is gone.
        MemoryType::Cuda | MemoryType::CudaManaged => Events::DEVICE,
    };
    let limits = Limits {
        regions: settings.max_regions.or(usize::MAX),
        bytes: settings.max_size.or(Size::INFINITE).0,
        unreleased_bytes: settings.max_unreleased.or(Size::INFINITE).0,
        purge_on_fork: settings.purge_on_fork,
    };
    let priority = settings.priority.try_into().unwrap_or(i32::MAX);
    Ok(Cache::new(limits, |unmapped| Watch::proven(events, priority, &settings, unmapped))
        .unwrap_or_else(|error| {
            static EXPLAINED: AtomicU32 = AtomicU32::new(0);
            let is_news = EXPLAINED.fetch_or(events.bits(), Relaxed) & events.bits() == 0;
            let is_wanted = hooks::check_allowed(events, &settings).is_ok();
            let level = if is_news && is_wanted { log::Level::Warn } else { log::Level::Info };
            log::log!(level, "{memory} memory will be registered anew for each transfer: {error}");
            Cache::keeping_nothing()
        }))
}
