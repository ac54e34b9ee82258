//! The connection over which the two sides set their tests up and keep in step.
//!
//! Each side starts with [`GREETING`]. After that a frame is a 16-bit channel, a 32-bit length and
//! its bytes. Each thread has a channel to the peer's thread of the same number. A test ends when
//! each side has sent its verdict, so one that fails leaves the connection fit for the next.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use nix::poll::{PollFd, PollFlags, poll};
use socket2::Socket;

const GREETING: &str = concat!("rucx ", env!("CARGO_PKG_VERSION"), " ucx_perftest\n");
/// How long the other side may take to finish a frame, or to answer at all.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// Another thread may take our news off the socket, so no sleep lasts longer.
const DOZE_MILLISECONDS: u8 = 20;
const MAX_FRAME: usize = 1 << 20;
const MAX_UNREAD: usize = 4096;
/// The channel of a verdict, which is empty or says what has failed.
const VERDICT: u16 = u16::MAX;

/// The connection has ended, and with it all the tests.
#[derive(Clone, Debug)]
pub struct Lost(String);

/// A thread has stopped because of a failure elsewhere.
#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the peer has ended the test early")
    }
}

impl std::error::Error for Lost {}
impl std::error::Error for Interrupted {}

pub struct Control {
    socket: Socket,
    /// The peer's, for people.
    pub address: String,
    /// Held for each frame, in either direction.
    inbox: Mutex<Inbox>,
}

#[derive(Default)]
struct Inbox {
    unread: VecDeque<(usize, Vec<u8>)>,
    verdict: Option<String>,
}

impl Control {
    pub(super) fn greet(socket: Socket, address: String) -> Result<Self> {
        let this = Self { socket, address, inbox: Mutex::default() };
        let mut heard = [0; GREETING.len()];
        this.io(|mut socket| {
            socket.set_read_timeout(Some(PATIENCE))?;
            socket.write_all(GREETING.as_bytes())?;
            socket.read_exact(&mut heard)
        })?;
        ensure!(heard == GREETING.as_bytes(), "{} is not {}", this.address, GREETING.trim_end());
        Ok(this)
    }

    pub fn send(&self, thread: usize, message: &[u8]) -> Result<()> {
        self.write(u16::try_from(thread)?, message)
    }

    fn write(&self, channel: u16, message: &[u8]) -> Result<()> {
        ensure!(message.len() <= MAX_FRAME, "cannot tell the peer more than {MAX_FRAME} bytes");
        let frame = [&channel.to_le_bytes()[..], &(message.len() as u32).to_le_bytes(), message];
        let _alone = ucs::lock(&self.inbox);
        self.io(|mut socket| socket.write_all(&frame.concat()))
    }

    pub fn receive(&self, thread: usize) -> Result<Vec<u8>> {
        self.wait_for(|| self.try_receive(thread))
    }

    fn wait_for<T>(&self, find: impl Fn() -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(found) = find()? {
                return Ok(found);
            }
            doze(None, Some(self));
        }
    }

    pub fn try_receive(&self, thread: usize) -> Result<Option<Vec<u8>>> {
        let mut inbox = ucs::lock(&self.inbox);
        loop {
            if let Some(place) = inbox.unread.iter().position(|(to, _)| *to == thread) {
                return Ok(inbox.unread.remove(place).map(|(_, message)| message));
            }
            if !self.read_frame(&mut inbox)? {
                ensure!(inbox.verdict.is_none(), Interrupted);
                return Ok(None);
            }
        }
    }

    /// Fails if the peer has gone, or has ended the test.
    pub fn check(&self) -> Result<()> {
        ensure!(self.read_news()?.verdict.is_none(), Interrupted);
        Ok(())
    }

    /// Tells the peer how our side of a test has ended, and hears how its side has.
    pub fn conclude<T>(&self, own: Result<T>) -> Result<T> {
        let ours = own.as_ref().err().filter(|error| !error.is::<Interrupted>());
        let ours = ours.map(|error| format!("{error:#}")).unwrap_or_default();
        let sent = self.write(VERDICT, ours.as_bytes());
        let theirs = self.wait_for(|| Ok(self.read_news()?.verdict.clone()))?;
        *ucs::lock(&self.inbox) = Inbox::default();
        sent?;
        if theirs.is_empty() || theirs == ours {
            return own;
        }
        let theirs = format!("the peer at {} has failed: {theirs}", self.address);
        // A transport's error may only follow from the peer's.
        Err(if ours.is_empty() { anyhow!(theirs) } else { anyhow!("{ours}; and {theirs}") })
    }

    fn read_news(&self) -> Result<MutexGuard<'_, Inbox>> {
        let mut inbox = ucs::lock(&self.inbox);
        while self.read_frame(&mut inbox)? {}
        Ok(inbox)
    }

    /// Says whether there was one. What follows a verdict is for the next test, and is left.
    fn read_frame(&self, inbox: &mut Inbox) -> Result<bool> {
        if inbox.verdict.is_some() || !is_readable(self.socket.as_fd()) {
            return Ok(false);
        }
        let (channel, message) = self.io(|mut socket| {
            let mut head = [0; 6];
            socket.read_exact(&mut head)?;
            let [low, high, length @ ..] = head;
            let length = u32::from_le_bytes(length) as usize;
            if length > MAX_FRAME || inbox.unread.len() == MAX_UNREAD {
                return Err(io::Error::other("it has sent more than any test needs"));
            }
            let mut message = vec![0; length];
            socket.read_exact(&mut message).map(|()| (u16::from_le_bytes([low, high]), message))
        })?;
        if channel == VERDICT {
            inbox.verdict = Some(String::from_utf8_lossy(&message).replace(char::is_control, " "));
        } else {
            inbox.unread.push_back((channel.into(), message));
        }
        Ok(true)
    }

    fn io<T>(&self, work: impl FnOnce(&Socket) -> io::Result<T>) -> Result<T> {
        work(&self.socket).map_err(|cause| {
            let why = match cause.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe => {
                    "it closed the connection".into()
                }
                ErrorKind::WouldBlock => format!("it said nothing for {PATIENCE:?}"),
                _ => cause.to_string(),
            };
            // The other threads must not wait for the rest of a frame.
            _ = self.socket.shutdown(std::net::Shutdown::Both);
            Lost(format!("lost the peer at {}: {why}", self.address)).into()
        })
    }
}

fn is_readable(fd: BorrowedFd<'_>) -> bool {
    poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], 0u8) == Ok(1)
}

/// Sleeps for a moment, or until `events` or `control` is readable. Says whether `events` is.
pub fn doze(events: Option<BorrowedFd<'_>>, control: Option<&Control>) -> bool {
    let socket = control.map(|control| control.socket.as_fd());
    let Some((first, second)) = events.or(socket).zip(socket.or(events)) else { return false };
    let mut watched = [first, second].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    // A signal only makes the sleep shorter.
    _ = poll(&mut watched, DOZE_MILLISECONDS);
    events.is_some() && watched[0].any() == Some(true)
}
