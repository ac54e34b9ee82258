//! `cuda_ipc`: a GPU copies straight from or to the device memory of another process.

mod iface;
mod imports;

use std::sync::Arc;

use cuda_driver::{Block, Kind};
pub(crate) use imports::Peers;
use ucs::config::{Size, Source};
use ucs::{MemoryType, MemoryTypes, Result, bail};
use uct::transport::{self, AnyIface};
use uct::{DeviceKind, DomainAttr, IfaceParams, PackedKey, RegionInfo, Resource};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::gpu::{Gpu, Uuid};

const NAME: &str = "cuda_ipc";

ucs::settings! {
    struct Settings {
        /// Keep a peer's GPU memory open after a transfer. Opening and closing it takes 0.3 ms.
        cache: bool = ("CUDA_IPC_CACHE", "y"),
        /// How many allocations of each peer are kept open. The least recently used goes first.
        max_regions: usize = ("CUDA_IPC_CACHE_MAX_REGIONS", "1024"),
        /// How many bytes of each peer are kept open. Memory that the peer has freed stays taken
        /// while it is open, so lower this if programs that free much run out of GPU memory.
        max_size: Size = ("CUDA_IPC_CACHE_MAX_SIZE", "inf"),
    }
}

/// Names a registered range, and the whole allocation around it.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
struct RegionKey {
    handle: [u8; 64],
    device: Uuid,
    allocation_start: usize,
    allocation_length: usize,
    buffer_id: u64,
    start: u64,
    length: u64,
}

pub(crate) struct CudaIpc;

impl transport::Component for CudaIpc {
    const NAME: &'static str = NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(NAME, "cuda")];
    const SETTINGS: &'static [ucs::config::Declaration] = Settings::DECLARED;

    type Domain = Domain;

    fn open(settings: &dyn Source) -> Result<Vec<Domain>> {
        let gpu = Gpu::shared()?;
        Ok(vec![Domain { settings: Settings::read(settings)?, gpu }])
    }
}

pub(crate) struct Domain {
    settings: Settings,
    gpu: Arc<Gpu>,
}

impl transport::Domain for Domain {
    fn attr(&self) -> DomainAttr {
        DomainAttr {
            registers: MemoryTypes::CUDA,
            key_length: size_of::<RegionKey>(),
            ..DomainAttr::named(NAME)
        }
    }

    fn resources(&self) -> Vec<Resource> {
        vec![crate::resource(NAME, DeviceKind::IntraNode)]
    }

    fn open_iface(&self, _: &Resource, params: &IfaceParams) -> Result<AnyIface> {
        Ok(iface::Iface::new(self.gpu.clone(), self.settings.clone(), params)?.into())
    }

    fn register(&self, address: usize, length: usize, _: MemoryType) -> Result<RegionInfo> {
        let Some(Block { kind: Kind::Plain, context: Some(context), range, id, device }) =
            self.gpu.driver.locate(address)
        else {
            bail!(UNSUPPORTED, "{NAME} shares only memory from cudaMalloc or cuMemAlloc");
        };
        if length > range.end - address {
            bail!(INVALID_PARAM, "{length} bytes at {address:#x} run past their CUDA allocation");
        }
        let key = RegionKey {
            handle: context.enter()?.export(range.start)?.0,
            device: self.gpu.uuid_of(device),
            allocation_start: range.start,
            allocation_length: range.len(),
            buffer_id: id,
            start: address as u64,
            length: length as u64,
        };
        let packed = PackedKey::new(key.as_bytes()).expect("a handle and seven words fit a key");
        Ok(RegionInfo { handle: id, address, length, owner_address: key.start, key: packed })
    }
}
