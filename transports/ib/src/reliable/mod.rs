//! The protocol of RC and DC, whose devices deliver in order and once.
//!
//! An endpoint's state is a `channel`, which posts to a `lane`: a send queue with a record of what
//! its completions will mean. In RC each channel has its own lane. In DC they take turns on those
//! of a `pool`. The `hub` holds them all, with the iface's queues and buffers.

mod channel;
mod ep;
mod hub;
mod iface;
mod lane;
mod pool;

pub use iface::Iface;
