//! The types and constants of the transport API.

mod capability;
mod connection;
mod endpoint;
mod handles;
mod iface;
mod memory;
mod ops;
mod resource;
mod tag;
mod transfer;

pub use capability::*;
pub use connection::*;
pub use endpoint::*;
pub use handles::*;
pub use iface::*;
pub use memory::*;
pub use ops::*;
pub use resource::*;
pub use tag::*;
pub use transfer::*;
