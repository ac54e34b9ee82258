//! This host's network interfaces, and the ways from them to a peer.

mod host;
mod router;
#[cfg(test)]
mod tests;

pub(crate) use host::{Device, Host};
pub(crate) use router::{Path, Router, Taken};
