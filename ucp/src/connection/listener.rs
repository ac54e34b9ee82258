//! The server's side, until a request is accepted.

use std::net::SocketAddr;
use std::rc::Rc;

use ucs::{Key, Result};
use uct::cm;

use super::SocketAddresses;
use super::wire::Call;
use crate::Worker;

pub(super) struct Door {
    _socket: cm::Listener,
    on_request: Rc<dyn Fn(ConnectionRequest)>,
}

/// Waits for clients. Dropping it, or destroying its worker, refuses those that its handler has
/// not been given yet.
pub struct Listener {
    worker: Rc<Worker>,
    key: Key,
    address: SocketAddr,
}

impl Listener {
    /// The bound address, with the port that the kernel chose.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn worker(&self) -> &Worker {
        &self.worker
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        drop(self.worker.switchboard.doors.with(|doors| doors.remove(self.key)));
    }
}

/// A client that waits for [`Worker::accept`]. Dropping it rejects it.
///
/// It belongs to no worker, so it may go to another thread, and outlive its listener.
pub struct ConnectionRequest {
    pub(super) caller: cm::Caller,
    pub(super) call: Call,
    pub(super) addresses: SocketAddresses,
}

impl ConnectionRequest {
    pub fn client_address(&self) -> SocketAddr {
        self.addresses.remote
    }

    /// What the client says of itself. Nothing proves it.
    pub fn client_id(&self) -> Option<u64> {
        self.call.client_id
    }

    /// Fails the client's endpoint with `REJECTED`.
    pub fn reject(self) {}
}

impl Worker {
    /// Progress gives `on_request` each client that comes to `address`. Port 0 takes any free
    /// port, and an address that is in use gets `BUSY`.
    pub fn listen(
        &self,
        address: SocketAddr,
        on_request: impl Fn(ConnectionRequest) + 'static,
    ) -> Result<Listener> {
        let doors = &self.switchboard.doors;
        let key = doors.with(|doors| doors.vacant_key());
        let socket = self.manager()?.listen(address, key.to_bits())?;
        let address = socket.address();
        doors.with(|doors| doors.insert(Door { _socket: socket, on_request: Rc::new(on_request) }));
        Ok(Listener { worker: self.share(), key, address })
    }

    pub(super) fn on_request(&self, door: Key, request: cm::Request) {
        let (local, remote) = (request.local_address(), request.client_address());
        let call = match Call::parse(request.data()) {
            Ok(call) => call,
            Err(error) => return log::info!("refused the client at {remote}: {error}"),
        };
        let handler =
            self.switchboard.doors.with(|doors| Some(doors.get(door)?.on_request.clone()));
        if let Some(handler) = handler {
            let addresses = SocketAddresses { local, remote };
            handler(ConnectionRequest { caller: request.detach(), call, addresses });
        }
    }
}
