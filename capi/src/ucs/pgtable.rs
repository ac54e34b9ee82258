//! Finds the region that holds an address.

use std::ffi::{c_uint, c_ulong, c_void};
use std::ops::Range;
use std::ptr;

use ucs::{RangeMap, Status};

use crate::base::{ucs_log_level_t, ucs_status_t};
use crate::support::{args, boundary};

/// An address.
pub type ucs_pgt_addr_t = c_ulong;

/// The bounds of a region are multiples of this.
pub const UCS_PGT_ADDR_ALIGN: ucs_pgt_addr_t = 1 << 4;

/// The addresses from `start` up to, but not including, `end`.
#[doc(alias = "ucs_pgt_region")]
#[repr(C)]
pub struct ucs_pgt_region_t {
    pub start: ucs_pgt_addr_t,
    pub end: ucs_pgt_addr_t,
}

/// Private to the table.
#[doc(alias = "ucs_pgt_entry")]
#[repr(C)]
pub struct ucs_pgt_entry_t {
    pub value: ucs_pgt_addr_t,
}

/// What the allocation callbacks deal in.
#[doc(alias = "ucs_pgt_dir")]
#[repr(C)]
pub struct ucs_pgt_dir_t {
    pub entries: [ucs_pgt_entry_t; 16],
    pub count: c_uint,
}

/// Would allocate a node of the table.
pub type ucs_pgt_dir_alloc_callback_t =
    Option<unsafe extern "C" fn(pgtable: *const ucs_pgtable_t) -> *mut ucs_pgt_dir_t>;

/// Would free a node of the table.
pub type ucs_pgt_dir_release_callback_t =
    Option<unsafe extern "C" fn(pgtable: *const ucs_pgtable_t, pgdir: *mut ucs_pgt_dir_t)>;

/// Is shown a region.
pub type ucs_pgt_search_callback_t = Option<
    unsafe extern "C" fn(
        pgtable: *const ucs_pgtable_t,
        region: *mut ucs_pgt_region_t,
        arg: *mut c_void,
    ),
>;

/// Regions that do not overlap. Only `num_regions` is public.
#[doc(alias = "ucs_pgtable")]
#[repr(C)]
pub struct ucs_pgtable_t {
    pub root: ucs_pgt_entry_t,
    pub base: ucs_pgt_addr_t,
    pub mask: ucs_pgt_addr_t,
    pub shift: c_uint,
    pub num_regions: c_uint,
    pub pgd_alloc_cb: ucs_pgt_dir_alloc_callback_t,
    pub pgd_release_cb: ucs_pgt_dir_release_callback_t,
}

type Regions = RangeMap<*mut ucs_pgt_region_t>;

impl ucs_pgt_region_t {
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl ucs_pgtable_t {
    /// `root` is the address of the map, or 0 while there are no regions.
    fn map(&self) -> *mut Regions {
        ptr::with_exposed_provenance_mut(self.root.value as usize)
    }

    fn regions(&self) -> Option<&Regions> {
        // SAFETY: only `edit` sets the root.
        unsafe { self.map().as_ref() }
    }

    fn overlapping(&self, range: Range<usize>) -> Vec<*mut ucs_pgt_region_t> {
        let found = |map: &Regions| map.overlapping(range).map(|(_, &region)| region).collect();
        self.regions().map(found).unwrap_or_default()
    }

    fn edit<R>(&mut self, change: impl FnOnce(&mut Regions) -> R) -> R {
        let mut map = if self.map().is_null() {
            Box::default()
        } else {
            // SAFETY: the root is a box that was given up below.
            unsafe { Box::from_raw(self.map()) }
        };
        let result = change(&mut map);
        self.num_regions = map.len() as c_uint;
        self.root.value =
            if map.is_empty() { 0 } else { Box::into_raw(map).expose_provenance() as _ };
        result
    }
}

/// Runs `change` on the map, with the bounds of a valid `region`.
unsafe fn with_region(
    pgtable: *mut ucs_pgtable_t,
    region: *mut ucs_pgt_region_t,
    change: impl FnOnce(&mut Regions, Range<usize>) -> Status,
) -> Status {
    // SAFETY: the API's contract.
    match unsafe { (pgtable.as_mut(), region.as_ref()) } {
        (Some(table), Some(it))
            if it.start < it.end && (it.start | it.end) % UCS_PGT_ADDR_ALIGN == 0 =>
        {
            table.edit(|map| change(map, it.range()))
        }
        _ => Status::INVALID_PARAM,
    }
}

/// Shows `cb` each of `regions`, while nothing is borrowed from the table.
unsafe fn visit(
    pgtable: *const ucs_pgtable_t,
    regions: Option<Vec<*mut ucs_pgt_region_t>>,
    cb: ucs_pgt_search_callback_t,
    arg: *mut c_void,
) {
    if let (Some(regions), Some(cb)) = (regions, cb) {
        // SAFETY: the API's contract.
        regions.into_iter().for_each(|region| unsafe { cb(pgtable, region, arg) });
    }
}

/// Makes an empty table. It takes its memory from `malloc`, and never calls the two callbacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_init(
    pgtable: *mut ucs_pgtable_t,
    alloc_cb: ucs_pgt_dir_alloc_callback_t,
    release_cb: ucs_pgt_dir_release_callback_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        unsafe { args::out(pgtable, "pgtable") }?.write(ucs_pgtable_t {
            root: ucs_pgt_entry_t { value: 0 },
            base: 0,
            mask: 0,
            shift: 0,
            num_regions: 0,
            pgd_alloc_cb: alloc_cb,
            pgd_release_cb: release_cb,
        });
        Ok(())
    })
}

