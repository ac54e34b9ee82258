//! The types and constants of the additions.

mod memory;
mod transfer;

pub use memory::*;
pub use transfer::*;
