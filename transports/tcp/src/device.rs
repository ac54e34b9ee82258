//! Network interfaces, and which address of a peer to reach through one.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;
use ucs::{Error, Result, bail, error};
use uct::{Cost, Name};

use crate::settings::Family;
use crate::wire::Address;

/// Bytes a second, for a device that does not tell its speed.
const USUAL_BANDWIDTH: f64 = 1.25e9;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Subnet {
    pub own: IpAddr,
    mask: IpAddr,
}

impl Subnet {
    fn contains(&self, other: IpAddr) -> bool {
        match (self.own, self.mask, other) {
            (IpAddr::V4(own), IpAddr::V4(mask), IpAddr::V4(other)) => own & mask == other & mask,
            (IpAddr::V6(own), IpAddr::V6(mask), IpAddr::V6(other)) => own & mask == other & mask,
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub name: Name,
    /// One for each family that it has, the preferred family first.
    pub subnets: Vec<Subnet>,
}

impl Device {
    pub(crate) fn is_loopback(&self) -> bool {
        self.subnets.iter().all(|subnet| subnet.own.is_loopback())
    }

    pub(crate) fn cost(&self) -> Cost {
        let (latency, bandwidth) = match self.is_loopback() {
            true => (5e-6, 3e9),
            false => (15e-6, self.link_speed().unwrap_or(USUAL_BANDWIDTH)),
        };
        Cost { latency, overhead: 3e-6, bandwidth }
    }

    fn link_speed(&self) -> Option<f64> {
        let text = std::fs::read_to_string(format!("/sys/class/net/{}/speed", self.name)).ok()?;
        // Unknown is -1.
        let megabits = text.trim().parse::<i32>().ok().filter(|&megabits| megabits > 0)?;
        Some(f64::from(megabits) * 1e6 / 8.0)
    }
}

/// How promising an address is, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Affinity {
    /// Another host uses one of our own addresses, as two hosts with `docker0` do.
    Shadowed = 1,
    Routed = 64,
    SameSubnet = 128,
    Loopback = 255,
}

/// One network namespace of one running kernel.
#[derive(Debug)]
pub(crate) struct Host {
    pub id: u64,
    /// Loopback comes first.
    pub devices: Vec<Device>,
    own_addresses: Vec<IpAddr>,
}

impl Host {
    pub(crate) fn discover(families: &[Family]) -> Result<Self> {
        let entries = nix::ifaddrs::getifaddrs()
            .map_err(|errno| Error::os("cannot list the network interfaces", errno))?;
        let namespace = std::fs::metadata("/proc/thread-self/ns/net").map_or(0, |file| file.ino());
        let mut host = Self::new(ucs::system::boot_id() ^ namespace);
        // The kernel sets RUNNING up to a second after the carrier appears.
        let carrier = InterfaceFlags::IFF_RUNNING | InterfaceFlags::IFF_LOWER_UP;
        for entry in entries {
            let Some((own, mask)) = ip_of(entry.address).zip(ip_of(entry.netmask)) else {
                continue;
            };
            host.own_addresses.push(own);
            if entry.flags.contains(InterfaceFlags::IFF_UP) && entry.flags.intersects(carrier) {
                host.add(&entry.interface_name, Subnet { own, mask }, families);
            }
        }
        host.devices.sort_by_key(|device| !device.is_loopback());
        Ok(host)
    }

    fn new(id: u64) -> Self {
        Self { id, devices: Vec::new(), own_addresses: Vec::new() }
    }

    fn add(&mut self, name: &str, subnet: Subnet, families: &[Family]) {
        let rank = |subnet: &Subnet| families.iter().position(|&f| f == Family::of(subnet.own));
        // Every interface has one of these, even one that leads nowhere.
        let link_local = matches!(subnet.own, IpAddr::V6(own) if own.is_unicast_link_local());
        if rank(&subnet).is_none() || link_local {
            return;
        }
        let name = Name::new(name);
        match self.devices.iter_mut().find(|device| device.name == name) {
            None => self.devices.push(Device { name, subnets: vec![subnet] }),
            Some(device) => {
                let is_new = device.subnets.iter().all(|known| rank(known) != rank(&subnet));
                if is_new && device.is_loopback() == subnet.own.is_loopback() {
                    device.subnets.push(subnet);
                    device.subnets.sort_by_key(rank);
                }
            }
        }
    }

