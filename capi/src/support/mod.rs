//! What every entry point is made of.

pub mod args;
pub mod boundary;
pub mod handle;
pub mod heap;
pub mod masked;
pub mod rivals;
pub mod stream;
