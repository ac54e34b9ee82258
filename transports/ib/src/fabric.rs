//! Which ports can reach each other, and by what path.

use std::fmt;
use std::net::IpAddr;

use ucs::config::Auto;
use ucs::{Result, bail};

use crate::seam::{Gid, Link, Path, Place, Port};
use crate::settings::Settings;
use crate::wire::Address;

/// The bit of a partition key that lets its holder talk to limited members.
pub const FULL_MEMBER: u16 = 0x8000;
/// DSCP 26 with ECN, which RoCE networks commonly map to their lossless priority.
const ROCE_TRAFFIC_CLASS: u8 = 106;
/// The bits of a GID that name an InfiniBand subnet.
const SUBNET_BITS: u32 = 64;
/// The bits in front of an IPv4 address in its GID.
const MAPPED_BITS: u32 = 96;

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.link {
            Link::Infiniband => write!(f, "InfiniBand LID {} ({})", self.lid, self.gid),
            Link::RoceV1 => write!(f, "RoCE v1 {}", self.gid.to_canonical()),
            Link::RoceV2 => write!(f, "RoCE v2 {}", self.gid.to_canonical()),
        }
    }
}

/// One port's view of its fabric.
#[derive(Clone, Debug)]
pub struct Fabric {
    port: Port,
    loopback: Path,
    /// How many leading bits a peer's GID must share with ours.
    subnet_bits: u32,
}

impl Fabric {
    pub fn new(mut port: Port, settings: &Settings) -> Self {
        port.place.mtu = port.place.mtu.min(settings.mtu.bytes());
        let (own, is_global) = (port.place, port.is_global || settings.is_global);
        let subnet_bits = match own.link {
            Link::Infiniband if !settings.is_global => SUBNET_BITS,
            Link::RoceV1 | Link::RoceV2 if settings.local_subnet => {
                roce_subnet_bits(own.gid, settings.subnet_bits)
            }
            _ => 0,
        };
        let usual_class = if own.link == Link::RoceV2 { ROCE_TRAFFIC_CLASS } else { 0 };
        let loopback = Path {
            port: port.number,
            gid_index: port.gid_index,
            peer: own,
            is_global,
            service_level: settings.service_level.given().map_or(0, |level| level.0 as u8),
            traffic_class: settings.traffic_class.or(usual_class),
            hop_limit: settings.hop_limit,
            mtu: own.mtu,
        };
        Self { port, loopback, subnet_bits }
    }

    /// With the MTU that the settings allow.
    pub fn port(&self) -> &Port {
        &self.port
    }

    pub fn loopback(&self) -> Path {
        self.loopback
    }

    pub fn path_to(&self, peer: &Place) -> Result<Path> {
        let own = &self.port.place;
        let is_ipv4 = |place: &Place| place.gid.to_ipv4_mapped().is_some();
        if own.link != peer.link || own.link == Link::RoceV2 && is_ipv4(own) != is_ipv4(peer) {
            bail!(UNREACHABLE, "{own} cannot talk to {peer}");
        }
        let (ours, theirs) = (own.pkey, peer.pkey);
        if (ours ^ theirs) & !FULL_MEMBER != 0 || (ours | theirs) & FULL_MEMBER == 0 {
            bail!(UNREACHABLE, "the partition key {ours:#x} cannot talk to the peer's {theirs:#x}");
        }
        if shared_bits(own.gid, peer.gid) < self.subnet_bits {
            bail!(UNREACHABLE, "{peer} is outside the subnet of {own}");
        }
        Ok(Path { peer: *peer, mtu: own.mtu.min(peer.mtu), ..self.loopback })
    }

    /// Ranks a peer's addresses, so that the one on the network of our `own` comes first.
    pub fn affinity_of(&self, own: &Address, peer: &[u8]) -> u8 {
        own.parse_peer(peer).map_or(0, |peer| self.affinity(&peer.place))
    }

    fn affinity(&self, peer: &Place) -> u8 {
        let shared = shared_bits(self.port.place.gid, peer.gid);
        let telling = if peer.link == Link::Infiniband { shared.min(SUBNET_BITS) } else { shared };
        self.path_to(peer).map_or(0, |_| 1 + telling as u8)
    }
}

fn shared_bits(one: Gid, other: Gid) -> u32 {
    (one.to_bits() ^ other.to_bits()).leading_zeros()
}

