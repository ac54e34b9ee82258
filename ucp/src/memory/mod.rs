//! Memory that peers may put to, get from and change atomically.
#![allow(unsafe_code)]

mod anonymous;
mod key;

use std::sync::Arc;

use bitflags::bitflags;
pub use key::RemoteKey;
use parking_lot::RwLock;
use ucs::{IntMap, Result, bail, error};
use uct::{DomainAttr, Region, Window};

use self::anonymous::Anonymous;
use self::key::KeyHead;
use crate::Context;

bitflags! {
    /// What peers may do. An atomic needs both.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u8 {
        const READ = 1 << 0;
        const WRITE = 1 << 1;
    }
}

impl Access {
    #[inline]
    fn require(self, needed: Self) -> Result<()> {
        if !self.contains(needed) {
            bail!(INVALID_PARAM, "the key's memory is not mapped for remote {:?}", needed - self);
        }
        Ok(())
    }
}

/// A context's live memory, by random id: what emulated accesses are checked against.
#[derive(Default)]
pub(crate) struct Registrations(RwLock<IntMap<u64, (Window, Access)>>);

impl Registrations {
    /// Unmapping waits for `work`, which therefore must run no user code.
    pub(crate) fn access<R>(
        &self,
        id: u64,
        needed: Access,
        work: impl FnOnce(&Window) -> Result<R>,
    ) -> Result<R> {
        let live = self.0.read();
        let (window, allowed) = live
            .get(&id)
            .ok_or_else(|| error!(INVALID_PARAM, "the key names no memory that is mapped here"))?;
        allowed.require(needed)?;
        work(window)
    }
}

/// Mapped memory. Dropping it makes its keys useless, and frees it if it was allocated.
pub struct Memory {
    context: Arc<Context>,
    head: KeyHead,
    window: Window,
    /// The registrations, and last the allocation or attachment that they are of, if any.
    regions: Vec<Region>,
    _private: Option<Anonymous>,
}

impl Context {
    /// # Safety
    /// The range stays mapped until the `Memory` is dropped. Until then peers may use it at any
    /// time as `access` allows, so nothing may assume that it has the bytes to itself.
    pub unsafe fn register(
        self: &Arc<Self>,
        address: usize,
        length: usize,
        access: Access,
    ) -> Result<Memory> {
        if address.checked_add(length).is_none() || address == 0 && length > 0 {
            bail!(INVALID_PARAM, "{length} bytes at {address:#x} are not memory");
        }
        // SAFETY: by the caller's promise.
        Ok(self.expose(unsafe { Window::new(address, length) }, access, None, None))
    }

    /// Zeroed memory that peers on this host reach by plain loads and stores, where it can be had.
    pub fn allocate(self: &Arc<Self>, length: usize, access: Access) -> Result<Memory> {
        // SAFETY: with no address, nothing is replaced.
        unsafe { self.allocate_at(0, length, access) }
    }

    /// As [`Self::allocate`], at `address` unless that is zero.
    ///
    /// # Safety
    /// Whatever is mapped in that range is lost.
    pub unsafe fn allocate_at(
        self: &Arc<Self>,
        address: usize,
        length: usize,
        access: Access,
    ) -> Result<Memory> {
        if !address.is_multiple_of(ucs::system::page_size()) {
            bail!(INVALID_PARAM, "the fixed address {address:#x} is not at the start of a page");
        }
        if length == 0 {
            // SAFETY: no bytes.
            return unsafe { self.register(address, 0, access) };
        }
        // Shared memory is not counted until it is touched, and then fails with a signal. So the
        // private mapping comes first, as the kernel's word that this much can be had.
        // SAFETY: by the caller's promise; and each window is dropped with what it is of.
        unsafe {
            let private = Anonymous::map(address, length)?;
            for domain in self.domains_that(DomainAttr::allocates_host) {
                match domain.allocate_at(address, length) {
                    Ok(region) => {
                        private.give_way_to(region.info().address);
                        return Ok(self.expose(region.window(), access, Some(region), None));
                    }
                    Err(error) => log::debug!("{} cannot allocate: {error}", domain.attr().name),
                }
            }
            Ok(self.expose(Window::new(private.address(), length), access, None, Some(private)))
        }
    }

    /// Maps here the memory that another context on this host has allocated and packed a key for.
    /// It keeps its owner's addresses, which [`Memory::locate`] translates.
    pub fn import(self: &Arc<Self>, packed: &[u8]) -> Result<Memory> {
        let key = RemoteKey::parse(packed)?;
        let attach = |domain: &uct::Domain| domain.attach(key.for_domain(domain)?).ok();
        let region = self.domains_that(DomainAttr::attaches).find_map(attach).ok_or_else(|| {
            error!(UNREACHABLE, "the exported memory cannot be mapped into this process")
                .with_remedy(
                    "only memory that the library allocated, on this host, can be imported",
                )
        })?;
        // SAFETY: the window is dropped with its region.
        let window = unsafe { region.window() };
        Ok(Memory {
            context: Arc::clone(self),
            head: key.head.imported(),
            window,
            regions: vec![region],
            _private: None,
        })
    }

    fn domains_that(&self, can: fn(&DomainAttr) -> bool) -> impl Iterator<Item = &uct::Domain> {
        self.domains().iter().filter(move |domain| can(domain.attr()))
    }

    fn expose(
        self: &Arc<Self>,
        window: Window,
        access: Access,
        shared: Option<Region>,
        private: Option<Anonymous>,
    ) -> Memory {
        // A domain that cannot register only leaves its peers to emulation.
        let register = |domain: &uct::Domain| {
            domain.register(&window).inspect_err(|error| log::debug!("{error}")).ok()
        };
        let regions = self
            .domains_that(DomainAttr::registers_host)
            .filter_map(register)
            .chain(shared)
            .collect();
        let head = KeyHead::new(&window, access);
        self.registrations.0.write().insert(head.id, (window, access));
        Memory { context: Arc::clone(self), head, window, regions, _private: private }
    }
}

impl Memory {
    /// Where the memory starts, for its owner.
    pub fn address(&self) -> usize {
        self.head.start as usize
    }

    pub fn length(&self) -> usize {
        self.window.length()
    }

    /// For copies and atomics that may race with peers'. It is valid while this is.
    pub fn window(&self) -> &Window {
        &self.window
    }

    /// Whether other processes on this host can map it.
    pub fn is_shareable(&self) -> bool {
        let allocates = |region: &Region| region.domain().attr().shares_segments();
        self.regions.iter().any(allocates)
    }

    pub fn is_imported(&self) -> bool {
        self.head.is_imported()
    }

    /// Where `length` bytes at the owner's `address` are in this process.
    pub fn locate(&self, address: u64, length: usize) -> Result<*mut u8> {
        self.window.locate(address, length)
    }

    /// What [`Endpoint::unpack_key`](crate::Endpoint::unpack_key) and [`Context::import`] take.
    pub fn pack_key(&self) -> Result<Vec<u8>> {
        key::pack(&self.head, &self.regions)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if !self.is_imported() {
            self.context.registrations.0.write().remove(&self.head.id);
        }
    }
}
