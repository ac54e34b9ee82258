//! The additions of `uct/api/v2/uct_v2.h`.

mod memory;
mod transfer;
pub mod types;
