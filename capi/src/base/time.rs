//! Time.

use std::ffi::c_ulong;

/// A duration or an instant, in clock ticks.
pub type ucs_time_t = c_ulong;
