//! The regions of one cache, under its lock.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{self, NonNull};

use ucs::{IntMap, RangeMap, Result, Status, bail};

use super::types::*;

/// A region that has not been destroyed. Its counts belong to whoever holds the cache's lock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Region(NonNull<ucs_rcache_region_t>);

impl Region {
    /// # Safety
    /// The caller holds the region.
    pub unsafe fn new(region: NonNull<ucs_rcache_region_t>) -> Self {
        Self(region)
    }

    pub fn as_ptr(self) -> *mut ucs_rcache_region_t {
        self.0.as_ptr()
    }

    fn with<R>(self, access: impl FnOnce(&mut ucs_rcache_region_t) -> R) -> R {
        // SAFETY: it is alive, the lock is held, and no closure here nests or calls the client.
        access(unsafe { &mut *self.as_ptr() })
    }

    fn range(self) -> Range<usize> {
        self.with(|region| region.super_.range())
    }

    fn is_listed(self) -> bool {
        self.with(|region| region.flags & UCS_RCACHE_REGION_FLAG_PGTABLE != 0)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Request {
    pub range: Range<usize>,
    pub alignment: usize,
    pub prot: u8,
}

type Completion = (ucs_rcache_invalidate_comp_func_t, *mut c_void);

pub struct Regions {
    /// For the callbacks.
    pub handle: *mut ucs_rcache_t,
    params: ucs_rcache_params_t,
    ops: ucs_rcache_ops_t,
    /// Without events, even a held region can go stale: the part that an earlier holder used may
    /// be unmapped. So then no region is ever listed.
    sees_unmaps: bool,
    /// Those that lookups can find.
    listed: RangeMap<Region>,
    /// Listed regions that nobody holds, by when they became idle, which each keeps in `priv`.
    idle: BTreeMap<u64, Region>,
    clock: u64,
    /// Every region, and who waits for its end.
    registered: IntMap<Region, Vec<Completion>>,
    registered_bytes: usize,
}

impl Regions {
    pub fn new(
        params: ucs_rcache_params_t,
        ops: ucs_rcache_ops_t,
        sees_unmaps: bool,
    ) -> Result<Self> {
        let least = size_of::<ucs_rcache_region_t>();
        if params.region_struct_size < least {
            bail!(INVALID_PARAM, "region_struct_size must be at least {least}");
        }
        if ops.mem_reg.is_none() || ops.mem_dereg.is_none() {
            bail!(INVALID_PARAM, "mem_reg and mem_dereg are required");
        }
        Ok(Self {
            handle: ptr::null_mut(),
            params,
            ops,
            sees_unmaps,
            listed: RangeMap::new(),
            idle: BTreeMap::new(),
            clock: 0,
            registered: IntMap::default(),
            registered_bytes: 0,
        })
    }

    pub fn get(&mut self, request: &Request, arg: *mut c_void) -> Result<Region, Status> {
        if let Some((range, &region)) = self.listed.get(request.range.start)
            && range.end >= request.range.end
            && region.with(|it| it.alignment >= request.alignment && request.prot & !it.prot == 0)
        {
            self.hold(region);
            return Ok(region);
        }
        // The union may have more rights, or more pages, than the memory allows.
        let merged = self.absorb_overlaps(request, arg);
        let region = match merged == *request {
            true => self.register(request, arg, 0),
            false => (self.register(&merged, arg, UCS_RCACHE_MEM_REG_HIDE_ERRORS))
                .or_else(|_| self.register(request, arg, 0)),
        }?;
        if self.sees_unmaps && self.listed.insert(region.range(), region).is_ok() {
            region.with(|it| it.flags |= UCS_RCACHE_REGION_FLAG_PGTABLE);
            self.hold(region);
        }
        self.evict();
        Ok(region)
    }

    pub fn hold(&mut self, region: Region) {
        self.idle.remove(&region.with(|it| std::mem::take(&mut it.r#priv)));
        region.with(|it| it.refcount += 1);
    }

    pub fn put(&mut self, region: Region) {
        region.with(|it| it.refcount -= 1);
        match region.with(|it| it.refcount) {
            0 => self.destroy(region),
            1 if region.is_listed() => {
                self.clock += 1;
                region.with(|it| it.r#priv = self.clock);
                self.idle.insert(self.clock, region);
                self.evict();
            }
            _ => {}
        }
    }

    pub fn invalidate(&mut self, region: Region, completion: Completion) {
        self.registered.entry(region).or_default().push(completion);
        self.unlist(region);
    }

    pub fn invalidate_range(&mut self, range: Range<usize>) {
        while let Some(region) = self.first_overlap(&range) {
            self.unlist(region);
        }
    }

    pub fn clear(&mut self) {
        self.invalidate_range(0..usize::MAX);
        for region in Vec::from_iter(self.registered.keys().copied()) {
            log::warn!("an rcache is destroyed while {:#x?} is held", region.range());
            self.destroy(region);
        }
    }

    fn first_overlap(&self, range: &Range<usize>) -> Option<Region> {
        self.listed.overlapping(range.clone()).next().map(|(_, &region)| region)
    }

    /// Unlists the regions in the way of `request`, and returns one that would serve for them all.
    fn absorb_overlaps(&mut self, request: &Request, arg: *mut c_void) -> Request {
        let mut merged = request.clone();
        while let Some(region) = self.first_overlap(&merged.range) {
            let Range { start, end } = region.range();
            region.with(|it| {
                merged.prot |= it.prot;
                merged.alignment = merged.alignment.max(it.alignment);
            });
            let end = end.max(merged.range.end);
            merged.range = start.min(merged.range.start) & !(merged.alignment - 1)
                ..end.checked_next_multiple_of(merged.alignment).unwrap_or(end);
            if let Some(merge) = self.ops.merge {
                // SAFETY: the client's own callback, with a live region.
                unsafe { merge(self.params.context, self.handle, arg, region.as_ptr()) };
            }
            self.unlist(region);
        }
        merged
    }

    /// A new region, which is held once.
    fn register(
        &mut self,
        request: &Request,
        arg: *mut c_void,
        flags: u16,
    ) -> Result<Region, Status> {
        let mem_reg = self.ops.mem_reg.ok_or(Status::INVALID_PARAM)?;
        // SAFETY: the size is at least that of a region, and zeros are a valid one.
        let memory = unsafe { libc::calloc(1, self.params.region_struct_size) };
        let region = Region(NonNull::new(memory.cast()).ok_or(Status::NO_MEMORY)?);
        region.with(|it| {
            (it.super_.start, it.super_.end) = (request.range.start as _, request.range.end as _);
            (it.alignment, it.prot, it.refcount) = (request.alignment, request.prot, 1);
        });
        // SAFETY: the client's own callback, with a live region.
        let status =
            unsafe { mem_reg(self.params.context, self.handle, arg, region.as_ptr(), flags) };
        if status != Status::OK {
            // SAFETY: nothing else knows of it.
            unsafe { libc::free(memory) };
            return Err(status);
        }
        region.with(|it| it.flags = UCS_RCACHE_REGION_FLAG_REGISTERED);
        self.registered.insert(region, Vec::new());
        self.registered_bytes += region.range().len();
        Ok(region)
    }

    fn evict(&mut self) {
        while (self.registered.len() > self.params.max_regions as usize
            || self.registered_bytes > self.params.max_size)
            && let Some((_, oldest)) = self.idle.pop_first()
        {
            self.unlist(oldest);
        }
    }

    fn unlist(&mut self, region: Region) {
        if region.is_listed() {
            self.listed.remove(region.range().start);
            self.idle.remove(&region.with(|it| it.r#priv));
            region.with(|it| it.flags &= !UCS_RCACHE_REGION_FLAG_PGTABLE);
            self.put(region);
        }
    }

    fn destroy(&mut self, region: Region) {
        self.registered_bytes -= region.range().len();
        let completions = self.registered.remove(&region).unwrap_or_default();
        // SAFETY: the client's own callbacks. Nothing refers to the region any more.
        unsafe {
            if let Some(mem_dereg) = self.ops.mem_dereg {
                mem_dereg(self.params.context, self.handle, region.as_ptr());
            }
            libc::free(region.as_ptr().cast());
            for (callback, arg) in completions.into_iter().filter_map(|(cb, arg)| Some((cb?, arg)))
            {
                callback(arg);
            }
        }
    }
}
