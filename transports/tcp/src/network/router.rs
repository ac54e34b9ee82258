//! The paths from the devices that a worker has opened to the spots of a peer.

use std::cmp::Reverse;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use socket2::Socket;
use ucs::{Error, Result, bail};
use uct::Name;

use super::host::{Affinity, Device, Host, base_name, is_link_local};
use crate::channel::Strand;
use crate::settings::Settings;
use crate::socket;
use crate::wire::{Address, Spot};

/// Many devices in one subnet on both sides make more paths than are worth racing.
const MAX_PATHS: usize = 48;
/// A rail with under about 60% of the first socket's speed holds the others up more than it helps.
const MAX_SLOWDOWN: u8 = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Path {
    pub spot: Spot,
    /// The device to leave through. `None` leaves that to the kernel's routes.
    pub device: Option<Name>,
    /// Our own host has that address too, so it probably does not lead to the peer.
    pub is_shadowed: bool,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.spot.socket)?;
        self.device.iter().try_for_each(|device| write!(f, " through {device}"))?;
        f.write_str(if self.is_shadowed { " (an address of this host too)" } else { "" })
    }
}

/// The wires that a channel uses, which one more rail must keep off.
#[derive(Clone, Debug, Default)]
pub(crate) struct Taken {
    pub(super) near: Vec<u8>,
    pub(super) far: Vec<u8>,
    pub(super) min_speed: u8,
}

pub(crate) struct Router {
    pub host: Arc<Host>,
    /// The only ones that connections may use.
    pub devices: Vec<Device>,
}

impl Router {
    /// The most promising come first, and among those the spots of the iface that was asked for.
    pub(crate) fn paths(&self, peer: &Address, taken: &Taken) -> Vec<Path> {
        let is_free =
            |spot: &Spot| !taken.far.contains(&spot.wire) && spot.speed >= taken.min_speed;
        let mut ranked = Vec::new();
        for (index, &spot) in peer.spots.iter().enumerate().filter(|(_, spot)| is_free(spot)) {
            let ip = spot.socket.ip();
            let ratings =
                self.devices.iter().filter_map(|device| self.host.rate(device, &spot, peer));
            let Some(affinity) = ratings.max() else { continue };
            let is_shadowed = affinity == Affinity::Shadowed;
            let mut choices = Vec::from_iter(self.neighbours(ip).map(|device| Some(device.name)));
            if !is_link_local(ip) {
                // The routes send everything for a subnet through one of the devices in it.
                let has_others = choices.len() > 1 && !is_shadowed && !self.host.is_home_of(peer);
                choices.retain(|_| has_others);
                choices.insert(0, None);
            }
            for device in choices {
                let rank =
                    (is_shadowed, index >= peer.own.into(), device.is_some(), Reverse(affinity));
                ranked.push((rank, Path { spot, device, is_shadowed }));
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, path)| path).take(MAX_PATHS).collect()
    }

    fn neighbours(&self, ip: IpAddr) -> impl Iterator<Item = &Device> {
        self.devices
            .iter()
            .filter(move |device| device.subnet_for(ip).is_some_and(|net| net.contains(ip)))
    }

    /// Starts to connect along `path`, and notes there which device it had to insist on.
    pub(crate) fn connect(
        &self,
        path: &mut Path,
        taken: &Taken,
        settings: &Settings,
    ) -> Result<Socket> {
        let no_connection = |cause| Error::os("no connection", cause);
        let (mut peer, ip) = (path.spot.socket, path.spot.socket.ip());
        let mut routed = None;
        if path.device.is_none() && !ip.is_loopback() {
            let source = socket::source_for(peer).map_err(no_connection)?;
            // What goes to one of our own addresses passes through no device.
            routed =
                self.host.device_at(source).filter(|device| source != ip && !device.is_loopback());
            if routed.is_some_and(|routed| self.devices.iter().all(|ours| ours.name != routed.name))
            {
                let able = self.devices.iter().filter(|device| device.subnet_for(ip).is_some());
                path.device = self.neighbours(ip).chain(able).next().map(|device| device.name);
            }
        }
        let pinned = path.device.and_then(|name| self.host.device(name));
        if let Some(device) = pinned.or(routed)
            && (taken.near.contains(&device.wire) || device.speed() < taken.min_speed)
        {
            bail!(BUSY, "{} would add no bandwidth", device.name);
        }
        let from = pinned
            .and_then(|device| Some((device.subnet_for(ip)?.own, base_name(device.name.as_str()))));
        if let (SocketAddr::V6(peer), Some((SocketAddr::V6(own), _))) = (&mut peer, from) {
            peer.set_scope_id(own.scope_id());
        }
        socket::start_connecting(peer, from, settings).map_err(no_connection)
    }

    /// `None` if no rail can be told from what these sockets use.
    pub(crate) fn taken_by(&self, strands: &[Arc<Strand>], peer: &Address) -> Option<Taken> {
        let mut taken = Taken::default();
        for (index, strand) in strands.iter().enumerate() {
            let near = self.host.device_at(strand.socket.local_addr().ok()?.as_socket()?.ip())?;
            let far = peer.spots.iter().find(|spot| spot.socket.ip() == strand.peer.ip());
            taken.near.push(near.wire);
            taken.far.extend(far.map(|spot| spot.wire));
            if index == 0 {
                let speed = near.speed().min(far.map_or(u8::MAX, |spot| spot.speed));
                taken.min_speed = speed.checked_sub(MAX_SLOWDOWN)?;
            }
        }
        Some(taken)
    }
}
