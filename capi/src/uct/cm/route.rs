//! Which network interface a connection uses.

use std::ffi::c_char;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use ucs::{Result, error};

use crate::support::args;
use crate::uct::types::UCT_DEVICE_NAME_MAX;

pub(super) type DeviceName = [c_char; UCT_DEVICE_NAME_MAX];

/// The interface that has the address `own`. The name is empty if none has.
pub(super) fn device_with(own: IpAddr) -> DeviceName {
    let own = own.to_canonical();
    let has_it = |interface: &InterfaceAddress| {
        let Some(address) = interface.address else { return false };
        let v4 = address.as_sockaddr_in().map(|it| IpAddr::V4(it.ip()));
        let ip = v4.or_else(|| address.as_sockaddr_in6().map(|it| it.ip().into()));
        // The loopback device answers for all of 127.0.0.0/8, and lists one address of it.
        ip.is_some_and(|ip| ip == own || (ip.is_loopback() && own.is_loopback()))
    };
    let found = getifaddrs().into_iter().flatten().find(has_it);
    args::name_array(&found.map(|interface| interface.interface_name).unwrap_or_default())
}

/// The interface from which `remote` is reached. Connecting a datagram socket sends nothing.
pub(super) fn device_towards(remote: SocketAddr, local: Option<SocketAddr>) -> Result<DeviceName> {
    let any: IpAddr =
        if remote.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let mut local = local.unwrap_or((any, 0).into());
    local.set_port(0);
    let own =
        UdpSocket::bind(local).and_then(|probe| probe.connect(remote).and(probe.local_addr()));
    own.map(|own| device_with(own.ip()))
        .map_err(|cause| error!(UNREACHABLE, "there is no route to {remote}: {cause}"))
}
