//! Keys that a peer can check without our help.
//!
//! Some transports reach any address of a process that they know only by a number. So each region
//! and iface has a guard: a word of ours that holds a unique value for as long as it lives.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::Mutex;
use ucs::{Key, Slab};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What a peer must find at an address of ours.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct Guard {
    pub address: u64,
    pub value: u64,
}

impl Guard {
    pub fn set(word: &AtomicU64, value: u64) -> Self {
        word.store(value, Relaxed);
        Self { address: word.as_ptr().expose_provenance() as u64, value }
    }
}

/// A domain's guards.
pub struct Guards(Mutex<Words>);

#[derive(Default)]
struct Words {
    /// Each word is on the heap, where it keeps its address as the lists grow.
    live: Slab<Arc<AtomicU64>>,
    spare: Vec<Arc<AtomicU64>>,
    last_value: u64,
}

impl Default for Guards {
    fn default() -> Self {
        Self(Mutex::new(Words { last_value: ucs::random::u64() >> 1, ..Words::default() }))
    }
}

impl Guards {
    /// A new guard, and what lowers it.
    pub fn raise(&self) -> (Guard, Key) {
        let mut words = self.0.lock();
        let word = words.spare.pop().unwrap_or_default();
        words.last_value += 1;
        (Guard::set(&word, words.last_value), words.live.insert(word))
    }

    pub fn lower(&self, guard: Key) {
        let mut words = self.0.lock();
        if let Some(word) = words.live.remove(guard) {
            // A full barrier: the guard must be seen to fall before the memory is reused.
            word.swap(0, SeqCst);
            words.spare.push(word);
        }
    }
}
