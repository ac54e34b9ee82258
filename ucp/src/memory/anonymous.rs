//! Private memory, for when no domain can allocate.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use ucs::{Error, Result};

pub(crate) struct Anonymous {
    start: NonNull<c_void>,
    length: usize,
}

// SAFETY: a mapping belongs to the process, and this type never touches its bytes.
unsafe impl Send for Anonymous {}
// SAFETY: as above.
unsafe impl Sync for Anonymous {}

impl Anonymous {
    pub(crate) fn new(length: usize) -> Result<Self> {
        // SAFETY: with no address, nothing is replaced.
        unsafe { Self::map(0, length) }
    }

    /// # Safety
    /// Unless `address` is zero, whatever is mapped in the range is lost.
    pub(super) unsafe fn map(address: usize, length: usize) -> Result<Self> {
        let address = NonZeroUsize::new(address);
        let place = if address.is_some() { MapFlags::MAP_FIXED } else { MapFlags::empty() };
        let size = NonZeroUsize::new(length).unwrap_or(NonZeroUsize::MIN);
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: by the caller's promise.
        let start = unsafe { mmap_anonymous(address, size, access, MapFlags::MAP_PRIVATE | place) }
            .map_err(|cause| Error::os(format_args!("cannot allocate {length} bytes"), cause))?;
        Ok(Self { start, length: size.get() })
    }

    pub(crate) fn address(&self) -> usize {
        self.start.as_ptr().expose_provenance()
    }

    /// Ends the mapping, unless the one at `successor` has already replaced it.
    pub(super) fn give_way_to(self, successor: usize) {
        if successor == self.address() {
            std::mem::forget(self);
        }
    }
}

impl Drop for Anonymous {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours alone.
        _ = unsafe { munmap(self.start, self.length) };
    }
}
