//! Keys that a peer can check without our help.
//!
//! The kernel would copy from any address of any process with the right PID. So each region has a
//! guard: a word of ours that holds a unique value for as long as the region is registered.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::Mutex;
use ucs::{Key, MemoryType, MemoryTypes, Result, Slab};
use uct::transport::AnyIface;
use uct::{DeviceKind, DomainAttr, IfaceParams, PackedKey, RegionInfo, Resource};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::NAME;
use crate::iface::Iface;

/// What a peer must find at an address of ours.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Guard {
    pub(crate) address: u64,
    pub(crate) value: u64,
}

impl Guard {
    pub(crate) fn set(word: &AtomicU64, value: u64) -> Self {
        word.store(value, Relaxed);
        Self { address: word.as_ptr().expose_provenance() as u64, value }
    }
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub(crate) struct RegionKey {
    pub(crate) guard: Guard,
    pub(crate) start: u64,
    pub(crate) length: u64,
}

#[derive(Default)]
struct Guards {
    /// Each word is on the heap, where it keeps its address as the lists grow.
    live: Slab<Arc<AtomicU64>>,
    spare: Vec<Arc<AtomicU64>>,
    last_value: u64,
}

pub(crate) struct Domain {
    host: u64,
    guards: Mutex<Guards>,
}

impl Domain {
    pub(crate) fn new() -> Self {
        let guards = Guards { last_value: ucs::random::u64() >> 1, ..Guards::default() };
        Self { host: ucs::system::boot_id(), guards: Mutex::new(guards) }
    }
}

impl uct::transport::Domain for Domain {
    fn attr(&self) -> DomainAttr {
        DomainAttr {
            registers: MemoryTypes::HOST,
            key_length: size_of::<RegionKey>(),
            ..DomainAttr::named(NAME)
        }
    }

    fn resources(&self) -> Vec<Resource> {
        vec![Resource::in_memory(NAME, DeviceKind::IntraNode)]
    }

    fn open_iface(&self, _: &Resource, _: &IfaceParams) -> Result<AnyIface> {
        Ok(Iface::new(self.host).into())
    }

    fn register(&self, address: usize, length: usize, _: MemoryType) -> Result<RegionInfo> {
        let mut guards = self.guards.lock();
        let word = guards.spare.pop().unwrap_or_default();
        guards.last_value += 1;
        let guard = Guard::set(&word, guards.last_value);
        let key = RegionKey { guard, start: address as u64, length: length as u64 };
        Ok(RegionInfo {
            handle: guards.live.insert(word).to_bits(),
            address,
            length,
            owner_address: key.start,
            key: PackedKey::new(key.as_bytes()).expect("four words fit a key"),
        })
    }

    fn release(&self, handle: u64) {
        let mut guards = self.guards.lock();
        if let Some(word) = guards.live.remove(Key::from_bits(handle)) {
            // A full barrier: the guard must be seen to fall before the memory is reused.
            word.swap(0, SeqCst);
            guards.spare.push(word);
        }
    }
}
