//! Makes sockets, and asks the kernel about them. All are non-blocking and close-on-exec.
#![allow(unsafe_code)] // `TCP_INFO` and the length of the send queue have no safe wrappers.

use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::{Domain, Socket, TcpKeepalive, Type};
use ucs::config::Size;
use ucs::{Error, Result};

use crate::settings::{Keepalive, Settings};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = u16::MAX as i32;
const SIOCOUTQNSD: libc::Ioctl = 0x894b;

/// Accepted sockets inherit these options from their listener.
fn new(address: SocketAddr, settings: &Settings) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    let within_int = |size: Size| size.0.min(i32::MAX as usize);
    socket.set_tcp_nodelay(settings.no_delay)?;
    if let Some(size) = settings.send_buffer.given() {
        socket.set_send_buffer_size(within_int(size))?;
    }
    if let Some(size) = settings.receive_buffer.given() {
        socket.set_recv_buffer_size(within_int(size))?;
    }
    if let Some(keep) = settings.keepalive() {
        keep_alive(&socket, keep)?;
    }
    let fits = |timeout: &Duration| i32::try_from(timeout.as_millis()).is_ok();
    if let Some(timeout) = settings.user_timeout.given().filter(fits) {
        socket.set_tcp_user_timeout(Some(timeout))?;
    }
    Ok(socket)
}

pub(crate) fn keep_alive(socket: &Socket, keep: Keepalive) -> io::Result<()> {
    let probes = TcpKeepalive::new().with_time(keep.idle).with_interval(keep.interval);
    socket.set_tcp_keepalive(&probes.with_retries(keep.count))
}

/// Listens at `address`, on the first free port of the configured range.
pub(crate) fn listen(mut address: SocketAddr, settings: &Settings) -> Result<(Socket, SocketAddr)> {
    let what = format!("cannot listen on {}, port {}", address.ip(), settings.ports);
    let mut on_port = |port| {
        address.set_port(port);
        let socket = new(address, settings)?;
        // The last job's connections may still be in TIME_WAIT.
        socket.set_reuse_address(port != 0)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        let bound = socket.local_addr()?.as_socket().unwrap_or(address);
        io::Result::Ok((socket, bound))
    };
    for port in settings.ports.ports() {
        match on_port(port) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            result => return result.map_err(|error| Error::os(what, error)),
        }
    }
    Err(Error::os(what, ErrorKind::AddrInUse)
        .with_remedy("give UCX_TCP_PORT_RANGE a port for each worker on the host"))
}

pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SocketAddr)> {
    let (socket, peer) = listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?;
    Ok((socket, peer.as_socket().ok_or(ErrorKind::ConnectionAborted)?))
}

/// The address that the kernel's routes give a connection to `peer`. Nothing is sent.
pub(crate) fn source_for(peer: SocketAddr) -> io::Result<IpAddr> {
    let probe = Socket::new(Domain::for_address(peer), Type::DGRAM, None)?;
    probe.connect(&peer.into())?;
    Ok(probe.local_addr()?.as_socket().ok_or(ErrorKind::AddrNotAvailable)?.ip())
}

/// Leaves `from` an address and a device, if they are given, whatever the routes prefer. The socket
/// becomes writable when the attempt is over.
pub(crate) fn start_connecting(
    peer: SocketAddr,
    from: Option<(SocketAddr, &str)>,
    settings: &Settings,
) -> io::Result<Socket> {
    let socket = new(peer, settings)?;
    if let Some((source, device)) = from {
        // Before Linux 5.7 this takes a privilege. Rules that route by source work without it.
        let _not_permitted = socket.bind_device(Some(device.as_bytes()));
        socket.bind(&source.into())?;
    }
    match socket.connect(&peer.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}

/// Counts a transfer that would have blocked as one of no bytes.
#[inline]
pub(crate) fn transferred(result: io::Result<usize>) -> io::Result<usize> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(0)
        }
        result => result,
    }
}

