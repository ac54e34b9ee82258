//! Makes pages of code, which are never writable and executable at once.

use std::ffi::{OsStr, c_int};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::{io, mem, ptr, slice};

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
use ucs::system::page_size;
use ucs::{Error, Result, error};

use crate::{kernel, maps};

/// Memory of our own, which starts out writable.
pub struct Pages(Range<usize>);

impl Pages {
    fn map(hint: usize, size: usize, file: Option<(&File, usize)>) -> Result<Self> {
        let (flags, fd, offset): (c_int, _, _) = match file {
            Some((file, offset)) => (MAP_PRIVATE, file.as_raw_fd(), offset as _),
            None => (MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        };
        let hint = ptr::without_provenance_mut(hint);
        // SAFETY: without MAP_FIXED it replaces nothing.
        match unsafe { kernel::mmap(hint, size, PROT_READ | PROT_WRITE, flags, fd, offset) } {
            MAP_FAILED => Err(Error::os("cannot map memory", io::Error::last_os_error())),
            start => Ok(Self(start.addr()..start.expose_provenance() + size)),
        }
    }

    /// One page, less than `reach` away from `address`.
    pub fn near(address: usize, reach: usize) -> Result<Self> {
        let (page, mut free_from, mut candidates) = (page_size(), None, Vec::new());
        maps::for_each(|mapping| {
            if let Some(gap) = free_from.map(|start| start..mapping.range.start)
                && !gap.is_empty()
            {
                candidates.push(if gap.start > address { gap.start } else { gap.end - page });
            }
            // The heap must stay free to grow.
            free_from = Some(mapping.range.end).filter(|_| mapping.name != b"[heap]");
        })
        .map_err(|error| Error::os("cannot read /proc/self/maps", error))?;
        // The gap below the first mapping.
        candidates.push(address.saturating_sub(reach / 2) & !(page - 1));
        candidates.retain(|candidate| candidate.abs_diff(address) < reach);
        candidates.sort_by_key(|candidate| candidate.abs_diff(address));
        for candidate in candidates {
            // Another thread may have taken the place.
            let pages = Self::map(candidate, page, None)?;
            if pages.start().abs_diff(address) < reach {
                return Ok(pages);
            }
        }
        Err(error!(NO_MEMORY, "no address near it is free"))
    }

    pub fn start(&self) -> usize {
        self.0.start
    }

    fn as_ptr(&self) -> *mut libc::c_void {
        ptr::with_exposed_provenance_mut(self.0.start)
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        // SAFETY: the pages are ours alone.
        let all = unsafe { slice::from_raw_parts_mut(self.as_ptr().cast(), self.0.len()) };
        all[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// The kernel brings the instruction cache up to date for pages that were not executable yet.
    pub fn make_executable(&mut self) -> Result<()> {
        // SAFETY: the pages are ours alone.
        if unsafe { libc::mprotect(self.as_ptr(), self.0.len(), PROT_READ | PROT_EXEC) } != 0 {
            return Err(Error::os("cannot make memory executable", io::Error::last_os_error())
                .with_remedy("allow that in the security policy (SELinux, seccomp, PR_SET_MDWE)"));
        }
        Ok(())
    }

    pub fn keep(self) {
        mem::forget(self);
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the pages are ours alone.
        unsafe { kernel::munmap(self.as_ptr(), self.0.len()) };
    }
}

/// Changes code so that each thread runs either all of the old bytes or all of the new. A thread
/// that is on the page meanwhile faults, and waits in the kernel for the new one.
///
/// # Safety
/// The address is in a library's code, which is right both with and without the change.
pub unsafe fn replace_code(address: usize, bytes: &[u8]) -> Result<()> {
    let page = page_size();
    let range = address & !(page - 1)..(address + bytes.len()).next_multiple_of(page);
    let (start, size) = (ptr::with_exposed_provenance_mut::<u8>(range.start), range.len());
    // SAFETY: the caller's terms.
    let mut code = unsafe { slice::from_raw_parts(start, size) }.to_vec();
    code[address - range.start..][..bytes.len()].copy_from_slice(bytes);
    let copy_onto = |file| {
        let mut copy = Pages::map(0, size, file)?;
        copy.write(0, &code);
        copy.make_executable().map(|()| copy)
    };
    // A private copy of the library's own file keeps its name for profilers and debuggers.
    let file = file_behind(&range);
    let named = file.as_ref().and_then(|(file, offset)| copy_onto(Some((file, *offset))).ok());
    let copy = named.map_or_else(|| copy_onto(None), Ok)?;
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: the caller's terms.
    if unsafe { kernel::mremap(copy.as_ptr(), size, size, flags, start.cast()) } == MAP_FAILED {
        return Err(Error::os("cannot replace its page", io::Error::last_os_error()));
    }
    copy.keep();
    Ok(())
}

fn file_behind(range: &Range<usize>) -> Option<(File, usize)> {
    let mut found = None;
    maps::for_each(|mapping| {
        if mapping.range.contains(&range.start) && mapping.name.starts_with(b"/") {
            let offset = mapping.offset + (range.start - mapping.range.start);
            found = File::open(OsStr::from_bytes(mapping.name)).ok().zip(Some(offset));
        }
    })
    .ok()?;
    found.filter(|(file, at)| file.metadata().is_ok_and(|it| it.len() >= (at + range.len()) as u64))
}
