//! A value that is read without locking or allocating, and replaced as a whole.
#![allow(unsafe_code)] // Readers borrow through an atomic pointer.

use std::marker::PhantomData;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::{ptr, thread};

use ucs::system::{PerProcess, fork_epoch};

pub struct Published<T> {
    current: AtomicPtr<T>,
    /// New readers join one group while a writer waits for the other, so it cannot starve.
    groups: [Readers; 2],
    open_group: AtomicUsize,
    writer: PerProcess<Mutex<()>>,
    owned: PhantomData<Box<T>>,
}

impl<T: Send + Sync> Published<T> {
    pub const fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
            groups: [const { Readers(AtomicU64::new(0)) }; 2],
            open_group: AtomicUsize::new(0),
            writer: PerProcess::new(),
            owned: PhantomData,
        }
    }

    /// Runs `reader`, unless nothing was ever published. Reads may nest.
    pub fn read(&self, reader: impl FnOnce(&T)) {
        if self.current.load(SeqCst).is_null() {
            return;
        }
        let group = &self.groups[self.open_group.load(SeqCst)];
        group.change(|count| count + 1);
        // SAFETY: it is not null, and is freed only after both groups have been seen empty.
        reader(unsafe { &*self.current.load(SeqCst) });
        group.change(|count| count.saturating_sub(1));
    }

    /// Replaces the value, and waits for the readers of the old one. So a reader must not call it.
    pub fn update(&self, next: impl FnOnce(Option<&T>) -> T) {
        let writer = ucs::lock(self.writer.get());
        let old = self.current.load(SeqCst);
        // SAFETY: only the writer frees it.
        let new = Box::new(next(unsafe { old.as_ref() }));
        self.current.store(Box::into_raw(new), SeqCst);
        for _ in &self.groups {
            let closed = &self.groups[self.open_group.fetch_xor(1, SeqCst)];
            while Readers::count(closed.0.load(SeqCst)) != 0 {
                thread::yield_now();
            }
        }
        drop(writer);
        if !old.is_null() {
            // SAFETY: it came from a box, and a reader that joins a group from now on sees `new`.
            drop(unsafe { Box::from_raw(old) });
        }
    }
}

/// A count in the low half and its fork epoch in the high half: the readers that a child inherits
/// will never finish, so they do not count.
struct Readers(AtomicU64);

impl Readers {
    fn count(word: u64) -> u32 {
        if word >> 32 == fork_epoch() { word as u32 } else { 0 }
    }

    fn change(&self, change: impl Fn(u32) -> u32) {
        let changed = |word| Some(fork_epoch() << 32 | u64::from(change(Self::count(word))));
        let _ = self.0.fetch_update(SeqCst, SeqCst, changed);
    }
}
