//! Settings that a client describes in tables of fields, each with callbacks for its type.

mod arrays;
mod choices;
mod listing;
mod numbers;
mod pairs;
mod scalars;
mod tables;
mod types;
mod units;
mod walk;

pub use types::*;

pub(super) use walk::{BOOL, MEMUNITS, TIME_UNITS, UINT, ULUNITS};