/// Frees a table, with a warning if it still has regions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_cleanup(pgtable: *mut ucs_pgtable_t) {
    // SAFETY: the API's contract.
    if let Some(table) = unsafe { pgtable.as_mut() }.filter(|table| table.num_regions != 0) {
        log::warn!("a page table is cleaned up with {} regions in it", table.num_regions);
        table.edit(std::mem::take);
    }
}

/// Adds a region, which must stay in place and unchanged until it is removed.
/// One that overlaps another gets `UCS_ERR_ALREADY_EXISTS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_insert(
    pgtable: *mut ucs_pgtable_t,
    region: *mut ucs_pgt_region_t,
) -> ucs_status_t {
    let insert = |map: &mut Regions, range| {
        map.insert(range, region).map_or(Status::ALREADY_EXISTS, |()| Status::OK)
    };
    // SAFETY: the API's contract.
    unsafe { with_region(pgtable, region, insert) }
}

/// Removes a region. One that is not in the table gets `UCS_ERR_NO_ELEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_remove(
    pgtable: *mut ucs_pgtable_t,
    region: *mut ucs_pgt_region_t,
) -> ucs_status_t {
    let remove = |map: &mut Regions, range: Range<usize>| {
        if map.get(range.start).is_none_or(|(_, &found)| found != region) {
            return Status::NO_ELEM;
        }
        map.remove(range.start);
        Status::OK
    };
    // SAFETY: the API's contract.
    unsafe { with_region(pgtable, region, remove) }
}

/// The region that holds `address`, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_lookup(
    pgtable: *const ucs_pgtable_t,
    address: ucs_pgt_addr_t,
) -> *mut ucs_pgt_region_t {
    // SAFETY: the API's contract.
    let regions = unsafe { pgtable.as_ref() }.and_then(ucs_pgtable_t::regions);
    regions.and_then(|map| map.get(address as usize)).map_or(ptr::null_mut(), |(_, &region)| region)
}

/// Shows `cb` each region with an address from `from` to `to`, inclusive, in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_search_range(
    pgtable: *const ucs_pgtable_t,
    from: ucs_pgt_addr_t,
    to: ucs_pgt_addr_t,
    cb: ucs_pgt_search_callback_t,
    arg: *mut c_void,
) {
    let range = from as usize..to.saturating_add(1) as usize;
    // SAFETY: the API's contract.
    unsafe { visit(pgtable, pgtable.as_ref().map(|table| table.overlapping(range)), cb, arg) }
}

/// Empties the table, and then shows `cb` each region that was in it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_purge(
    pgtable: *mut ucs_pgtable_t,
    cb: ucs_pgt_search_callback_t,
    arg: *mut c_void,
) {
    let empty = |table: &mut ucs_pgtable_t| {
        let regions = table.overlapping(0..usize::MAX);
        table.edit(std::mem::take);
        regions
    };
    // SAFETY: the API's contract.
    unsafe { visit(pgtable, pgtable.as_mut().map(empty), cb, arg) }
}

/// Logs the regions, if `log_level` is in force.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_pgtable_dump(
    pgtable: *const ucs_pgtable_t,
    log_level: ucs_log_level_t,
) {
    let level = super::logging::level_from(log_level);
    // SAFETY: the API's contract.
    let regions = unsafe { pgtable.as_ref() }.and_then(ucs_pgtable_t::regions);
    if let Some(regions) = regions.filter(|_| level <= ucs::logging::level()) {
        for (range, region) in regions.overlapping(0..usize::MAX) {
            ucs::logging::deliver(
                level,
                file!(),
                line!(),
                &format_args!("{:p}: {range:#x?}", *region),
            );
        }
    }
}