fn roce_subnet_bits(gid: Gid, given: Auto<u8>) -> u32 {
    let address = gid.to_canonical();
    let bits = given.given().map(u32::from).or_else(|| netmask_bits(address)).unwrap_or(0);
    (bits + if address.is_ipv4() { MAPPED_BITS } else { 0 }).min(Gid::BITS)
}

fn netmask_bits(address: IpAddr) -> Option<u32> {
    let ip = |socket: Option<nix::sys::socket::SockaddrStorage>| -> Option<IpAddr> {
        let v4 = socket?.as_sockaddr_in().map(|socket| socket.ip().into());
        v4.or(socket?.as_sockaddr_in6().map(|socket| socket.ip().into()))
    };
    let own = nix::ifaddrs::getifaddrs().ok()?.find(|one| ip(one.address) == Some(address))?;
    Some(match ip(own.netmask)? {
        IpAddr::V4(mask) => mask.to_bits().count_ones(),
        IpAddr::V6(mask) => mask.to_bits().count_ones(),
    })
}

#[cfg(test)]
mod tests {
    use ucs::config::Config;

    use super::*;

    fn place(link: Link, gid: &str) -> Place {
        Place { link, lid: 1, gid: gid.parse().unwrap(), pkey: 0xffff, mtu: 4096 }
    }

    fn fabric(place: Place, settings: &[(&str, &str)]) -> Fabric {
        let mut config = Config::default();
        settings.iter().for_each(|(name, value)| config.set(name, value));
        let port = Port {
            number: 1,
            place,
            gid_index: 0,
            pkey_index: 0,
            is_global: place.link != Link::Infiniband,
            max_transfer: 1 << 30,
            latency: 0.0,
            bandwidth: 1.0,
        };
        Fabric::new(port, &Settings::read(&config).unwrap())
    }

    #[test]
    fn infiniband_needs_one_subnet_and_one_full_member_of_one_partition() {
        let (own, near) = (place(Link::Infiniband, "fe80::1"), place(Link::Infiniband, "fe80::2"));
        let far = place(Link::Infiniband, "fec0::2");
        let reaches = |own, peer| fabric(own, &[]).path_to(&peer).is_ok();
        assert!(reaches(own, near) && reaches(own, Place { pkey: 0x7fff, ..near }));
        assert!(!reaches(own, far) && !reaches(own, Place { pkey: 0x8001, ..near }));
        assert!(!reaches(Place { pkey: 0x7fff, ..own }, Place { pkey: 0x7fff, ..near }));
        assert!(!reaches(own, place(Link::RoceV2, "fe80::2")));
        assert!(fabric(own, &[("IB_IS_GLOBAL", "y")]).path_to(&far).unwrap().is_global);
    }

    #[test]
    fn roce_is_routed_unless_told_to_stay_in_its_subnet() {
        let [own, near, far] = ["::ffff:127.0.0.1", "::ffff:127.0.9.1", "::ffff:192.0.2.1"]
            .map(|ip| place(Link::RoceV2, ip));
        let routed = fabric(own, &[]);
        assert!(routed.affinity(&near) > routed.affinity(&far) && routed.affinity(&far) > 0);
        assert!(routed.path_to(&place(Link::RoceV2, "2001:db8::1")).is_err());
        let reach = |bits| {
            let settings = [("IB_ROCE_LOCAL_SUBNET", "y"), ("IB_ROCE_SUBNET_PREFIX_LEN", bits)];
            [near, far].map(|peer| fabric(own, &settings).path_to(&peer).is_ok())
        };
        assert_eq!([reach("auto"), reach("24")], [[true, false], [false, false]]);
    }

    #[test]
    fn a_path_has_the_settings_and_the_lower_mtu() {
        let own = place(Link::RoceV2, "::ffff:192.0.2.1");
        let settings = [("IB_SL", "3"), ("IB_TRAFFIC_CLASS", "160"), ("IB_PATH_MTU", "2048")];
        let path = |mtu| fabric(own, &settings).path_to(&Place { mtu, ..own }).unwrap();
        assert_eq!((path(4096).service_level, path(4096).traffic_class), (3, 160));
        assert_eq!([path(4096).mtu, path(512).mtu], [2048, 512]);
    }
}
