//! An iface's registered buffers.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::num::NonZero;
use std::ptr::{NonNull, with_exposed_provenance_mut};

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};
use ucs::{Error, MemoryType, Result};

use crate::seam::{Device, Grid, Registration, Span};

/// How many buffers of what size.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub size: u32,
    pub count: u32,
}

impl Shape {
    pub fn bytes(self) -> usize {
        self.size as usize * self.count as usize
    }
}

pub struct Buffers {
    pub receive: Grid,
    pub send: Grid,
    _held: (Registration, Pages),
}

impl Buffers {
    /// Peers get no access to them.
    pub fn new(device: &impl Device, receive: Shape, send: Shape) -> Result<Self> {
        let length = receive.bytes() + send.bytes();
        let pages = Pages::new(length)?;
        // SAFETY: the pages outlive the registration.
        let held = unsafe { device.register(pages.address(), length, MemoryType::Host, false)? };
        let grid = |offset, Shape { size, count }| Grid {
            address: (pages.address() + offset) as u64,
            size,
            count,
            key: held.local_key,
        };
        let (send, receive) = (grid(receive.bytes(), send), grid(0, receive));
        Ok(Self { receive, send, _held: (held, pages) })
    }
}

/// The first `length` bytes of `span`, or all of it if it is shorter.
///
/// # Safety
/// The span is in live [`Buffers`], and nothing else uses it, the device included, during `'a`.
#[inline(always)]
pub unsafe fn bytes<'a>(span: Span, length: usize) -> &'a mut [u8] {
    let start = with_exposed_provenance_mut(span.address as usize);
    // SAFETY: by the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(start, length.min(span.length as usize)) }
}

/// Zeroed pages that hold nothing else, and that a forked child does not get.
pub struct Pages {
    start: NonNull<c_void>,
    length: usize,
}

// SAFETY: the pages belong to no thread.
unsafe impl Send for Pages {}

impl Pages {
    pub fn new(length: usize) -> Result<Self> {
        let (access, size) = (ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, NonZero::new(length));
        // SAFETY: the kernel chooses the place.
        unsafe {
            let start = mmap_anonymous(None, size.expect("a size"), access, MapFlags::MAP_PRIVATE)
                .map_err(|errno| Error::os(format!("cannot map {length} bytes"), errno))?;
            // A fork would otherwise copy each pinned page at once.
            let _only_slower = madvise(start, length, MmapAdvise::MADV_DONTFORK);
            Ok(Self { start, length })
        }
    }

    pub fn address(&self) -> usize {
        self.start.as_ptr().expose_provenance()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `new` mapped exactly this.
        let _stays_mapped = unsafe { munmap(self.start, self.length) };
    }
}
