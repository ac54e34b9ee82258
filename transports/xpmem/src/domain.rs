use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ucs::{IntMap, Key, MemoryType, MemoryTypes, Result, Slab, bail, error};
use uct::transport::{AnyIface, Guard, Guards};
use uct::{
    DeviceKind, DomainAttr, DomainCapabilities, IfaceParams, PackedKey, RegionInfo, Resource,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::driver::{Attachment, Segment};
use crate::iface::Iface;
use crate::peer::Peer;
use crate::{NAME, Settings};

/// Names a domain's segment.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Owner {
    host: u64,
    segment: i64,
    /// The driver makes a segment's id from a process id, so a later process may get the same.
    instance: u64,
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub(crate) struct RegionKey {
    pub(crate) owner: Owner,
    guard: Guard,
    pub(crate) start: u64,
    pub(crate) length: u64,
}

impl RegionKey {
    pub(crate) fn parse(key: &[u8]) -> Result<Self> {
        Self::read_from_bytes(key)
            .map_err(|_| error!(INVALID_PARAM, "{} bytes are not an xpmem key", key.len()))
    }

    /// Proves that `peer` is the process that made the key, and that it still stands by it.
    pub(crate) fn confirm(&self, peer: &Peer) -> Result<()> {
        if !peer.shows(self.guard)? {
            bail!(INVALID_PARAM, "the key's memory is no longer registered");
        }
        Ok(())
    }
}

/// What a domain shares with its ifaces.
pub(crate) struct Shared {
    pub(crate) owner: Owner,
    pub(crate) guards: Guards,
    /// A peer's attachments go with the last endpoint or region that uses it.
    peers: Mutex<IntMap<Owner, Weak<Peer>>>,
    kept_attachments: usize,
    _segment: Segment,
}

impl Shared {
    /// The caller has yet to prove, by a guard, that this is the process that it means.
    pub(crate) fn peer(&self, owner: Owner) -> Result<Arc<Peer>> {
        if owner.host != self.owner.host {
            bail!(UNREACHABLE, "the peer is on another host");
        }
        let mut peers = self.peers.lock();
        if let Some(peer) = peers.get(&owner).and_then(Weak::upgrade) {
            return Ok(peer);
        }
        let peer = Arc::new(Peer::new(owner.segment, self.kept_attachments)?);
        peers.retain(|_, peer| peer.strong_count() > 0);
        peers.insert(owner, Arc::downgrade(&peer));
        Ok(peer)
    }
}

enum Region {
    Registered { guard: Key },
    Attached { _attachment: Arc<Attachment>, _peer: Arc<Peer> },
}

pub(crate) struct Domain {
    shared: Arc<Shared>,
    regions: Mutex<Slab<Region>>,
}

impl Domain {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let segment = Segment::new()?;
        let (host, instance) = (ucs::system::boot_id(), ucs::random::u64());
        let shared = Shared {
            owner: Owner { host, segment: segment.id(), instance },
            guards: Guards::default(),
            peers: Mutex::default(),
            kept_attachments: settings.kept_attachments,
            _segment: segment,
        };
        Ok(Self { shared: Arc::new(shared), regions: Mutex::default() })
    }

    pub(crate) fn iface(&self, params: &IfaceParams) -> Iface {
        Iface::new(Arc::clone(&self.shared), &params.speeds)
    }

    fn keep(&self, region: Region, address: usize, key: &RegionKey) -> RegionInfo {
        RegionInfo {
            handle: self.regions.lock().insert(region).to_bits(),
            address,
            length: key.length as usize,
            owner_address: key.start,
            key: PackedKey::new(key.as_bytes()).expect("seven words fit a key"),
        }
    }
}

impl uct::transport::Domain for Domain {
    fn attr(&self) -> DomainAttr {
        DomainAttr {
            capabilities: DomainCapabilities::ATTACH,
            registers: MemoryTypes::HOST,
            key_length: size_of::<RegionKey>(),
            ..DomainAttr::named(NAME)
        }
    }

    fn resources(&self) -> Vec<Resource> {
        vec![Resource::in_memory(NAME, DeviceKind::IntraNode)]
    }

    fn open_iface(&self, _: &Resource, params: &IfaceParams) -> Result<AnyIface> {
        Ok(self.iface(params).into())
    }

    fn register(&self, address: usize, length: usize, _: MemoryType) -> Result<RegionInfo> {
        let (owner, (guard, handle)) = (self.shared.owner, self.shared.guards.raise());
        let key = RegionKey { owner, guard, start: address as u64, length: length as u64 };
        Ok(self.keep(Region::Registered { guard: handle }, address, &key))
    }

    fn attach(&self, key: &[u8]) -> Result<RegionInfo> {
        let key = RegionKey::parse(key)?;
        let peer = self.shared.peer(key.owner)?;
        key.confirm(&peer)?;
        let attachment = peer.attach(key.start, key.length)?;
        let address = attachment.locate(key.start, key.length as usize);
        Ok(self.keep(Region::Attached { _attachment: attachment, _peer: peer }, address, &key))
    }

    fn release(&self, handle: u64) {
        let region = self.regions.lock().remove(Key::from_bits(handle));
        if let Some(Region::Registered { guard }) = region {
            self.shared.guards.lower(guard);
        }
    }
}
