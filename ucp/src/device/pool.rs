//! The pinned host memory that device memory is staged through.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;

use ucs::{Key, MemoryType, Result};
use uct::{Domain, Loan, Region, Window};

use super::Devices;
use crate::Source;
use crate::memory::Anonymous;

/// Long enough to hide the 10 µs that starting and ending a copy take, at the speed of PCIe.
pub(crate) const FRAGMENT: usize = 2 << 20;
const FRAGMENTS: usize = 16;
/// So that a peer which has stopped taking its fragments leaves some to the others.
const QUOTA: usize = 6;

enum Backing {
    Shared(Region),
    Private(Anonymous),
}

pub(crate) struct Pool {
    /// First, so that it ends before the memory does.
    _pinned: Option<Region>,
    backing: Backing,
    /// The endpoint that each fragment is in use for.
    holders: Box<[Cell<Option<Key>>]>,
    retired: Cell<bool>,
}

impl Backing {
    fn address(&self) -> usize {
        match self {
            Self::Shared(region) => region.info().address,
            Self::Private(mapping) => mapping.address(),
        }
    }
}

impl Pool {
    pub(super) fn new(devices: &Devices, shared: Option<&Domain>) -> Result<Rc<Self>> {
        let length = FRAGMENT * FRAGMENTS;
        let backing = match shared {
            Some(domain) => Backing::Shared(domain.allocate(length)?),
            None => Backing::Private(Anonymous::new(length)?),
        };
        // SAFETY: the registration is dropped before the backing.
        let pinned = devices.pin(&unsafe { Window::new(backing.address(), length) });
        Ok(Self::of(backing, pinned, FRAGMENTS))
    }

    fn of(backing: Backing, pinned: Option<Region>, fragments: usize) -> Rc<Self> {
        let holders = vec![Cell::new(None); fragments].into();
        Rc::new(Self { _pinned: pinned, backing, holders, retired: Cell::new(false) })
    }

    /// What a peer maps it by, if it is shared.
    pub(crate) fn key(&self) -> Option<&[u8]> {
        match &self.backing {
            Backing::Shared(region) => Some(region.key().as_bytes()),
            Backing::Private(_) => None,
        }
    }

    /// A peer may still read a fragment that has come back, so none is used again.
    pub(crate) fn retire(&self) {
        self.retired.set(true);
    }

    pub(super) fn is_retired(&self) -> bool {
        self.retired.get()
    }

    fn held_by(&self, holder: Key) -> usize {
        self.holders.iter().filter(|one| one.get() == Some(holder)).count()
    }

    /// Whether a fragment will be free for `holder` once it gives back those it has.
    pub(crate) fn will_serve(&self, holder: Key) -> bool {
        !self.is_retired() && self.held_by(holder) > 0
    }

    /// For a receiver's use, which counts as one more holder.
    pub(crate) fn take_any(self: &Rc<Self>) -> Option<Fragment> {
        self.take(Key::from_bits(0))
    }

    pub(crate) fn take(self: &Rc<Self>, holder: Key) -> Option<Fragment> {
        if self.is_retired() || self.held_by(holder) >= QUOTA {
            return None;
        }
        let index = self.holders.iter().position(|one| one.get().is_none())?;
        self.holders[index].set(Some(holder));
        Some(Fragment { pool: Rc::clone(self), index })
    }
}

/// [`FRAGMENT`] bytes, which go back to their pool when dropped.
pub(crate) struct Fragment {
    pool: Rc<Pool>,
    index: usize,
}

impl Fragment {
    /// One that is neither pinned nor shared, for when a pool has none.
    pub(crate) fn spare() -> Result<Self> {
        Ok(Self { pool: Pool::of(Backing::Private(Anonymous::new(FRAGMENT)?), None, 1), index: 0 })
    }

    pub(crate) fn pool(&self) -> &Rc<Pool> {
        &self.pool
    }

    pub(crate) fn address(&self) -> usize {
        self.pool.backing.address() + self.index * FRAGMENT
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        let start = std::ptr::with_exposed_provenance_mut(self.address());
        // SAFETY: the pool keeps these bytes mapped, and gives them to one fragment at a time.
        unsafe { std::slice::from_raw_parts_mut(start, FRAGMENT) }
    }

    /// Its first bytes, for a device to fill. The holder keeps the fragment until that is over.
    pub(crate) fn loan(&self, length: usize) -> Loan {
        // SAFETY: as in `bytes`.
        unsafe { Loan::from_raw(self.address(), length.min(FRAGMENT), MemoryType::Host) }
    }

    /// Its first bytes, to send. The holder keeps the fragment until they have left.
    pub(crate) fn source(&self, length: usize) -> Source {
        let start = std::ptr::with_exposed_provenance(self.address());
        // SAFETY: as in `bytes`.
        unsafe { Source::contiguous(start, length.min(FRAGMENT)) }
    }
}

impl Drop for Fragment {
    fn drop(&mut self) {
        self.pool.holders[self.index].set(None);
    }
}
