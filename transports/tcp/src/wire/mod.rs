//! The bytes that peers exchange. Nothing here does I/O, reads a clock, or panics on any input.

mod address;
mod decoder;
pub(crate) mod frame;
mod handshake;
#[cfg(test)]
mod tests;

pub(crate) use address::Address;
pub(crate) use decoder::{Decoder, Item};
pub(crate) use handshake::{Handshake, Note, Pair, Secret, Step};

/// Of the address, the handshake and the frames together.
const VERSION: u8 = 1;
