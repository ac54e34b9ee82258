//! Memory that peers may put to, get from and change atomically.
#![allow(unsafe_code)]

mod anonymous;
mod exposed;
mod key;
mod registration;

use std::sync::Arc;

use bitflags::bitflags;
pub use key::RemoteKey;
use ucs::{MemoryType, Result, bail, error};
use uct::{DeviceKind, Domain, DomainAttr, Region, Window};

pub(crate) use self::anonymous::Anonymous;
use self::exposed::Exposed;
pub(crate) use self::exposed::{Registrations, Target};
use self::key::KeyHead;
pub(crate) use self::registration::{Caches, Pinned, Registration};
use crate::Context;
use crate::context::AtomicMode;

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

/// Mapped memory. Dropping it makes its keys useless, and frees it if it was allocated.
pub struct Memory {
    context: Arc<Context>,
    head: KeyHead,
    window: Window,
    /// The registrations, and last the allocation or attachment that they are of, if any. Each has
    /// the number of its domain.
    regions: Vec<(u8, Region)>,
    _private: Option<Anonymous>,
}

impl Context {
    /// Maps memory of any type, which `named` spares the look-up of.
    ///
    /// # Safety
    /// The range stays mapped until the `Memory` is dropped. Until then peers may use it at any
    /// time as `access` allows, so nothing may assume that it has the bytes to itself.
    pub unsafe fn register(
        self: &Arc<Self>,
        address: usize,
        length: usize,
        access: Access,
        named: Option<MemoryType>,
    ) -> Result<Memory> {
        if address.checked_add(length).is_none() || address == 0 && length > 0 {
            bail!(INVALID_PARAM, "{length} bytes at {address:#x} are not memory");
        }
        let memory = named.unwrap_or_else(|| self.memory_type(address));
        self.require(memory)?;
        // SAFETY: by the caller's promise.
        let window = unsafe { Window::new(address, length) };
        Ok(self.expose(Exposed::new(window, access, memory), None, None))
    }

    fn require(&self, memory: MemoryType) -> Result<()> {
        if self.memory_types().has(memory) {
            Ok(())
        } else {
            Err(crate::device::unreachable_memory(memory))
        }
    }

