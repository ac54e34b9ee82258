//! The connection manager over TCP.

mod handles;
mod link;
mod socket;
mod switchboard;
#[cfg(test)]
mod tests;
mod wire;

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

pub use handles::{Caller, Connection, Listener, Request};
use link::Link;
use switchboard::{Shared, Switchboard};
use ucs::background::Watch;
use ucs::{EventSet, Interest, Lent, Result};
pub use wire::MAX_PRIVATE_DATA;

use super::Event;

/// Bounds on strangers: those who have connected to a listener, but not yet sent a whole request.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many there may be. Later ones wait in the kernel's backlog.
    pub strangers: usize,
    /// How long each may take. A client sends its request from progress, so this is generous.
    pub patience: Duration,
    /// How long each may take while others wait for its place.
    pub crowded_patience: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let [patience, crowded_patience] = [120, 3].map(Duration::from_secs);
        Self { strangers: 256, patience, crowded_patience }
    }
}

/// Makes listeners and connections, and reports their events. They may outlive it, but hear nothing.
pub struct Manager {
    // Dropped first, while the descriptor that it watches is open.
    _watch: Watch,
    attention: Arc<AtomicBool>,
    events: Rc<EventSet>,
    board: Shared,
}

impl Manager {
    /// Starts the process's background thread, if that is not running yet.
    pub fn new() -> Result<Self> {
        Self::with_limits(Limits::default())
    }

    pub fn with_limits(limits: Limits) -> Result<Self> {
        let events = Rc::new(EventSet::new()?);
        let board = Rc::new(Lent::new(Switchboard::new(events.clone(), limits)?));
        let attention = Arc::new(AtomicBool::new(false));
        let _watch = Watch::new(events.as_fd(), Interest::READ | Interest::EDGE, {
            let attention = attention.clone();
            move || attention.store(true, SeqCst)
        })?;
        Ok(Self { _watch, attention, events, board })
    }

    /// Port 0 takes any free port. An address that is in use gets `BUSY`.
    pub fn listen(&self, address: SocketAddr, cookie: u64) -> Result<Listener> {
        let (socket, bound) = socket::listen(address)?;
        let key = self.board.with(|board| board.add_door(socket, cookie))?;
        Ok(Listener::new(self.board.clone(), key, bound))
    }

    /// Asks the listener at `remote` for a connection, from the address `local` if one is given.
    /// An answer or a refusal is always an event; only a local fault is an error here.
    pub fn connect(
        &self,
        remote: SocketAddr,
        local: Option<SocketAddr>,
        data: &[u8],
        cookie: u64,
    ) -> Result<Connection> {
        Connection::new(self.board.clone(), Link::dial(remote, local, data, cookie)?)
    }

    /// Makes a request that any manager received this one's.
    pub fn adopt(&self, Caller { link, data }: Caller) -> Request {
        Request::new(self.board.clone(), link, data)
    }

    /// Hands a bounded batch of events to `on_event`, and counts them. Costs one load while nothing
    /// is pending. `on_event` may do anything with this manager and its objects.
    #[inline]
    pub fn progress(&self, mut on_event: impl FnMut(Event)) -> u32 {
        if self.attention.load(Relaxed) { self.serve(&mut on_event) } else { 0 }
    }

    #[cold]
    fn serve(&self, on_event: &mut dyn FnMut(Event)) -> u32 {
        let mut count = 0;
        self.poll(|token| {
            if let Some(event) = Switchboard::step(&self.board, token) {
                count += 1;
                on_event(event);
            }
        });
        count
    }

    /// Returns whether anything was ready. The watch reports only changes, so attention stays
    /// raised until a poll finds nothing.
    fn poll(&self, mut on_ready: impl FnMut(u64)) -> bool {
        self.attention.swap(false, SeqCst);
        let ready = self.events.wait(Some(Duration::ZERO), |token, _| on_ready(token));
        let busy = ready.inspect_err(|error| log::error!("{error}")).is_ok_and(|ready| ready > 0);
        self.attention.fetch_or(busy, SeqCst);
        busy
    }

    /// Readable while there is work for progress.
    pub fn event_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }

    /// Returns false if there is work to do now, which the next progress then finds.
    pub fn arm(&self) -> bool {
        !self.poll(|_| {})
    }
}
