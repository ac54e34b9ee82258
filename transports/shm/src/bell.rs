//! Waking a sleeper.
//!
//! An iface sleeps on its bell, a Unix socket that peers ring with an empty datagram. Peers in
//! another network namespace cannot name that socket. They are handed its chimes instead: two event
//! descriptors, which background threads turn into rings on either side.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::errno::Errno;
use ucs::{Error, Interest, Result, Signal, Timer, bail};
use uct::transport::Watch;

use crate::datagram::{self, Socket, abstract_name};

/// The id of the bell of an iface that may not open a socket, and so can wake nobody.
const MUTE: u64 = 0;
/// Stands for the bells of all peers that hold our chimes.
const DISTANT: u64 = u64::MAX;

pub(crate) struct Bell {
    id: u64,
    socket: Result<Arc<Socket>>,
    is_heard: bool,
    chimes: OnceLock<Chimes>,
    alarm: OnceLock<(Watch, Timer)>,
}

struct Chimes {
    _forwarder: Watch,
    /// A peer raises this after a send.
    message: Arc<Signal>,
    /// We raise this after making room. It is never cleared: each peer watches for its edges.
    room: Signal,
}

fn ring(socket: &Socket, bell: u64) {
    // If the peer's queue is full it wakes anyway, and most other errors mean that it is gone.
    if let Err(cause @ (Errno::ENOBUFS | Errno::ENOMEM | Errno::EPERM | Errno::EACCES)) =
        socket.send(&abstract_name("bell", bell), &[], &[])
    {
        log::error!("{}", datagram::failure("cannot wake a peer", cause));
    }
}

impl Bell {
    /// `is_heard` says whether the iface may sleep. One that does not can do without a socket.
    pub(crate) fn new(is_heard: bool) -> Result<Self> {
        let id = ucs::random::u64() >> 1 | 1;
        let socket = Socket::bound(&abstract_name("bell", id))
            .map(Arc::new)
            .map_err(|cause| datagram::failure("cannot open a Unix socket for wake-ups", cause));
        let id = match &socket {
            Ok(_) => id,
            Err(error) if is_heard => return Err(error.clone()),
            Err(_) => MUTE,
        };
        Ok(Self { id, socket, is_heard, chimes: OnceLock::new(), alarm: OnceLock::new() })
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn is_heard(&self) -> bool {
        self.is_heard
    }

    pub(crate) fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.socket.as_ref().ok().filter(|_| self.is_heard).map(|socket| socket.as_fd())
    }

    /// Whether the peer had a bell that this network namespace does not have now.
    pub(crate) fn is_missing(peer: u64) -> bool {
        peer != MUTE && Socket::probe(&abstract_name("bell", peer)) == Err(Errno::ECONNREFUSED)
    }

    /// Rings a bell that a peer has left in our inbox, or that a [`Cord`] has proved.
    #[cold]
    pub(crate) fn ring(&self, bell: u64) {
        match (bell, &self.socket) {
            (DISTANT, _) => self.chimes.get().into_iter().for_each(|chimes| chimes.room.raise()),
            (_, Ok(socket)) => ring(socket, bell),
            (_, Err(_)) => {}
        }
    }

    pub(crate) fn silence(&self) {
        // Bounded, because anyone in the network namespace can ring.
        if let Ok(socket) = &self.socket {
            _ = (0..64).try_for_each(|_| socket.receive_from(&mut []).map(drop));
        }
    }

    /// Has the background thread run `first` and then ring this bell, on each edge of `fd`.
    fn ring_on(&self, fd: BorrowedFd<'_>, first: impl Fn() + Send + 'static) -> Result<Watch> {
        let (socket, id) = (self.socket.clone()?, self.id);
        Watch::new(fd, Interest::READ | Interest::EDGE, move || {
            first();
            ring(&socket, id);
        })
    }

    /// Rings this bell once, in place of any earlier alarm.
    pub(crate) fn set_alarm(&self, after: Duration) -> Result<()> {
        let (_, timer) = get_or_make(&self.alarm, || {
            let timer = Timer::new()?;
            Ok((self.ring_on(timer.as_fd(), || {})?, timer))
        })?;
        timer.set(after)
    }

    /// What a peer makes a [`Cord::distant`] of. They stay open as long as the bell does.
    pub(crate) fn chimes(&self) -> Result<[RawFd; 2]> {
        let chimes = get_or_make(&self.chimes, || {
            let (message, room) = (Arc::new(Signal::new()?), Signal::new()?);
            let raised = Arc::clone(&message);
            let forwarder = self.ring_on(message.as_fd(), move || _ = raised.clear())?;
            Ok(Chimes { _forwarder: forwarder, message, room })
        })?;
        Ok([chimes.message.as_fd().as_raw_fd(), chimes.room.as_fd().as_raw_fd()])
    }
}

fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

/// How a sender wakes its peer, and is woken by it.
pub(crate) enum Cord {
    Near { bell: u64 },
    Distant { message: OwnedFd, _room: Option<(Watch, OwnedFd)> },
}

impl Cord {
    /// Proves that we and the peer with this bell can wake each other.
    pub(crate) fn near(ours: &Bell, bell: u64) -> Result<Self> {
        ours.socket.as_ref().map_err(Error::clone)?;
        if bell == MUTE {
            bail!(UNREACHABLE, "the peer could not open a Unix socket to wake us with");
        }
        match Socket::probe(&abstract_name("bell", bell)) {
            Ok(()) => Ok(Self::Near { bell }),
            Err(Errno::ECONNREFUSED) => Err(ucs::error!(
                UNREACHABLE,
                "a worker may sleep, and the peer's wake-up socket is not in this network namespace"
            )
            .with_remedy("share the network namespace (--network=host)")),
            Err(cause) => Err(datagram::failure("cannot reach the peer's wake-up socket", cause)),
        }
    }

    pub(crate) fn distant(ours: &Bell, [message, room]: [OwnedFd; 2]) -> Result<Self> {
        let forwarder = ours.is_heard.then(|| ours.ring_on(room.as_fd(), || {})).transpose()?;
        Ok(Self::Distant { message, _room: forwarder.map(|forwarder| (forwarder, room)) })
    }

    pub(crate) fn pull(&self, ours: &Bell) {
        match self {
            Self::Near { bell } => ours.ring(*bell),
            // This fails only on a full counter, which has woken the peer too.
            Self::Distant { message, .. } => _ = nix::unistd::write(message, &1u64.to_ne_bytes()),
        }
    }

    /// What the peer is to [`Bell::ring`] to wake us.
    pub(crate) fn our_end(&self, ours: &Bell) -> u64 {
        match self {
            Self::Near { .. } => ours.id,
            Self::Distant { .. } => DISTANT,
        }
    }
}
