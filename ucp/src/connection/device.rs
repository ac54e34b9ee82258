//! Which network device a connection goes through. That one is known to lead to the peer, so the
//! peer tries it before our others.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use uct::DeviceKind;

use super::wire::Card;
use crate::Worker;

impl Worker {
    /// `own_ip` finds our end of the connection.
    pub(super) fn card(&self, own_ip: impl FnOnce() -> Option<IpAddr>) -> Card {
        Card { address: self.address(false), port: self.port_at(own_ip) }
    }

    fn port_at(&self, own_ip: impl FnOnce() -> Option<IpAddr>) -> Option<u8> {
        let mut networks = (self.ports().iter().map(|port| port.iface.resource()).zip(0..))
            .filter(|(resource, _)| resource.kind == DeviceKind::Network);
        let _a_choice = networks.clone().nth(1)?;
        let own_ip = own_ip()?.to_canonical();
        let device = getifaddrs().ok()?.find(|entry| ip_of(entry) == Some(own_ip))?.interface_name;
        networks.find(|(resource, _)| resource.device.as_str() == device).map(|(_, number)| number)
    }
}

fn ip_of(entry: &InterfaceAddress) -> Option<IpAddr> {
    let address = entry.address?;
    let v4 = address.as_sockaddr_in().map(|v4| v4.ip().into());
    v4.or_else(|| address.as_sockaddr_in6().map(|v6| v6.ip().into()))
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
