use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ucs::config::AllowList;
use ucs::{IntMap, Result, bail};
use uct::transport::AnyIface;
use uct::{DeviceKind, DomainAttr, IfaceParams, Name, Resource};

use crate::NAME;
use crate::crew::Crew;
use crate::iface::Iface;
use crate::network::{Device, Host};
use crate::settings::Settings;

pub(crate) struct Domain {
    pub settings: Settings,
    pub host: Arc<Host>,
    /// The devices that a worker is expected to open.
    chosen: AllowList,
    crews: Mutex<IntMap<u64, Weak<Crew>>>,
}

impl Domain {
    pub(crate) fn new(settings: Settings, chosen: AllowList) -> Result<Self> {
        let host = Arc::new(Host::discover(&settings.families.0, &chosen)?);
        Ok(Self { settings, host, chosen, crews: Mutex::default() })
    }

    pub(crate) fn crew_of(&self, worker: u64) -> Result<Arc<Crew>> {
        let mut crews = self.crews.lock();
        if let Some(crew) = crews.get(&worker).and_then(Weak::upgrade) {
            return Ok(crew);
        }
        let crew = Crew::start(self.host.clone(), &self.settings)?;
        if worker != 0 {
            crews.retain(|_, other| other.strong_count() > 0);
            crews.insert(worker, Arc::downgrade(&crew));
        }
        Ok(crew)
    }

    /// Whether an iface on `device` is likely to have a sibling that large messages can use too.
    pub(crate) fn may_stripe(&self, device: &Device, params: &IfaceParams) -> bool {
        let is_second = |other: &Device| {
            let is_chosen =
                self.chosen.allows(|name| name.eq_ignore_ascii_case(other.name.as_str()));
            is_chosen && !other.is_loopback() && other.wire != device.wire
        };
        params.worker != 0
            && self.settings.rails() > 1
            && !device.is_loopback()
            && self.host.devices.iter().any(is_second)
    }
}

impl uct::transport::Domain for Domain {
    fn attr(&self) -> DomainAttr {
        DomainAttr::named(NAME)
    }

    fn resources(&self) -> Vec<Resource> {
        let (transport, kind) = (Name::new(NAME), DeviceKind::Network);
        let devices = self.host.devices.iter();
        devices.map(|device| Resource { transport, device: device.name, kind }).collect()
    }

    fn open_iface(&self, resource: &Resource, params: &IfaceParams) -> Result<AnyIface> {
        let Some(device) = self.host.device(resource.device) else {
            bail!(NO_DEVICE, "no network interface {} is up and has an address", resource.device);
        };
        Ok(Iface::open(self, device, params)?.into())
    }
}
