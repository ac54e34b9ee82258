//! How the two processes of a trial talk beside the transport, and wait.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rucx::{Error, Result};
use ucs::{bail, error};

/// How long a trial may take.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub struct Channel {
    /// A process that works alone is its own peer.
    socket: Option<UnixStream>,
    pub is_first: bool,
    deadline: Instant,
}

fn peer_ended<E>(_: E) -> Error {
    error!(CANCELED, "the other process has ended")
}

impl Channel {
    /// Each of two processes has one end of a socket as its input.
    pub fn new(processes: usize, number: usize) -> Result<Self> {
        let input = (processes > 1).then(|| io::stdin().as_fd().try_clone_to_owned()).transpose();
        let socket = input.map_err(|cause| Error::os("cannot copy a descriptor", cause))?;
        let deadline = Instant::now() + PATIENCE;
        Ok(Self { socket: socket.map(Into::into), is_first: number == 0, deadline })
    }

    /// Gives the peer these bytes, and returns its own. `progress` runs meanwhile.
    pub fn swap_while(&self, bytes: &[u8], progress: impl FnMut() -> u32) -> Result<Vec<u8>> {
        let Some(mut socket) = self.socket.as_ref() else { return Ok(bytes.to_vec()) };
        socket.write_all(&[&bytes.len().to_ne_bytes(), bytes].concat()).map_err(peer_ended)?;
        self.until("the other process", progress, || self.has(PollFlags::POLLIN))?;
        let mut length = [0; size_of::<usize>()];
        socket.read_exact(&mut length).map_err(peer_ended)?;
        let mut theirs = vec![0; usize::from_ne_bytes(length)];
        socket.read_exact(&mut theirs).map_err(peer_ended)?;
        Ok(theirs)
    }

    pub fn swap(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        self.swap_while(bytes, || 0)
    }

    /// Calls `progress` until `is_done`, which waits for `what`.
    pub fn until(
        &self,
        what: &str,
        mut progress: impl FnMut() -> u32,
        mut is_done: impl FnMut() -> bool,
    ) -> Result<()> {
        loop {
            let has_ended = self.has(PollFlags::POLLHUP);
            if is_done() {
                return Ok(());
            } else if has_ended {
                return Err(peer_ended(()));
            } else if Instant::now() > self.deadline {
                bail!(TIMED_OUT, "waited {PATIENCE:?} for {what}");
            } else if progress() == 0 {
                thread::sleep(Duration::from_micros(100));
            }
        }
    }

    fn has(&self, event: PollFlags) -> bool {
        self.socket.as_ref().is_some_and(|socket| {
            let mut watched = [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
            _ = poll(&mut watched, PollTimeout::ZERO);
            watched[0].revents().is_some_and(|events| events.contains(event))
        })
    }

    /// A payload that is this process's own, and that in which its peer's must arrive.
    pub fn payloads(&self, length: usize) -> [Vec<u8>; 2] {
        let of = |is_first: bool| {
            let byte = |at: usize| (at % 251 + at / 4099 + usize::from(is_first)) as u8;
            Vec::from_iter((0..length).map(byte))
        };
        [of(self.is_first), of(self.is_first != self.socket.is_some())]
    }
}

pub fn verify(arrived: &[u8], sent: &[u8]) -> Result<()> {
    if arrived != sent {
        let cause = error!(IO_ERROR, "{} bytes have arrived damaged", sent.len());
        return Err(cause.with_remedy("leave this transport out of UCX_TLS, and report the fault"));
    }
    Ok(())
}
