//! One device as a memory domain.
#![allow(unsafe_code)] // Passes on the caller's request to expose memory.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ucs::config::Source;
use ucs::system::Origin;
use ucs::{IntMap, MemoryType, Result, Status, bail};
use uct::transport::AnyIface;
use uct::{DeviceKind, DomainAttr, DomainCapabilities, IfaceParams, Name, RegionInfo, Resource};

use crate::fabric::Fabric;
use crate::seam::{DatagramQueues, Device, Registration, ReliableQueues};
use crate::settings::Settings;
use crate::site::{Protocol, Site};
use crate::wire::RemoteKey;
use crate::{datagram, memlock, reliable, self_test};

/// A region's handle is its local key with this bit, so a post needs no look-up.
const REGISTERED: u64 = 1 << 32;
/// The handle of a region of no bytes, which the kernel would refuse.
const EMPTY: u64 = 1 << 33;

#[inline]
pub(crate) fn local_key(handle: u64) -> u32 {
    handle as u32
}

type Open<D> = fn(&Domain<D>, &Offer<D>, &IfaceParams) -> Result<AnyIface>;

/// A protocol on one kind of queues.
pub struct Transport<D> {
    name: &'static str,
    open: Open<D>,
}

impl<D: Device> Transport<D> {
    pub fn reliable<Q>(name: &'static str) -> Self
    where
        Q: ReliableQueues<Device = D>,
    {
        Self { name, open: Domain::open::<reliable::Iface<Q>> }
    }

    pub fn datagram<Q>(name: &'static str) -> Self
    where
        Q: DatagramQueues<Device = D>,
    {
        Self { name, open: Domain::open::<datagram::Iface<Q>> }
    }
}

struct Offer<D> {
    resource: Resource,
    site: Site<D>,
    open: Open<D>,
    /// The outcome of the self-test, which only the first iface runs.
    proof: OnceLock<Result<()>>,
}

pub struct Domain<D> {
    regions: Mutex<IntMap<u64, Registration>>,
    offers: Vec<Offer<D>>,
    device: Arc<D>,
    origin: Origin,
}

impl<D: Device> Domain<D> {
    /// Offers each transport on each port, the preferred one first.
    pub fn new(device: Arc<D>, transports: &[Transport<D>], source: &dyn Source) -> Result<Self> {
        let (info, mut offers) = (device.info(), Vec::new());
        for transport in transports {
            let settings = Settings::read_scoped(source, transport.name)?;
            offers.extend(info.ports.iter().map(|&port| Offer {
                resource: Resource {
                    transport: Name::new(transport.name),
                    device: Name::new(&format!("{}:{}", info.name, port.number)),
                    kind: DeviceKind::Network,
                },
                site: Site {
                    device: device.clone(),
                    fabric: Fabric::new(port, &settings),
                    settings: settings.clone(),
                },
                open: transport.open,
                proof: OnceLock::new(),
            }));
        }
        Ok(Self { regions: Mutex::default(), offers, device, origin: Origin::here() })
    }

    fn open<P>(&self, offer: &Offer<D>, params: &IfaceParams) -> Result<AnyIface>
    where
        P: Protocol<Device = D>,
    {
        let Offer { resource, site, proof, .. } = offer;
        if let Some(Err(failure)) = proof.get() {
            return Err(failure.clone());
        }
        let need = |scale| P::shapes(site, scale).iter().map(|shape| shape.bytes()).sum();
        let iface = memlock::fit(*resource, need, |scale| {
            let iface = P::open(site, params, scale)?;
            if site.settings.self_test && proof.get().is_none() {
                match self_test::run(&iface, self) {
                    Err(error) if error.status() == Status::NO_MEMORY => return Err(error),
                    outcome => proof.get_or_init(|| outcome).clone()?,
                }
                log::debug!("{resource} has passed its self-test");
            }
            Ok(iface)
        })?;
        Ok(iface.into())
    }
}

impl<D: Device> uct::transport::Domain for Domain<D> {
    fn attr(&self) -> DomainAttr {
        let info = self.device.info();
        DomainAttr {
            capabilities: DomainCapabilities::PINS,
            key_length: RemoteKey::LENGTH,
            registers: info.memory,
            ..DomainAttr::named(&info.name)
        }
    }

    fn resources(&self) -> Vec<Resource> {
        self.offers.iter().map(|offer| offer.resource).collect()
    }

    fn open_iface(&self, resource: &Resource, params: &IfaceParams) -> Result<AnyIface> {
        let Some(offer) = self.offers.iter().find(|offer| offer.resource == *resource) else {
            bail!(NO_DEVICE, "{} does not offer {resource}", self.device.info().name);
        };
        (offer.open)(self, offer, params)
    }

    fn register(&self, address: usize, length: usize, memory: MemoryType) -> Result<RegionInfo> {
        let (mut handle, mut key) = (EMPTY, 0);
        if length != 0 {
            // SAFETY: the caller keeps the memory for peers until it releases the region.
            let registration = unsafe { self.device.register(address, length, memory, true) }
                .map_err(|error| {
                    memlock::explain(error, length).context(&self.device.info().name)
                })?;
            (handle, key) =
                (REGISTERED | u64::from(registration.local_key), registration.remote_key);
            self.regions.lock().insert(handle, registration);
        }
        let key = RemoteKey { address: address as u64, length: length as u64, key }.emit();
        Ok(RegionInfo { handle, address, length, owner_address: address as u64, key })
    }

    fn release(&self, handle: u64) {
        if self.origin.is_here() {
            // Ended outside the lock, since that is a slow call to the kernel.
            let _registration = self.regions.lock().remove(&handle);
        }
    }
}
