//! Network interfaces, and how promising an address of a peer looks from one.

use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::num::NonZeroU32;
use std::os::unix::fs::MetadataExt;

use nix::ifaddrs::InterfaceAddress;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;
use ucs::config::AllowList;
use ucs::{Error, Result, bail, error};
use uct::{Cost, Name};

use crate::settings::Family;
use crate::wire::{Address, Spot};

/// Bytes a second, for a device that does not tell its speed.
const USUAL_BANDWIDTH: f64 = 1.25e9;
/// Such a device is not preferred to any that is known to be faster than this.
const MODEST_MEGABITS: u32 = 1000;
const MAX_WIRE: usize = 127;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Subnet {
    /// With no port, and with the device's scope if it is link-local.
    pub own: SocketAddr,
    pub(super) mask: IpAddr,
}

impl Subnet {
    pub(super) fn contains(&self, other: IpAddr) -> bool {
        match (self.own.ip(), self.mask, other) {
            (IpAddr::V4(own), IpAddr::V4(mask), IpAddr::V4(other)) => own & mask == other & mask,
            (IpAddr::V6(own), IpAddr::V6(mask), IpAddr::V6(other)) => own & mask == other & mask,
            _ => false,
        }
    }
}

pub(super) fn is_link_local(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub name: Name,
    /// One for each family that it has, the preferred family first.
    pub subnets: Vec<Subnet>,
    /// Equal for devices that share their hardware, as an alias or a VLAN does with its parent.
    pub wire: u8,
    pub(super) megabits: Option<NonZeroU32>,
    /// It rides on another device, and so adds no bandwidth.
    pub(super) is_tunnel: bool,
}

impl Device {
    pub(crate) fn is_loopback(&self) -> bool {
        self.subnets.iter().all(|subnet| subnet.own.ip().is_loopback())
    }

    pub(crate) fn cost(&self) -> Cost {
        let known = self.megabits.map(|megabits| f64::from(megabits.get()) * 1e6 / 8.0);
        let (latency, bandwidth) = match self.is_loopback() {
            true => (5e-6, 3e9),
            false => (15e-6, known.unwrap_or(USUAL_BANDWIDTH)),
        };
        Cost { latency, overhead: 3e-6, bandwidth }
    }

    /// On the scale of [`Spot::speed`].
    pub(crate) fn speed(&self) -> u8 {
        let megabits = self.megabits.map_or(MODEST_MEGABITS, NonZeroU32::get);
        if self.is_tunnel { 0 } else { quarter_doublings(megabits) }
    }

    /// Our address that could talk to `ip`.
    pub(super) fn subnet_for(&self, ip: IpAddr) -> Option<&Subnet> {
        let class = |ip: IpAddr| (ip.is_ipv4(), ip.is_loopback(), is_link_local(ip));
        self.subnets.iter().find(|subnet| class(subnet.own.ip()) == class(ip))
    }
}

/// The kernel's name for a device, which for the alias `eth0:1` is `eth0`.
pub(super) fn base_name(name: &str) -> &str {
    name.split(':').next().unwrap_or(name)
}

/// How promising an address is, from worst to best. The numbers are speeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Affinity {
    /// Another host uses one of our own addresses, as two hosts with `docker0` do.
    Shadowed,
    Routed(u8),
    SameSubnet(u8),
    Loopback,
}

impl From<Affinity> for u8 {
    fn from(affinity: Affinity) -> Self {
        match affinity {
            Affinity::Shadowed => 1,
            Affinity::Routed(speed) => 2 + speed.min(125),
            Affinity::SameSubnet(speed) => 128 + speed.min(125),
            Affinity::Loopback => 255,
        }
    }
}

/// One network namespace of one running kernel.
#[derive(Debug, Default)]
pub(crate) struct Host {
    /// Zero without `/proc`.
    pub id: u64,
    /// Loopback comes first.
    pub devices: Vec<Device>,
    /// Every address, with its interface.
    pub(super) own_addresses: Vec<(IpAddr, Name)>,
}

