//! Makes sockets. All are non-blocking and close-on-exec.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{Domain, Socket, TcpKeepalive, Type};
use ucs::{Error, Result};

use super::MAX_PRIVATE_DATA;

/// Accepted sockets inherit these options from their listener.
fn new(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    // Room for all that one side ever sends, so no frame waits in our memory, to be lost on drop.
    socket.set_send_buffer_size(4 * MAX_PRIVATE_DATA)?;
    // An idle connection to a host that has died fails within two minutes.
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(60));
    socket.set_tcp_keepalive(&probes.with_interval(Duration::from_secs(10)).with_retries(6))?;
    Ok(socket)
}

fn bind(address: SocketAddr) -> io::Result<Socket> {
    let socket = new(address)?;
    // The last run's connections may still be in TIME_WAIT.
    socket.set_reuse_address(address.port() != 0)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

pub(super) fn listen(address: SocketAddr) -> Result<(Socket, SocketAddr)> {
    let open = || {
        let socket = bind(address)?;
        // The kernel lowers this to `net.core.somaxconn`.
        socket.listen(u16::MAX.into())?;
        let bound = local_address(&socket)?;
        io::Result::Ok((socket, bound))
    };
    open().map_err(|cause| Error::os(format_args!("cannot listen on {address}"), cause))
}

/// A socket that is ready to connect to `remote`.
pub(super) fn outgoing(remote: SocketAddr, local: Option<SocketAddr>) -> Result<Socket> {
    match local {
        Some(local) if local.is_ipv4() != remote.is_ipv4() => {
            ucs::bail!(INVALID_PARAM, "{local} and {remote} are of different address families")
        }
        Some(local) => bind(local).map_err(|e| Error::os(format_args!("cannot bind {local}"), e)),
        None => new(remote).map_err(|cause| Error::os("cannot create a socket", cause)),
    }
}

pub(super) fn local_address(socket: &Socket) -> io::Result<SocketAddr> {
    socket.local_addr()?.as_socket().ok_or_else(|| io::ErrorKind::Unsupported.into())
}
