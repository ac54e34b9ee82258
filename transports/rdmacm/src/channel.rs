//! One connection, as a stream of bytes.
#![allow(unsafe_code)] // Ties a queue pair to its identifier.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rdma_sys::cm::*;
use ucs::system::Origin;
use ucs::{Error, EventSet, Interest, Result, Status, Timer, error};
use uct::cm::{self, Ends};

use crate::id::{Event, Id};
use crate::queue_pair::QueuePair;

/// How often an idle connection asks whether its peer's host is still there.
const PROBE_PERIOD: Duration = Duration::from_secs(60);
/// How long a dropped channel waits for the peer's device to acknowledge what it has sent. That
/// needs nothing of the peer's process, and takes microseconds unless its host is gone.
const LINGER: Duration = Duration::from_secs(2);
/// InfiniBand's reason for a rejection where nothing listens.
const INVALID_SERVICE_ID: i32 = 8;

enum Stage {
    /// A client, with the time that it allows for finding the route.
    Dialing(Duration),
    Connected,
    /// The peer has disconnected, or has exited.
    Left,
    Failed(Error),
}

pub struct Channel {
    /// Dropped before the identifier. A client has one once it knows its device.
    queue_pair: Option<QueuePair>,
    id: Id,
    /// The identifier, the queue pair and the timer.
    ready: EventSet,
    /// Is due at once while `receive` has something to say, and otherwise at the next probe.
    timer: Timer,
    next_probe: Instant,
    stage: Stage,
    has_shut_down: bool,
    origin: Origin,
}

impl Channel {
    fn new(id: Id, stage: Stage) -> Result<Self> {
        let (timer, ready) = (Timer::new()?, EventSet::new()?);
        ready.add(id.as_fd(), 0, Interest::READ)?;
        ready.add(timer.as_fd(), 0, Interest::READ)?;
        let (next_probe, origin) = (Instant::now() + PROBE_PERIOD, Origin::here());
        Ok(Self {
            queue_pair: None,
            id,
            ready,
            timer,
            next_probe,
            stage,
            has_shut_down: false,
            origin,
        })
    }

    pub fn dial(remote: SocketAddr, local: Option<SocketAddr>, timeout: Duration) -> Result<Self> {
        let id = Id::new()?;
        id.resolve_address(remote, local, timeout)?;
        Self::new(id, Stage::Dialing(timeout))
    }

    pub fn accept(id: Id) -> Result<Self> {
        let mut channel = Self::new(id, Stage::Connected)?;
        channel.make_queue_pair()?;
        channel.id.accept()?;
        Ok(channel)
    }

    fn make_queue_pair(&mut self) -> Result<()> {
        // SAFETY: each side does this once, when it has its device; and the fields' order holds.
        let queue_pair = self.queue_pair.insert(unsafe { QueuePair::new(&self.id) }?);
        self.ready.add(queue_pair.as_fd(), 0, Interest::READ)
    }

    fn on_event(&mut self, event: &Event) -> Result<()> {
        match (event.kind, &self.stage) {
            (RDMA_CM_EVENT_ADDR_RESOLVED, &Stage::Dialing(time)) => self.id.resolve_route(time)?,
            (RDMA_CM_EVENT_ROUTE_RESOLVED, Stage::Dialing(_)) => {
                self.make_queue_pair()?;
                self.id.connect()?;
            }
            (RDMA_CM_EVENT_ESTABLISHED, _) => self.stage = Stage::Connected,
            (RDMA_CM_EVENT_DISCONNECTED, Stage::Connected) => self.stage = Stage::Left,
            (RDMA_CM_EVENT_ADDR_CHANGE | RDMA_CM_EVENT_TIMEWAIT_EXIT, _) => {}
            (_, Stage::Dialing(_)) => return Err(refusal(event)),
            _ => return Err(error!(CONNECTION_RESET, "{}", describe(event))),
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Left | Stage::Failed(_))
    }

