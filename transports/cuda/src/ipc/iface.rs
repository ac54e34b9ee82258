use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use cuda_driver::Context;
use ucs::{MemoryTypes, Result, bail, error};
use uct::{
    Capabilities, ConnectParams, Cost, Events, IfaceAttr, IfaceParams, Loan, Sent, Window,
    transport,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::imports::Imports;
use super::{NAME, RegionKey, Settings};
use crate::copier::End;
use crate::gpu::Gpu;
use crate::transfers::{Direction, Line, Transfers};

/// The bandwidth is that of NVLink. A copy takes 11 µs on an H200, but 150 µs when two processes
/// take turns on one GPU, and the latency lies between the two.
const COST: Cost = Cost { latency: 20e-6, overhead: 3e-6, bandwidth: 350e9 };

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Address {
    host: u64,
    process: u64,
}

pub(super) struct Iface {
    address: Address,
    settings: Settings,
    transfers: Rc<Transfers>,
}

impl Iface {
    pub(super) fn new(gpu: Arc<Gpu>, settings: Settings, params: &IfaceParams) -> Result<Self> {
        let address = Address { host: ucs::system::boot_id(), process: gpu.process };
        Ok(Self { address, settings, transfers: Transfers::new(gpu, params)? })
    }
}

impl transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        IfaceAttr {
            max_transfer: usize::MAX,
            max_unregistered: usize::MAX,
            memory: MemoryTypes::all(),
            ..IfaceAttr::new(Capabilities::TRANSFERS, COST)
        }
    }

    fn address(&self) -> Vec<u8> {
        self.address.as_bytes().to_vec()
    }

    /// Whether the driver will open the peer's memory shows only at a transfer.
    fn connect(&self, address: &[u8], params: ConnectParams) -> Result<Ep> {
        let Ok(peer) = Address::read_from_bytes(address) else {
            bail!(INVALID_PARAM, "these {} bytes are not a {NAME} address", address.len());
        };
        if peer.host != self.address.host {
            bail!(UNREACHABLE, "the peer is on another host");
        }
        let peers = &self.transfers.copier.gpu.peers;
        Ok(Ep {
            imports: (peer.process != self.address.process)
                .then(|| peers.imports_from(peer.process)),
            settings: self.settings.clone(),
            line: self.transfers.line(params.cookie),
        })
    }

    fn attention(&self) -> &AtomicU32 {
        self.transfers.attention()
    }

    fn progress(&self, events: &Events<'_>) -> u32 {
        self.transfers.progress(events)
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.transfers.event_fd()
    }

    fn arm(&self) -> bool {
        self.transfers.arm()
    }
}

pub(super) struct Ep {
    /// `None` if the peer is this process, which cannot open its own handles and has no need to.
    imports: Option<Arc<Imports>>,
    settings: Settings,
    line: Line,
}

impl Ep {
    fn start(&self, direction: Direction, loan: Loan, address: u64, key: &[u8]) -> Result<Sent> {
        let key = RegionKey::read_from_bytes(key)
            .map_err(|_| error!(INVALID_PARAM, "{} bytes are not a {NAME} key", key.len()))?;
        let (start, length) = (key.allocation_start, key.allocation_length);
        Window::offset_in(key.start, key.length, address, loan.length())?;
        let offset = Window::offset_in(start as u64, length as u64, address, loan.length())?;
        if loan.length() == 0 {
            return Ok(Sent::Done);
        }

        let copier = self.line.copier();
        let Some(imports) = &self.imports else {
            if copier.gpu.driver.locate(start).is_none_or(|block| block.id != key.buffer_id) {
                bail!(INVALID_PARAM, "the key's memory has been freed");
            }
            return self.line.start_within_process(direction, loan, address as usize);
        };
        let near = copier.end_of(loan)?;
        let context = self.context_for(&near, &key)?;
        let import = imports
            .open(&key, start..start.saturating_add(length), context, &self.settings)
            .map_err(|error| error.context("the CUDA driver will not open the peer's memory"))?;
        let far = copier.device_end(import.address() + offset as usize)?;
        self.line.start(direction, loan, [&near, &far], Some(import))
    }

    /// A context is not worth making for this: it takes 0.1 s and much of the GPU's memory.
    fn context_for(&self, near: &End, key: &RegionKey) -> Result<Context> {
        let gpu = &self.line.copier().gpu;
        let context = match near.on_device() {
            Some(block) => gpu.context_of(block)?,
            None => (gpu.existing_context())
                .ok_or_else(|| error!(UNSUPPORTED, "this process has no CUDA context"))?,
        };
        // Of a GPU that is hidden from this process, only opening its memory can tell.
        match gpu.device_with(key.device) {
            Some(theirs) if !gpu.driver.can_reach(context.device, theirs) => {
                bail!(UNREACHABLE, "{} has no peer access to {theirs}", context.device)
            }
            _ => Ok(context),
        }
    }
}

impl transport::Ep for Ep {
    fn get(&self, into: Loan, address: u64, key: &[u8]) -> Result<Sent> {
        self.start(Direction::Get, into, address, key)
    }

    fn put(&self, from: Loan, address: u64, key: &[u8]) -> Result<Sent> {
        self.start(Direction::Put, from, address, key)
    }

    fn flush(&self) -> Sent {
        self.line.flush()
    }

    fn fence(&self) {
        self.line.fence();
    }

    fn check(&self) -> Result<()> {
        self.line.check()
    }
}
