//! The services that clients import from `libucs`.

mod algorithm;
mod async_context;
mod class;
mod config;
mod event_set;
mod global_opts;
mod heap;
mod logging;
mod mpool;
mod pgtable;
mod placeholders;
mod profile;
mod rcache;
pub(crate) mod sockaddr;
mod spinlock;
mod string;
mod string_buffer;
mod system;
pub(crate) mod text;

pub use global_opts::{change_log_level, publish_log_settings};
