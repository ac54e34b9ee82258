//! Registered host memory.
//!
//! Pinning needs a context, takes 0.7 ms for each MiB, and ends with a reset. So a range is pinned
//! when a copy touches it and finds that it is not.

use std::ops::Range;

use cuda_driver::{Current, Owned};
use parking_lot::Mutex;
use ucs::{Key, Slab};

enum State {
    Untouched,
    Pinned(Owned),
    /// The memory is read-only, or overlaps some that is pinned. Copies work, more slowly.
    Refused,
}

#[derive(Default)]
pub(crate) struct Pins(Mutex<Slab<(Range<usize>, State)>>);

impl Pins {
    pub(crate) fn add(&self, range: Range<usize>) -> Key {
        self.0.lock().insert((range, State::Untouched))
    }

    pub(crate) fn remove(&self, key: Key) {
        let removed = self.0.lock().remove(key);
        // Unpinning is slow, and needs no lock.
        drop(removed);
    }

    /// Pins the registered range that holds `address`, and returns where that ends.
    pub(crate) fn pin(&self, address: usize, current: &Current) -> Option<usize> {
        let mut ranges = self.0.lock();
        let (key, _) = (ranges.iter()).find(|(_, (range, state))| {
            range.contains(&address) && !matches!(state, State::Refused)
        })?;
        let (range, state) = ranges.get_mut(key)?;
        if !matches!(state, State::Pinned(pin) if pin.context().is_some()) {
            *state = current.pin(range.clone()).map(State::Pinned).unwrap_or_else(|error| {
                log::debug!("{} bytes at {:#x} stay unpinned: {error}", range.len(), range.start);
                State::Refused
            });
        }
        matches!(state, State::Pinned(_)).then_some(range.end)
    }
}
