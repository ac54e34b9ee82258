//! The data path: the rings that we share with the adapter, and the bytes in them.
//!
//! Nothing here calls a library or the kernel, so tests run it on plain memory.

mod completion;
mod mmio;
mod receive;
pub mod segment;
mod send;

pub use completion::{CompletionQueue, CompletionRing};
pub use mmio::Register;
pub use receive::{CyclicQueue, ReceiveQueue, SharedQueue};
pub use send::{BLOCK, SendQueue};
