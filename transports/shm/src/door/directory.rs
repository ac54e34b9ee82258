//! The door for peers with which we share nothing but a directory.
//!
//! A socket there would outlast a killed process, so the door has no file at all. It shows that it
//! is there by a lock on one byte of the directory itself, and is told of each
//! [knock](super::knock) by `dnotify`. Unlike `inotify`, that has no quota for many ranks to use up.
#![allow(unsafe_code)] // `nix` lacks these three commands of `fcntl`.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::UnixAddr;
use nix::sys::stat::{Mode, fstatat};
use parking_lot::Mutex;
use ucs::system::CloseOnFork;
use ucs::{Error, Interest, Result};
use uct::transport::Watch;

use super::Porter;
use super::knock::{COMPLETE, Name};
use crate::datagram::is_passing;
use crate::presence::in_background;

/// It goes to the background thread alone, which has it blocked. So it needs no handler, and it
/// would be ignored if it went astray.
const NOTICE: Signal = Signal::SIGURG;
/// A knock that is older has been left by a caller that was killed, or is repeated anyway.
const STALE: Duration = Duration::from_secs(10);
const REFUSALS_SHOWN: usize = 256;

/// What a door says by holding a lock on one byte of the directory.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    Open { door: u64 },
    NoSuchSegment(Name),
    CannotAnswer(Name),
}

impl Sign {
    fn lock(self, kind: c_int) -> libc::flock {
        let of_knock =
            |name: Name, which: u64| name.door ^ (u64::from(name.ticket) << 4 | which << 2);
        let byte = match self {
            Self::Open { door } => door,
            Self::NoSuchSegment(name) => of_knock(name, 1),
            Self::CannotAnswer(name) => of_knock(name, 2),
        };
        let (l_type, l_whence) = (kind as _, libc::SEEK_SET as _);
        libc::flock { l_type, l_whence, l_start: (byte >> 2) as _, l_len: 1, l_pid: 0 }
    }

    fn show(self, directory: impl AsFd) -> nix::Result<()> {
        fcntl(directory, FcntlArg::F_OFD_SETLK(&self.lock(libc::F_RDLCK))).map(drop)
    }

    fn hide(self, directory: impl AsFd) {
        _ = fcntl(directory, FcntlArg::F_OFD_SETLK(&self.lock(libc::F_UNLCK)));
    }

    pub(super) fn is_shown_in(self, directory: &Path) -> io::Result<bool> {
        let mut lock = self.lock(libc::F_WRLCK);
        fcntl(open(directory)?, FcntlArg::F_OFD_GETLK(&mut lock))?;
        Ok(c_int::from(lock.l_type) != libc::F_UNLCK)
    }
}

fn open(path: &Path) -> nix::Result<Dir> {
    Dir::open(path, OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())
}

/// Has [`NOTICE`] sent to the calling thread whenever the mode of an entry changes.
fn request_notices(directory: BorrowedFd<'_>) -> nix::Result<()> {
    // From <asm-generic/fcntl.h> and <linux/fcntl.h>.
    const F_SETSIG: c_int = 10;
    const F_SETOWN_EX: c_int = 15;
    const F_OWNER_TID: c_int = 0;
    const DN_ATTRIB: u32 = 0x20;
    const DN_MULTISHOT: u32 = 0x8000_0000;
    let (fd, owner) = (directory.as_raw_fd(), [F_OWNER_TID, nix::unistd::gettid().as_raw()]);
    // SAFETY: the first call reads two ints, and the others take no pointer.
    unsafe {
        Errno::result(libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()))?;
        Errno::result(libc::fcntl(fd, F_SETSIG, NOTICE as c_int))?;
        Errno::result(libc::fcntl(fd, libc::F_NOTIFY, DN_ATTRIB | DN_MULTISHOT)).map(drop)
    }
}

struct Directory {
    path: PathBuf,
    handle: CloseOnFork<Dir>,
    refusals: VecDeque<Sign>,
}

impl Directory {
    fn attend(path: &Path, door: u64) -> Result<Self> {
        let failed = |cause| Error::os(format_args!("cannot watch {}", path.display()), cause);
        let handle = CloseOnFork::new(open(path).map_err(failed)?);
        let fd = handle.as_fd();
        in_background(|| request_notices(fd).map_err(failed))?;
        Sign::Open { door }.show(fd).map_err(failed)?;
        let mut this = Self { path: path.into(), handle, refusals: VecDeque::new() };
        this.remove_stale_knocks();
        Ok(this)
    }

