//! The carrier over TCP. Its sockets are non-blocking and close-on-exec.

use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use socket2::{Domain, Socket, TcpKeepalive, Type};
use ucs::system::Origin;
use ucs::{Error, Result, Status, error};

use super::{Carrier, Channel, Door, Ends, MAX_PRIVATE_DATA};
use crate::Name;

pub(super) struct Tcp;

impl Carrier for Tcp {
    fn listen(&self, address: SocketAddr) -> Result<Box<dyn Door>> {
        let open = || {
            let socket = bind(address)?;
            // The kernel lowers this to `net.core.somaxconn`.
            socket.listen(u16::MAX.into())?;
            io::Result::Ok(Backlog { address: local_address(&socket)?, socket })
        };
        let failed = |cause| Error::os(format_args!("cannot listen on {address}"), cause);
        Ok(Box::new(open().map_err(failed)?))
    }

    fn dial(&self, remote: SocketAddr, local: Option<SocketAddr>) -> Result<Box<dyn Channel>> {
        let socket = match local {
            Some(local) => bind(local).map_err(|e| Error::os(format!("cannot bind {local}"), e)),
            None => new(remote).map_err(|cause| Error::os("cannot create a socket", cause)),
        }?;
        let failure = socket.connect(&remote.into()).err();
        let failure = failure.filter(|cause| cause.raw_os_error() != Some(libc::EINPROGRESS));
        let mut stream = Stream::new(socket, remote, false)?;
        stream.refusal = failure.as_ref().map(refusal);
        Ok(Box::new(stream))
    }

    fn device_with(&self, own: IpAddr) -> Option<Name> {
        let own = own.to_canonical();
        let has_it = |interface: &InterfaceAddress| {
            let Some(address) = interface.address else { return false };
            let v4 = address.as_sockaddr_in().map(|it| IpAddr::V4(it.ip()));
            let ip = v4.or_else(|| address.as_sockaddr_in6().map(|it| it.ip().into()));
            // The loopback device answers for all of 127.0.0.0/8, and lists one address of it.
            ip.is_some_and(|ip| ip == own || (ip.is_loopback() && own.is_loopback()))
        };
        getifaddrs().ok()?.find(has_it).map(|found| Name::new(&found.interface_name))
    }
}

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

fn local_address(socket: &Socket) -> io::Result<SocketAddr> {
    socket.local_addr()?.as_socket().ok_or_else(|| io::ErrorKind::Unsupported.into())
}

struct Backlog {
    socket: Socket,
    address: SocketAddr,
}

impl Door for Backlog {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn accept(&mut self) -> Result<Option<Box<dyn Channel>>> {
        match self.socket.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) {
            Ok((socket, remote)) => {
                let remote = remote.as_socket().ok_or_else(|| error!(IO_ERROR, "no address"))?;
                Ok(Some(Box::new(Stream::new(socket, remote, true)?)))
            }
            Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) => {
                Ok(None)
            }
            Err(cause) => Err(Error::os("cannot accept a client", cause)),
        }
    }
}

impl AsFd for Backlog {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

struct Stream {
    socket: Socket,
    origin: Origin,
    ends: Ends,
    has_connected: bool,
    /// The kernel tells it only once. A socket that is not connected polls as hung up.
    refusal: Option<Error>,
}

impl Stream {
    fn new(socket: Socket, remote: SocketAddr, has_connected: bool) -> Result<Self> {
        let local = local_address(&socket)
            .map_err(|cause| Error::os("cannot read a socket's address", cause))?;
        let ends = Ends { local, remote };
        Ok(Self { socket, origin: Origin::here(), ends, has_connected, refusal: None })
    }
}

impl Channel for Stream {
    fn ends(&self) -> Ends {
        self.ends
    }

    fn send(&mut self, bytes: &[u8]) -> Result<bool> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        let cause = match self.socket.send_with_flags(bytes, libc::MSG_NOSIGNAL) {
            Ok(sent) if sent == bytes.len() => {
                self.has_connected = true;
                return Ok(true);
            }
            Ok(_) => io::Error::from_raw_os_error(libc::ENOBUFS),
            Err(cause) => cause,
        };
        match cause.kind() {
            _ if self.has_connected => Err(Error::os("cannot write", cause)),
            ErrorKind::WouldBlock => Ok(false),
            _ => Err(self.refusal.insert(refusal(&cause)).clone()),
        }
    }

    fn receive(&mut self, into: &mut [u8]) -> Result<Option<usize>> {
        match (&self.socket).read(into) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(None),
            read => read.map(Some).map_err(|cause| Error::os("cannot read", cause)),
        }
    }

    fn shut_down(&mut self) {
        // This fails only if the connection is over already.
        _ = self.socket.shutdown(Shutdown::Write);
    }
}

fn refusal(cause: &io::Error) -> Error {
    match cause.kind() {
        ErrorKind::ConnectionRefused => error!(NOT_CONNECTED, "nothing listens there ({cause})"),
        _ => Error::new(Status::UNREACHABLE, cause.to_string()),
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if !self.origin.is_here() {
            return;
        }
        // Closing on unread input is a reset, which discards what we have sent but the peer lacks.
        let mut unread = (&self.socket).take(2 * MAX_PRIVATE_DATA as u64);
        let _would_block = io::copy(&mut unread, &mut io::sink());
        // A forked child may hold the descriptor open.
        self.shut_down();
    }
}
