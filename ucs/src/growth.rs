//! Growth that can fail, for whatever a peer or a busy user can make large.
//!
//! Reporting a lack of memory takes a little memory. So some is kept in reserve, and given up when
//! growth fails. Nothing grows again until the reserve has been taken back.

use std::collections::{HashMap, VecDeque};
use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;

use crate::Result;

/// Below the size from which glibc maps a block by itself, so that freeing it serves small requests.
const RESERVE_BYTES: usize = 64 << 10;

/// Runs `allocate`, whose `None` becomes an error that names `what`.
#[cold]
pub fn attempt<T>(what: impl Display, allocate: impl FnOnce() -> Option<T>) -> Result<T> {
    static RESERVE: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    // Never waiting for the lock keeps this safe after a fork. Its holder does the same work.
    let has_reserve = RESERVE
        .try_lock()
        .map_or(true, |mut reserve| reserve.try_reserve_exact(RESERVE_BYTES).is_ok());
    has_reserve.then(allocate).flatten().ok_or_else(|| {
        drop(RESERVE.try_lock().map(|mut reserve| std::mem::take(&mut *reserve)));
        crate::error!(NO_MEMORY, "cannot allocate {what}")
            .with_remedy("check the limits on memory (ulimit -v -d)")
    })
}

/// A collection in which room can be made ahead of need.
pub trait Room {
    /// After this, adding `more` items allocates nothing.
    fn make_room(&mut self, more: usize) -> Result<()>;
}

macro_rules! room {
    ($([$($generics:tt)*] $collection:ty),*) => {$(
        impl<$($generics)*> Room for $collection {
            #[inline]
            fn make_room(&mut self, more: usize) -> Result<()> {
                let length = self.len();
                if self.capacity() - length >= more {
                    return Ok(());
                }
                let what = format_args!("room in a list of {length} items");
                attempt(what, || self.try_reserve(more).ok())
            }
        }
    )*};
}

room!([T] Vec<T>, [T] VecDeque<T>, [K: Eq + Hash, V, S: BuildHasher] HashMap<K, V, S>);
