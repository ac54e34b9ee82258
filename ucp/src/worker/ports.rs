//! Opening a worker's ifaces, and the address that they make together.

use std::cell::{Cell, OnceCell};

use ucs::{Result, error};
use uct::{Capabilities, DeviceKind, Iface, IfaceParams};

use crate::address::Entry;
use crate::context::Unavailable;
use crate::protocol::{ClaimTable, OnNeed, Plan, Thresholds};
use crate::{Address, Context, Features};

/// An open iface, with the protocol tables of the lanes that go through it.
pub(crate) struct Port {
    pub(crate) iface: Iface,
    pub(crate) plan: Plan,
    /// Its domain's place among the context's.
    pub(crate) domain: usize,
    /// Lower for a cheaper transport. All the devices of one transport share a rank.
    pub(crate) rank: usize,
    /// The settings allow it only for pairing the endpoints of others.
    pub(crate) is_auxiliary: bool,
    /// Its tables have been printed.
    pub(crate) is_explained: Cell<bool>,
    /// For the split messages of peers that come through this iface.
    pub(crate) claims: OnNeed<ClaimTable>,
}

impl Port {
    pub(crate) fn can(&self, abilities: Capabilities) -> bool {
        self.iface.attr().capabilities.contains(abilities)
    }

    /// Whether our endpoints to one worker share a link through it.
    pub(crate) fn has_links(&self) -> bool {
        self.can(Capabilities::PAIRED)
            || self.can(Capabilities::TRANSFERS)
            || self.iface.domain().attr().pins()
    }
}

pub(super) struct Opened {
    /// The cheapest first.
    pub(super) ports: Vec<Port>,
    pub(super) staging: Vec<Iface>,
    pub(super) unopened: Vec<Unavailable>,
}

pub(super) fn open(context: &Context, worker: u64) -> Result<Opened> {
    let wakeup = context.features().contains(Features::WAKEUP);
    let Context { expected_endpoints, speeds, .. } = *context;
    let params = IfaceParams { wakeup, worker, expected_endpoints, speeds };
    let (mut ifaces, mut staging, mut unopened) = (Vec::new(), Vec::new(), Vec::new());
    // An address numbers its ifaces with one byte.
    for (domain, resource) in context.resources().iter().take(u8::MAX.into()) {
        match context.domains()[*domain].open_iface(resource, &params) {
            Ok(iface) if iface.attr().capabilities.contains(Capabilities::STAGING) => {
                staging.push(iface)
            }
            Ok(iface) => ifaces.push((*domain, iface)),
            Err(error) => unopened.push(Unavailable::iface(resource, error)),
        }
    }
    ifaces.sort_by(|(_, a), (_, b)| a.attr().cost.of(0).total_cmp(&b.attr().cost.of(0)));
    let transports = Vec::from_iter(ifaces.iter().map(|(_, iface)| iface.resource().transport));
    let port = |(domain, iface): (usize, Iface)| {
        let resource = iface.resource();
        let thresholds = Thresholds {
            zcopy: context.settings.zcopy_thresh.given().map(|size| size.0),
            rendezvous: context.settings.rndv_thresh.over(resource.kind),
        };
        Port {
            plan: Plan::new(*iface.attr(), iface.domain().attr().pins(), &speeds, thresholds),
            domain,
            rank: transports.iter().take_while(|name| **name != resource.transport).count(),
            is_auxiliary: context.auxiliary.contains(&resource.transport),
            is_explained: Cell::new(false),
            claims: OnceCell::new(),
            iface,
        }
    };
    let ports = Vec::from_iter(ifaces.into_iter().map(port));
    if !ports.iter().any(|port| port.can(Capabilities::MESSAGES) && !port.is_auxiliary) {
        let none = || {
            error!(NO_DEVICE, "none of the chosen transports can carry messages")
                .with_remedy("add one that can to UCX_TLS; `ucx_info -d` lists them with am_bcopy")
        };
        return Err(unopened.into_iter().next().map_or_else(none, |failure| failure.error));
    }
    for failure in &unopened {
        let level = if failure.is_fault() { log::Level::Warn } else { log::Level::Debug };
        log::log!(level, "going on without {}", failure.error);
    }
    Ok(Opened { ports, staging, unopened })
}

pub(super) fn address_of(
    context: &Context,
    id: u64,
    name: &str,
    ports: &[Port],
    network_only: bool,
) -> Address {
    let wanted = |(port, _): &(&Port, u8)| {
        !network_only || port.iface.resource().kind == DeviceKind::Network
    };
    let ports = ports.iter().zip(0..).filter(wanted);
    let own = Vec::from_iter(ports.map(|(port, number)| (port, number, port.iface.address())));
    let entries = own.iter().map(|(port, number, bytes)| Entry {
        name: port.iface.resource().transport.as_str(),
        number: *number,
        domain: port.domain as u8,
        bytes,
    });
    Address::new(id, entries).with_limit(context.settings.max_unexpected.0).with_name(name)
}

pub(super) fn smallest_message(ports: &[Port]) -> usize {
    let carriers = ports.iter().filter(|port| port.can(Capabilities::MESSAGES));
    carriers.map(|port| port.iface.attr().max_packed).min().unwrap_or(0)
}
