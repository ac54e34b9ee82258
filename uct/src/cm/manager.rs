//! Listeners and connections, and the progress that reports their events.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use ucs::background::Watch;
use ucs::{EventSet, Interest, Lent, Result, Status};

use super::link::Link;
use super::priority::Failures;
use super::switchboard::{Shared, Switchboard};
use super::{Caller, Carriers, Connection, Door, Event, Listener, Request};
use crate::Name;

/// How often a listener on port 0 looks for a port that is free on all carriers.
const PORT_SEARCHES: usize = 32;

/// Bounds on strangers: those who have connected to a listener, but not yet sent a whole request.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many there may be. Later ones wait in the kernel's backlog.
    pub strangers: usize,
    /// How long each may take. A client sends its request from progress, so this is generous.
    pub patience: Duration,
    /// How long each may take while others wait for its place.
    pub crowded_patience: Duration,
    /// How long our own clients wait to be connected by one carrier, if there is another to try.
    pub dialing_patience: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let [patience, crowded_patience, dialing_patience] = [120, 3, 5].map(Duration::from_secs);
        Self { strangers: 256, patience, crowded_patience, dialing_patience }
    }
}

/// Makes listeners and connections, and reports their events. They may outlive it, but hear nothing.
pub struct Manager {
    // Dropped first, while the descriptor that it watches is open.
    _watch: Watch,
    attention: Arc<AtomicBool>,
    events: Rc<EventSet>,
    board: Shared,
    carriers: Carriers,
}

impl Manager {
    /// Starts the process's background thread, if that is not running yet.
    pub fn new(carriers: Carriers) -> Result<Self> {
        Self::with_limits(carriers, Limits::default())
    }

    pub fn with_limits(carriers: Carriers, limits: Limits) -> Result<Self> {
        let events = Rc::new(EventSet::new()?);
        let board = Rc::new(Lent::new(Switchboard::new(events.clone(), limits)?));
        let attention = Arc::new(AtomicBool::new(false));
        let _watch = Watch::new(events.as_fd(), Interest::READ | Interest::EDGE, {
            let attention = attention.clone();
            move || attention.store(true, SeqCst)
        })?;
        Ok(Self { _watch, attention, events, board, carriers })
    }

    /// Port 0 takes any free port. An address that is in use gets `BUSY`.
    pub fn listen(&self, address: SocketAddr, cookie: u64) -> Result<Listener> {
        let is_taken =
            |doors: &Result<_>| doors.as_ref().is_err_and(|e| e.status() == Status::BUSY);
        let mut doors = self.open_doors(address);
        for _ in 0..PORT_SEARCHES {
            if address.port() == 0 && is_taken(&doors) {
                doors = self.open_doors(address);
            }
        }
        Listener::new(self.board.clone(), doors?, cookie)
    }

    /// A door on each carrier that can have one at `address`, all with one port.
    fn open_doors(&self, mut address: SocketAddr) -> Result<Vec<Box<dyn Door>>> {
        let (mut doors, mut failures) = (Vec::new(), Failures::default());
        for (name, carrier) in self.carriers.0.iter() {
            match carrier.listen(address) {
                Ok(door) => {
                    address.set_port(door.address().port());
                    doors.push(door);
                }
                // Clients of that carrier would come to someone else.
                Err(error) if error.status() == Status::BUSY => return Err(error),
                Err(error) => failures.add(name, error),
            }
        }
        if doors.is_empty() { Err(failures.verdict()) } else { Ok(doors) }
    }

    /// What each carrier calls the device that has this address of our own.
    pub fn devices_with(&self, own: IpAddr) -> impl Iterator<Item = Name> {
        self.carriers.0.iter().filter_map(move |(_, carrier)| carrier.device_with(own))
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
        Connection::new(
            self.board.clone(),
            Link::dial(self.carriers.clone(), (remote, local), data, cookie)?,
        )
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
