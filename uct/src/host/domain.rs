#![allow(unsafe_code)]

use std::sync::Arc;

use ucs::{Allocation, MemoryType, Result};

use super::Iface;
use crate::abi::{Bytes, Callback, DomainTable, Object, OnFault};
use crate::{DomainAttr, IfaceParams, PackedKey, RegionInfo, Resource, Window};

/// An open memory domain. Clones share it, and its ifaces and regions keep it open.
#[derive(Clone)]
pub struct Domain(Arc<Open>);

struct Open {
    object: Object<DomainTable>,
    attr: DomainAttr,
}

// SAFETY: the `Domain` trait requires both of the object.
unsafe impl Send for Open {}
// SAFETY: as above.
unsafe impl Sync for Open {}

impl Drop for Open {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner.
        unsafe { (self.object.table.close)(self.object.this) }
    }
}

impl Domain {
    pub(super) fn new(object: Object<DomainTable>) -> Self {
        // SAFETY: the object came with this table.
        let attr = unsafe { (object.table.attr)(object.this) };
        Self(Arc::new(Open { object, attr }))
    }

    pub fn attr(&self) -> &DomainAttr {
        &self.0.attr
    }

    pub fn resources(&self) -> Vec<Resource> {
        let Object { this, table } = self.0.object;
        let mut resources = Vec::new();
        // SAFETY: the object is open, and the callback outlives the call.
        unsafe { (table.resources)(this, Callback::new(&mut |one| resources.push(one))) };
        resources
    }

    pub fn open_iface(&self, resource: &Resource, params: &IfaceParams) -> Result<Iface> {
        let Object { this, table } = self.0.object;
        // SAFETY: as in `resources`.
        let object = OnFault::catch_value(|on_iface, on_fault| unsafe {
            (table.open_iface)(this, resource, params, on_iface, on_fault);
        })?;
        Ok(Iface::new(object, self.clone(), *resource))
    }

    /// Lets whoever holds the region's key reach the host memory in `window`.
    pub fn register(&self, window: &Window) -> Result<Region> {
        self.register_as(window, MemoryType::Host)
    }

    pub fn register_as(&self, window: &Window, memory: MemoryType) -> Result<Region> {
        let Object { this, table } = self.0.object;
        // SAFETY: as in `resources`.
        self.region(|on_region, on_fault| unsafe {
            (table.register)(this, window.address(), window.length(), memory, on_region, on_fault);
        })
    }

    /// Makes zeroed host memory, with a key.
    pub fn allocate(&self, length: usize) -> Result<Region> {
        self.allocate_as(length, MemoryType::Host)
    }

    pub fn allocate_as(&self, length: usize, memory: MemoryType) -> Result<Region> {
        let Object { this, table } = self.0.object;
        // SAFETY: as in `resources`. No address is given, so nothing is replaced.
        self.region(|on_region, on_fault| unsafe {
            (table.allocate)(this, 0, length, memory, on_region, on_fault);
        })
    }

    /// As [`Self::allocate`], at a page-aligned `address` unless that is zero.
    ///
    /// # Safety
    /// Whatever is mapped in that range is lost.
    pub unsafe fn allocate_at(&self, address: usize, length: usize) -> Result<Region> {
        let Object { this, table } = self.0.object;
        // SAFETY: as in `resources`, and the caller gives up the range.
        self.region(|on_region, on_fault| unsafe {
            (table.allocate)(this, address, length, MemoryType::Host, on_region, on_fault);
        })
    }

    /// Maps a peer's region into this process.
    pub fn attach(&self, key: &[u8]) -> Result<Region> {
        let Object { this, table } = self.0.object;
        // SAFETY: as in `resources`.
        self.region(|on_region, on_fault| unsafe {
            (table.attach)(this, Bytes::new(key), on_region, on_fault);
        })
    }

    /// The device allocation that `address` is in, if it is one of this domain's.
    pub fn detect(&self, address: usize) -> Option<Allocation> {
        let Object { this, table } = self.0.object;
        let mut found = None;
        // SAFETY: as in `resources`.
        unsafe { (table.detect)(this, address, Callback::new(&mut |one| found = Some(one))) };
        found
    }

    fn region(&self, call: impl FnOnce(Callback<RegionInfo>, OnFault)) -> Result<Region> {
        Ok(Region { info: OnFault::catch_value(call)?, domain: self.clone() })
    }
}

/// Registered, allocated or attached memory, released when dropped.
pub struct Region {
    domain: Domain,
    info: RegionInfo,
}

impl Region {
    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    pub fn info(&self) -> &RegionInfo {
        &self.info
    }

    pub fn key(&self) -> &PackedKey {
        &self.info.key
    }

    /// The region's memory, addressed as its owner sees it.
    ///
    /// # Safety
    /// The window is not used after the region is dropped, nor after the owner of registered
    /// memory has freed it.
    pub unsafe fn window(&self) -> Window {
        let RegionInfo { address, length, owner_address, .. } = self.info;
        // SAFETY: the domain keeps the range mapped, and the caller answers for the rest.
        unsafe { Window::new(address, length) }.named(owner_address)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let Object { this, table } = self.domain.0.object;
        // SAFETY: the domain is open, and gave this handle.
        unsafe { (table.release)(this, self.info.handle) }
    }
}
