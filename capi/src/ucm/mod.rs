//! Memory events.

mod calls;
mod handlers;
mod options;

pub use options::{apply_options, settings};
