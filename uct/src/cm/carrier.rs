//! What the author of a connection manager implements: listeners, and short byte streams.
//!
//! The conversation on a stream, and the bounds on strangers, are the same for all carriers.
//! Nothing here may block. In a forked child, dropping an object must leave the parent's as it is.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;

use ucs::Result;

use crate::Name;

/// A way to connect by socket address.
pub trait Carrier: Send + Sync {
    /// Port 0 takes any free port. `BUSY` is for an address that is in use, and `NO_DEVICE` for one
    /// that is not on a device of this carrier.
    fn listen(&self, address: SocketAddr) -> Result<Box<dyn Door>>;

    /// Starts to connect. An error is for a local fault; a refusal comes from [`Channel::send`].
    fn dial(&self, remote: SocketAddr, local: Option<SocketAddr>) -> Result<Box<dyn Channel>>;

    /// The device, as transports name it, that has this address of our own.
    fn device_with(&self, own: IpAddr) -> Option<Name>;
}

/// A listening address. Its descriptor is readable while a client waits.
pub trait Door: AsFd {
    fn address(&self) -> SocketAddr;

    /// An error leaves the client waiting.
    fn accept(&mut self) -> Result<Option<Box<dyn Channel>>>;
}

/// The two addresses of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ends {
    /// A client's may be a wildcard until it is connected.
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

/// The most bytes that one side of a channel ever sends.
pub const MAX_CONVERSATION: usize = super::MAX_PRIVATE_DATA + 64;
/// The most calls to [`Channel::send`] that they take.
pub const MAX_SENDS: usize = 2;

/// A reliable stream, on which the client sends first.
///
/// Its descriptor is readable while `receive` has something to say, and readable or writable when
/// a `send` that was too early should be tried again. An error is final, and keeps it ready.
/// When a channel is dropped, what it has sent still arrives, and then the end.
pub trait Channel: AsFd + Send {
    fn ends(&self) -> Ends;

    /// Sends all of `bytes`, or returns false because the channel is still connecting. If that
    /// fails, the status is `NOT_CONNECTED` where nothing listens, and else `UNREACHABLE`.
    fn send(&mut self, bytes: &[u8]) -> Result<bool>;

    /// Returns how many bytes it has stored: zero at the end, and `None` if it is too early to say.
    fn receive(&mut self, into: &mut [u8]) -> Result<Option<usize>>;

    /// Ends what the peer receives, and goes on receiving.
    fn shut_down(&mut self);
}
