//! Memory events.

mod calls;
mod handlers;
mod options;
