//! Keys: a region's id and bounds, and what each domain needs to reach it directly.

use std::cmp::Ordering;

use ucs::sealed::Format;
use ucs::{MemoryType, Result, bail, error};
use uct::{Domain, DomainAttr, Region, Window};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Access, Exposed};
use crate::Endpoint;
use crate::address::Entry;

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(super) struct KeyHead {
    pub(super) id: u64,
    pub(super) start: u64,
    length: u64,
    access: u8,
    imported: u8,
    memory: u8,
    /// The domain whose device makes all its atomics, or `CPU`.
    atomics: u8,
    padding: u32,
}

impl KeyHead {
    const CPU: u8 = u8::MAX;

    pub(super) fn new(exposed: &Exposed, atomic_domain: Option<u8>) -> Self {
        Self {
            id: ucs::random::u64(),
            start: exposed.window.address() as u64,
            length: exposed.window.length() as u64,
            access: exposed.access.bits(),
            imported: 0,
            memory: exposed.memory as u8,
            atomics: atomic_domain.unwrap_or(Self::CPU),
            padding: 0,
        }
    }

    pub(super) fn memory_type(&self) -> MemoryType {
        MemoryType::from_number(self.memory.into()).unwrap_or_default()
    }

    pub(super) fn imported(self) -> Self {
        Self { imported: 1, ..self }
    }

    pub(super) fn is_imported(&self) -> bool {
        self.imported != 0
    }
}

pub(super) fn pack(head: &KeyHead, regions: &[(u8, Region)]) -> Result<Vec<u8>> {
    let mut body = head.as_bytes().to_vec();
    for (domain, region) in regions.iter().filter(|(_, region)| !region.key().as_bytes().is_empty())
    {
        Entry {
            name: region.domain().attr().name.as_str(),
            number: 0,
            domain: *domain,
            bytes: region.key().as_bytes(),
        }
        .emit(&mut body);
    }
    RemoteKey::FORMAT.seal(&body)
}

/// The right to use a peer's memory, through the endpoint that unpacked it.
pub struct RemoteKey {
    /// The memory itself, where it could be mapped.
    mapped: Option<(Window, Region)>,
    pub(super) head: KeyHead,
    entries: Box<[u8]>,
}

impl RemoteKey {
    /// For reading a key whose length is not known.
    pub const FORMAT: Format =
        Format { magic: *b"ruck", version: crate::wire::VERSION, what: "remote key" };

    pub(super) fn parse(packed: &[u8]) -> Result<Self> {
        let (head, entries) = KeyHead::read_from_prefix(Self::FORMAT.open(packed)?)
            .map_err(|_| error!(INVALID_PARAM, "the remote key names no region"))?;
        Ok(Self { mapped: None, head, entries: entries.into() })
    }

    /// Where the region starts at its owner.
    pub fn address(&self) -> u64 {
        self.head.start
    }

    pub fn length(&self) -> usize {
        self.head.length as usize
    }

    /// A pointer for loads and stores to the owner's `address`, valid while the key is.
    pub fn pointer(&self, address: u64) -> Result<*mut u8> {
        Window::offset_in(self.head.start, self.head.length, address, 1)?;
        match self.window() {
            Some(window) => window.locate(address, 1),
            None => bail!(UNREACHABLE, "the key's memory is not mapped into this process"),
        }
    }

    /// A total order, in which keys are equal only if they are for one mapping of one region.
    pub fn compare(&self, other: &Self) -> Ordering {
        let identity = |key: &Self| (key.head.id, key.mapped.is_some());
        identity(self).cmp(&identity(other))
    }

    pub(crate) fn region(&self) -> u64 {
        self.head.id
    }

    #[inline]
    pub(crate) fn window(&self) -> Option<&Window> {
        self.mapped.as_ref().map(|(window, _)| window)
    }

    /// Refuses an access that the owner would.
    #[inline]
    pub fn admit(&self, needed: Access, address: u64, length: usize) -> Result<()> {
        Access::from_bits_truncate(self.head.access).require(needed)?;
        Window::offset_in(self.head.start, self.head.length, address, length).map(drop)
    }

    /// As [`Self::admit`], with no error to build.
    #[inline(always)]
    pub(crate) fn admits(&self, needed: Access, address: u64, length: usize) -> bool {
        Access::from_bits_truncate(self.head.access).contains(needed)
            && Window::offset_in(self.head.start, self.head.length, address, length).is_ok()
    }

    pub(crate) fn memory_type(&self) -> MemoryType {
        self.head.memory_type()
    }

    /// The owner's domain whose device makes all atomics on this memory.
    #[inline]
    pub(crate) fn atomic_domain(&self) -> Option<u8> {
        Some(self.head.atomics).filter(|domain| *domain != KeyHead::CPU)
    }

    /// The key of the owner's domain with this number.
    pub(crate) fn for_peer_domain(&self, domain: u8) -> Option<&[u8]> {
        Entry::parse_all(&self.entries)
            .find(|entry| entry.domain == domain)
            .map(|entry| entry.bytes)
    }

    /// The key of the owner's domain that has the name of ours.
    pub(crate) fn for_domain(&self, domain: &Domain) -> Option<&[u8]> {
        let name = domain.attr().name;
        Entry::parse_all(&self.entries)
            .find(|entry| entry.name == name.as_str())
            .map(|entry| entry.bytes)
    }
}

impl Endpoint {
    pub fn unpack_key(&self, packed: &[u8]) -> Result<RemoteKey> {
        self.unpack_key_with(packed, DomainAttr::attaches)
    }

    /// A key that does no harm once its memory is freed. It maps only shared segments, which a
    /// mapping keeps alive; every other access goes to the owner's worker, which checks it.
    pub fn unpack_guarded_key(&self, packed: &[u8]) -> Result<RemoteKey> {
        Ok(RemoteKey {
            entries: Box::default(),
            ..self.unpack_key_with(packed, DomainAttr::shares_segments)?
        })
    }

    /// Maps the memory too, if the lane's domain has the `needed` capabilities.
    fn unpack_key_with(&self, packed: &[u8], needed: fn(&DomainAttr) -> bool) -> Result<RemoteKey> {
        let key = RemoteKey::parse(packed)?;
        // Only a domain that has connected has proved that its names mean the same at the peer.
        let ports = self.port().into_iter().chain(self.copy_lane().map(|lane| lane.port));
        let domains = ports.map(|port| self.worker().port(port).iface.domain());
        let attach = |domain: &Domain| {
            let region = domain.attach(key.for_domain(domain)?);
            let region = region
                .inspect_err(|error| log::debug!("cannot map a peer's memory: {error}"))
                .ok()?;
            // SAFETY: the window is dropped with its region, and an owner that frees memory which
            // is in use breaks the promise with which it registered it.
            Some((unsafe { region.window() }, region))
        };
        let can_attach = |domain: &&Domain| needed(domain.attr());
        Ok(RemoteKey { mapped: domains.filter(can_attach).find_map(attach), ..key })
    }
}
