//! Keys that name a region of this context, which is reached by plain loads and stores.

use std::sync::Arc;

use parking_lot::Mutex;
use ucs::{Key, MemoryType, MemoryTypes, Result, Slab, error};
use uct::transport::AnyIface;
use uct::{
    DeviceKind, DomainAttr, DomainCapabilities, IfaceParams, PackedKey, RegionInfo, Resource,
    Window,
};
use zerocopy::{FromBytes, IntoBytes};

use crate::NAME;
use crate::iface::Iface;

/// The domain's random id, and then the region's handle.
type RegionKey = [u64; 2];

#[derive(Clone)]
pub(crate) struct Domain {
    id: u64,
    regions: Arc<Mutex<Slab<RegionInfo>>>,
}

impl Default for Domain {
    fn default() -> Self {
        Self { id: ucs::random::u64(), regions: Arc::default() }
    }
}

impl Domain {
    fn find(&self, key: &[u8]) -> Result<RegionInfo> {
        RegionKey::read_from_bytes(key)
            .ok()
            .filter(|[id, _]| *id == self.id)
            .and_then(|[_, handle]| self.regions.lock().get(Key::from_bits(handle)).copied())
            .ok_or_else(|| error!(INVALID_PARAM, "the key names no memory of this context"))
    }

    #[allow(unsafe_code)]
    pub(crate) fn window(&self, key: &[u8]) -> Result<Window> {
        let region = self.find(key)?;
        // SAFETY: the region was registered as a window, and has not been released.
        Ok(unsafe { Window::new(region.address, region.length) })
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
        vec![Resource::in_memory(NAME, DeviceKind::Loopback)]
    }

    fn open_iface(&self, _: &Resource, params: &IfaceParams) -> Result<AnyIface> {
        Ok(Iface::new(
            self.clone(),
            params.wakeup.then(ucs::Signal::new).transpose()?,
            params.speeds,
        )
        .into())
    }

    fn register(&self, address: usize, length: usize, _: MemoryType) -> Result<RegionInfo> {
        let mut regions = self.regions.lock();
        let handle = regions.vacant_key().to_bits();
        let key = PackedKey::new([self.id, handle].as_bytes()).expect("two words fit a key");
        let region = RegionInfo { handle, address, length, owner_address: address as u64, key };
        regions.insert(region);
        Ok(region)
    }

    fn attach(&self, key: &[u8]) -> Result<RegionInfo> {
        // No key is zero, so releasing this one leaves the registration alone.
        Ok(RegionInfo { handle: 0, ..self.find(key)? })
    }

    fn release(&self, handle: u64) {
        self.regions.lock().remove(Key::from_bits(handle));
    }
}
