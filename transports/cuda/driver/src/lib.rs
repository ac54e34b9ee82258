//! The CUDA driver, found at run time, behind types that know when their context is gone.
//!
//! The application may destroy or reset a context between any two of our calls, and all that we
//! made in it goes with it. Using a handle of such a context is undefined, and nothing announces
//! the end. But the driver can always be asked about an address, and no buffer id comes twice. So
//! each object here stands on some [`Owned`] memory, and lives for as long as that does.
#![allow(unsafe_code)] // This crate is the boundary to a C library.

mod api;
mod block;
mod context;
mod device;
mod failure;
mod mark;
mod owned;
mod station;

pub use api::Driver;
pub use block::{Block, Kind};
pub use context::{Context, Current, Primary};
pub use device::Device;
pub use mark::Mark;
pub use owned::{IpcHandle, Owned};
pub use station::{Lane, Span, Station, Visit, Way};
