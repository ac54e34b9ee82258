//! Connecting by socket address.
//!
//! The connection manager's socket only carries one [`Call`] and its [`Answer`], which hold the two
//! workers' addresses, and the client's word that it has the answer. Then it is closed: traffic
//! takes the best lane, a goodbye tells of a close, and the lanes tell of a death.

mod device;
mod listener;
#[cfg(test)]
mod tests;
mod wire;

use std::cell::{Cell, OnceCell};
use std::net::SocketAddr;
use std::rc::Rc;

use listener::Door;
pub use listener::{ConnectionRequest, Listener};
use ucs::{Key, Lent, Result, Slab, error};
use uct::cm::{self, Event, Manager};

use self::wire::{Answer, Call};
use crate::{CloseMode, Endpoint, EndpointParams, Options, Worker};

/// Where a client connects to, and what it says of itself.
#[derive(Clone, Copy, Debug)]
pub struct Dial {
    pub server: SocketAddr,
    /// The address to connect from, if the routing table is not to choose it.
    pub local: Option<SocketAddr>,
    /// For the server to read from the request.
    pub client_id: Option<u64>,
}

impl From<SocketAddr> for Dial {
    fn from(server: SocketAddr) -> Self {
        Self { server, local: None, client_id: None }
    }
}

/// The two ends of the socket through which an endpoint was connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SocketAddresses {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

/// A worker's part in connections.
#[derive(Default)]
pub(crate) struct Switchboard {
    /// Made on first need.
    manager: OnceCell<Manager>,
    doors: Lent<Slab<Door>>,
}

impl Switchboard {
    /// False if progress has work to do.
    pub(crate) fn arm(&self) -> bool {
        self.manager.get().is_none_or(Manager::arm)
    }

    pub(crate) fn close_listeners(&self) {
        drop(self.doors.with(std::mem::take));
    }
}

/// An endpoint's part in a connection.
pub(crate) struct Line {
    addresses: Cell<SocketAddresses>,
    /// Until both sides have each other's address.
    socket: Cell<Option<cm::Connection>>,
}

impl Worker {
    /// Connects to a listener. It never waits, and sends may follow at once.
    ///
    /// A refusal fails the endpoint: with `REJECTED` if the server says no, `NOT_CONNECTED` if
    /// nothing listens there, and `UNREACHABLE` if no route or no transport leads there.
    pub fn dial(&self, dial: Dial, params: EndpointParams) -> Result<Rc<Endpoint>> {
        let Dial { server, local, client_id } = dial;
        let manager = self.manager()?;
        let connection = ucs::random::u64();
        let card = self.card(|| device::source_of(local, server));
        let ports = card.ports;
        let call = Call { connection, client_id, card }.emit()?;
        self.connect_later(connection, true, ports, params)?.set_up(|endpoint| {
            let socket = manager.connect(server, local, &call, endpoint.key().to_bits())?;
            endpoint.hold_line(socket);
            Ok(())
        })
    }

    /// Makes the server's side of a connection. The request may come from any worker's listener.
    /// If this fails, so does the client's side.
    pub fn accept(
        &self,
        request: ConnectionRequest,
        params: EndpointParams,
    ) -> Result<Rc<Endpoint>> {
        let ConnectionRequest { caller, call, addresses } = request;
        let request = self.manager()?.adopt(caller);
        let card = self.card(|| Some(addresses.local.ip()));
        self.connect_later(call.connection, false, card.ports, params)?.set_up(|endpoint| {
            let met = endpoint.meet(&call.card.address, call.card.ports);
            let answer = match &met {
                Ok(()) => Answer::Welcome(card),
                Err(error) => Answer::Unreachable(error.to_string()),
            };
            let socket = request.accept(&answer.emit()?, endpoint.key().to_bits());
            endpoint.hold_line(met.and(socket)?);
            Ok(())
        })
    }

    fn manager(&self) -> Result<&Manager> {
        if let Some(manager) = self.switchboard.manager.get() {
            return Ok(manager);
        }
        let manager = Manager::new(self.context().connection_managers.carriers()?)?;
        self.wake_on(manager.event_fd())?;
        Ok(self.switchboard.manager.get_or_init(|| manager))
    }

    #[inline]
    pub(crate) fn progress_connections(&self) -> u32 {
        let Some(manager) = self.switchboard.manager.get() else { return 0 };
        manager.progress(|event| self.on_connection_event(event))
    }

    #[cold]
    fn on_connection_event(&self, event: Event) {
        let with_endpoint = |cookie, act: &dyn Fn(&Endpoint)| {
            self.endpoint_at(Key::from_bits(cookie)).inspect(|endpoint| act(endpoint));
        };
        match event {
            Event::Request { cookie, request } => self.on_request(Key::from_bits(cookie), request),
            Event::Accepted { cookie, data } => with_endpoint(cookie, &|one| one.on_answer(&data)),
            Event::Notified { cookie } => with_endpoint(cookie, &Endpoint::hang_up),
            Event::Disconnected { cookie } => with_endpoint(cookie, &|one| {
                one.on_line_lost(error!(CONNECTION_RESET, "the client has given the connection up"))
            }),
            Event::Failed { cookie, error } => {
                with_endpoint(cookie, &|one| one.on_line_lost(error.clone()))
            }
        }
    }
}

impl Endpoint {
    /// `None` for an endpoint that was made from a worker's address.
    pub fn socket_addresses(&self) -> Option<SocketAddresses> {
        self.line.get().map(|line| line.addresses.get())
    }

    /// If `step` fails, the user never sees the endpoint, and its error handler does not run.
    fn set_up(self: Rc<Self>, step: impl FnOnce(&Self) -> Result<()>) -> Result<Rc<Self>> {
        let Err(error) = step(&self) else { return Ok(self) };
        self.set_error_handler(None);
        self.fail(error.clone());
        _ = self.close(CloseMode::Force, &Options::default());
        Err(error)
    }

    fn hold_line(&self, socket: cm::Connection) {
        let addresses =
            SocketAddresses { local: socket.local_address(), remote: socket.remote_address() };
        let make = || Box::new(Line { addresses: Cell::new(addresses), socket: Cell::new(None) });
        let line = self.line.get_or_init(make);
        line.addresses.set(addresses);
        line.socket.set(Some(socket));
    }

    fn take_socket(&self) -> Option<cm::Connection> {
        self.line.get()?.socket.take()
    }

    /// Closes the socket, if it is still open. A peer that waits on it takes that as a failure.
    pub(crate) fn hang_up(&self) {
        drop(self.take_socket());
    }

    fn on_answer(&self, answer: &[u8]) {
        // Only now is it certain which connection manager has got through, and from where.
        if let Some(socket) = self.take_socket() {
            self.hold_line(socket);
        }
        let met = Answer::parse(answer).and_then(|answer| match answer {
            Answer::Welcome(card) => self.meet(&card.address, card.ports),
            Answer::Unreachable(why) => {
                Err(error!(UNREACHABLE, "the server cannot reach this worker: {why}"))
            }
        });
        match met {
            // This fails if the server has closed already, which its goodbye says better.
            Ok(()) => _ = self.take_socket().map(|socket| socket.notify()),
            Err(error) => self.on_line_lost(error),
        }
    }

    fn on_line_lost(&self, error: ucs::Error) {
        self.hang_up();
        // A peer that had our address may have sent something before it went.
        if self.peer_id().is_some() { self.doom(error) } else { self.fail(error) }
    }
}
