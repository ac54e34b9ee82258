//! The types and constants of the protocol API.

mod am;
mod atomic;
mod context;
mod datatype;
mod device;
mod endpoint;
mod handles;
mod listener;
mod memory;
mod request;
mod stream;
mod tag;
mod worker;

pub use am::*;
pub use atomic::*;
pub use context::*;
pub use datatype::*;
pub use device::*;
pub use endpoint::*;
pub use handles::*;
pub use listener::*;
pub use memory::*;
pub use request::*;
pub use stream::*;
pub use tag::*;
pub use worker::*;
