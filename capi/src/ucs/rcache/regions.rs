//! The client's regions, and its callbacks, in the shape that the cache takes.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;

use parking_lot::Mutex;
use ucs::rcache::Registrar;
use ucs::{Error, Result, Status, bail, error};

use super::types::*;

/// What the cache's callbacks are called with.
#[derive(Clone, Copy)]
pub struct Client {
    handle: *mut ucs_rcache_t,
    context: *mut c_void,
    ops: ucs_rcache_ops_t,
    region_size: usize,
}

// SAFETY: the API lets any thread call the callbacks, and we only pass the pointers on.
unsafe impl Send for Client {}
// SAFETY: as above.
unsafe impl Sync for Client {}

impl Client {
    pub fn new(params: &ucs_rcache_params_t, ops: ucs_rcache_ops_t) -> Result<Self> {
        let least = size_of::<ucs_rcache_region_t>();
        if params.region_struct_size < least {
            bail!(INVALID_PARAM, "region_struct_size must be at least {least}");
        }
        if ops.mem_reg.is_none() || ops.mem_dereg.is_none() {
            bail!(INVALID_PARAM, "mem_reg and mem_dereg are required");
        }
        let (context, region_size) = (params.context, params.region_struct_size);
        Ok(Self { handle: std::ptr::null_mut(), context, ops, region_size })
    }

    pub fn called_for(self, handle: *mut ucs_rcache_t) -> Self {
        Self { handle, ..self }
    }
}

/// A region that the client has registered. Dropping it deregisters it.
pub struct Region {
    shown: NonNull<ucs_rcache_region_t>,
    client: Client,
    range: Range<usize>,
    prot: u8,
    /// Who waits for its end.
    completions: Mutex<Vec<(unsafe extern "C" fn(*mut c_void), *mut c_void)>>,
}

// SAFETY: as for `Client`.
unsafe impl Send for Region {}
// SAFETY: as for `Client`.
unsafe impl Sync for Region {}

impl Region {
    pub fn as_ptr(&self) -> *mut ucs_rcache_region_t {
        self.shown.as_ptr()
    }

    pub fn call_at_end(&self, callback: ucs_rcache_invalidate_comp_func_t, arg: *mut c_void) {
        self.completions.lock().extend(callback.map(|callback| (callback, arg)));
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let Client { handle, context, ops, .. } = self.client;
        let completions = self.completions.get_mut();
        // SAFETY: the client's own callbacks. Nothing refers to the region any more.
        unsafe {
            if let Some(mem_dereg) = ops.mem_dereg {
                mem_dereg(context, handle, self.shown.as_ptr());
            }
            libc::free(self.shown.as_ptr().cast());
            completions.iter().for_each(|&(callback, arg)| callback(arg));
        }
    }
}

/// One call of `ucs_rcache_get`.
pub struct Request {
    pub client: Client,
    pub arg: *mut c_void,
    pub alignment: usize,
    pub prot: u8,
    /// With the rights of the regions that it has absorbed.
    pub merged_prot: u8,
}

impl Request {
    /// `None` if that leaves the address space.
    pub fn aligned(&self, range: Range<usize>) -> Option<Range<usize>> {
        let end = range.end.checked_next_multiple_of(self.alignment)?;
        Some(range.start & !(self.alignment - 1)..end)
    }

    fn call_mem_reg(&self, range: Range<usize>, prot: u8, flags: u16) -> Result<Region> {
        let Client { handle, context, ops, region_size } = self.client;
        let mem_reg = ops.mem_reg.ok_or_else(|| error!(INVALID_PARAM, "mem_reg is NULL"))?;
        // SAFETY: it has no preconditions.
        let memory = unsafe { libc::calloc(1, region_size) }.cast::<ucs_rcache_region_t>();
        let shown =
            NonNull::new(memory).ok_or_else(|| error!(NO_MEMORY, "no room for a region"))?;
        // SAFETY: the memory is ours and holds a region, for which zeros are valid. The callback
        // is the client's own.
        unsafe {
            let region = &mut *memory;
            (region.super_.start, region.super_.end) = (range.start as _, range.end as _);
            (region.alignment, region.prot) = (self.alignment, prot);
            let status = mem_reg(context, handle, self.arg, memory, flags);
            if status != Status::OK {
                libc::free(memory.cast());
                return Err(Error::new(status, "mem_reg has failed"));
            }
            (*memory).flags = UCS_RCACHE_REGION_FLAG_REGISTERED;
        }
        Ok(Region { shown, client: self.client, range, prot, completions: Mutex::default() })
    }
}

impl Registrar<Region> for Request {
    fn accepts(&self, region: &Region) -> bool {
        self.prot & !region.prot == 0
            && (region.range.start | region.range.end).is_multiple_of(self.alignment)
    }

    fn absorb(&mut self, region: &Region, union: &mut Range<usize>) {
        self.merged_prot |= region.prot;
        *union = self.aligned(union.clone()).unwrap_or(union.clone());
        if let Some(merge) = self.client.ops.merge {
            // SAFETY: the client's own callback, with a live region.
            unsafe { merge(self.client.context, self.client.handle, self.arg, region.as_ptr()) };
        }
    }

    fn register_merged(&mut self, union: Range<usize>) -> Result<Region> {
        self.call_mem_reg(union, self.merged_prot, UCS_RCACHE_MEM_REG_HIDE_ERRORS)
    }

    fn register(&mut self, range: Range<usize>) -> Result<Region> {
        self.call_mem_reg(range, self.prot, 0)
    }
}
