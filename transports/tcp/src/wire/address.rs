//! An iface's address. Sealed, with integers in little-endian order:
//!
//! ```text
//! secret: 16 | host: 8 | one or more of (IP length: 1 | IP: 4 or 16 | port: 2)
//! ```

use std::net::{IpAddr, SocketAddr};

use ucs::sealed::Format;
use ucs::{Result, error};

use super::{Secret, VERSION};

const FORMAT: Format = Format { magic: *b"rTCP", version: VERSION, what: "TCP address" };

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub secret: Secret,
    /// Equal for ifaces that share their loopback device.
    pub host: u64,
    /// Never empty.
    pub sockets: Vec<SocketAddr>,
}

impl Address {
    pub(crate) fn emit(&self) -> Vec<u8> {
        let mut body = self.secret.0.to_vec();
        body.extend(self.host.to_le_bytes());
        for socket in &self.sockets {
            let ip: &[u8] = match socket.ip() {
                IpAddr::V4(ip) => &ip.octets(),
                IpAddr::V6(ip) => &ip.octets(),
            };
            body.push(ip.len() as u8);
            body.extend(ip);
            body.extend(socket.port().to_le_bytes());
        }
        FORMAT.seal(&body).expect("an iface has one socket for each family")
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        Self::parse_body(FORMAT.open(bytes)?)
            .ok_or_else(|| error!(INVALID_PARAM, "the TCP address is malformed"))
    }

    fn parse_body(mut rest: &[u8]) -> Option<Self> {
        let secret = Secret(take(&mut rest)?);
        let host = u64::from_le_bytes(take(&mut rest)?);
        let mut sockets = Vec::new();
        while sockets.is_empty() || !rest.is_empty() {
            let ip = match take(&mut rest)? {
                [4] => IpAddr::from(take::<4>(&mut rest)?),
                [16] => IpAddr::from(take::<16>(&mut rest)?),
                _ => return None,
            };
            sockets.push(SocketAddr::new(ip, u16::from_le_bytes(take(&mut rest)?)));
        }
        Some(Self { secret, host, sockets })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}
