//! Allocates memory that peers on this host can map.

use std::time::Duration;

use parking_lot::Mutex;
use ucs::system::Identity;
use ucs::{Key, MemoryType, MemoryTypes, Result, Slab};
use uct::transport::AnyIface;
use uct::{
    DeviceKind, DomainAttr, DomainCapabilities, IfaceParams, PackedKey, RegionInfo, Resource,
};

use crate::iface::Iface;
use crate::segment::{Backing, Reference, Segment};

/// How long attaching waits for an owner that has to hand its segment over.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Domain<B> {
    backing: B,
    host: Identity,
    segments: Mutex<Slab<Segment>>,
}

impl<B: Backing> Domain<B> {
    pub(crate) fn new(backing: B) -> Self {
        Self { backing, host: Identity::of_kernel(), segments: Mutex::default() }
    }

    /// A key's two words are the owner's address and the length.
    fn keep(&self, segment: Segment, key: &Reference<B>) -> RegionInfo {
        let [owner_address, length] = key.words;
        RegionInfo {
            address: segment.start().as_ptr().expose_provenance(),
            length: length as usize,
            owner_address,
            key: PackedKey::new(&key.to_bytes(self.host)).expect("a reference fits a key"),
            handle: self.segments.lock().insert(segment).to_bits(),
        }
    }
}

impl<B: Backing> uct::transport::Domain for Domain<B> {
    fn attr(&self) -> DomainAttr {
        DomainAttr {
            capabilities: DomainCapabilities::ATTACH,
            allocates: MemoryTypes::HOST,
            key_length: Reference::<B>::LENGTH,
            ..DomainAttr::named(B::NAME)
        }
    }

    fn resources(&self) -> Vec<Resource> {
        vec![Resource::in_memory(B::NAME, DeviceKind::IntraNode)]
    }

    fn open_iface(&self, _: &Resource, params: &IfaceParams) -> Result<AnyIface> {
        Ok(Iface::new(self.backing.clone(), self.host, params)?.into())
    }

    fn allocate(&self, address: Option<usize>, length: usize, _: MemoryType) -> Result<RegionInfo> {
        let (segment, locator) = self.backing.create(address, length, None)?;
        let words = [segment.start().addr().get() as u64, length as u64];
        Ok(self.keep(segment, &Reference { words, locator }))
    }

    fn attach(&self, key: &[u8]) -> Result<RegionInfo> {
        let key = Reference::<B>::parse(key, self.host)?;
        let (locator, length) = (key.locator, key.words[1] as usize);
        let ask = |why| self.backing.fetch(locator, length, why)?.wait(PATIENCE);
        Ok(self.keep(self.backing.open(locator, length).or_else(ask)?, &key))
    }

    fn release(&self, handle: u64) {
        // Dropped outside the lock: it may wait for the background thread.
        let _segment = self.segments.lock().remove(Key::from_bits(handle));
    }
}