    /// Memory of any type. A device's is not zeroed.
    pub fn allocate_as(
        self: &Arc<Self>,
        length: usize,
        access: Access,
        memory: MemoryType,
    ) -> Result<Memory> {
        if memory == MemoryType::Host || length == 0 {
            return self.allocate(length, access);
        }
        let mut makers = self.domains_that(|attr| attr.allocates.has(memory));
        let (number, domain) =
            makers.next().ok_or_else(|| crate::device::unreachable_memory(memory))?;
        let region = domain.allocate_as(length, memory)?;
        // SAFETY: the window is dropped with its region.
        let exposed = Exposed::new(unsafe { region.window() }, access, memory);
        Ok(self.expose(exposed, Some((number, region)), None))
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
            return unsafe { self.register(address, 0, access, Some(MemoryType::Host)) };
        }
        // Shared memory is not counted until it is touched, and then fails with a signal. So the
        // private mapping comes first, as the kernel's word that this much can be had.
        // SAFETY: by the caller's promise; and each window is dropped with what it is of.
        unsafe {
            let private = Anonymous::map(address, length)?;
            let on_host = |window| Exposed::new(window, access, MemoryType::Host);
            for (number, domain) in self.domains_that(DomainAttr::shares_segments) {
                match domain.allocate_at(address, length) {
                    Ok(region) => {
                        private.give_way_to(region.info().address);
                        return Ok(self.expose(
                            on_host(region.window()),
                            Some((number, region)),
                            None,
                        ));
                    }
                    Err(error) => log::debug!("{} cannot allocate: {error}", domain.attr().name),
                }
            }
            Ok(self.expose(on_host(Window::new(private.address(), length)), None, Some(private)))
        }
    }

    /// Maps here the memory that another context on this host has allocated and packed a key for.
    /// It keeps its owner's addresses, which [`Memory::locate`] translates.
    pub fn import(self: &Arc<Self>, packed: &[u8]) -> Result<Memory> {
        let key = RemoteKey::parse(packed)?;
        let attach = |(number, domain): (u8, &Domain)| {
            Some((number, domain.attach(key.for_domain(domain)?).ok()?))
        };
        let region = self.domains_that(DomainAttr::attaches).find_map(attach).ok_or_else(|| {
            error!(UNREACHABLE, "the exported memory cannot be mapped into this process")
                .with_remedy(
                    "only memory that the library allocated, on this host, can be imported",
                )
        })?;
        // SAFETY: the window is dropped with its region.
        let window = unsafe { region.1.window() };
        Ok(Memory {
            context: Arc::clone(self),
            head: key.head.imported(),
            window,
            regions: vec![region],
            _private: None,
        })
    }

    fn domains_that(
        &self,
        can: impl Fn(&DomainAttr) -> bool,
    ) -> impl Iterator<Item = (u8, &Domain)> {
        (0..u8::MAX).zip(self.domains()).filter(move |(_, domain)| can(domain.attr()))
    }

    fn expose(
        self: &Arc<Self>,
        exposed: Exposed,
        allocation: Option<(u8, Region)>,
        private: Option<Anonymous>,
    ) -> Memory {
        let Exposed { window, memory, .. } = exposed;
        // A domain that cannot register only leaves its peers to emulation.
        let register = |(number, domain): (u8, &Domain)| {
            let region = domain.register_as(&window, memory);
            Some((number, region.inspect_err(|error| log::debug!("{error}")).ok()?))
        };
        let makes_keys = |attr: &DomainAttr| {
            attr.registers.has(memory)
                && attr.key_length > 0
                && (window.length() > 0 || !attr.pins())
        };
        let regions =
            Vec::from_iter(self.domains_that(makes_keys).filter_map(register).chain(allocation));
        let head = KeyHead::new(&exposed, self.atomic_domain(&regions));
        self.registrations.insert(head.id, exposed);
        Memory { context: Arc::clone(self), head, window, regions, _private: private }
    }

    /// The first of the domains of these `regions` that is a network adapter's, if the settings
    /// leave atomics to a device.
    fn atomic_domain(&self, regions: &[(u8, Region)]) -> Option<u8> {
        let is_adapter = |number: &u8| {
            let is_its = |(domain, resource): &(usize, uct::Resource)| {
                *domain == usize::from(*number) && resource.kind == DeviceKind::Network
            };
            self.resources().iter().any(is_its)
        };
        let wanted = self.settings.atomic_mode == AtomicMode::Device;
        regions.iter().map(|(number, _)| *number).find(|number| wanted && is_adapter(number))
    }
}

impl Memory {
    /// The domains that know it, and which of them has made it.
    pub(crate) fn domains(&self) -> (impl Iterator<Item = &Domain>, Option<&Domain>) {
        let mut domains = self.regions.iter().map(|(_, region)| region.domain());
        let is_maker =
            |last: &&Domain| self._private.is_none() && !last.attr().allocates.is_empty();
        (domains.clone(), domains.next_back().filter(is_maker))
    }

    /// Where the memory starts, for its owner.
    pub fn address(&self) -> usize {
        self.head.start as usize
    }

    pub fn length(&self) -> usize {
        self.window.length()
    }

    pub fn memory_type(&self) -> MemoryType {
        self.head.memory_type()
    }

    /// For copies and atomics on host memory that may race with peers'. It is valid while this is.
    pub fn window(&self) -> &Window {
        &self.window
    }

    /// Whether other processes on this host can map it.
    pub fn is_shareable(&self) -> bool {
        self.regions.iter().any(|(_, region)| region.domain().attr().shares_segments())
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
            self.context.registrations.remove(self.head.id);
        }
    }
}