    /// The best of the sockets of `peer` to reach through `device`.
    pub(crate) fn route(&self, device: &Device, peer: &Address) -> Result<(SocketAddr, Affinity)> {
        let first = peer.sockets[0];
        if first.ip().is_loopback() != device.is_loopback() {
            bail!(UNREACHABLE, "{} cannot reach {first}: only one is loopback", device.name);
        }
        if device.is_loopback() && peer.host != self.id {
            bail!(UNREACHABLE, "{first} is on another host, or in another network namespace");
        }
        let rate = |subnet: &Subnet| {
            let same_family = |socket: &&SocketAddr| socket.is_ipv4() == subnet.own.is_ipv4();
            let socket = *peer.sockets.iter().find(same_family)?;
            let affinity = match socket.ip() {
                ip if ip.is_loopback() => Affinity::Loopback,
                ip if peer.host != self.id && self.own_addresses.contains(&ip) => {
                    Affinity::Shadowed
                }
                ip if subnet.contains(ip) => Affinity::SameSubnet,
                _ => Affinity::Routed,
            };
            Some((socket, affinity))
        };
        // Of equals, `max_by_key` keeps the last.
        let best = device.subnets.iter().rev().filter_map(rate).max_by_key(|route| route.1);
        best.ok_or_else(|| {
            let (name, family) = (device.name, Family::of(first.ip()));
            error!(UNREACHABLE, "{name} has no {family} address to reach {first} from")
                .with_remedy("check UCX_TCP_AF_PRIO on both sides")
        })
    }
}

fn ip_of(address: Option<SockaddrStorage>) -> Option<IpAddr> {
    let address = address?;
    let v4 = address.as_sockaddr_in().map(|v4| v4.ip().into());
    v4.or_else(|| address.as_sockaddr_in6().map(|v6| v6.ip().into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Secret;

    const HERE: u64 = 1;
    const ELSEWHERE: u64 = 2;

    fn host() -> Host {
        let mut host = Host::new(HERE);
        for (name, own, mask) in [
            ("lo", "127.0.0.1", "255.0.0.0"),
            ("eth0", "fd00::1", "ffff::"),
            ("eth0", "192.0.2.1", "255.255.255.0"),
            ("docker0", "172.17.0.1", "255.255.0.0"),
            ("veth0", "fe80::1", "ffff::"),
        ] {
            let subnet = Subnet { own: own.parse().unwrap(), mask: mask.parse().unwrap() };
            host.own_addresses.push(subnet.own);
            host.add(name, subnet, Family::ALL);
        }
        host
    }

    fn route(device: usize, peer_host: u64, ips: &[&str]) -> Result<(String, Affinity)> {
        let sockets = ips.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 7)).collect();
        let peer = Address { secret: Secret::random(), host: peer_host, sockets };
        let host = host();
        let (socket, affinity) = host.route(&host.devices[device], &peer)?;
        Ok((socket.ip().to_string(), affinity))
    }

    #[test]
    fn a_link_local_address_makes_no_device() {
        let names: Vec<_> = host().devices.iter().map(|device| device.name.to_string()).collect();
        assert_eq!(names, ["lo", "eth0", "docker0"]);
    }

    #[test]
    fn loopback_reaches_only_loopback_of_the_same_host() {
        assert_eq!(route(0, HERE, &["127.0.0.1"]).unwrap().1, Affinity::Loopback);
        assert!(route(0, ELSEWHERE, &["127.0.0.1"]).unwrap_err().cause().contains("another host"));
        assert!(route(0, HERE, &["192.0.2.1"]).is_err());
        assert!(route(1, HERE, &["127.0.0.1"]).is_err());
    }

    #[test]
    fn addresses_rank_by_how_near_they_look() {
        let affinity = |device, host, ip| route(device, host, &[ip]).unwrap().1;
        assert_eq!(affinity(1, ELSEWHERE, "192.0.2.9"), Affinity::SameSubnet);
        assert_eq!(affinity(1, ELSEWHERE, "198.51.100.9"), Affinity::Routed);
        assert_eq!(affinity(2, ELSEWHERE, "172.17.0.1"), Affinity::Shadowed);
        assert_eq!(affinity(2, HERE, "172.17.0.1"), Affinity::SameSubnet);
    }

    #[test]
    fn the_preferred_family_wins_among_equals() {
        assert_eq!(route(1, ELSEWHERE, &["fd00::9", "192.0.2.9"]).unwrap().0, "192.0.2.9");
        assert_eq!(route(1, ELSEWHERE, &["198.51.100.9", "fd00::9"]).unwrap().0, "fd00::9");
        assert!(route(2, ELSEWHERE, &["fd00::9"]).unwrap_err().cause().contains("no inet6"));
    }
}
