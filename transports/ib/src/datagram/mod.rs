//! The protocol of UD, which makes datagrams reliable and ordered.
//!
//! All endpoints between two ifaces share a session, whose `stream` is a state machine with no I/O
//! and no clock. The `hub` moves packets between the streams and the `outlet`'s queues, and the
//! `keeper` runs the hub on the background thread while the user makes no progress.

mod ep;
mod hub;
mod iface;
mod keeper;
mod outlet;
mod stream;

pub use iface::Iface;