    fn take_events(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        while outcome.is_ok()
            && !self.is_over()
            && let Some(event) = self.id.next_event()?
        {
            outcome = self.on_event(&event);
        }
        let Some(queue_pair) = &mut self.queue_pair else { return outcome };
        // A peer's last bytes came before the news of its leaving, which also fails our sends.
        let polled = queue_pair.poll();
        if matches!(self.stage, Stage::Connected) && outcome.is_ok() {
            polled?;
            if Instant::now() >= self.next_probe {
                self.next_probe = Instant::now() + PROBE_PERIOD;
                queue_pair.probe()?;
            }
        }
        outcome
    }

    fn advance(&mut self) {
        if !self.is_over()
            && let Err(error) = self.take_events()
        {
            let is_local_fault = matches!(self.stage, Stage::Dialing(_))
                && ![Status::NOT_CONNECTED, Status::NO_DEVICE].contains(&error.status());
            let status = if is_local_fault { Status::UNREACHABLE } else { error.status() };
            self.stage = Stage::Failed(Error::new(status, error.to_string()));
        }
    }

    /// Makes the descriptor say whether there is news that `advance` has taken already.
    fn set_timer(&self) -> Result<()> {
        let has_input = |one: &QueuePair| !one.input.is_empty() || one.input_has_ended;
        let has_news = self.is_over() || self.queue_pair.as_ref().is_some_and(has_input);
        self.timer.set(if has_news { Duration::ZERO } else { PROBE_PERIOD })
    }

    fn linger(&mut self) {
        let deadline = Instant::now() + LINGER;
        _ = self.ready.remove(self.timer.as_fd());
        while let (Stage::Connected, Some(QueuePair { unconfirmed: 1.., .. })) =
            (&self.stage, &self.queue_pair)
            && let Some(rest) = deadline.checked_duration_since(Instant::now())
            && self.ready.wait(Some(rest), |_, _| {}).is_ok()
        {
            self.advance();
        }
    }
}

fn describe(&Event { name, status, .. }: &Event) -> String {
    match status {
        0 => name.into(),
        1.. => format!("{name}, for reason {status}"),
        _ => format!("{name}: {}", io::Error::from_raw_os_error(-status)),
    }
}

fn refusal(event: &Event) -> Error {
    match (event.kind, event.status) {
        (RDMA_CM_EVENT_REJECTED, status)
            if [INVALID_SERVICE_ID, -libc::ECONNREFUSED].contains(&status) =>
        {
            error!(NOT_CONNECTED, "nothing listens there over rdmacm")
        }
        (RDMA_CM_EVENT_REJECTED, _) => {
            error!(UNREACHABLE, "the rdmacm listener there is not rucx's, or is out of resources")
        }
        (_, status) if status == -libc::ENODEV => {
            error!(NO_DEVICE, "no RDMA device leads there ({})", event.name)
        }
        _ => error!(UNREACHABLE, "{}", describe(event)),
    }
}

impl cm::Channel for Channel {
    fn ends(&self) -> Ends {
        self.id.ends()
    }

    fn send(&mut self, bytes: &[u8]) -> Result<bool> {
        self.advance();
        self.set_timer()?;
        match (&self.stage, &mut self.queue_pair) {
            (Stage::Failed(error), _) => Err(error.clone()),
            (Stage::Connected, Some(queue_pair)) => queue_pair.send(bytes).map(|()| true),
            // As on a socket, the sender learns of it when it receives.
            (Stage::Left, _) => Ok(true),
            _ => Ok(false),
        }
    }

    fn receive(&mut self, into: &mut [u8]) -> Result<Option<usize>> {
        self.advance();
        let received = match (&self.stage, &mut self.queue_pair) {
            (_, Some(one)) if !one.input.is_empty() || one.input_has_ended => {
                Ok(one.input.read(into).ok())
            }
            (Stage::Left, _) => Ok(Some(0)),
            (Stage::Failed(error), _) => Err(error.clone()),
            _ => Ok(None),
        };
        self.set_timer().and(received)
    }

    fn shut_down(&mut self) {
        if let (Stage::Connected, Some(queue_pair)) = (&self.stage, &mut self.queue_pair)
            && !std::mem::replace(&mut self.has_shut_down, true)
        {
            // This fails only if the connection is over already.
            _ = queue_pair.send_end();
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ready.as_fd()
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if self.origin.is_here() {
            self.linger();
            // A forked child may hold the identifier's descriptor open.
            self.id.disconnect();
        }
    }
}
