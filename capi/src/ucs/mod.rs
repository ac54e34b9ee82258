//! The services that clients import from `libucs`.

mod class;
mod config;
mod global_opts;
mod logging;
mod mpool;
mod pgtable;
mod profile;
mod rcache;
mod spinlock;
mod string;
mod string_buffer;
mod system;
mod text;

pub use global_opts::publish_log_settings;
