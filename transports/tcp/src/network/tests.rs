use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ucs::Result;
use ucs::config::{AllowList, Value};

use super::host::{Affinity, Subnet};
use super::*;
use crate::settings::Family;
use crate::wire::{Address, Identity, Secret, Spot};

const HERE: u64 = 1;
const ELSEWHERE: u64 = 2;
const GIGABIT: u8 = 40;

const INTERFACES: &[(&str, &str, &str)] = &[
    ("lo", "127.0.0.1", "255.0.0.0"),
    ("eth0", "fd00::1", "ffff::"),
    ("eth0", "192.0.2.1", "255.255.255.0"),
    ("eth0", "fe80::2", "ffff::"),
    ("docker0", "172.17.0.1", "255.255.0.0"),
    ("veth0", "fe80::1", "ffff::"),
];

fn host_with(interfaces: &[(&str, &str, &str)], chosen: &str) -> Host {
    let mut host = Host { id: HERE, ..Host::default() };
    let found = Vec::from_iter(interfaces.iter().map(|&(name, own, mask)| {
        let own: IpAddr = own.parse().unwrap();
        host.own_addresses.push((own, uct::Name::new(name)));
        (name, Subnet { own: (own, 0).into(), mask: mask.parse().unwrap() })
    }));
    host.add_devices(&found, Family::ALL, &AllowList::parse(chosen).unwrap());
    host
}

/// Each address is a device of its own, and the first is the iface's.
fn peer(host: u64, ips: &[&str]) -> Address {
    let spot = |(ip, wire): (&&str, u8)| Spot {
        socket: SocketAddr::new(ip.parse().unwrap(), 7),
        wire,
        speed: GIGABIT,
    };
    let identity = Identity { secret: Secret::random(), iface: 0 };
    Address { identity, host, own: 1, spots: ips.iter().zip(0..).map(spot).collect() }
}

fn affinity(device: usize, peer_host: u64, ip: &str) -> Result<Affinity> {
    let host = host_with(INTERFACES, "all");
    host.affinity(&host.devices[device], &peer(peer_host, &[ip]))
}

fn paths(interfaces: &[(&str, &str, &str)], peer: &Address, taken: &Taken) -> Vec<String> {
    let host = Arc::new(host_with(interfaces, "all"));
    let router = Router { devices: host.devices.clone(), host };
    router.paths(peer, taken).iter().map(Path::to_string).collect()
}

#[test]
fn a_link_local_address_makes_a_device_only_if_named_or_alone() {
    let names = |interfaces, chosen| {
        Vec::from_iter(host_with(interfaces, chosen).devices.iter().map(|one| one.name.to_string()))
    };
    assert_eq!(names(INTERFACES, "all"), ["lo", "eth0", "docker0"]);
    assert_eq!(names(INTERFACES, "^veth0"), ["lo", "eth0", "docker0"]);
    assert_eq!(names(INTERFACES, "eth0,VETH0"), ["lo", "eth0", "docker0", "veth0"]);
    assert_eq!(names(&INTERFACES[5..], "all"), ["veth0"]);
}

#[test]
fn loopback_reaches_only_loopback_of_what_may_be_the_same_host() {
    assert_eq!(affinity(0, HERE, "127.0.0.1"), Ok(Affinity::Loopback));
    assert_eq!(affinity(0, 0, "127.0.0.1"), Ok(Affinity::Loopback));
    assert!(affinity(0, ELSEWHERE, "127.0.0.1").unwrap_err().cause().contains("another host"));
    assert!(affinity(0, HERE, "192.0.2.1").is_err());
    assert!(affinity(1, HERE, "127.0.0.1").is_err());
}

#[test]
fn addresses_rank_by_how_near_they_look() {
    assert_eq!(affinity(1, ELSEWHERE, "192.0.2.9"), Ok(Affinity::SameSubnet(GIGABIT)));
    assert_eq!(affinity(1, ELSEWHERE, "198.51.100.9"), Ok(Affinity::Routed(GIGABIT)));
    assert_eq!(affinity(2, ELSEWHERE, "172.17.0.1"), Ok(Affinity::Shadowed));
    assert_eq!(affinity(2, HERE, "172.17.0.1"), Ok(Affinity::SameSubnet(GIGABIT)));
    assert!(affinity(2, ELSEWHERE, "fd00::9").unwrap_err().cause().contains("no inet6"));
    let ranks = [
        Affinity::Shadowed,
        Affinity::Routed(0),
        Affinity::Routed(255),
        Affinity::SameSubnet(0),
        Affinity::SameSubnet(255),
        Affinity::Loopback,
    ];
    assert!(ranks.map(u8::from).is_sorted_by(|worse, better| worse < better));
}

#[test]
fn the_iface_that_was_asked_for_leads_and_a_shadowed_address_comes_last() {
    let peer =
        peer(ELSEWHERE, &["203.0.113.9", "172.17.0.1", "198.51.100.9", "fe80::9", "fd00::9"]);
    let expected = [
        "203.0.113.9:7",
        "[fd00::9]:7",
        "198.51.100.9:7",
        "172.17.0.1:7 (an address of this host too)",
    ];
    assert_eq!(paths(INTERFACES, &peer, &Taken::default()), expected);
}

#[test]
fn each_of_two_devices_in_one_subnet_is_a_path() {
    let twins = [("eth0", "192.0.2.1", "255.255.255.0"), ("eth1", "192.0.2.2", "255.255.255.0")];
    let expected = ["192.0.2.9:7", "192.0.2.9:7 through eth0", "192.0.2.9:7 through eth1"];
    assert_eq!(paths(&twins, &peer(ELSEWHERE, &["192.0.2.9"]), &Taken::default()), expected);
}

#[test]
fn a_rail_keeps_off_wires_that_are_taken_or_slow() {
    let mut peer = peer(ELSEWHERE, &["192.0.2.9", "fd00::9", "198.51.100.9", "203.0.113.9"]);
    (peer.spots[1].wire, peer.spots[2].speed) = (0, GIGABIT - 1);
    let taken = Taken { near: Vec::new(), far: vec![0], min_speed: GIGABIT };
    assert_eq!(paths(INTERFACES, &peer, &taken), ["203.0.113.9:7"]);
}
