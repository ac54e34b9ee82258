//! What two ifaces must agree on.

use socket2::SockAddr;
use ucs::sealed::Format;
use ucs::{Result, error};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const MAX_MESSAGE: usize = 16 << 10;

/// Adds a version and checksums, so that a foreign or damaged address gets a clear error.
const FORMAT: Format = Format { magic: *b"unix", version: 1, what: "unix address" };

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct Address {
    name: u64,
    /// Anyone on the host can list the sockets' names. This shows that a sender has the address.
    pub secret: u64,
}

impl Address {
    pub fn random() -> Self {
        Self { name: ucs::random::u64(), secret: ucs::random::u64() }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::read_from_bytes(FORMAT.open(bytes)?)
            .map_err(|_| error!(INVALID_ADDR, "the unix address has the wrong length"))
    }

    pub fn pack(&self) -> Vec<u8> {
        FORMAT.seal(self.as_bytes()).expect("two words fit")
    }

    /// An abstract name, which is no file and goes with its socket.
    pub fn of_socket(&self) -> SockAddr {
        SockAddr::unix(format!("\0rucx-unix-{:016x}", self.name)).expect("the name is short")
    }
}

/// Room for any packet. One on the wire ends with its message, which is aligned to 8 here.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub struct Packet {
    pub secret: u64,
    pub id: u64,
    pub message: [u8; MAX_MESSAGE],
}

impl Packet {
    pub const HEADER: usize = std::mem::offset_of!(Self, message);
}
