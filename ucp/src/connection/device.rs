//! Which network device a connection goes through. That one is known to lead to the peer, so the
//! peer tries it before our others.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use uct::DeviceKind;

use super::wire::Card;
use crate::Worker;

impl Worker {
    /// `own_ip` finds our end of the connection.
    pub(super) fn card(&self, own_ip: impl FnOnce() -> Option<IpAddr>) -> Card {
        Card { address: self.address(false), ports: self.ports_at(own_ip) }
    }

    fn ports_at(&self, own_ip: impl FnOnce() -> Option<IpAddr>) -> u64 {
        let networks = (self.ports().iter().map(|port| port.iface.resource()).zip(0..u64::BITS))
            .filter(|(resource, _)| resource.kind == DeviceKind::Network);
        let own_ip = networks.clone().nth(1).and_then(|_a_choice| own_ip());
        let (Some(own_ip), Ok(manager)) = (own_ip, self.manager()) else { return 0 };
        let devices = Vec::from_iter(manager.devices_with(own_ip));
        let on_them = networks.filter(|(resource, _)| devices.contains(&resource.device));
        on_them.map(|(_, number)| 1 << number).sum()
    }
}

/// The address that a connection from `local` to `server` will have.
pub(super) fn source_of(local: Option<SocketAddr>, server: SocketAddr) -> Option<IpAddr> {
    let any = match server {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    // Connecting a datagram socket only asks the routing table. Nothing is sent.
    let probe = UdpSocket::bind((local.map_or(any, |local| local.ip()), 0)).ok()?;
    probe.connect(server).and_then(|()| probe.local_addr()).ok().map(|own| own.ip())
}
