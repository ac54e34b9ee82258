//! All bytes that cross between processes. Parsing checks each field, and never panics.

mod address;
mod key;
mod label;
mod packet;
#[cfg(test)]
mod tests;

pub use address::{Address, Family, PairAddress};
pub use key::RemoteKey;
pub use label::{Label, Request};
pub use packet::{Head, Kind, Packet, Receipt};
