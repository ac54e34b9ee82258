//! Wakes a sleeping peer: an empty datagram to its abstract Unix socket.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use ucs::{Error, Result};

pub(crate) struct Bell {
    id: u64,
    socket: UnixDatagram,
}

fn address(id: u64) -> io::Result<SocketAddr> {
    let mut name = *b"rucx-bell-________________";
    io::Write::write_fmt(&mut &mut name[10..], format_args!("{id:016x}"))?;
    SocketAddr::from_abstract_name(name)
}

fn non_blocking(socket: UnixDatagram) -> io::Result<UnixDatagram> {
    socket.set_nonblocking(true).map(|()| socket)
}

impl Bell {
    pub(crate) fn new() -> Result<Self> {
        let id = ucs::random::u64().max(1);
        let socket =
            address(id).and_then(|name| UnixDatagram::bind_addr(&name)).and_then(non_blocking);
        Ok(Self {
            id,
            socket: socket.map_err(|cause| Error::os("cannot open a Unix socket", cause))?,
        })
    }

    /// Never zero.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// Proves that the peer with this bell and we can wake each other.
    pub(crate) fn probe(peer: u64) -> Result<()> {
        UnixDatagram::unbound().and_then(|socket| socket.connect_addr(&address(peer)?)).map_err(
            |cause| {
                Error::os(
                    "cannot reach the peer's wake-up socket (another network namespace?)",
                    cause,
                )
            },
        )
    }

    #[cold]
    pub(crate) fn ring(&self, peer: u64) {
        let send = |socket: &UnixDatagram| socket.send_to_addr(&[], &address(peer)?);
        // Unread datagrams count against the socket that sent them, so a fresh one may get through.
        // If not, the peer's queue is full and it wakes anyway. Other errors mean that it is gone.
        if send(&self.socket).is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock) {
            match UnixDatagram::unbound().and_then(non_blocking) {
                Ok(fresh) => _ = send(&fresh),
                Err(cause) => log::error!("{}", Error::os("cannot wake a peer", cause)),
            }
        }
    }

    /// Returns whether the bell had rung.
    pub(crate) fn silence(&self) -> bool {
        // Bounded, because anyone in the network namespace can ring.
        (0..64).take_while(|_| self.socket.recv(&mut []).is_ok()).count() > 0
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