/// As [`transferred`], for a read into a buffer that is not empty. The stream's end is an error.
#[inline]
pub(crate) fn received(result: io::Result<usize>) -> io::Result<usize> {
    match result {
        Ok(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the peer closed the connection")),
        result => transferred(result),
    }
}

/// Reads and forgets a bounded amount of input.
pub(crate) fn discard_input(mut socket: &Socket) -> io::Result<()> {
    let mut sink = [0; 32 << 10];
    for _ in 0..256 {
        if received(socket.read(&mut sink))? == 0 {
            break;
        }
    }
    Ok(())
}

/// The bytes that the kernel has not yet sent once.
pub(crate) fn unsent(socket: &Socket) -> usize {
    queue_length(socket, SIOCOUTQNSD)
}

/// The bytes that the kernel may have to send, or send again.
pub(crate) fn unacknowledged(socket: &Socket) -> usize {
    queue_length(socket, libc::TIOCOUTQ)
}

/// While this is on, the socket is writable only when the kernel has nothing unsent.
pub(crate) fn wake_when_sent(socket: &Socket, is_on: bool) {
    let (fd, mark) = (socket.as_raw_fd(), libc::c_int::from(is_on));
    let (value, length) = ((&raw const mark).cast(), size_of_val(&mark) as libc::socklen_t);
    // SAFETY: the kernel reads one int. If it refuses, the socket only wakes us too early.
    unsafe { libc::setsockopt(fd, libc::IPPROTO_TCP, libc::TCP_NOTSENT_LOWAT, value, length) };
}

fn queue_length(socket: &Socket, request: libc::Ioctl) -> usize {
    let mut bytes: libc::c_uint = 0;
    // SAFETY: both requests write one int, or fail and leave it zero.
    unsafe { libc::ioctl(socket.as_raw_fd(), request, &raw mut bytes) };
    bytes as usize
}

/// What the kernel knows of a connection.
pub(crate) struct Vitals(libc::tcp_info);

impl Vitals {
    const SYN_SENT: u8 = 2;
    const CLOSE: u8 = 7;
    const CLOSE_WAIT: u8 = 8;

    pub(crate) fn of(socket: &Socket) -> Self {
        let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: the struct is plain integers, and the kernel writes at most `length` bytes of it.
        unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            let (fd, out) = (socket.as_raw_fd(), (&raw mut info).cast());
            libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, out, &raw mut length);
            Self(info)
        }
    }

    pub(crate) fn is_connecting(&self) -> bool {
        self.0.tcpi_state == Self::SYN_SENT
    }

    /// Reset, refused or timed out.
    pub(crate) fn is_dead(&self) -> bool {
        self.0.tcpi_state == Self::CLOSE
    }

    pub(crate) fn peer_has_closed(&self) -> bool {
        self.0.tcpi_state == Self::CLOSE_WAIT
    }

    /// The time since the peer's kernel last answered.
    pub(crate) fn silence(&self) -> Duration {
        Duration::from_millis(self.0.tcpi_last_ack_recv.into())
    }

    /// The time since we last sent data, or sent it again.
    pub(crate) fn since_sending(&self) -> Duration {
        Duration::from_millis(self.0.tcpi_last_data_sent.into())
    }

    /// Whether the peer's kernel owes us an answer.
    ///
    /// Keepalive does not run while data waits, and `TCP_USER_TIMEOUT` cannot tell a dead peer from
    /// one that answers every probe with a closed window.
    pub(crate) fn is_ignored(&self) -> bool {
        let info = &self.0;
        let has_sent_since = info.tcpi_last_data_sent < info.tcpi_last_ack_recv;
        // One lost probe proves nothing.
        info.tcpi_unacked > 0 && has_sent_since || info.tcpi_probes > 1
    }

    /// Whether data has waited a while for the receiver's window. The kernel's probes then grow up
    /// to two minutes apart.
    pub(crate) fn is_stalled(&self) -> bool {
        self.0.tcpi_backoff >= 2
    }
}
