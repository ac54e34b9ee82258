//! A cache of memory registrations, for clients that register memory themselves.

mod regions;
mod types;

use std::ffi::{c_char, c_int, c_ulong, c_void};
use std::mem::offset_of;
use std::ptr;

use parking_lot::Mutex;
use regions::{Client, Region, Request};
use types::*;
use ucm::{Events, Watch};
use ucs::rcache::{Held, Limits};
use ucs::{IntMap, Status, bail};

use super::config::{self, ucs_config_field_t};
use super::pgtable::UCS_PGT_ADDR_ALIGN;
use super::text;
use crate::base::{ucs_stats_node_t, ucs_status_t};
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary};

pub struct Cache {
    /// One hold on each region that the client holds, by its address. This lock also guards the
    /// regions' `refcount`.
    lent: Mutex<IntMap<usize, Held<Region>>>,
    regions: ucs::rcache::Cache<Region>,
    client: Client,
}

impl Handle for ucs_rcache_t {
    type Target = Cache;
    const NAME: &str = "rcache";
}

/// Runs `action` on a region that the client holds, and on the count of those holds.
unsafe fn with_region(
    rcache: *mut ucs_rcache_t,
    region: *mut ucs_rcache_region_t,
    action: impl FnOnce(&Cache, &Held<Region>, &mut u32),
) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let cache = unsafe { handle::get(rcache) }?;
        let mut lent = cache.lent.lock();
        let Some(held) = lent.get(&region.addr()) else {
            bail!(INVALID_PARAM, "{region:p} is not a held region of this rcache");
        };
        // SAFETY: the region is alive, and the lock guards the count.
        let holds = unsafe { &mut (*region).refcount };
        action(cache, held, holds);
        if *holds == 0 {
            lent.remove(&region.addr());
            cache.regions.collect();
        }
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
        let client = Client::new(&params, ops)?;
        let limits = Limits {
            regions: params.max_regions as usize,
            bytes: params.max_size,
            unreleased_bytes: params.max_unreleased,
            purge_on_fork: params.flags & UCS_RCACHE_FLAG_PURGE_ON_FORK != 0,
        };
        let events = Events::from_bits_truncate(params.ucm_events.cast_unsigned());
        let settings = crate::ucm::settings()?;
        let watch =
            |unmapped| Watch::trusting(events, params.ucm_event_priority, &settings, unmapped);
        let regions = ucs::rcache::Cache::new(limits, watch).unwrap_or_else(|error| {
            log::info!("rcache {name} will cache nothing: {error}");
            ucs::rcache::Cache::keeping_nothing()
        });
        out.write(handle::give(Cache { lent: Mutex::default(), regions, client }));
        Ok(())
    })
}

/// Deregisters every region, with a warning if some are still held, and frees the cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_destroy(rcache: *mut ucs_rcache_t) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let cache = unsafe { handle::take(rcache) }?;
        for held in cache.lent.lock().values() {
            log::warn!("an rcache is destroyed while {:#x?} is held", held.range());
        }
        Ok(())
    });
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
        if !alignment.is_power_of_two() {
            bail!(INVALID_PARAM, "a region's alignment must be a power of two, not {alignment}");
        }
        let request = Request {
            client: cache.client.called_for(rcache),
            arg,
            alignment: alignment.max(UCS_PGT_ADDR_ALIGN as usize),
            prot: prot as u8,
            merged_prot: prot as u8,
        };
        let end = address.addr().checked_add(length.max(1));
        let Some(range) = end.and_then(|end| request.aligned(address.addr()..end)) else {
            bail!(INVALID_PARAM, "{length} bytes at {address:p} leave the address space");
        };
        let mut lent = cache.lent.lock();
        let held = match cache.regions.get_with(range, request) {
            Ok(held) => held,
            // A failure is the callback's to log.
            Err(error) => return Ok(error.status()),
        };
        let region = *out.write(held.as_ptr());
        // SAFETY: the region is alive, and the lock guards the count.
        unsafe { (*region).refcount += 1 };
        lent.insert(region.addr(), held);
        Ok(Status::OK)
    })
}

/// Holds a held region once more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_region_hold(
    rcache: *mut ucs_rcache_t,
    region: *mut ucs_rcache_region_t,
) {
    // SAFETY: the API's contract.
    unsafe { with_region(rcache, region, |_, _, holds| *holds += 1) }
}

/// Gives up one hold on a region.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_region_put(
    rcache: *mut ucs_rcache_t,
    region: *mut ucs_rcache_region_t,
) {
    // SAFETY: the API's contract.
    unsafe { with_region(rcache, region, |_, _, holds| *holds -= 1) }
}

/// Hides a held region from lookups. After its last put it is deregistered, and `cb` is called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_rcache_region_invalidate(
    rcache: *mut ucs_rcache_t,
    region: *mut ucs_rcache_region_t,
    cb: ucs_rcache_invalidate_comp_func_t,
    arg: *mut c_void,
) {
    let invalidate = |cache: &Cache, held: &Held<Region>, _: &mut u32| {
        held.call_at_end(cb, arg);
        cache.regions.invalidate(held);
    };
    // SAFETY: the API's contract.
    unsafe { with_region(rcache, region, invalidate) }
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
            c"After this many bytes are unmapped, a background thread deregisters them.",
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
