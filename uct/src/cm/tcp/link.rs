//! One socket, and how far its conversation has come.

use std::io::{self, ErrorKind, Read};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};

use socket2::Socket;
use ucs::system::Origin;
use ucs::{Error, Interest, Result, Status, bail, error};

use super::socket;
use super::wire::{self, Decoded, Kind};
use crate::cm::Event;

enum Phase {
    /// A client whose request has yet to leave.
    Dialing {
        request: Vec<u8>,
    },
    /// A client whose attempt failed at once. Progress has yet to say so.
    Refused(Error),
    /// A client that waits for the answer.
    Asking,
    /// A server that has not answered.
    Listening,
    /// A client that may notify.
    Accepted,
    /// A server that may be notified.
    Accepting,
    /// Only the end is still to come.
    Settled,
    Ended,
}

pub(super) struct Link {
    socket: Socket,
    origin: Origin,
    phase: Phase,
    input: Vec<u8>,
    pub(super) cookie: u64,
    pub(super) local: SocketAddr,
    pub(super) remote: SocketAddr,
}

impl Link {
    fn new(socket: Socket, remote: SocketAddr, phase: Phase, cookie: u64) -> Result<Self> {
        let local = socket::local_address(&socket)
            .map_err(|cause| Error::os("cannot read a socket's address", cause))?;
        Ok(Self { socket, origin: Origin::here(), phase, input: Vec::new(), cookie, local, remote })
    }

    /// `cookie` is the listener's, until the request is accepted.
    pub(super) fn incoming(socket: Socket, remote: SocketAddr, cookie: u64) -> Result<Self> {
        Self::new(socket, remote, Phase::Listening, cookie)
    }

    pub(super) fn dial(
        remote: SocketAddr,
        local: Option<SocketAddr>,
        data: &[u8],
        cookie: u64,
    ) -> Result<Self> {
        let request = wire::encode(Kind::Request, data)?;
        let socket = socket::outgoing(remote, local)?;
        let started = match socket.connect(&remote.into()) {
            Err(cause) if cause.raw_os_error() == Some(libc::EINPROGRESS) => Ok(()),
            result => result.map_err(dial_failure),
        };
        let mut link = Self::new(socket, remote, Phase::Dialing { request }, cookie)?;
        // A socket that is not connected polls as hung up, so progress will look at it.
        if let Err(error) = started.and_then(|()| link.send_request()) {
            link.phase = Phase::Refused(error);
        }
        Ok(link)
    }

    /// What the next event waits for, unless there will be none.
    pub(super) fn interest(&self) -> Option<Interest> {
        match self.phase {
            Phase::Dialing { .. } | Phase::Refused(_) => Some(Interest::WRITE),
            Phase::Ended => None,
            _ => Some(Interest::READ),
        }
    }

    fn send(&self, frame: &[u8]) -> io::Result<()> {
        match self.socket.send_with_flags(frame, libc::MSG_NOSIGNAL)? {
            sent if sent == frame.len() => Ok(()),
            _ => Err(io::Error::from_raw_os_error(libc::ENOBUFS)),
        }
    }

    fn say(&self, kind: Kind, data: &[u8]) -> Result<()> {
        self.send(&wire::encode(kind, data)?)
            .map_err(|cause| Error::os(format_args!("cannot write to {}", self.remote), cause))
    }

    fn send_request(&mut self) -> Result<()> {
        let Phase::Dialing { request } = &self.phase else { return Ok(()) };
        match self.send(request) {
            Ok(()) => self.phase = Phase::Asking,
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
            Err(cause) => return Err(dial_failure(cause)),
        }
        Ok(())
    }

