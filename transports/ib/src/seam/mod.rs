//! What a kind of hardware implements, so that the protocols above it are written once.
//!
//! A [`Device`] describes itself and registers memory. [`Queues`] are one iface's receive queue and
//! completion queues, and come as [`ReliableQueues`] (RC and DC) or [`DatagramQueues`] (UD). They
//! only post and poll: counting room, choosing what to signal, credits, flushes and failure are all
//! above the seam, and generic over it.

mod device;
mod queues;

pub use device::{Device, DeviceInfo, Gid, Limits, Link, Path, Place, Port, Registration};
pub use queues::{
    Arrival, Bell, Completion, Data, DatagramQueues, Flags, Grid, Pairing, Plan, Queues,
    ROUTING_HEADER, ReliableQueues, Remote, Retries, Sender, Span, Target, Work,
};
