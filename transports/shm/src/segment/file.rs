//! The nameless file behind a `posix` segment. The segment's secret follows its last byte, so that
//! a file proves to be the right one however it was come by.

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap};
use nix::sys::resource::{Resource, getrlimit};
use ucs::{Error, Result, bail, error};

use super::{Kind, Segment, neither};

/// The size of the file of a segment.
pub(super) fn size(length: usize) -> u64 {
    (length as u64).saturating_add(size_of::<u64>() as u64)
}

pub(super) fn create(length: usize, secret: u64, directory: &Path) -> Result<File> {
    // Past this limit the kernel sends a signal that kills.
    if getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(limit, _)| size(length) > limit) {
        return Err(error!(EXCEEDS_LIMIT, "{length} shared bytes are more than a file may have")
            .with_remedy("raise the limit on the size of files (ulimit -f)"));
    }
    let failed = |cause| Error::os(format_args!("cannot make {length} shared bytes"), cause);
    let file = match memfd_create(c"rucx", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING) {
        Ok(file) => File::from(file),
        Err(cause @ (Errno::EPERM | Errno::EACCES | Errno::ENOSYS)) => {
            let refused = Error::os("memfd_create is refused", cause)
                .with_remedy("allow memfd_create in the seccomp profile");
            create_in(directory, length).map_err(|error| neither(&refused, &error))?
        }
        Err(cause) => return Err(failed(cause.into())),
    };
    file.write_all_at(&secret.to_ne_bytes(), length as u64).map_err(failed)?;
    // Only a memfd can be sealed. No peer can then take pages from under our mapping.
    _ = fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW));
    Ok(file)
}

/// Takes all the space now: a page that a full file system could not supply would be a `SIGBUS`.
fn create_in(directory: &Path, length: usize) -> Result<File> {
    let make = || -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).mode(0o600).custom_flags(libc::O_TMPFILE | libc::O_EXCL);
        let file = options.open(directory)?;
        fallocate(
            &file,
            FallocateFlags::empty(),
            0,
            size(length).try_into().or(Err(Errno::EFBIG))?,
        )?;
        Ok(file)
    };
    make().map_err(|cause| {
        let remedy = match cause.kind() {
            io::ErrorKind::StorageFull => "enlarge it (--shm-size)",
            _ => "name a writable tmpfs in UCX_POSIX_DIR",
        };
        Error::os(format_args!("{} cannot hold {length} bytes", directory.display()), cause)
            .with_remedy(remedy)
    })
}

/// Maps a peer's file, if it is the one with this secret.
pub(super) fn map_if_genuine(file: &File, length: usize, secret: u64) -> Result<Segment> {
    let mut found = [0; size_of::<u64>()];
    if file.read_exact_at(&mut found, length as u64).is_err() || found != secret.to_ne_bytes() {
        bail!(UNREACHABLE, "the file at the peer's address is not its segment");
    }
    map(file, None, length)
}

pub(super) fn map(file: &File, address: Option<usize>, length: usize) -> Result<Segment> {
    let size =
        NonZeroUsize::new(length).ok_or_else(|| error!(INVALID_PARAM, "an empty segment"))?;
    let address = address.and_then(NonZeroUsize::new);
    let place = if address.is_some() { MapFlags::MAP_FIXED } else { MapFlags::empty() };
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: whoever gives an address has given up what is there.
    let start = unsafe { mmap(address, size, access, MapFlags::MAP_SHARED | place, file, 0) }
        .map_err(|cause| Error::os(format_args!("cannot map {length} shared bytes"), cause))?;
    Ok(Segment { start: start.cast(), length, kind: Kind::File(None) })
}
