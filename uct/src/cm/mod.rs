//! Connecting by socket address, with a little private data each way.
//!
//! A client [connects](Manager::connect) to a [`Listener`]. The server gets a [`Request`], which it
//! accepts or rejects. The resulting [`Connection`] carries no traffic: the two sides use the
//! private data to reach each other over transports, and keep it to learn of the other's leaving.
//!
//! Nothing blocks. Each object ends when it is dropped, and no event names it afterwards.
//!
//! A [`Carrier`] takes the conversation across: TCP, which is built in, or a plugin's. A listener
//! has a door on each of its manager's carriers, and a client tries them in turn.

mod carrier;
mod dialer;
mod handles;
mod link;
mod manager;
mod priority;
mod switchboard;
mod tcp;
#[cfg(test)]
mod tests;
mod wire;

pub use carrier::{Carrier, Channel, Door, Ends, MAX_CONVERSATION, MAX_SENDS};
pub use handles::{Caller, Connection, Listener, Request};
pub use manager::{Limits, Manager};
pub use priority::{Carriers, Priority, TCP};
use ucs::Error;
pub use wire::MAX_PRIVATE_DATA;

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
