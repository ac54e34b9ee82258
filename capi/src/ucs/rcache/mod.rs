//! A cache of memory registrations, for clients that register memory themselves.

mod regions;
mod types;

use std::ffi::{c_char, c_int, c_ulong, c_void};
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use regions::{Regions, Request};
use types::*;
use ucm::{Events, Subscription, UnmapQueue};
use ucs::{Result, Status, bail};

use super::config::{self, ucs_config_field_t};
use super::pgtable::UCS_PGT_ADDR_ALIGN;
use super::text;
use crate::base::{ucs_stats_node_t, ucs_status_t};
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary};

pub struct Cache {
    regions: Mutex<Regions>,
    unmapped: Arc<UnmapQueue>,
    /// How many forks had happened at the last call, if they invalidate.
    forks_seen: Option<AtomicUsize>,
    _subscription: Option<Subscription>,
}

impl Handle for ucs_rcache_t {
    type Target = Cache;
    const NAME: &str = "rcache";
}

impl Cache {
    /// The regions, less those that have gone stale.
    fn lock(&self) -> MutexGuard<'_, Regions> {
        let mut regions = self.regions.lock().unwrap_or_else(PoisonError::into_inner);
        regions.handle = handle::lend(self);
        self.unmapped.drain(|range| regions.invalidate_range(range));
        if let Some(seen) = &self.forks_seen
            && let forks = fork_count()
            && seen.swap(forks, SeqCst) != forks
        {
            regions.invalidate_range(0..usize::MAX);
        }
        regions
    }
}

fn fork_count() -> usize {
    static FORKS: AtomicUsize = AtomicUsize::new(0);
    static COUNTING: Once = Once::new();
    extern "C" fn count() {
        FORKS.fetch_add(1, SeqCst);
    }
    // SAFETY: the handler is async-signal-safe.
    COUNTING.call_once(|| _ = unsafe { libc::pthread_atfork(None, Some(count), Some(count)) });
    FORKS.load(SeqCst)
}

/// Runs `action` on a region of a cache.
unsafe fn with_region(
    rcache: *mut ucs_rcache_t,
    region: *mut ucs_rcache_region_t,
    action: impl FnOnce(&mut Regions, regions::Region),
) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let (cache, region) = unsafe {
            (handle::get(rcache)?, regions::Region::new(args::non_null(region, "region")?))
        };
        action(&mut cache.lock(), region);
        Ok(())
    });
}

/// Makes a cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_create(
    params: *const ucs_rcache_params_t,
    name: *const c_char,
    _stats_parent: *mut ucs_stats_node_t,
    rcache_p: *mut *mut ucs_rcache_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (params, name, out) = unsafe {
            (
                args::non_null(params, "params")?.read(),
                text::read(name),
                args::out(rcache_p, "rcache_p")?,
            )
        };
        // SAFETY: the API's contract.
        let ops = unsafe { args::non_null(params.ops, "ops")?.read() };
        let unmapped = Arc::new(UnmapQueue::default());
        let queue = unmapped.clone();
        let events = Events::from_bits_truncate(params.ucm_events.cast_unsigned());
        let subscription =
            Subscription::to_ranges(events, params.ucm_event_priority, move |range| {
                queue.push(range)
            })
            .inspect_err(|error| log::info!("rcache {name} will cache nothing: {error}"))
            .ok();
        let purges_on_fork = params.flags & UCS_RCACHE_FLAG_PURGE_ON_FORK != 0;
        out.write(handle::give(Cache {
            regions: Mutex::new(Regions::new(params, ops, subscription.is_some())?),
            unmapped,
            forks_seen: purges_on_fork.then(|| fork_count().into()),
            _subscription: subscription,
        }));
        Ok(())
    })
}

/// Deregisters every region, with a warning if some are still held, and frees the cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_destroy(rcache: *mut ucs_rcache_t) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        unsafe { handle::take(rcache) }?.lock().clear();
        Ok(())
    });
}

fn request(address: usize, length: usize, alignment: usize, prot: c_int) -> Result<Request> {
    if !alignment.is_power_of_two() {
        bail!(INVALID_PARAM, "the alignment of a region must be a power of two, not {alignment}");
    }
    let alignment = alignment.max(UCS_PGT_ADDR_ALIGN as usize);
    let end = address.checked_add(length.max(1));
    let Some(end) = end.and_then(|end| end.checked_next_multiple_of(alignment)) else {
        bail!(INVALID_PARAM, "{length} bytes at {address:#x} leave the address space");
    };
    Ok(Request { range: address & !(alignment - 1)..end, alignment, prot: prot as u8 })
}

