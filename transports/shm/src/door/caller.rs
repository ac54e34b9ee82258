//! Asking at a peer's door.
//!
//! A request or its answer is dropped when a queue is full, so a caller asks again, ever more rarely.
//! It gives up when the door is gone or refuses, and never because time has passed.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::UnixAddr;
use nix::unistd::{AccessFlags, access};
use ucs::system::Identity;
use ucs::{Error, Result, bail, error};
use zerocopy::{FromZeros, IntoBytes};

use super::directory::Sign;
use super::knock::{Knock, Name};
use super::{Answer, Pass, Request, peer_is_gone};
use crate::datagram::{self, Socket, abstract_name};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// How a door is reached. Each is proved without the peer's help.
pub(crate) enum Way {
    Socket,
    Directory(PathBuf),
}

impl Way {
    pub(crate) fn socket(pass: &Pass) -> Result<Self> {
        if pass.door == 0 {
            return Err(error!(UNREACHABLE, "the peer could not open a Unix socket").with_remedy(
                "raise the peer's limit on open files (ulimit -n), or allow it Unix sockets",
            ));
        }
        let elsewhere = |cause| {
            Error::new(ucs::Status::UNREACHABLE, cause)
                .with_remedy("share the network namespace (--network=host)")
        };
        // Here the door's name is free, and whoever took it would be told the secret.
        if Identity(pass.network).differs_from(Identity::of_namespace("net")) {
            return Err(elsewhere("the peer is in another network namespace"));
        }
        match Socket::probe(&abstract_name("door", pass.door)) {
            Ok(()) => Ok(Self::Socket),
            Err(Errno::ECONNREFUSED) => Err(elsewhere("the peer's Unix socket is not here")),
            Err(cause) => Err(datagram::failure("cannot reach the peer's Unix socket", cause)),
        }
    }

    pub(crate) fn directory(pass: &Pass, path: &Path) -> Result<Self> {
        let shown = path.display();
        let is_open = Sign::Open { door: pass.door }.is_shown_in(path);
        if !is_open.map_err(|cause| cannot_knock(path, cause))? {
            return Err(error!(UNREACHABLE, "the peer does not watch our {shown}").with_remedy(
                format!("share {shown} (-v {shown}:{shown}) or another directory (UCX_POSIX_DIR)"),
            ));
        }
        access(path, AccessFlags::W_OK).map_err(|cause| cannot_knock(path, cause.into()))?;
        UnixAddr::new(&Name::new(pass, 0).socket_in(path, 0)).map_err(|_| {
            error!(EXCEEDS_LIMIT, "{shown} is too long a path for a socket's folder")
                .with_remedy("name one of at most 46 bytes in UCX_POSIX_DIR")
        })?;
        Ok(Self::Directory(path.into()))
    }
}

fn cannot_knock(path: &Path, cause: io::Error) -> Error {
    let error = Error::os(format_args!("cannot ask the peer through {}", path.display()), cause);
    match error.remedy() {
        Some(_) => error,
        None => error.with_remedy("name a writable directory that both share in UCX_POSIX_DIR"),
    }
}

/// What a door hands over.
pub(crate) struct Grant {
    pub(crate) file: File,
    /// They come with a mailbox, to a peer that has knocked.
    pub(crate) chimes: Option<[OwnedFd; 2]>,
}

/// One request that has been made.
struct Attempt {
    socket: Socket,
    ticket: u32,
    _knock: Option<Knock>,
}

pub(crate) struct Caller {
    pass: Pass,
    way: Way,
    attempt: Option<Attempt>,
    next_attempt: Instant,
    pause: Duration,
}

impl Caller {
    /// Asks at the first [`Self::poll`].
    pub(crate) fn new(pass: Pass, way: Way) -> Self {
        Self { pass, way, attempt: None, next_attempt: Instant::now(), pause: FIRST_PAUSE }
    }

    pub(crate) fn is_near(&self) -> bool {
        matches!(self.way, Way::Socket)
    }

    /// Whether it is time to ask, or to ask again.
    pub(crate) fn is_due(&self, now: Instant) -> bool {
        now >= self.next_attempt
    }

