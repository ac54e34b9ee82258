//! What a manager's user holds.

use std::net::SocketAddr;

use ucs::{Key, Result};

use super::Door;
use super::link::Link;
use super::switchboard::Shared;

/// A socket address at which clients are awaited. Requests that it has delivered outlive it.
pub struct Listener {
    board: Shared,
    keys: Vec<Key>,
    address: SocketAddr,
}

impl Listener {
    pub(super) fn new(board: Shared, doors: Vec<Box<dyn Door>>, cookie: u64) -> Result<Self> {
        let mut listener = Self { board, keys: Vec::new(), address: doors[0].address() };
        for door in doors {
            listener.keys.push(listener.board.with(|board| board.add_door(door, cookie))?);
        }
        Ok(listener)
    }

    /// The bound address, with the port that the kernel chose.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.board.with(|board| self.keys.iter().for_each(|&key| board.close_door(key)));
    }
}

/// A client that waits for an answer. Dropping it rejects it.
pub struct Request {
    board: Shared,
    link: Box<Link>,
    data: Vec<u8>,
}

impl Request {
    pub(super) fn new(board: Shared, link: Link, data: Vec<u8>) -> Self {
        Self { board, link: Box::new(link), data }
    }

    pub fn client_address(&self) -> SocketAddr {
        self.link.ends().remote
    }

    /// The address that the client reached, which is never a wildcard.
    pub fn local_address(&self) -> SocketAddr {
        self.link.ends().local
    }

    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// The answer is with the kernel on return, so it arrives even if the connection is dropped.
    pub fn accept(mut self, data: &[u8], cookie: u64) -> Result<Connection> {
        self.link.accept(data, cookie)?;
        Connection::new(self.board, *self.link)
    }

    pub fn reject(self) {}

    /// Frees the request from its manager, and so from its thread.
    pub fn detach(self) -> Caller {
        Caller { link: *self.link, data: self.data }
    }
}

/// A request on its way to [`Manager::adopt`](super::Manager::adopt). Dropping it rejects it.
pub struct Caller {
    pub(super) link: Link,
    pub(super) data: Vec<u8>,
}

/// One side of a connection. Dropping it disconnects.
pub struct Connection {
    board: Shared,
    key: Key,
}

impl Connection {
    pub(super) fn new(board: Shared, link: Link) -> Result<Self> {
        let key = board.with(|board| board.add_connection(link))?;
        Ok(Self { board, key })
    }

    fn with<R>(&self, borrower: impl FnOnce(&mut Link) -> R) -> R {
        self.board.with(|board| borrower(board.connection(self.key)))
    }

    /// A client's is final only once it has been accepted.
    pub fn local_address(&self) -> SocketAddr {
        self.with(|link| link.ends().local)
    }

    pub fn remote_address(&self) -> SocketAddr {
        self.with(|link| link.ends().remote)
    }

    /// Tells the server that this client has its answer. Optional, and at most once.
    pub fn notify(&self) -> Result<()> {
        self.with(Link::notify)
    }

    /// Gives the peer its `Disconnected` event, and goes on listening for the peer's own leaving.
    pub fn disconnect(&self) {
        self.with(Link::disconnect);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.board.with(|board| board.close_connection(self.key));
    }
}
