//! Finds a component's transports and devices, and how each can be tried.

use rucx::Result;
use rucx::config::Config;
use rucx::transport::{Capabilities, Component, DeviceKind, Iface, IfaceParams, Resource};
use serde::{Deserialize, Serialize};
use ucs::{bail, error};

use super::report::{Finding, Problem};

/// A transport on a device.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subject {
    component: String,
    pub transport: String,
    pub device: String,
    /// The setting that chooses among devices of its kind.
    pub device_setting: String,
    pub method: Method,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Method {
    /// Messages from a worker to itself.
    Loopback,
    Messages,
    /// Messages, once another transport has paired its endpoints.
    Paired,
    /// Reads of a large message that another transport has offered.
    Copy,
    /// Copies between a process and its own device memory.
    Staging,
    /// Transfers between the device memory of two processes.
    Transfer,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Found {
    pub subjects: Vec<Subject>,
    pub unusable: Vec<Finding>,
}

impl Method {
    fn of(iface: &Iface) -> Self {
        let can = |ability| iface.attr().capabilities.contains(ability);
        match iface.resource().kind {
            DeviceKind::Loopback => Self::Loopback,
            _ if can(Capabilities::MESSAGES | Capabilities::PAIRED) => Self::Paired,
            _ if can(Capabilities::MESSAGES) => Self::Messages,
            _ if can(Capabilities::STAGING) => Self::Staging,
            _ if can(Capabilities::REMOTE_COPY) => Self::Copy,
            _ => Self::Transfer,
        }
    }

    pub fn processes(self) -> usize {
        if matches!(self, Self::Loopback | Self::Staging) { 1 } else { 2 }
    }
}

impl Subject {
    pub fn is(&self, resource: &Resource) -> bool {
        resource.transport.as_str() == self.transport && resource.device.as_str() == self.device
    }

    pub fn finding(&self, result: Result<(), Problem>) -> Finding {
        let (device, processes) = (Some(self.device.clone()), Some(self.method.processes()));
        Finding { device, processes, ..Finding::new(&self.transport, result) }
    }

    pub fn open(&self) -> Result<Iface> {
        for domain in component(&self.component)?.open(&Config::from_env(None))? {
            if let Some(resource) = domain.resources().iter().find(|one| self.is(one)) {
                return domain.open_iface(resource, &IfaceParams::default());
            }
        }
        bail!(NO_DEVICE, "the device has gone")
    }
}

fn component(name: &str) -> Result<&'static Component> {
    let found = rucx::registry().components().iter().find(|one| one.name() == name);
    found.ok_or_else(|| error!(NO_ELEM, "the component {name} could not be loaded again"))
}

pub fn survey(name: &str) -> Result<Found> {
    let mut found = Found::default();
    for domain in component(name)?.open(&Config::from_env(None))? {
        for resource in domain.resources() {
            let (transport, device) = (resource.transport.to_string(), resource.device.to_string());
            match domain.open_iface(&resource, &IfaceParams::default()) {
                Ok(iface) => found.subjects.push(Subject {
                    component: name.to_owned(),
                    transport,
                    device,
                    device_setting: ucp::device_setting(resource.kind).to_owned(),
                    method: Method::of(&iface),
                }),
                Err(error) => found.unusable.push(Finding {
                    device: Some(device),
                    ..Finding::new(&transport, Err(error.into()))
                }),
            }
        }
    }
    if found.subjects.is_empty() && found.unusable.is_empty() {
        bail!(NO_DEVICE, "this host has no device for it");
    }
    Ok(found)
}
