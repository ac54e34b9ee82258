//! Which device a connection uses.

use std::ffi::c_char;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use ucs::{Result, error};

use super::ConnectionManager;
use crate::support::args;
use crate::uct::types::UCT_DEVICE_NAME_MAX;

pub(super) type DeviceName = [c_char; UCT_DEVICE_NAME_MAX];

impl ConnectionManager {
    /// The device that has the address `own`. The name is empty if none has.
    pub(super) fn device_with(&self, own: IpAddr) -> DeviceName {
        let found = self.manager.devices_with(own).next();
        args::name_array(found.as_ref().map_or("", uct::Name::as_str))
    }

    /// The device from which `remote` is reached. Connecting a datagram socket sends nothing.
    pub(super) fn device_towards(
        &self,
        remote: SocketAddr,
        local: Option<SocketAddr>,
    ) -> Result<DeviceName> {
        let any: IpAddr = if remote.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let mut local = local.unwrap_or((any, 0).into());
        local.set_port(0);
        let own =
            UdpSocket::bind(local).and_then(|probe| probe.connect(remote).and(probe.local_addr()));
        own.map(|own| self.device_with(own.ip()))
            .map_err(|cause| error!(UNREACHABLE, "there is no route to {remote}: {cause}"))
    }
}
