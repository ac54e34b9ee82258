//! Anonymous files, which peers open through `/proc`. They take no space in `/dev/shm`.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::num::NonZeroUsize;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::ptr::NonNull;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use ucs::{Error, Result, bail, error};
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Locator {
    pid: u32,
    fd: i32,
    device: u64,
    inode: u64,
}

pub(crate) struct Posix {
    start: NonNull<c_void>,
    length: usize,
    /// The creator keeps the file open, for peers to find.
    _file: Option<File>,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Posix {}

fn map(file: &File, address: Option<usize>, length: usize) -> Result<NonNull<c_void>> {
    let size =
        NonZeroUsize::new(length).ok_or_else(|| error!(INVALID_PARAM, "an empty segment"))?;
    let address = address.and_then(NonZeroUsize::new);
    let place = if address.is_some() { MapFlags::MAP_FIXED } else { MapFlags::empty() };
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: whoever gives an address has given up what is there.
    unsafe { mmap(address, size, access, MapFlags::MAP_SHARED | place, file, 0) }
        .map_err(|cause| Error::os(format_args!("cannot map {length} shared bytes"), cause))
}

impl super::Backing for Posix {
    const NAME: &'static str = "posix";

    type Locator = Locator;

    fn create(address: Option<usize>, length: usize) -> Result<(Self, Locator)> {
        let make = || -> std::io::Result<_> {
            let file = File::from(memfd_create(c"rucx", MFdFlags::MFD_CLOEXEC)?);
            file.set_len(length as u64)?;
            Ok((file.metadata()?, file))
        };
        let (identity, file) = make()
            .map_err(|cause| Error::os(format_args!("cannot make {length} shared bytes"), cause))?;
        let (device, inode) = (identity.dev(), identity.ino());
        let locator = Locator { pid: std::process::id(), fd: file.as_raw_fd(), device, inode };
        Ok((Self { start: map(&file, address, length)?, length, _file: Some(file) }, locator))
    }

    fn open(locator: Locator, length: usize) -> Result<Self> {
        let path = format!("/proc/{}/fd/{}", locator.pid, locator.fd);
        let failed = |cause| Error::os(format_args!("cannot open {path}"), cause);
        // In another PID namespace this is a stranger's file, perhaps a device: look before opening.
        let found =
            File::options().read(true).custom_flags(libc::O_PATH).open(&path).map_err(failed)?;
        let identity = found.metadata().map_err(failed)?;
        let expected = (locator.device, locator.inode, length as u64);
        if !identity.is_file() || (identity.dev(), identity.ino(), identity.len()) != expected {
            bail!(UNREACHABLE, "{path} is not the peer's segment");
        }
        let ours = format!("/proc/self/fd/{}", found.as_raw_fd());
        let file = File::options().read(true).write(true).open(ours).map_err(failed)?;
        Ok(Self { start: map(&file, None, length)?, length, _file: None })
    }

    #[inline]
    fn start(&self) -> NonNull<u8> {
        self.start.cast()
    }
}

impl Drop for Posix {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours alone.
        _ = unsafe { munmap(self.start, self.length) };
    }
}
