//! The seam, on libibverbs.

mod context;
mod events;
mod gpu;
pub mod objects;
mod ports;
pub mod qp;
mod queues;
mod rc;
mod ud;

pub use context::Context;
pub use queues::completion_error;
pub use rc::RcQueues;
pub use rdma_sys as sys;
pub use ud::UdQueues;
