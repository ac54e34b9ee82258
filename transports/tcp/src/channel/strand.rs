use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use socket2::Socket;
use ucs::{Error, Result};

use crate::socket::{self, Vitals, received, transferred};

/// A socket whose handshake is over.
pub(crate) struct Strand {
    pub socket: Socket,
    pub peer: SocketAddr,
    /// Input is being thrown away, so what a reader still gets may have holes.
    is_abandoned: AtomicBool,
}

impl Strand {
    pub(crate) fn new(socket: Socket, peer: SocketAddr) -> Self {
        Self { socket, peer, is_abandoned: AtomicBool::new(false) }
    }

    /// Returns how many bytes the kernel took.
    #[inline]
    pub(super) fn write(&self, parts: [&[u8]; 4]) -> Result<usize> {
        let result = match parts {
            [[], [], [], []] => return Ok(0),
            [only, [], [], []] | [[], [], only, []] => {
                self.socket.send_with_flags(only, libc::MSG_NOSIGNAL)
            }
            _ => self.socket.send_vectored_with_flags(&parts.map(IoSlice::new), libc::MSG_NOSIGNAL),
        };
        transferred(result).map_err(|error| self.lost(error))
    }

    /// Zero if nothing has arrived.
    #[inline]
    pub(crate) fn read(&self, into: &mut [u8]) -> Result<usize> {
        self.checked((&self.socket).read(into))
    }

    #[inline]
    pub(crate) fn read_vectored(&self, into: [&mut [u8]; 2]) -> Result<usize> {
        self.checked((&self.socket).read_vectored(&mut into.map(IoSliceMut::new)))
    }

    #[inline]
    fn checked(&self, result: io::Result<usize>) -> Result<usize> {
        match received(result) {
            Ok(1..) if self.is_abandoned.load(SeqCst) => {
                Err(self.lost(ErrorKind::ConnectionAborted.into()))
            }
            result => result.map_err(|error| self.lost(error)),
        }
    }

    /// Fails at the end of the input.
    pub(crate) fn discard_input(&self) -> io::Result<()> {
        self.is_abandoned.store(true, SeqCst);
        socket::discard_input(&self.socket)
    }

    /// Whether closing now could lose output.
    pub(crate) fn is_delivering(&self) -> bool {
        // Loopback delivers as it sends, but may put off the acknowledgement for 40 ms.
        let on_the_way = match self.peer.ip().is_loopback() {
            true => socket::unsent,
            false => socket::unacknowledged,
        };
        on_the_way(&self.socket) > 0 && !Vitals::of(&self.socket).is_dead()
    }

    /// Works even while a forked child holds the descriptor too.
    pub(crate) fn shut_down(&self, how: Shutdown) {
        let _already_reset = self.socket.shutdown(how);
    }

    #[cold]
    pub(crate) fn lost(&self, cause: io::Error) -> Error {
        Error::os(format_args!("lost the connection to {}", self.peer), cause)
    }
}
