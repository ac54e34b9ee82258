//! Hands a segment's descriptor to a peer that shows the segment's secret.
//!
//! A process has one door, which its background thread answers. Peers in the same network namespace
//! write to its abstract socket, and the others [knock](directory) in a directory that both see.
//! The door keeps no state for a caller, so no stranger can tie it up; callers repeat themselves.

mod caller;
mod directory;
mod knock;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::Path;
use std::sync::{Arc, Weak};

pub(crate) use caller::{Caller, Way};
use nix::sys::socket::UnixAddr;
use parking_lot::Mutex;
use ucs::system::{CloseOnFork, Identity, Origin, PerProcess};
use ucs::{IntMap, Interest, Result, error};
use uct::transport::Watch;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use self::directory::Directories;
use crate::bell::Bell;
use crate::datagram::{self, Socket, abstract_name};

/// The most requests answered in a row, so that a flood leaves time for other handlers.
const BATCH: usize = 256;

/// All that a peer needs to ask for one segment.
#[repr(C, packed)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Pass {
    /// Zero if the owner has no door.
    door: u64,
    network: u64,
    pub(crate) secret: u64,
    /// The segment's descriptor in its owner.
    pub(crate) fd: RawFd,
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Request {
    ticket: u64,
    secret: u64,
    fd: i64,
}

/// Grants the segment if descriptors come with it, and otherwise says that there is none such.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Answer {
    ticket: u64,
}

struct Offered {
    file: File,
    secret: u64,
    bell: Option<Arc<Bell>>,
}

/// What the background thread works with.
struct Porter {
    id: u64,
    socket: CloseOnFork<Socket>,
    offers: Mutex<IntMap<RawFd, Arc<Offered>>>,
}

impl Porter {
    fn find(&self, fd: i64) -> Option<Arc<Offered>> {
        self.offers.lock().get(&fd.try_into().ok()?).cloned()
    }

    fn answer(&self, to: &UnixAddr, ticket: u64, fds: &[RawFd]) -> nix::Result<()> {
        self.socket.send(to, Answer { ticket }.as_bytes(), fds)
    }

    fn answer_requests(&self) {
        let mut request = Request::new_zeroed();
        for _ in 0..BATCH {
            let Ok((length, caller)) = self.socket.receive_from(request.as_mut_bytes()) else {
                return;
            };
            let Some(caller) = caller.filter(|_| length == size_of::<Request>()) else { continue };
            let offered = self.find(request.fd).filter(|offered| offered.secret == request.secret);
            let fd = offered.as_ref().map(|offered| offered.file.as_raw_fd());
            if let Err(cause) = self.answer(&caller, request.ticket, fd.as_slice()) {
                log::trace!("a request for a segment stays unanswered: {cause}");
            }
        }
    }
}

struct Door {
    _watch: Watch,
    directories: Mutex<Directories>,
    porter: Arc<Porter>,
    network: Identity,
}

impl Door {
    /// It is open for as long as the process has a segment on offer.
    fn get() -> Result<Arc<Self>> {
        static OPEN: PerProcess<Mutex<Weak<Door>>> = PerProcess::new();
        let mut open = OPEN.get().lock();
        if let Some(door) = open.upgrade() {
            return Ok(door);
        }
        let door = Arc::new(Self::open()?);
        *open = Arc::downgrade(&door);
        Ok(door)
    }

    fn open() -> Result<Self> {
        let id = ucs::random::u64().max(1);
        let name = abstract_name("door", id);
        // Callers would wait for ever at a door whose answers a seccomp filter stops.
        let tried = Socket::bound(&name).and_then(|socket| {
            socket.send(&name, &[], &[])?;
            socket.receive_from(&mut []).map(|_| socket)
        });
        let socket = tried.map_err(|cause| datagram::failure("cannot use a Unix socket", cause))?;
        let porter =
            Arc::new(Porter { id, socket: CloseOnFork::new(socket), offers: Mutex::default() });
        let watch = Watch::new(porter.socket.as_fd(), Interest::READ | Interest::EDGE, {
            let porter = Arc::clone(&porter);
            move || porter.answer_requests()
        })?;
        let network = Identity::of_namespace("net");
        Ok(Self { _watch: watch, directories: Mutex::default(), porter, network })
    }
}

/// Keeps a segment's file open, and within reach of those who hold its pass.
pub(crate) struct Offer {
    offered: Arc<Offered>,
    door: Option<Arc<Door>>,
    origin: Origin,
}

impl Offer {
    /// With no door, or none in `directory`, peers are left with the other ways to the file.
    pub(crate) fn new(file: File, secret: u64, bell: Option<&Arc<Bell>>, directory: &Path) -> Self {
        let offered = Arc::new(Offered { file, secret, bell: bell.cloned() });
        let door =
            Door::get().inspect_err(|error| log::debug!("peers cannot ask for segments: {error}"));
        if let Ok(door) = &door {
            door.porter.offers.lock().insert(offered.file.as_raw_fd(), Arc::clone(&offered));
            if let Err(error) = door.directories.lock().attend(directory, &door.porter) {
                log::debug!("peers in other network namespaces cannot ask for segments: {error}");
            }
        }
        Self { offered, door: door.ok(), origin: Origin::here() }
    }

    pub(crate) fn pass(&self) -> Pass {
        let (door, network) =
            self.door.as_ref().map_or((0, 0), |door| (door.porter.id, door.network.0));
        Pass { door, network, secret: self.offered.secret, fd: self.offered.file.as_raw_fd() }
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        if let Some(door) = self.door.as_ref().filter(|_| self.origin.is_here()) {
            door.porter.offers.lock().remove(&self.offered.file.as_raw_fd());
        }
    }
}

/// Whether it left in good order cannot be told from here, so it is not said to have died.
fn peer_is_gone() -> ucs::Error {
    error!(NOT_CONNECTED, "the peer has exited or no longer has the segment")
}
