//! Clocks.

use std::time::Duration;

use nix::time::ClockId;

/// Monotonic time that is cheap to read, and advances in steps of up to 10 ms.
#[inline]
pub fn coarse_now() -> Duration {
    ClockId::CLOCK_MONOTONIC_COARSE.now().expect("Linux has a coarse monotonic clock").into()
}
