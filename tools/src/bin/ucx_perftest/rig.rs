//! What a test runs on: a worker, an endpoint to the other side, and waits that end if it goes.

use std::cell::Cell;

use anyhow::Result;
use rucx::{Address, Context, Endpoint, Kind, Operation, Worker};

use crate::control::Control;

/// How many turns with nothing to do pass between two looks at the peer.
const IDLE_TURNS: u32 = 4096;

/// Which side of the test this process plays.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Client(&'a Control),
    Server(&'a Control),
    Both,
}

impl<'a> Role<'a> {
    pub fn is_client(self) -> bool {
        !matches!(self, Self::Server(_))
    }

    pub fn is_server(self) -> bool {
        !matches!(self, Self::Client(_))
    }

    pub fn control(self) -> Option<&'a Control> {
        match self {
            Self::Client(control) | Self::Server(control) => Some(control),
            Self::Both => None,
        }
    }
}

pub struct Rig<'a> {
    pub endpoint: Endpoint,
    pub worker: Worker,
    pub context: Context,
    pub role: Role<'a>,
    /// The peer has reached a barrier that we have not passed.
    peer_waits: Cell<bool>,
}

impl<'a> Rig<'a> {
    pub fn connect(context: &Context, role: Role<'a>) -> Result<Self> {
        let worker = context.worker()?;
        let mut address = worker.address();
        if let Some(control) = role.control() {
            control.send(&address.pack()?)?;
            address = Address::parse(&control.receive()?)?;
        }
        // A failure is ours to report, and not the log's.
        let endpoint = worker.endpoint().on_failure(|_| {}).connect(&address)?;
        Ok(Self { endpoint, worker, context: context.clone(), role, peer_waits: Cell::new(false) })
    }

    #[inline]
    pub fn wait<K: Kind>(&self, operation: Operation<K>) -> Result<K::Output> {
        self.progress_until(|| operation.is_done())?;
        Ok(operation.wait())
    }

    /// Waits for the other side to get here too, and serves it meanwhile.
    pub fn barrier(&self) -> Result<()> {
        let Some(control) = self.role.control() else { return Ok(()) };
        control.send(&[])?;
        self.progress_until(|| self.peer_waits.take())
    }

    #[inline]
    fn progress_until(&self, mut done: impl FnMut() -> bool) -> Result<()> {
        let mut idle = 0;
        while !done() {
            idle = if self.worker.progress() == 0 { idle + 1 } else { 0 };
            if idle == IDLE_TURNS {
                idle = 0;
                self.look_at_peer()?;
            }
        }
        Ok(())
    }

    #[cold]
    fn look_at_peer(&self) -> Result<()> {
        if let Some(control) = self.role.control()
            && control.has_news()?
        {
            return control.receive().map(|_| self.peer_waits.set(true));
        }
        // The peer may be waiting for this very CPU.
        std::thread::yield_now();
        self.endpoint.error().map_or(Ok(()), |error| Err(error.clone().into()))
    }
}
