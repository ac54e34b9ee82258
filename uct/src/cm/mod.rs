//! Connecting by socket address, with a little private data each way.
//!
//! A client [connects](Manager::connect) to a [`Listener`]. The server gets a [`Request`], which it
//! accepts or rejects. The resulting [`Connection`] carries no traffic: the two sides use the
//! private data to reach each other over transports, and keep it to learn of the other's leaving.
//!
//! Nothing blocks. Each object ends when it is dropped, and no event names it afterwards.

mod tcp;

pub use tcp::{Caller, Connection, Limits, Listener, MAX_PRIVATE_DATA, Manager, Request};
use ucs::Error;

/// What [`Manager::progress`] reports. `cookie` is the one that the object was made with.
pub enum Event {
    /// A client has reached the listener with this cookie.
    Request { cookie: u64, request: Request },
    /// The server has accepted, with this private data.
    Accepted { cookie: u64, data: Vec<u8> },
    /// The client has called [`Connection::notify`].
    Notified { cookie: u64 },
    /// The peer of an accepted connection has disconnected, dropped it or exited. A last event.
    Disconnected { cookie: u64 },
    /// A last event too. Before acceptance, the status is `REJECTED` if the server said no,
    /// `NOT_CONNECTED` if nothing listens there, or else `UNREACHABLE` or `CONNECTION_RESET`.
    Failed { cookie: u64, error: Error },
}
