//! The transport API: `uct/api/uct.h`.
//!
//! The header's data path is inline, and calls through the table at the start of each iface.

mod allocation;
mod attributes;
mod component;
mod config;
mod dispatch;
mod domain;
mod endpoint;
mod flush;
mod iface;
mod key;
mod messages;
mod rma;
mod table;
pub mod types;
mod vectors;
mod worker;
