//! Trials of transports that move only device memory, made on the transport itself.

use std::cell::{Cell, RefCell};

use rucx::transport::{Ep, Events, Handler, Iface, Loan, Region, Sent, Window};
use rucx::{Error, Result};
use ucs::{MemoryType, error};

use super::channel::{Channel, verify};
use super::survey::{Method, Subject};

const LENGTH: usize = 256 << 10;

pub fn try_subject(subject: &Subject, channel: &Channel) -> Result<()> {
    let iface = subject.open()?;
    let [own, peers] = channel.payloads(LENGTH);
    let device = Device::open(&iface)?;
    let (source, target) = (device.allocate()?, device.allocate()?);
    let ep = iface.connect(&channel.swap(&iface.address())?, 0)?;
    if subject.method == Method::Staging {
        ep.write(&own, source.info().owner_address, &[])?;
        verify(&device.read(&source)?, &own)?;
        let mut copy = vec![0; LENGTH];
        ep.read(&mut copy, source.info().owner_address, &[])?;
        return verify(&copy, &own);
    }
    device.ep.write(&own, source.info().owner_address, &[])?;
    transfer(&iface, ep, device.memory, [&source, &target], channel)?;
    verify(&device.read(&target)?, &peers)
}

/// Fills `target` from the peer's `source`.
#[allow(unsafe_code)]
fn transfer(
    iface: &Iface,
    ep: Ep,
    memory: MemoryType,
    [source, target]: [&Region; 2],
    channel: &Channel,
) -> Result<()> {
    let register = |region: &Region| {
        // SAFETY: the registration ends in this function, and the region outlives that.
        let window = unsafe { Window::new(region.info().address, LENGTH) };
        iface.domain().register_as(&window, memory)
    };
    let (exposed, landing) = (register(source)?, register(target)?);
    let key = channel.swap(exposed.key().as_bytes())?;
    let address = channel.swap(&exposed.info().owner_address.to_ne_bytes())?;
    let address = u64::from_ne_bytes(address.try_into().unwrap_or_default());

    // Moved here, so that it ends its loan before the registrations end.
    let (ep, watcher) = (ep, Watcher::default());
    // SAFETY: nothing else uses the target until the endpoint has been dropped.
    let loan =
        unsafe { Loan::from_raw(target.info().address, LENGTH, memory).registered(&landing) };
    _ = ep.get(loan, address, &key)?;
    if ep.flush() == Sent::Queued {
        let progress = || iface.progress(&Events::new(&watcher));
        channel.until("a transfer", progress, || watcher.is_over.get())?;
    }
    watcher.failure.take().map_or(Ok(()), Err)?;
    drop(ep);
    channel.swap(&[]).map(drop)
}

/// A domain that makes memory which the subject can move, and the way to fill and read that.
struct Device {
    ep: Ep,
    iface: Iface,
    memory: MemoryType,
}

impl Device {
    fn open(subject: &Iface) -> Result<Self> {
        let is_moved =
            |memory: MemoryType| memory != MemoryType::Host && subject.attr().memory.has(memory);
        let mut moved = MemoryType::ALL.into_iter().filter(|&memory| is_moved(memory));
        moved.find_map(Self::of).ok_or_else(|| {
            error!(UNSUPPORTED, "no transport makes the device memory that it moves")
                .with_remedy("mend the one that copies to and from this device")
        })
    }

    fn of(memory: MemoryType) -> Option<Self> {
        let iface = tools::staging::open(memory)?;
        Some(Self { ep: iface.connect(&iface.address(), 0).ok()?, iface, memory })
    }

    fn allocate(&self) -> Result<Region> {
        self.iface.domain().allocate_as(LENGTH, self.memory)
    }

    fn read(&self, region: &Region) -> Result<Vec<u8>> {
        let mut copy = vec![0; LENGTH];
        self.ep.read(&mut copy, region.info().owner_address, &[]).map(|()| copy)
    }
}

#[derive(Default)]
struct Watcher {
    is_over: Cell<bool>,
    failure: RefCell<Option<Error>>,
}

impl Handler for Watcher {
    fn message(&self, _: u8, _: &[u8]) {}

    fn piece(&self, _: u8, _: &[u8], _: usize, _: &[u8]) {}

    fn flushed(&self, _: u64) {
        self.is_over.set(true);
    }

    fn failed(&self, _: u64, error: Error) {
        self.failure.replace(Some(error));
        self.is_over.set(true);
    }
}
