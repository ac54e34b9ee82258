//! The `ucs_` types that the protocol and transport APIs are written in.

mod async_context;
mod callbackq;
mod config;
mod cpu_set;
mod event_set;
mod linear_func;
mod list;
mod memory_event;
mod memory_type;
mod names;
mod numa;
mod stats;
mod status;
mod thread_mode;
mod time;
mod topology;

pub use async_context::*;
pub use callbackq::*;
pub use config::*;
pub use cpu_set::*;
pub use event_set::*;
pub use linear_func::*;
pub use list::*;
pub use memory_event::*;
pub use memory_type::*;
pub use names::name_table;
pub use numa::*;
pub use stats::*;
pub use status::*;
pub use thread_mode::*;
pub use time::*;
pub use topology::*;
