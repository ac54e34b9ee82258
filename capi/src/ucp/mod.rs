//! The protocol API: `ucp/api/ucp.h`. Each older form stands beside the newest, and shares its body.

mod am;
mod atomic;
mod buffers;
mod config;
mod context;
mod datatype;
mod device;
mod endpoint;
mod flush;
mod key;
mod listener;
mod loans;
mod memory;
mod operation;
mod request;
mod rma;
mod stream;
mod tag;
#[cfg(all(test, debug_assertions))]
mod tests;
pub mod types;
pub mod version;
mod wakeup;
mod worker;

pub(crate) use memory::named_type;
