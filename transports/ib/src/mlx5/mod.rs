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

use rdma_sys::mlx5 as sys;

use crate::domain::Transport;
use crate::seam::Device;
use crate::verbs::Context;

/// None, unless the adapter is of this family and its library is installed.
pub fn transports(context: &Context) -> Vec<Transport<Context>> {
    if let Err(why) = objects::check_support(context) {
        log::debug!("{} has no mlx5 transports: {why}", context.info().name);
        return Vec::new();
    }
    vec![
        Transport::reliable::<rc::RcQueues>("rc_mlx5"),
        Transport::reliable::<dc::DcQueues>("dc_mlx5"),
        Transport::datagram::<ud::UdQueues>("ud_mlx5"),
    ]
}