/// Holds a region that covers the buffer with at least `prot`, and registers one if need be.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_get(
    rcache: *mut ucs_rcache_t,
    address: *mut c_void,
    length: usize,
    alignment: usize,
    prot: c_int,
    arg: *mut c_void,
    region_p: *mut *mut ucs_rcache_region_t,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (cache, out) = unsafe { (handle::get(rcache)?, args::out(region_p, "region_p")?) };
        let request = request(address.addr(), length, alignment, prot)?;
        // A failure is the callback's to log.
        let found = cache.lock().get(&request, arg).map(|region| out.write(region.as_ptr()));
        Ok(found.err().unwrap_or(Status::OK))
    })
}

/// Holds a held region once more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_region_hold(
    rcache: *mut ucs_rcache_t,
    region: *mut ucs_rcache_region_t,
) {
    // SAFETY: the API's contract.
    unsafe { with_region(rcache, region, Regions::hold) }
}

/// Gives up one hold on a region.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_region_put(
    rcache: *mut ucs_rcache_t,
    region: *mut ucs_rcache_region_t,
) {
    // SAFETY: the API's contract.
    unsafe { with_region(rcache, region, Regions::put) }
}

/// Hides a held region from lookups. After its last put it is deregistered, and `cb` is called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_region_invalidate(
    rcache: *mut ucs_rcache_t,
    region: *mut ucs_rcache_region_t,
    cb: ucs_rcache_invalidate_comp_func_t,
    arg: *mut c_void,
) {
    // SAFETY: the API's contract.
    unsafe { with_region(rcache, region, |regions, region| regions.invalidate(region, (cb, arg))) }
}

/// Sets the defaults: no events and no limits. The caller then sets at least `ops`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_set_default_params(rcache_params: *mut ucs_rcache_params_t) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        unsafe { args::out(rcache_params, "rcache_params") }?.write(ucs_rcache_params_t {
            region_struct_size: size_of::<ucs_rcache_region_t>(),
            ucm_events: 0,
            ucm_event_priority: 1000,
            ops: ptr::null(),
            context: ptr::null_mut(),
            flags: 0,
            max_regions: c_ulong::MAX,
            max_size: usize::MAX,
            max_unreleased: usize::MAX,
        });
        Ok(())
    });
}

/// Sets the defaults, and then what the settings say.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_set_params(
    rcache_params: *mut ucs_rcache_params_t,
    rcache_config: *const ucs_rcache_config_t,
) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let (params, config) = unsafe {
            let mut params = args::non_null(rcache_params, "rcache_params")?;
            ucs_rcache_set_default_params(rcache_params);
            (params.as_mut(), args::non_null(rcache_config, "rcache_config")?.as_ref())
        };
        params.ucm_event_priority = config.event_prio.cast_signed();
        params.max_regions = config.max_regions;
        params.max_size = config.max_size;
        params.max_unreleased = config.max_unreleased;
        params.flags = if config.purge_on_fork != 0 { UCS_RCACHE_FLAG_PURGE_ON_FORK } else { 0 };
        Ok(())
    });
}

/// The settings of a cache, for a client to include in its own table.
#[unsafe(no_mangle)]
pub static mut ucs_config_rcache_table: [ucs_config_field_t; 7] = {
    use ucs_rcache_config_t as Config;
    [
        config::UINT.field(
            c"RCACHE_MEM_PRIO",
            c"1000",
            offset_of!(Config, event_prio),
            c"The priority of the cache among the handlers of memory events.",
        ),
        config::TIME_UNITS.field(
            c"RCACHE_OVERHEAD",
            c"auto",
            offset_of!(Config, overhead),
            c"What a lookup is assumed to cost.",
        ),
        config::ULUNITS.field(
            c"RCACHE_MAX_REGIONS",
            c"inf",
            offset_of!(Config, max_regions),
            c"Beyond this many regions, idle ones are deregistered.",
        ),
        config::MEMUNITS.field(
            c"RCACHE_MAX_SIZE",
            c"inf",
            offset_of!(Config, max_size),
            c"Beyond this many bytes, idle regions are deregistered.",
        ),
        config::MEMUNITS.field(
            c"RCACHE_MAX_UNRELEASED",
            c"inf",
            offset_of!(Config, max_unreleased),
            c"Has no effect: the cache's next call releases all unmapped regions.",
        ),
        config::BOOL.field(
            c"RCACHE_PURGE_ON_FORK",
            c"y",
            offset_of!(Config, purge_on_fork),
            c"Whether a fork invalidates every region.",
        ),
        ucs_config_field_t::END,
    ]
};