impl Host {
    pub(crate) fn discover(families: &[Family], chosen: &AllowList) -> Result<Self> {
        let entries = nix::ifaddrs::getifaddrs()
            .map_err(|errno| Error::os("cannot list the network interfaces", errno))?;
        let entries = Vec::from_iter(entries);
        let namespace = std::fs::metadata("/proc/thread-self/ns/net");
        let id = namespace.map_or(0, |file| ucs::system::boot_id() ^ file.ino());
        let mut host = Self { id, ..Self::default() };
        // The kernel sets RUNNING up to a second after the carrier appears.
        let carrier = InterfaceFlags::IFF_RUNNING | InterfaceFlags::IFF_LOWER_UP;
        let mut found = Vec::new();
        for entry in &entries {
            let Some((own, mask)) = socket_of(entry.address).zip(socket_of(entry.netmask)) else {
                continue;
            };
            host.own_addresses.push((own.ip(), Name::new(&entry.interface_name)));
            if entry.flags.contains(InterfaceFlags::IFF_UP) && entry.flags.intersects(carrier) {
                found.push((entry.interface_name.as_str(), Subnet { own, mask: mask.ip() }));
            }
        }
        host.add_devices(&found, families, chosen);
        host.inspect_devices(&entries);
        Ok(host)
    }

    pub(super) fn add_devices(
        &mut self,
        found: &[(&str, Subnet)],
        families: &[Family],
        chosen: &AllowList,
    ) {
        let (link_local, proper): (Vec<_>, Vec<_>) =
            found.iter().partition(|(_, subnet)| is_link_local(subnet.own.ip()));
        proper.iter().for_each(|(name, subnet)| self.add(name, *subnet, families));
        // Every interface has a link-local address, even one that leads nowhere.
        let has_no_other = self.devices.iter().all(Device::is_loopback);
        for (name, subnet) in link_local {
            let is_named = !chosen.is_negated()
                && chosen.names().iter().any(|one| one.eq_ignore_ascii_case(name));
            if (has_no_other || is_named) && self.device(Name::new(name)).is_none() {
                self.add(name, subnet, families);
            }
        }
        self.devices.sort_by_key(|device| !device.is_loopback());
    }

    fn add(&mut self, name: &str, subnet: Subnet, families: &[Family]) {
        let rank =
            |subnet: &Subnet| families.iter().position(|&f| f == Family::of(subnet.own.ip()));
        if rank(&subnet).is_none() {
            return;
        }
        let (name, wire) = (Name::new(name), self.devices.len().min(MAX_WIRE) as u8);
        match self.devices.iter_mut().find(|device| device.name == name) {
            None => self.devices.push(Device {
                name,
                subnets: vec![subnet],
                wire,
                megabits: None,
                is_tunnel: false,
            }),
            Some(device) => {
                let is_new = device.subnets.iter().all(|known| rank(known) != rank(&subnet));
                if is_new && device.is_loopback() == subnet.own.ip().is_loopback() {
                    device.subnets.push(subnet);
                    device.subnets.sort_by_key(rank);
                }
            }
        }
    }

    /// Finds out what hardware is behind each device.
    fn inspect_devices(&mut self, entries: &[InterfaceAddress]) {
        let mut wires = ucs::IntMap::default();
        for device in self.devices.iter_mut().filter(|device| !device.is_loopback()) {
            let name = base_name(device.name.as_str());
            let own = || entries.iter().filter(|entry| entry.interface_name == name);
            let read = |file| {
                std::fs::read_to_string(format!("/sys/class/net/{name}/{file}")).unwrap_or_default()
            };
            let no_neighbours = InterfaceFlags::IFF_POINTOPOINT | InterfaceFlags::IFF_NOARP;
            device.is_tunnel = own().any(|entry| entry.flags.intersects(no_neighbours))
                || read("uevent")
                    .lines()
                    .any(|line| ["DEVTYPE=vxlan", "DEVTYPE=geneve"].contains(&line));
            // Unknown is -1.
            device.megabits = read("speed").trim().parse().ok();
            let hardware = own().find_map(ethernet_address).ok_or_else(|| name.to_owned());
            device.wire = *wires.entry(hardware).or_insert(device.wire);
        }
    }

