//! The bytes that peers exchange. Nothing here does I/O, reads a clock, or panics on any input.

mod address;
mod decoder;
pub(crate) mod frame;
mod handshake;
mod names;
mod request;
#[cfg(test)]
mod tests;

pub(crate) use address::{Address, Spot};
pub(crate) use decoder::{Decoder, Hop, Item};
pub(crate) use handshake::{Handshake, Note, Step};
pub(crate) use names::{Identity, Pair, Secret, Session};
pub(crate) use request::{MAX_RAILS, Request, Verdict};

/// Of the address, the handshake and the frames together.
const VERSION: u8 = 3;