    /// Reads no further than the end of one frame, so that the socket stays ready for the next.
    fn receive(&mut self) -> Result<Received> {
        loop {
            let missing = match wire::decode(&self.input)? {
                Decoded::Missing(missing) => missing,
                Decoded::Frame(kind, data) => {
                    let frame = Received::Frame(kind, data.to_vec());
                    self.input = Vec::new();
                    return Ok(frame);
                }
            };
            match (&self.socket).take(missing as u64).read_to_end(&mut self.input) {
                Ok(read) if read < missing => return Ok(Received::End),
                Ok(_) => {}
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                    return wire::decode(&self.input).map(|_| Received::Nothing);
                }
                Err(cause) => return Err(Error::os("cannot read", cause)),
            }
        }
    }

    /// The private data of a client's request, once that is whole.
    pub(super) fn receive_request(&mut self) -> Result<Option<Vec<u8>>> {
        match self.receive()? {
            Received::Nothing => Ok(None),
            Received::Frame(Kind::Request, data) => Ok(Some(data)),
            _ => bail!(CONNECTION_RESET, "it sent no request"),
        }
    }

    /// Goes on as far as one event.
    pub(super) fn step(&mut self) -> Option<Event> {
        self.try_step().unwrap_or_else(|error| {
            self.phase = Phase::Ended;
            let error = error.context(format_args!("the connection with {} failed", self.remote));
            Some(Event::Failed { cookie: self.cookie, error })
        })
    }

    fn try_step(&mut self) -> Result<Option<Event>> {
        match &self.phase {
            Phase::Dialing { .. } => return self.send_request().map(|()| None),
            Phase::Refused(error) => return Err(error.clone()),
            Phase::Ended => return Ok(None),
            _ => {}
        }
        let cookie = self.cookie;
        let (phase, event) = match (self.receive()?, &self.phase) {
            (Received::Nothing, _) => return Ok(None),
            (Received::Frame(Kind::Accept, data), Phase::Asking) => {
                (Phase::Accepted, Event::Accepted { cookie, data })
            }
            (Received::Frame(Kind::Reject, _), Phase::Asking) => {
                bail!(REJECTED, "the server rejected the request")
            }
            (Received::End, Phase::Asking) => {
                bail!(CONNECTION_RESET, "the server hung up with no answer (is it rucx?)")
            }
            (Received::Frame(Kind::Notify, _), Phase::Accepting) => {
                (Phase::Settled, Event::Notified { cookie })
            }
            (Received::End, _) => (Phase::Ended, Event::Disconnected { cookie }),
            (Received::Frame(kind, _), _) => bail!(IO_ERROR, "the peer sent {kind:?} out of turn"),
        };
        self.phase = phase;
        Ok(Some(event))
    }

    pub(super) fn accept(&mut self, data: &[u8], cookie: u64) -> Result<()> {
        self.say(Kind::Accept, data)?;
        (self.phase, self.cookie) = (Phase::Accepting, cookie);
        Ok(())
    }

    pub(super) fn notify(&mut self) -> Result<()> {
        let Phase::Accepted = self.phase else {
            bail!(NOT_CONNECTED, "only a connected client can notify, and only once");
        };
        self.phase = Phase::Settled;
        self.say(Kind::Notify, &[])
    }

    pub(super) fn disconnect(&self) {
        // This fails only if the connection is over already.
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

enum Received {
    Nothing,
    Frame(Kind, Vec<u8>),
    End,
}

fn dial_failure(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::ConnectionRefused => error!(NOT_CONNECTED, "nothing listens there ({cause})"),
        _ => Error::new(Status::UNREACHABLE, cause.to_string()),
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if !self.origin.is_here() {
            return;
        }
        if let Phase::Listening = self.phase {
            let _client_is_gone = self.say(Kind::Reject, &[]);
        }
        // Closing on unread input is a reset, which discards what we have sent but the peer lacks.
        let mut unread = (&self.socket).take(2 * wire::MAX_PRIVATE_DATA as u64);
        let _would_block = io::copy(&mut unread, &mut io::sink());
        // A forked child may hold the descriptor open.
        self.disconnect();
    }
}
