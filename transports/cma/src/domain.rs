//! Keys: a region's bounds, and a guard word that stands while it is registered.

use ucs::{Key, MemoryType, MemoryTypes, Result};
use uct::transport::{AnyIface, Guard, Guards};
use uct::{DeviceKind, DomainAttr, IfaceParams, PackedKey, RegionInfo, Resource};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::NAME;
use crate::iface::Iface;
use crate::process::Process;

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub(crate) struct RegionKey {
    pub(crate) guard: Guard,
    pub(crate) start: u64,
    pub(crate) length: u64,
}

pub(crate) struct Domain {
    process: Process,
    guards: Guards,
}

impl Domain {
    pub(crate) fn new() -> Self {
        Self { process: Process::new(), guards: Guards::default() }
    }
}

impl uct::transport::Domain for Domain {
    fn attr(&self) -> DomainAttr {
        DomainAttr {
            registers: MemoryTypes::HOST,
            key_length: size_of::<RegionKey>(),
            ..DomainAttr::named(NAME)
        }
    }

    fn resources(&self) -> Vec<Resource> {
        vec![Resource::in_memory(NAME, DeviceKind::IntraNode)]
    }

    fn open_iface(&self, _: &Resource, params: &IfaceParams) -> Result<AnyIface> {
        Ok(Iface::new(&self.process, &params.speeds)?.into())
    }

    fn register(&self, address: usize, length: usize, _: MemoryType) -> Result<RegionInfo> {
        let (guard, handle) = self.guards.raise();
        let key = RegionKey { guard, start: address as u64, length: length as u64 };
        Ok(RegionInfo {
            handle: handle.to_bits(),
            address,
            length,
            owner_address: key.start,
            key: PackedKey::new(key.as_bytes()).expect("four words fit a key"),
        })
    }

    fn release(&self, handle: u64) {
        self.guards.lower(Key::from_bits(handle));
    }
}
