#![allow(unsafe_code)]

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU32, Ordering};

use ucs::Result;

use super::{Domain, Ep};
use crate::abi::{Bytes, IfaceTable, Object, OnFault};
use crate::{ConnectParams, Events, IfaceAttr, Resource};

/// An open iface. [`transport::Iface`](crate::transport::Iface) says what its methods do.
pub struct Iface {
    attention: *const AtomicU32,
    object: Object<IfaceTable>,
    progressing: Cell<bool>,
    attr: IfaceAttr,
    resource: Resource,
    domain: Domain,
}

impl Iface {
    pub(super) fn new(object: Object<IfaceTable>, domain: Domain, resource: Resource) -> Self {
        let Object { this, table } = object;
        // SAFETY: the object came with this table.
        let (attention, attr) = unsafe { ((table.attention)(this).cast(), (table.attr)(this)) };
        Self { attention, object, progressing: Cell::new(false), attr, resource, domain }
    }

    pub fn attr(&self) -> &IfaceAttr {
        &self.attr
    }

    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    pub fn address(&self) -> Vec<u8> {
        // SAFETY: the object is open.
        Bytes::collect(|keep| unsafe { (self.object.table.address)(self.object.this, keep) })
    }

    pub fn affinity(&self, address: &[u8]) -> u8 {
        // SAFETY: the object is open.
        unsafe { (self.object.table.affinity)(self.object.this, Bytes::new(address)) }
    }

    /// A cookie alone will do for `params`.
    pub fn connect(&self, address: &[u8], params: impl Into<ConnectParams>) -> Result<Ep> {
        let Object { this, table } = self.object;
        // SAFETY: the object is open, and the callbacks outlive the call.
        let object = OnFault::catch_value(|on_ep, on_fault| unsafe {
            (table.connect)(this, Bytes::new(address), params.into(), on_ep, on_fault);
        })?;
        Ok(Ep::new(object))
    }

    /// One load, which says no while progress has nothing to do.
    #[inline]
    pub fn wants_progress(&self) -> bool {
        // SAFETY: the word lives as long as the object.
        unsafe { &*self.attention }.load(Ordering::Relaxed) != 0
    }

    /// From inside a handler, does nothing.
    #[inline]
    pub fn progress(&self, events: &Events<'_>) -> u32 {
        if self.progressing.replace(true) {
            return 0;
        }
        // SAFETY: the object is open.
        let count = unsafe { (self.object.table.progress)(self.object.this, events) };
        self.progressing.set(false);
        count
    }

    pub fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the object is open, and keeps its descriptor open.
        unsafe {
            let fd = (self.object.table.event_fd)(self.object.this);
            (fd >= 0).then(|| BorrowedFd::borrow_raw(fd))
        }
    }

    pub fn arm(&self) -> bool {
        // SAFETY: the object is open.
        !self.progressing.get() && unsafe { (self.object.table.arm)(self.object.this) }
    }
}

impl Drop for Iface {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner.
        unsafe { (self.object.table.close)(self.object.this) }
    }
}