    /// Returns the answer if it has come. `NOT_CONNECTED` means that the segment is gone.
    pub(crate) fn poll(&mut self) -> Result<Option<Grant>> {
        if let Some(grant) = self.attempt.as_ref().map(Attempt::answer).transpose()?.flatten() {
            return Ok(Some(grant));
        }
        if self.is_due(Instant::now()) {
            // Before the knock is taken back: a door that is answering it just then refuses it.
            if let Way::Directory(path) = &self.way {
                self.read_signs(path)?;
            }
            self.attempt = None;
            self.attempt = match &self.way {
                Way::Socket => Some(self.write()?),
                Way::Directory(path) => self.knock(path)?,
            };
            self.next_attempt = Instant::now() + self.pause;
            self.pause = LONGEST_PAUSE.min(2 * self.pause);
        }
        Ok(None)
    }

    /// Blocks. The peer's background thread answers, so only a stopped peer takes long.
    pub(crate) fn wait(mut self, limit: Duration) -> Result<Grant> {
        let deadline = Instant::now() + limit;
        loop {
            let is_late = Instant::now() >= deadline;
            if let Some(grant) = self.poll()? {
                return Ok(grant);
            }
            if is_late {
                bail!(TIMED_OUT, "the peer has not handed over its segment within {limit:?}");
            }
            let socket = self.attempt.as_ref().map(|attempt| attempt.socket.as_fd());
            let mut answer = socket.map(|socket| PollFd::new(socket, PollFlags::POLLIN));
            _ = poll(answer.as_mut_slice(), FIRST_PAUSE.as_millis() as u8);
        }
    }

    fn write(&self) -> Result<Attempt> {
        let failed = |cause| datagram::failure("cannot write to the peer's Unix socket", cause);
        let socket = Socket::bound(&abstract_name("call", ucs::random::u64())).map_err(failed)?;
        let ticket = ucs::random::u64() as u32;
        let request =
            Request { ticket: ticket.into(), secret: self.pass.secret, fd: self.pass.fd.into() };
        match socket.send_as_self(&abstract_name("door", self.pass.door), request.as_bytes(), &[]) {
            Err(Errno::ECONNREFUSED) => Err(peer_is_gone()),
            Err(cause) if !datagram::is_passing(cause) => Err(failed(cause)),
            _ => Ok(Attempt { socket, ticket, _knock: None }),
        }
    }

    /// Fails if the door is gone, or has refused the last knock.
    fn read_signs(&self, path: &Path) -> Result<()> {
        let is_shown =
            |sign: Sign| sign.is_shown_in(path).map_err(|cause| cannot_knock(path, cause));
        if !is_shown(Sign::Open { door: self.pass.door })? {
            return Err(peer_is_gone());
        }
        if let Some(last) = self.attempt.as_ref().map(|last| Name::new(&self.pass, last.ticket)) {
            if is_shown(Sign::NoSuchSegment(last))? {
                return Err(peer_is_gone());
            }
            if is_shown(Sign::CannotAnswer(last))? {
                let shown = path.display();
                return Err(error!(UNREACHABLE, "the peer may not write to our socket in {shown}")
                    .with_remedy("give both containers one security label"));
            }
        }
        Ok(())
    }

    fn knock(&self, path: &Path) -> Result<Option<Attempt>> {
        let ticket = ucs::random::u64() as u32;
        match Knock::new(path, Name::new(&self.pass, ticket), self.pass.secret) {
            Ok((knock, socket)) => Ok(Some(Attempt { socket, ticket, _knock: Some(knock) })),
            // Someone has taken it for a stale one.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cannot_knock(path, cause)),
        }
    }
}

impl Attempt {
    fn answer(&self) -> Result<Option<Grant>> {
        let mut answer = Answer::new_zeroed();
        let received = match self.socket.receive(answer.as_mut_bytes()) {
            Ok(received) => received,
            Err(Errno::EAGAIN | Errno::EINTR) => return Ok(None),
            Err(cause) => return Err(datagram::failure("cannot read a Unix socket", cause)),
        };
        if received.length != size_of::<Answer>() || answer.ticket != u64::from(self.ticket) {
            return Ok(None);
        }
        if received.lost_descriptors {
            return Err(error!(EXCEEDS_LIMIT, "the kernel withheld the descriptor that the peer sent")
                .with_remedy("raise the limit on open files (ulimit -n), or give both containers one security label"));
        }
        let mut descriptors = received.descriptors.into_iter();
        let file = descriptors.next().ok_or_else(peer_is_gone)?.into();
        Ok(Some(Grant { file, chimes: descriptors.next().zip(descriptors.next()).map(Into::into) }))
    }
}
