use std::sync::Arc;

use ucs::{Result, bail};
use uct::transport::AnyIface;
use uct::{DeviceKind, DomainAttr, IfaceParams, Name, Resource};

use crate::NAME;
use crate::device::Host;
use crate::iface::Iface;
use crate::settings::Settings;

pub(crate) struct Domain {
    settings: Settings,
    host: Arc<Host>,
}

impl Domain {
    pub(crate) fn new(settings: Settings) -> Result<Self> {
        Ok(Self { host: Arc::new(Host::discover(&settings.families.0)?), settings })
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
        let Some(device) = self.host.devices.iter().find(|known| known.name == resource.device)
        else {
            bail!(NO_DEVICE, "no network interface {} is up and has an address", resource.device);
        };
        Ok(Iface::open(self.host.clone(), device.clone(), &self.settings, params)?.into())
    }
}
