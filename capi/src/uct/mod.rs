//! The transport API: `uct/api/uct.h`.

pub mod types;
