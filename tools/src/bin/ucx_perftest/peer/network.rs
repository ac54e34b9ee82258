//! A control connection over TCP.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use socket2::{SockRef, Socket, TcpKeepalive};

use super::control::{Control, PATIENCE};

/// A host that is cut off says no goodbye. It is missed after the first silence and these probes.
const SILENCE: Duration = Duration::from_secs(5);
const PROBES: u32 = 5;

/// A port on which one client is awaited.
pub struct Door(TcpListener);

impl Door {
    /// Port 0 is any that is free.
    pub fn open(port: u16, ipv6: bool) -> Result<Self> {
        let any: IpAddr =
            if ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        let listener = TcpListener::bind((any, port));
        listener
            .map(Self)
            .with_context(|| format!("cannot listen on port {port} (-p sets another)"))
    }

    pub fn port(&self) -> Result<u16> {
        Ok(self.0.local_addr().context("cannot find the port")?.port())
    }

    pub fn admit(self, patience: Option<Duration>) -> Result<Control> {
        let accepted =
            SockRef::from(&self.0).set_read_timeout(patience).and_then(|()| self.0.accept());
        let (stream, peer) = accepted.map_err(|cause| match patience {
            Some(time) if cause.kind() == std::io::ErrorKind::WouldBlock => {
                anyhow!("no client has come in {time:?}")
            }
            _ => anyhow!("cannot accept a client: {cause}"),
        })?;
        establish(stream, peer)
    }
}

impl Control {
    pub fn dial(host: &str, port: u16, ipv6: bool) -> Result<Self> {
        let (stream, peer) = reach(host, port, ipv6)?;
        establish(stream, peer)
    }
}

pub(super) fn reach(host: &str, port: u16, ipv6: bool) -> Result<(TcpStream, SocketAddr)> {
    let found = (host, port).to_socket_addrs().with_context(|| format!("cannot find {host}"))?;
    let mut failure = match ipv6 {
        true => anyhow!("{host} has no IPv6 address: leave out -6"),
        false => anyhow!("{host} has no IPv4 address: try -6"),
    };
    for peer in found.filter(|peer| peer.is_ipv6() == ipv6) {
        match TcpStream::connect_timeout(&peer, PATIENCE) {
            Ok(stream) => return Ok((stream, peer)),
            Err(cause) => failure = anyhow!("cannot reach a server at {peer}: {cause}"),
        }
    }
    Err(failure)
}

pub(super) fn establish(stream: TcpStream, peer: SocketAddr) -> Result<Control> {
    let socket = Socket::from(stream);
    let probes = TcpKeepalive::new().with_time(SILENCE).with_interval(SILENCE).with_retries(PROBES);
    (socket.set_tcp_nodelay(true))
        .and_then(|()| socket.set_tcp_keepalive(&probes))
        .and_then(|()| socket.set_tcp_user_timeout(Some(SILENCE * (PROBES + 1))))
        .with_context(|| format!("cannot set up the connection to {peer}"))?;
    Control::greet(socket, peer.to_string())
}
