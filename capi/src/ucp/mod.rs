//! The protocol API: `ucp/api/ucp.h`.

pub mod types;
pub mod version;