    fn knocks(&mut self) -> Vec<Name> {
        let entries = self.handle.iter().map_while(Result::ok);
        entries.filter_map(|entry| Name::parse(entry.file_name().to_str().ok()?)).collect()
    }

    fn remove_stale_knocks(&mut self) {
        for name in self.knocks() {
            let made =
                fs::symlink_metadata(name.folder_in(&self.path)).and_then(|it| it.modified());
            if made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > STALE)) {
                name.remove_from(&self.path);
            }
        }
    }

    fn answer_knocks(&mut self, porter: &Porter) {
        for name in self.knocks().into_iter().filter(|name| name.door == porter.id) {
            if self.is_complete(name) {
                self.answer(name, porter);
            }
        }
    }

    fn is_complete(&self, name: Name) -> bool {
        let folder = name.folder_in("".as_ref());
        let found = fstatat(&*self.handle, &folder, AtFlags::AT_SYMLINK_NOFOLLOW);
        found.is_ok_and(|found| found.st_mode & (libc::S_IFMT | 0o777) == libc::S_IFDIR | COMPLETE)
    }

    fn answer(&mut self, name: Name, porter: &Porter) {
        let Some(offered) = porter.find(name.fd.into()) else {
            return self.refuse(name, Sign::NoSuchSegment(name));
        };
        let chimes = offered.bell.as_ref().and_then(|bell| bell.chimes().ok());
        let fds = Vec::from_iter(
            [offered.file.as_raw_fd()].into_iter().chain(chimes.into_iter().flatten()),
        );
        let socket = name.socket_in(&self.path, offered.secret);
        match UnixAddr::new(&socket)
            .and_then(|caller| porter.answer(&caller, name.ticket.into(), &fds))
        {
            Ok(()) | Err(Errno::ECONNREFUSED) => {
                _ = fs::remove_file(socket);
                name.remove_from(&self.path);
            }
            Err(cause) if is_passing(cause) => {}
            // The folder is there, but has no socket under the secret.
            Err(Errno::ENOENT) if name.folder_in(&self.path).exists() => {
                self.refuse(name, Sign::NoSuchSegment(name));
            }
            Err(cause) => {
                log::debug!("cannot answer a peer in {}: {cause}", self.path.display());
                self.refuse(name, Sign::CannotAnswer(name));
            }
        }
    }

    fn refuse(&mut self, name: Name, why: Sign) {
        if self.refusals.len() == REFUSALS_SHOWN {
            self.refusals.pop_front().inspect(|oldest| oldest.hide(&*self.handle));
        }
        self.refusals.push_back(why);
        _ = why.show(&*self.handle);
        name.remove_from(&self.path);
    }
}

/// The directories in which a door answers. A notice does not say reliably which one it is for.
#[derive(Default)]
pub(super) struct Directories {
    watch: Option<Watch>,
    attended: Arc<Mutex<Vec<Directory>>>,
}

impl Directories {
    pub(super) fn attend(&mut self, path: &Path, porter: &Arc<Porter>) -> Result<()> {
        if self.attended.lock().iter().any(|directory| directory.path == path) {
            return Ok(());
        }
        if self.watch.is_none() {
            self.watch = Some(self.watch_notices(Arc::clone(porter))?);
        }
        let directory = Directory::attend(path, porter.id)?;
        self.attended.lock().push(directory);
        Ok(())
    }

    fn watch_notices(&self, porter: Arc<Porter>) -> Result<Watch> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let notices = SignalFd::with_flags(&SigSet::from(NOTICE), flags)
            .map_err(|cause| Error::os("cannot open a signal descriptor", cause))?;
        let (notices, attended) = (Arc::new(notices), Arc::clone(&self.attended));
        Watch::new(Arc::clone(&notices).as_fd(), Interest::READ, move || {
            if matches!(notices.read_signal(), Ok(Some(_))) {
                attended.lock().iter_mut().for_each(|directory| directory.answer_knocks(&porter));
            }
        })
    }
}
