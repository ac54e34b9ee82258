//! Chooses the context and the means for each copy.
#![allow(unsafe_code)] // Copies are between addresses.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use cuda_driver::{Block, Context, Kind, Lane, Span, Station, Way};
use ucs::{MemoryType, Result, bail};
use uct::Loan;

use crate::gpu::Gpu;

/// Up to here the CPU copies managed memory. That may move its pages, but the driver's copy would
/// wait for a turn at the compute engine.
const MANAGED_BY_CPU: usize = 256 << 10;

/// When the caller waits for a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Now,
    Later,
}

/// One end of a copy.
pub(crate) struct End {
    address: usize,
    /// `None` for pageable host memory.
    block: Option<Block>,
}

impl End {
    /// The allocation, unless it is in the host's memory.
    pub(crate) fn on_device(&self) -> Option<&Block> {
        self.block.as_ref().filter(|block| block.kind != Kind::Pinned)
    }
}

/// Serves one iface.
pub(crate) struct Copier {
    stations: RefCell<Vec<Rc<Station>>>,
    pub(crate) gpu: Arc<Gpu>,
}

impl Copier {
    pub(crate) fn new(gpu: Arc<Gpu>) -> Self {
        Self { stations: RefCell::default(), gpu }
    }

    fn host_end(&self, address: usize) -> End {
        End { address, block: self.gpu.driver.locate(address) }
    }

    /// Memory that is said to be a device's. If it is really the host's, that does no harm.
    pub(crate) fn device_end(&self, address: usize) -> Result<End> {
        let end = self.host_end(address);
        if end.block.is_none() && !ucs::system::is_readable(address) {
            bail!(INVALID_ADDR, "there is no CUDA memory at {address:#x}: has it been freed?");
        }
        Ok(end)
    }

    pub(crate) fn end_of(&self, loan: Loan) -> Result<End> {
        match loan.memory() {
            MemoryType::Host => Ok(self.host_end(loan.address())),
            _ => self.device_end(loan.address()),
        }
    }

    pub(crate) fn read(&self, into: &mut [u8], address: usize) -> Result<()> {
        if into.is_empty() {
            return Ok(());
        }
        let to = self.host_end(into.as_mut_ptr().expose_provenance());
        // SAFETY: the slice is ours for the call, and the other end is what the user asked for.
        unsafe { self.copy(&to, &self.device_end(address)?, into.len(), Wait::Now) }.map(drop)
    }

    pub(crate) fn write(&self, bytes: &[u8], address: usize) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let from = self.host_end(bytes.as_ptr().expose_provenance());
        // SAFETY: as in `read`.
        unsafe { self.copy(&self.device_end(address)?, &from, bytes.len(), Wait::Now) }.map(drop)
    }

    /// Returns the stream to wait for, unless the copy is over. One of pageable memory always is.
    ///
    /// # Safety
    /// Until the copy is over both ends have `length` bytes, and `to` is the caller's to write.
    pub(crate) unsafe fn copy(
        &self,
        to: &End,
        from: &End,
        length: usize,
        wait: Wait,
    ) -> Result<Option<(Rc<Station>, Lane)>> {
        let span = Span { to: to.address, from: from.address, length };
        let (way, block, host) = match (self.needs_gpu(to, length), self.needs_gpu(from, length)) {
            (Some(block), Some(_)) => (Way::OnDevice, block, None),
            (Some(block), None) => (Way::ToDevice, block, Some(from)),
            (None, Some(block)) => (Way::ToHost, block, Some(to)),
            (None, None) => {
                // SAFETY: by the caller's promise, and the CPU reaches both ends.
                unsafe { span.copy_by_cpu() };
                return Ok(None);
            }
        };
        let station = self.station_in(self.gpu.context_of(block)?)?;
        let visit = station.visit()?;
        if [to, from].iter().any(|end| end.on_device().is_some_and(|it| it.kind == Kind::Mapped)) {
            visit.current.synchronize_memory_operations();
        }

        let pinned_until = |host: &End| match &host.block {
            Some(block) if block.kind == Kind::Pinned => Some(block.range.end),
            Some(_) => None,
            None => self.gpu.pins.pin(host.address, &visit.current),
        };
        // The driver refuses a copy that starts in pinned memory and leaves it.
        let is_direct =
            host.is_none_or(|it| pinned_until(it).is_some_and(|end| length <= end - it.address));
        // SAFETY: by the caller's promise.
        unsafe {
            match (is_direct, wait, way) {
                (true, Wait::Later, _) => {
                    return Ok(Some((station.clone(), visit.start(way, span)?)));
                }
                (true, Wait::Now, _) => visit.copy(way, span)?,
                (false, _, Way::ToDevice) => visit.bounce_to_device(span)?,
                (false, _, _) => visit.bounce_to_host(span)?,
            }
        }
        Ok(None)
    }

    fn needs_gpu<'a>(&self, end: &'a End, length: usize) -> Option<&'a Block> {
        end.on_device().filter(|block| {
            block.kind != Kind::Managed
                || length > MANAGED_BY_CPU.min(block.range.end - end.address)
                || !self.gpu.driver.shares_managed_memory(block.device)
        })
    }

    fn station_in(&self, context: Context) -> Result<Rc<Station>> {
        let mut stations = self.stations.borrow_mut();
        if let Some(station) = stations.iter().find(|station| station.is_in(context)) {
            return Ok(station.clone());
        }
        stations.retain(|station| station.is_alive());
        let station = Rc::new(Station::new(context)?);
        stations.push(station.clone());
        Ok(station)
    }
}
