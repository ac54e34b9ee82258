//! A context's live memory, which emulated accesses are checked against and carried out on.

use parking_lot::{Mutex, RwLock};
use ucs::{IntMap, MemoryType, Result, error};
use uct::{Atomic, Window};
use zerocopy::IntoBytes;

use super::Access;
use crate::Worker;
use crate::device::Devices;

/// An atomic on a device's memory is a read and a write, which no other may come between.
static DEVICE_ATOMICS: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy)]
pub(crate) struct Exposed {
    pub(super) window: Window,
    pub(super) access: Access,
    pub(super) memory: MemoryType,
}

/// By random id.
#[derive(Default)]
pub(crate) struct Registrations(RwLock<IntMap<u64, Exposed>>);

impl Registrations {
    pub(super) fn insert(&self, id: u64, exposed: Exposed) {
        self.0.write().insert(id, exposed);
    }

    pub(super) fn remove(&self, id: u64) {
        self.0.write().remove(&id);
    }

    /// Unmapping waits for `work`, which therefore must run no user code.
    pub(crate) fn access<R>(
        &self,
        id: u64,
        needed: Access,
        work: impl FnOnce(&Exposed) -> Result<R>,
    ) -> Result<R> {
        let live = self.0.read();
        let exposed = live
            .get(&id)
            .ok_or_else(|| error!(INVALID_PARAM, "the key names no memory that is mapped here"))?;
        exposed.access.require(needed)?;
        work(exposed)
    }
}

impl Exposed {
    pub(super) fn new(window: Window, access: Access, memory: MemoryType) -> Self {
        Self { window, access, memory }
    }

    pub(crate) fn seen_by<'a>(&'a self, worker: &'a Worker) -> Result<Target<'a>> {
        let devices = (self.memory != MemoryType::Host).then(|| worker.devices_for(self.memory));
        Ok(Target { exposed: self, devices: devices.transpose()?.map(|devices| &**devices) })
    }
}

/// Exposed memory, with what copies it if it is a device's.
pub(crate) struct Target<'a> {
    exposed: &'a Exposed,
    devices: Option<&'a Devices>,
}

impl Target<'_> {
    /// Where a range that is inside the memory starts.
    pub(crate) fn check(&self, address: u64, length: usize) -> Result<usize> {
        self.exposed.window.locate(address, length).map(<*mut u8>::expose_provenance)
    }

    pub(crate) fn put(&self, address: u64, bytes: &[u8]) -> Result<()> {
        match self.devices {
            None => self.exposed.window.put(address, bytes),
            Some(devices) => {
                devices.write(self.exposed.memory, self.check(address, bytes.len())?, bytes)
            }
        }
    }

    pub(crate) fn get(&self, address: u64, room: &mut [u8]) -> Result<()> {
        match self.devices {
            None => self.exposed.window.get(address, room),
            Some(devices) => {
                devices.read(self.exposed.memory, self.check(address, room.len())?, room)
            }
        }
    }

    /// Returns what the word held before.
    pub(crate) fn apply(&self, address: u64, atomic: Atomic) -> Result<u64> {
        if self.devices.is_none() {
            return self.exposed.window.apply(address, atomic);
        }
        atomic.width.check_alignment(address)?;
        let (_alone, mut word, bytes) = (DEVICE_ATOMICS.lock(), 0u64, atomic.width.bytes());
        self.get(address, &mut word.as_mut_bytes()[..bytes])?;
        // SAFETY: the window is of a local, and is gone before that is used again.
        let copy = unsafe { Window::new((&raw mut word).expose_provenance(), bytes) };
        let old = copy.apply(copy.address() as u64, atomic)?;
        self.put(address, &word.as_bytes()[..bytes]).map(|()| old)
    }
}
