//! Tells host memory from a device's without asking the driver each time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use ucs::config::{Source, Ternary};
use ucs::{Allocation, MemoryType, Result};

use crate::{Events, Settings, hooks};

/// Host and device memory never share a page of this size.
const PAGE_BITS: u32 = 12;
const PLACE_BITS: u32 = 13;
/// Leaves 32 bits for the page, beside its place: enough for the 57 bits of the largest addresses.
const GENERATION_BITS: u32 = 32;

/// Changes whenever the driver may have given an address to a device.
static GENERATION: AtomicU64 = AtomicU64::new(FIRST);
const FIRST: u64 = 1;
/// Leads from `NOTHING_ALLOCATED` past `FIRST`.
const STEP: u64 = 2;
const NOTHING_ALLOCATED: u64 = 0;

/// Pages that were host memory, each with the generation in which that was found.
static HOST_PAGES: [AtomicU64; 1 << PLACE_BITS] = [const { AtomicU64::new(0) }; _];

/// Remembers which pages are host memory. It remembers nothing about a device's, so a free cannot
/// make it stale, and each [`Allocation`] is fresh from the driver.
#[derive(Clone, Copy, Debug)]
pub struct MemoryTypeCache {
    is_on: bool,
}

impl MemoryTypeCache {
    /// Asks every time.
    pub const OFF: Self = Self { is_on: false };

    /// Loads the CUDA driver and installs its hooks. If that fails, or the settings say so, the
    /// cache is off. Only a bad setting is an error.
    ///
    /// If this comes before the process's first `cuInit`, the cache also knows that everything is
    /// host memory until the first allocation.
    pub fn new(source: &dyn Source) -> Result<Self> {
        let settings = Settings::read(source)?;
        if settings.memory_type_cache == Ternary::No {
            return Ok(Self::OFF);
        }
        let installed = hooks::install(Events::DEVICE, &settings).inspect_err(|error| {
            let is_demanded = settings.memory_type_cache == Ternary::Yes;
            let level = if is_demanded { log::Level::Warn } else { log::Level::Debug };
            log::log!(level, "the type of each buffer will be asked of the driver: {error}");
        });
        Ok(Self { is_on: installed.is_ok() })
    }

    /// The device allocation that a buffer is in, or `None` for host memory. `ask` puts that
    /// question to the driver. An empty buffer is host memory.
    #[inline]
    pub fn lookup(
        self,
        address: usize,
        length: usize,
        ask: impl FnOnce() -> Option<Allocation>,
    ) -> Option<Allocation> {
        if length == 0 || self.knows_as_host(address) {
            return None;
        }
        self.learn(address, ask)
    }

    /// The quick half of [`Self::lookup`]: two loads, and no lock.
    #[inline]
    pub fn knows_as_host(self, address: usize) -> bool {
        let generation = GENERATION.load(Acquire);
        self.is_on
            && (generation == NOTHING_ALLOCATED
                || place(address).load(Relaxed) == record(address, generation))
    }

    #[inline(never)]
    fn learn(self, address: usize, ask: impl FnOnce() -> Option<Allocation>) -> Option<Allocation> {
        // An allocation during the question makes the record out of date at once.
        let generation = GENERATION.load(SeqCst);
        let found = ask().filter(|allocation| allocation.memory != MemoryType::Host);
        if found.is_none() && self.is_on {
            place(address).store(record(address, generation), Relaxed);
        }
        found
    }
}

/// Call it after the driver may have given an address to a device.
pub(crate) fn forget_host_pages() {
    let generation = GENERATION.fetch_add(STEP, SeqCst);
    // Records keep only the low bits of a generation, and must be gone before those come again.
    if generation % (1 << (GENERATION_BITS - 1)) < STEP {
        HOST_PAGES.iter().for_each(|record| record.store(0, Relaxed));
    }
}

/// Call it if the driver was still unused after its hooks were in place.
pub(crate) fn note_nothing_allocated() {
    let _ = GENERATION.compare_exchange(FIRST, NOTHING_ALLOCATED, SeqCst, SeqCst);
}

/// With the rest of the page's number, which is in the record, the place tells the page.
#[inline]
fn place(address: usize) -> &'static AtomicU64 {
    let page = address >> PAGE_BITS;
    &HOST_PAGES[(page ^ page >> PLACE_BITS) % HOST_PAGES.len()]
}

#[inline]
fn record(address: usize, generation: u64) -> u64 {
    (address as u64 >> (PAGE_BITS + PLACE_BITS)) | generation << (u64::BITS - GENERATION_BITS)
}
