//! Nameless files, which a peer opens through `/proc`, or else asks for at their owner's door.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ucs::config::{Declaration, Source};
use ucs::{Error, Result, Status, bail, error};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Backing, Kind, Segment, file, neither};
use crate::bell::Bell;
use crate::door::{Caller, Offer, Pass, Way};

ucs::settings! {
    struct Settings {
        /// Whether to open a peer's segments through /proc/PID/fd, which needs no help from it.
        /// Where that is refused, or with "n", the peer hands them over a Unix socket.
        use_proc_link: bool = ("POSIX_USE_PROC_LINK", "y"),
        /// Where processes in different network namespaces find each other: a directory that they
        /// all see, with a path of at most 46 bytes. Nothing stays in it. Segments take space
        /// there only if memfd_create is refused.
        directory: String = ("POSIX_DIR", "/dev/shm"),
    }
}

#[repr(C, packed)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Locator {
    /// The owner's number in its own `/proc`, which may be of an outer PID namespace.
    pid: u32,
    /// The low bits.
    inode: u32,
    pass: Pass,
}

#[derive(Clone)]
pub(crate) struct Posix {
    use_proc_link: bool,
    directory: PathBuf,
}

fn pid_in_proc() -> u32 {
    let shown = fs::read_link("/proc/self").ok().and_then(|pid| pid.to_str()?.parse().ok());
    shown.unwrap_or_else(std::process::id)
}

fn open_through_proc(Locator { pid, inode, pass }: Locator, length: usize) -> Result<Segment> {
    const SHARE_PIDS: &str = "mount /proc and share the PID namespace (--pid=host)";
    let path = format!("/proc/{pid}/fd/{}", { pass.fd });
    let failed = |cause: io::Error| {
        let kind = cause.kind();
        let error = Error::os(format_args!("cannot open {path}"), cause);
        match kind {
            io::ErrorKind::NotFound => error.with_remedy(SHARE_PIDS),
            io::ErrorKind::PermissionDenied => {
                error.with_remedy("run both as one user in one user namespace")
            }
            _ => error,
        }
    };
    // In another PID namespace this is a stranger's file, perhaps a device: look before opening.
    let found =
        File::options().read(true).custom_flags(libc::O_PATH).open(&path).map_err(failed)?;
    let identity = found.metadata().map_err(failed)?;
    if !identity.is_file() || (identity.ino() as u32, identity.len()) != (inode, file::size(length))
    {
        return Err(error!(UNREACHABLE, "{path} is not the peer's segment").with_remedy(SHARE_PIDS));
    }
    let ours = format!("/proc/self/fd/{}", found.as_raw_fd());
    let file = File::options().read(true).write(true).open(ours).map_err(failed)?;
    file::map_if_genuine(&file, length, pass.secret)
}

impl Posix {
    /// The peer may have a directory of its own, which we can still see through `/proc`.
    fn way_through_directory(&self, Locator { pid, pass, .. }: Locator) -> Result<Way> {
        Way::directory(&pass, &self.directory).or_else(|error| {
            let theirs = format!("/proc/{pid}/root{}", self.directory.display());
            let way = self.use_proc_link.then(|| Way::directory(&pass, Path::new(&theirs)));
            way.and_then(Result::ok).ok_or(error)
        })
    }
}

impl Backing for Posix {
    const NAME: &'static str = "posix";
    const SETTINGS: &'static [Declaration] = Settings::DECLARED;

    type Locator = Locator;

    fn new(settings: &dyn Source) -> Result<Self> {
        let Settings { use_proc_link, directory } = Settings::read(settings)?;
        let directory = std::path::absolute(&directory)
            .map_err(|why| error!(INVALID_PARAM, "invalid UCX_POSIX_DIR={directory:?}: {why}"))?;
        Ok(Self { use_proc_link, directory })
    }

    fn create(
        &self,
        address: Option<usize>,
        length: usize,
        bell: Option<&Arc<Bell>>,
    ) -> Result<(Segment, Locator)> {
        let secret = ucs::random::u64();
        let file = file::create(length, secret, &self.directory)?;
        let identity =
            file.metadata().map_err(|cause| Error::os("cannot stat a segment", cause))?;
        let mut segment = file::map(&file, address, length)?;
        let offer = Offer::new(file, secret, bell, &self.directory);
        let locator =
            Locator { pid: pid_in_proc(), inode: identity.ino() as u32, pass: offer.pass() };
        segment.kind = Kind::File(Some(offer));
        Ok((segment, locator))
    }

    fn open(&self, locator: Locator, length: usize) -> Result<Segment> {
        if !self.use_proc_link {
            bail!(UNREACHABLE, "UCX_POSIX_USE_PROC_LINK is off");
        }
        open_through_proc(locator, length)
    }

    fn fetch(&self, locator: Locator, length: usize, why: Error) -> Result<Fetch> {
        let pass = locator.pass;
        let way = Way::socket(&pass).or_else(|not_near| {
            self.way_through_directory(locator).map_err(|unshared| {
                let all = neither(&neither(&why, &not_near), &unshared);
                let unreachable = Error::new(Status::UNREACHABLE, all.cause());
                all.remedy().into_iter().fold(unreachable, Error::with_remedy)
            })
        })?;
        log::debug!("asking the peer for its segment: {}", why.cause());
        Ok(Fetch { caller: Caller::new(pass, way), length, secret: pass.secret })
    }
}

/// A segment that its owner has yet to hand over.
pub(crate) struct Fetch {
    pub(crate) caller: Caller,
    length: usize,
    secret: u64,
}

impl Fetch {
    /// Returns the segment once it has come, with the chimes that came with it.
    pub(crate) fn poll(&mut self) -> Result<Option<(Segment, Option<[OwnedFd; 2]>)>> {
        let Some(grant) = self.caller.poll()? else { return Ok(None) };
        Ok(Some((file::map_if_genuine(&grant.file, self.length, self.secret)?, grant.chimes)))
    }

    pub(crate) fn wait(self, limit: Duration) -> Result<Segment> {
        file::map_if_genuine(&self.caller.wait(limit)?.file, self.length, self.secret)
    }
}
