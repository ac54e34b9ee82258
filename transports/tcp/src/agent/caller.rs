use std::io::{ErrorKind, Read};
use std::net::SocketAddr;

use socket2::Socket;
use ucs::{Error, Result};

use crate::channel::Strand;
use crate::socket;
use crate::wire::{Handshake, Note, Step};

/// A socket in its handshake, from either side.
pub(super) struct Caller {
    pub socket: Socket,
    pub peer: SocketAddr,
    pub handshake: Handshake,
}

impl Caller {
    /// Goes on until the handshake needs more input, or a decision.
    pub(super) fn advance(&mut self) -> Result<Step> {
        let count = socket::received((&self.socket).read(self.handshake.space()))
            .map_err(|error| Error::os("the handshake was cut short", error))?;
        match self.handshake.advance(count)? {
            Step::Send(note) => send(&self.socket, &note).map(|()| Step::Wait),
            step => Ok(step),
        }
    }

    pub(super) fn into_strand(self) -> Strand {
        Strand::new(self.socket, self.peer)
    }
}

pub(super) fn send(socket: &Socket, note: &Note) -> Result<()> {
    // The socket's buffer is empty, and larger than a note.
    match socket.send_with_flags(note, libc::MSG_NOSIGNAL) {
        Ok(count) if count == note.len() => Ok(()),
        result => {
            let cause = result.err().unwrap_or(ErrorKind::WriteZero.into());
            Err(Error::os("the handshake was cut short", cause))
        }
    }
}
