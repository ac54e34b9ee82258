//! How the two sides find each other, set their tests up, and miss each other.

mod control;
pub mod launcher;
mod network;
mod twin;

pub use self::control::{Control, Interrupted, Lost, doze};
pub use self::network::Door;
pub use self::twin::Twin;
