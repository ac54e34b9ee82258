//! The transport API: `uct/api/uct.h`.
//!
//! The header's data path is inline, and calls through the table at the start of each iface.

mod allocation;
mod atomics;
mod attributes;
mod cm;
mod component;
mod config;
mod dispatch;
mod domain;
mod endpoint;
mod flush;
mod iface;
mod key;
mod messages;
mod pairing;
mod rma;
mod table;
mod transfers;
pub mod types;
pub mod v2;
mod vectors;
mod worker;
