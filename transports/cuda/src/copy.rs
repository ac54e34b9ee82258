//! `cuda_copy`: finds, allocates and copies the device memory of this process.

use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use cuda_driver::{Kind, Owned};
use parking_lot::Mutex;
use ucs::config::Source;
use ucs::{Allocation, Key, MemoryType, MemoryTypes, Result, Slab, bail};
use uct::transport::{self, AnyIface};
use uct::{
    Capabilities, ConnectParams, Cost, DeviceKind, DomainAttr, Events, IfaceAttr, IfaceParams,
    Loan, PackedKey, RegionInfo, Resource, Sent,
};

use crate::gpu::Gpu;
use crate::transfers::{Direction, Line, Transfers};

const DOMAIN: &str = "cuda_cpy";
const TRANSPORT: &str = "cuda_copy";
const ON_GPU: MemoryTypes = MemoryTypes::CUDA.union(MemoryTypes::CUDA_MANAGED);
/// Measured on an H200, over PCIe 5.
const COST: Cost = Cost { latency: 6e-6, overhead: 2.3e-6, bandwidth: 50e9 };

pub(crate) struct CudaCopy;

impl transport::Component for CudaCopy {
    const NAME: &'static str = DOMAIN;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(TRANSPORT, "cuda")];

    type Domain = Domain;

    fn open(_: &dyn Source) -> Result<Vec<Domain>> {
        Ok(vec![Domain { regions: Mutex::default(), gpu: Gpu::shared()? }])
    }
}

enum Region {
    Allocated(Owned),
    Host(Key),
    /// Device memory needs no registration.
    Device,
}

pub(crate) struct Domain {
    regions: Mutex<Slab<Region>>,
    gpu: Arc<Gpu>,
}

impl Domain {
    fn keep(&self, region: Region, address: usize, length: usize) -> RegionInfo {
        let handle = self.regions.lock().insert(region).to_bits();
        RegionInfo { handle, address, length, owner_address: address as u64, key: PackedKey::EMPTY }
    }
}

impl transport::Domain for Domain {
    fn attr(&self) -> DomainAttr {
        DomainAttr {
            registers: MemoryTypes::HOST | ON_GPU,
            allocates: ON_GPU,
            detects: ON_GPU,
            ..DomainAttr::named(DOMAIN)
        }
    }

    fn resources(&self) -> Vec<Resource> {
        vec![crate::resource(TRANSPORT, DeviceKind::Accelerator)]
    }

    fn open_iface(&self, _: &Resource, params: &IfaceParams) -> Result<AnyIface> {
        Ok(Iface(Transfers::new(self.gpu.clone(), params)?).into())
    }

    fn register(&self, address: usize, length: usize, memory: MemoryType) -> Result<RegionInfo> {
        let region = match memory {
            MemoryType::Host => {
                Region::Host(self.gpu.pins.add(address..address.saturating_add(length)))
            }
            _ => Region::Device,
        };
        Ok(self.keep(region, address, length))
    }

    fn allocate(&self, at: Option<usize>, length: usize, memory: MemoryType) -> Result<RegionInfo> {
        if at.is_some() || memory == MemoryType::Host {
            bail!(UNSUPPORTED, "{TRANSPORT} allocates only GPU memory, where the driver puts it");
        }
        let current = self.gpu.any_context()?.enter()?;
        let owned = match memory {
            MemoryType::CudaManaged => current.allocate_managed(length.max(1)),
            _ => current.allocate(length.max(1)),
        };
        let what = format_args!("cannot allocate {length} bytes of {memory} memory");
        let owned = owned.map_err(|error| error.context(what))?;
        let address = owned.address();
        Ok(self.keep(Region::Allocated(owned), address, length))
    }

    fn release(&self, handle: u64) {
        let region = self.regions.lock().remove(Key::from_bits(handle));
        match region {
            Some(Region::Allocated(owned)) => drop(owned),
            Some(Region::Host(key)) => self.gpu.pins.remove(key),
            Some(Region::Device) | None => {}
        }
    }

    fn detect(&self, address: usize) -> Option<Allocation> {
        let block = self.gpu.driver.locate(address)?;
        let memory = match block.kind {
            Kind::Pinned => return None,
            Kind::Managed => MemoryType::CudaManaged,
            Kind::Plain | Kind::Pooled | Kind::Mapped => MemoryType::Cuda,
        };
        Some(Allocation {
            memory,
            start: block.range.start,
            length: block.range.len(),
            id: block.id,
        })
    }
}

struct Iface(Rc<Transfers>);

impl transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        let ways = Capabilities::REMOTE_COPY | Capabilities::TRANSFERS;
        IfaceAttr {
            max_transfer: usize::MAX,
            max_unregistered: usize::MAX,
            memory: MemoryTypes::HOST | ON_GPU,
            ..IfaceAttr::new(Capabilities::STAGING | ways, COST)
        }
    }

    fn address(&self) -> Vec<u8> {
        self.0.copier.gpu.process.to_ne_bytes().into()
    }

    fn connect(&self, address: &[u8], params: ConnectParams) -> Result<Ep> {
        if address != self.address() {
            bail!(UNREACHABLE, "{TRANSPORT} copies only within one process");
        }
        Ok(Ep(self.0.line(params.cookie)))
    }

    fn attention(&self) -> &AtomicU32 {
        self.0.attention()
    }

    fn progress(&self, events: &Events<'_>) -> u32 {
        self.0.progress(events)
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.0.event_fd()
    }

    fn arm(&self) -> bool {
        self.0.arm()
    }
}

struct Ep(Line);

impl transport::Ep for Ep {
    fn read(&self, into: &mut [u8], address: u64, _: &[u8]) -> Result<()> {
        self.0.copier().read(into, address as usize)
    }

    fn write(&self, from: &[u8], address: u64, _: &[u8]) -> Result<()> {
        self.0.copier().write(from, address as usize)
    }

    fn get(&self, into: Loan, address: u64, _: &[u8]) -> Result<Sent> {
        self.0.start_within_process(Direction::Get, into, address as usize)
    }

    fn put(&self, from: Loan, address: u64, _: &[u8]) -> Result<Sent> {
        self.0.start_within_process(Direction::Put, from, address as usize)
    }

    fn flush(&self) -> Sent {
        self.0.flush()
    }

    fn fence(&self) {
        self.0.fence();
    }

    fn check(&self) -> Result<()> {
        self.0.check()
    }
}