    pub(crate) fn device(&self, name: Name) -> Option<&Device> {
        self.devices.iter().find(|device| device.name == name)
    }

    /// The device that has this address, whether or not it listens there.
    pub(super) fn device_at(&self, ip: IpAddr) -> Option<&Device> {
        self.device(self.own_addresses.iter().find(|(own, _)| *own == ip)?.1)
    }

    pub(crate) fn is_home_of(&self, peer: &Address) -> bool {
        match (self.id, peer.host) {
            (0, _) | (_, 0) => peer.spots.iter().all(|spot| self.has(spot.socket.ip())),
            (ours, theirs) => ours == theirs,
        }
    }

    fn has(&self, ip: IpAddr) -> bool {
        self.own_addresses.iter().any(|(own, _)| *own == ip)
    }

    /// `None` if `device` has no address that could talk to `spot`.
    pub(super) fn rate(&self, device: &Device, spot: &Spot, peer: &Address) -> Option<Affinity> {
        let (ip, speed) = (spot.socket.ip(), spot.speed.min(device.speed()));
        Some(match device.subnet_for(ip)? {
            _ if ip.is_loopback() => Affinity::Loopback,
            _ if self.has(ip) && !self.is_home_of(peer) => Affinity::Shadowed,
            subnet if subnet.contains(ip) => Affinity::SameSubnet(speed),
            _ => Affinity::Routed(speed),
        })
    }

    /// How well `device` suits the iface `peer`, leaving the siblings of both aside.
    pub(crate) fn affinity(&self, device: &Device, peer: &Address) -> Result<Affinity> {
        let first = peer.spots[0].socket;
        if first.ip().is_loopback() != device.is_loopback() {
            bail!(UNREACHABLE, "{} cannot reach {first}: only one is loopback", device.name);
        }
        if device.is_loopback() && !self.is_home_of(peer) {
            bail!(UNREACHABLE, "{first} is on another host, or in another network namespace");
        }
        let best = peer.own_spots().iter().filter_map(|spot| self.rate(device, spot, peer)).max();
        best.ok_or_else(|| {
            let (name, family) = (device.name, Family::of(first.ip()));
            let scope = if is_link_local(first.ip()) { "link-local " } else { "" };
            error!(UNREACHABLE, "{name} has no {scope}{family} address to reach {first} from")
                .with_remedy("check UCX_TCP_AF_PRIO and UCX_NET_DEVICES on both sides")
        })
    }
}

fn socket_of(address: Option<SockaddrStorage>) -> Option<SocketAddr> {
    let address = address?;
    let v4 = address.as_sockaddr_in().map(|v4| (v4.ip(), 0).into());
    v4.or_else(|| {
        address.as_sockaddr_in6().map(|v6| SocketAddrV6::new(v6.ip(), 0, 0, v6.scope_id()).into())
    })
}

fn ethernet_address(entry: &InterfaceAddress) -> Option<[u8; 6]> {
    let link = entry.address.as_ref()?.as_link_addr()?;
    link.addr().filter(|address| link.halen() == address.len() && *address != [0; 6])
}

/// Four times the binary logarithm, rounded. `f64::log2` would load libm into every process.
fn quarter_doublings(number: u32) -> u8 {
    const EXPONENT_BIAS: u64 = 1023;
    let exponent = f64::from(number).powi(8).to_bits() >> (f64::MANTISSA_DIGITS - 1);
    (exponent - EXPONENT_BIAS).div_ceil(2) as u8
}

#[cfg(test)]
mod tests {
    #[test]
    fn quarter_doublings_agree_with_the_logarithm() {
        for number in (1..=100_000).chain([400_000, 800_000, u32::MAX]) {
            let expected = (4.0 * f64::from(number).log2()).round() as u8;
            assert_eq!(super::quarter_doublings(number), expected, "{number}");
        }
    }
}
