//! Copies between this process's device memory and its host memory, through the staging ifaces.
//!
//! A copy takes microseconds and needs no peer, so whoever starts one polls for it. These ifaces
//! are therefore not among the worker's ports, and cost its progress nothing.

mod copier;
mod pool;

use std::rc::Rc;

use ucs::{Lent, MemoryType, Result, error};
use uct::{Domain, Iface, Loan, Region, Sent, Window};

use self::copier::Copier;
pub(crate) use self::pool::{FRAGMENT, Fragment, Pool};
use crate::Worker;

pub(crate) struct Devices {
    copiers: Vec<Copier>,
    /// By the name of the domain that they are shared through, if any.
    pools: Lent<Vec<(Option<uct::Name>, Rc<Pool>)>>,
}

/// Names a copy that has started.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(Option<(usize, u64)>);

impl Devices {
    pub(crate) fn new(ifaces: Vec<Iface>) -> Option<Rc<Self>> {
        let copiers = Vec::from_iter(ifaces.into_iter().map(Copier::new));
        (!copiers.is_empty()).then(|| Rc::new(Self { copiers, pools: Lent::default() }))
    }

    pub(crate) fn reach(&self, memory: MemoryType) -> bool {
        self.copiers.iter().any(|copier| copier.attr().memory.has(memory))
    }

    /// Tries the cheapest way to copy `length` bytes, and then the others.
    fn copy(
        &self,
        memory: MemoryType,
        length: usize,
        mut copy: impl FnMut(&uct::Ep) -> Result<()>,
    ) -> Result<()> {
        let able = || self.copiers.iter().filter(|copier| copier.attr().memory.has(memory));
        let cheapest = able().min_by(|a, b| a.time(length).total_cmp(&b.time(length)));
        let cheapest = cheapest.ok_or_else(|| unreachable_memory(memory))?;
        let others = able().filter(|other| !std::ptr::eq(*other, cheapest));
        others.fold(cheapest.ep().and_then(|ep| copy(&ep)), |so_far, other| {
            so_far.or_else(|_| copy(&other.ep()?))
        })
    }

    pub(crate) fn read(&self, memory: MemoryType, address: usize, room: &mut [u8]) -> Result<()> {
        self.copy(memory, room.len(), |ep| ep.read(room, address as u64, &[]))
    }

    pub(crate) fn write(&self, memory: MemoryType, address: usize, bytes: &[u8]) -> Result<()> {
        self.copy(memory, bytes.len(), |ep| ep.write(bytes, address as u64, &[]))
    }

    /// Starts to copy the device memory in `from` to the host memory in `into`.
    pub(crate) fn start_read(&self, from: Loan, into: Loan) -> Result<Ticket> {
        self.start(from, |ep| ep.get(into, from.address() as u64, &[]))
    }

    /// Starts to copy the host memory in `from` to the device memory in `into`.
    pub(crate) fn start_write(&self, from: Loan, into: Loan) -> Result<Ticket> {
        self.start(into, |ep| ep.put(from, into.address() as u64, &[]))
    }

    fn start(&self, device: Loan, transfer: impl Fn(&uct::Ep) -> Result<Sent>) -> Result<Ticket> {
        let can = |copier: &Copier| {
            copier.attr().memory.has(device.memory()) && copier.attr().max_transfer >= FRAGMENT
        };
        let index = self.copiers.iter().position(can);
        let index = index.ok_or_else(|| unreachable_memory(device.memory()))?;
        let serial = self.copiers[index].start(transfer)?;
        Ok(Ticket(serial.map(|serial| (index, serial))))
    }

    /// `None` while the copy goes on.
    pub(crate) fn poll(&self, ticket: Ticket) -> Option<Result<()>> {
        ticket.0.map_or(Some(Ok(())), |(index, serial)| self.copiers[index].poll(serial))
    }

    /// Waits until the device is done with both buffers of a copy.
    pub(crate) fn wait(&self, ticket: Ticket) {
        while self.poll(ticket).is_none() {
            std::thread::yield_now();
        }
    }

    /// Lets the devices reach host memory at their full speed. Copies work without it too.
    pub(crate) fn pin(&self, window: &Window) -> Option<Region> {
        let domain =
            self.copiers.iter().map(Copier::domain).find(|one| one.attr().registers_host());
        domain?.register(window).inspect_err(|error| log::debug!("{error}")).ok()
    }

    /// The fragments that peers can map through `shared`, or private ones.
    pub(crate) fn pool(&self, shared: Option<&Domain>) -> Option<Rc<Pool>> {
        let name = shared.map(|domain| domain.attr().name);
        self.pools.with(|pools| {
            pools.retain(|(_, pool)| !pool.is_retired());
            if let Some((_, pool)) = pools.iter().find(|(known, _)| *known == name) {
                return Some(Rc::clone(pool));
            }
            let pool = Pool::new(self, shared).inspect_err(|error| log::debug!("{error}")).ok()?;
            pools.push((name, Rc::clone(&pool)));
            Some(pool)
        })
    }
}

pub(crate) fn unreachable_memory(memory: MemoryType) -> ucs::Error {
    error!(UNSUPPORTED, "no transport can copy {memory} memory")
        .with_remedy("allow cuda_copy in UCX_TLS; `ucx_info --doctor` says why it is missing")
}

impl Worker {
    /// Whether `address` is host memory by all that a few loads can tell. Otherwise a buffer there
    /// must be [located](crate::Source::located).
    #[inline(always)]
    pub fn knows_as_host(&self, address: usize) -> bool {
        !self.has_devices() || self.context().knows_as_host(address)
    }

    /// Whether a buffer may be in other memory than the host's.
    #[inline(always)]
    pub fn has_devices(&self) -> bool {
        self.devices.is_some()
    }

    pub(crate) fn devices_for(&self, memory: MemoryType) -> Result<&Rc<Devices>> {
        let devices = self.devices.as_ref().filter(|devices| devices.reach(memory));
        devices.ok_or_else(|| unreachable_memory(memory))
    }
}
