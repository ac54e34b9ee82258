//! The seam, on libibverbs.

mod context;
mod events;
mod gpu;
pub mod objects;
mod ports;
pub mod qp;
mod queues;
mod rc;
pub mod sys;
mod ud;

pub use context::Context;
pub use queues::completion_error;
pub use rc::RcQueues;
pub use ud::UdQueues;
