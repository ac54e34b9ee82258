//! Regions that say who they are.
//!
//! A cookie means something else on another host, and the driver may give it out again. So each
//! region starts with a label, which a peer compares with its key before it copies.

use std::sync::Arc;

use parking_lot::Mutex;
use ucs::{Key, MemoryType, MemoryTypes, Result, Slab, bail};
use uct::transport::AnyIface;
use uct::{
    DeviceKind, DomainAttr, DomainCapabilities, IfaceParams, PackedKey, RegionInfo, Resource,
    Window,
};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::NAME;
use crate::driver::{Device, Region, Span};
use crate::iface::Iface;

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
struct Label {
    token: u64,
    start: u64,
    length: u64,
}

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct RegionKey {
    pub(crate) cookie: u64,
    label: Label,
}

impl RegionKey {
    /// Proves that the cookie still names the region that the key was made for.
    pub(crate) fn confirm(&self, device: &Device) -> Result<()> {
        let mut found = Label::new_zeroed();
        device.read(self.cookie, 0, found.as_mut_bytes())?;
        if found != self.label {
            bail!(INVALID_PARAM, "the key's memory is no longer registered");
        }
        Ok(())
    }

    /// Where an access starts in the driver's region, if it is all inside.
    pub(crate) fn offset_of(&self, address: u64, length: usize) -> Result<u64> {
        let offset = Window::offset_in(self.label.start, self.label.length, address, length)?;
        Ok(offset.saturating_add(size_of::<Label>() as u64))
    }
}

pub(crate) struct Labelled {
    /// Dropped first, since it includes the label.
    region: Region,
    label: Arc<Label>,
}

impl Labelled {
    pub(crate) fn new(device: &Arc<Device>, start: u64, length: u64) -> Result<Self> {
        let label = Arc::new(Label { token: ucs::random::u64(), start, length });
        let spans = [Span::of((*label).as_bytes()), Span { address: start, length }];
        let used = if length == 0 { &spans[..1] } else { &spans };
        Ok(Self { region: device.declare(used)?, label })
    }

    pub(crate) fn key(&self) -> RegionKey {
        RegionKey { cookie: self.region.cookie(), label: *self.label }
    }
}

pub(crate) struct Domain {
    device: Arc<Device>,
    regions: Mutex<Slab<Labelled>>,
}

impl Domain {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { device: Arc::new(Device::open()?), regions: Mutex::default() })
    }

    pub(crate) fn iface(&self, params: &IfaceParams) -> Result<Iface> {
        Iface::new(Arc::clone(&self.device), &params.speeds)
    }
}

impl uct::transport::Domain for Domain {
    fn attr(&self) -> DomainAttr {
        DomainAttr {
            capabilities: DomainCapabilities::PINS,
            registers: MemoryTypes::HOST,
            key_length: size_of::<RegionKey>(),
            ..DomainAttr::named(NAME)
        }
    }

    fn resources(&self) -> Vec<Resource> {
        vec![Resource::in_memory(NAME, DeviceKind::IntraNode)]
    }

    fn open_iface(&self, _: &Resource, params: &IfaceParams) -> Result<AnyIface> {
        self.iface(params).map(AnyIface::from)
    }

    fn register(&self, address: usize, length: usize, _: MemoryType) -> Result<RegionInfo> {
        let region = Labelled::new(&self.device, address as u64, length as u64)?;
        Ok(RegionInfo {
            key: PackedKey::new(region.key().as_bytes()).expect("four words fit a key"),
            handle: self.regions.lock().insert(region).to_bits(),
            address,
            length,
            owner_address: address as u64,
        })
    }

    fn release(&self, handle: u64) {
        let region = self.regions.lock().remove(Key::from_bits(handle));
        drop(region);
    }
}
