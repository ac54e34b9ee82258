//! The seam, on the queues of ConnectX adapters themselves.
//!
//! libmlx5 makes the queues and says where they are. From then on [`ring`] reads and writes them.

mod common;
mod dc;
mod objects;
mod rc;
mod reliable;
mod ring;
#[cfg(test)]
mod tests;
mod ud;

pub use dc::DcQueues;
pub use objects::is_supported;
pub use rc::RcQueues;
use rdma_sys::mlx5 as sys;
pub use ud::UdQueues;
