//! An iface's address, which also names the other ifaces of its worker. Sealed, with integers in
//! little-endian order:
//!
//! ```text
//! secret: 16 | iface: 2 | host: 8 | own spots: 1 | spots
//! a spot:  wire * 2 + (1 for IPv6): 1 | speed: 1 | IP: 4 or 16 | port: 2
//! ```

use std::net::{IpAddr, SocketAddr};

use ucs::sealed::{Format, OVERHEAD};
use ucs::{Result, error};

use super::{Identity, Secret, VERSION};

const FORMAT: Format = Format { magic: *b"rTCP", version: VERSION, what: "TCP address" };

/// Where a worker listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Spot {
    pub socket: SocketAddr,
    /// Below 128, and equal for spots that share their hardware.
    pub wire: u8,
    /// Four times the binary logarithm of its megabits a second, or zero for a tunnel.
    pub speed: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub identity: Identity,
    /// Equal for ifaces that share their loopback device. Zero if that cannot be told.
    pub host: u64,
    /// How many of the spots, at least one, are the iface's own. Its siblings' follow.
    pub own: u8,
    pub spots: Vec<Spot>,
}

impl Address {
    pub(crate) const MAX_LENGTH: usize = 255;

    pub(crate) fn own_spots(&self) -> &[Spot] {
        &self.spots[..self.own.into()]
    }

    /// Leaves out the siblings' spots that would make it longer than `limit`.
    pub(crate) fn emit(&self, limit: usize) -> Vec<u8> {
        let mut body = self.identity.secret.0.to_vec();
        body.extend(self.identity.iface.to_le_bytes());
        body.extend(self.host.to_le_bytes());
        body.push(self.own);
        for (index, Spot { socket, wire, speed }) in self.spots.iter().enumerate() {
            let ip: &[u8] = match socket.ip() {
                IpAddr::V4(ip) => &ip.octets(),
                IpAddr::V6(ip) => &ip.octets(),
            };
            let kind = wire << 1 | u8::from(socket.is_ipv6());
            let spot = [&[kind, *speed], ip, &socket.port().to_le_bytes()].concat();
            if index < self.own.into() || OVERHEAD + body.len() + spot.len() <= limit {
                body.extend(spot);
            }
        }
        FORMAT.seal(&body).expect("the limit is far below a sealed blob's")
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        Self::parse_body(FORMAT.open(bytes)?)
            .filter(|_| bytes.len() <= Self::MAX_LENGTH)
            .ok_or_else(|| error!(INVALID_PARAM, "the TCP address is malformed"))
    }

    fn parse_body(mut rest: &[u8]) -> Option<Self> {
        let secret = Secret(take(&mut rest)?);
        let identity = Identity { secret, iface: u16::from_le_bytes(take(&mut rest)?) };
        let host = u64::from_le_bytes(take(&mut rest)?);
        let ([own], mut spots) = (take(&mut rest)?, Vec::new());
        while let Some([kind, speed]) = take(&mut rest) {
            let ip = match kind & 1 {
                0 => IpAddr::from(take::<4>(&mut rest)?),
                _ => IpAddr::from(take::<16>(&mut rest)?),
            };
            let socket = SocketAddr::new(ip, u16::from_le_bytes(take(&mut rest)?));
            spots.push(Spot { socket, wire: kind >> 1, speed });
        }
        let is_whole = rest.is_empty() && (1..=spots.len()).contains(&own.into());
        is_whole.then_some(Self { identity, host, own, spots })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}
