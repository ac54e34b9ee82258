//! Finding the peer's process, whatever it is called here.
//!
//! A PID means something only in its own namespace. A process in a nested one therefore listens on
//! a Unix socket: whoever connects is told by the kernel which PID it has in theirs.
#![allow(unsafe_code)] // Maps a page that a fork does not copy.

use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};
use nix::unistd::Pid;
use ucs::system::Identity;
use ucs::{Error, Interest, Result, bail, error};
use uct::transport::{Guard, Watch};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Linux gives the outermost PID namespace this number.
const OUTERMOST: Identity = Identity(0xefff_fffc);

pub(crate) const SHARE_PIDS: &str = "share the PID namespace (--pid=host)";

/// An iface's address.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Address {
    host: u64,
    /// Finding this proves that a PID means the right process, and that we may read it.
    pub(crate) identity: Guard,
    /// Zero if there is none.
    nameplate: u64,
    pid_namespace: u32,
    user_namespace: u32,
    pid: i64,
}

impl Address {
    /// The PID here of the process with the address `peer`, as far as is known without reading it.
    pub(crate) fn locate(&self, peer: &Self) -> Result<Pid> {
        if Identity(self.host).differs_from(Identity(peer.host)) {
            bail!(UNREACHABLE, "the peer is on another host");
        }
        let [ours, theirs] = [self, peer].map(|one| Identity(one.pid_namespace.into()));
        let is_known_to_be_ours = ours == theirs && ours != Identity::UNKNOWN;
        let told = if is_known_to_be_ours { None } else { read_nameplate(peer.nameplate) };
        let claimed = || peer.pid.try_into().ok().filter(|_| !ours.differs_from(theirs));
        // The kernel says zero for a process that has no PID here.
        told.or_else(claimed).filter(|pid| *pid > 0).map(Pid::from_raw).ok_or_else(|| {
            error!(UNREACHABLE, "the peer's process cannot be seen from this PID namespace")
                .with_remedy(SHARE_PIDS)
        })
    }

    pub(crate) fn is_in_another_user_namespace(&self, peer: &Self) -> bool {
        Identity(self.user_namespace.into()).differs_from(Identity(peer.user_namespace.into()))
    }
}

/// What this process shows of itself, for as long as it has a domain.
pub(crate) struct Process {
    host: Identity,
    pid_namespace: Identity,
    user_namespace: Identity,
    nameplate: Option<(u64, Watch)>,
}

impl Process {
    pub(crate) fn new() -> Self {
        let pid_namespace = Identity::of_namespace("pid");
        let log = |error: &Error| log::debug!("outer PID namespaces will not find us: {error}");
        let nameplate =
            (pid_namespace != OUTERMOST).then(|| put_up_nameplate().inspect_err(log).ok());
        Self {
            host: Identity::of_kernel(),
            pid_namespace,
            user_namespace: Identity::of_namespace("user"),
            nameplate: nameplate.flatten(),
        }
    }

    pub(crate) fn address(&self, identity: Guard) -> Address {
        Address {
            host: self.host.0,
            identity,
            nameplate: self.nameplate.as_ref().map_or(0, |(id, _)| *id),
            pid_namespace: self.pid_namespace.0 as u32,
            user_namespace: self.user_namespace.0 as u32,
            pid: std::process::id().into(),
        }
    }
}

fn nameplate_name(id: u64) -> String {
    format!("rucx-pid-{id:016x}")
}

fn put_up_nameplate() -> Result<(u64, Watch)> {
    let id = ucs::random::u64().max(1);
    let listen = || {
        let listener =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(nameplate_name(id))?)?;
        listener.set_nonblocking(true).map(|()| Arc::new(listener))
    };
    let listener = listen().map_err(|cause| Error::os("cannot open a Unix socket", cause))?;
    // A reader needs no answer. Its connection is taken only to keep the queue short.
    let watch = Watch::new(listener.clone().as_fd(), Interest::READ | Interest::EDGE, move || {
        _ = (0..256).try_for_each(|_| listener.accept().map(drop));
    })?;
    Ok((id, watch))
}

fn read_nameplate(id: u64) -> Option<i32> {
    let name = UnixAddr::new_abstract(nameplate_name(id).as_bytes()).ok().filter(|_| id != 0)?;
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let reader = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None).ok()?;
    socket::connect(reader.as_raw_fd(), &name).ok()?;
    socket::getsockopt(&reader, sockopt::PeerCredentials).ok().map(|peer| peer.pid())
}

/// A word that is zero in a forked child, which may have its parent's PID in another namespace.
pub(crate) struct UnforkedWord(NonNull<AtomicU64>);

impl UnforkedWord {
    const SIZE: NonZeroUsize = NonZeroUsize::new(size_of::<AtomicU64>()).unwrap();

    pub(crate) fn new() -> Result<Self> {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the place, and the advice is for that page alone. A kernel that
        // does not know it leaves us with the comparison of namespaces.
        unsafe {
            let page = mmap_anonymous(None, Self::SIZE, access, MapFlags::MAP_PRIVATE)
                .map_err(|cause| Error::os("cannot map a page", cause))?;
            _ = madvise(page, Self::SIZE.get(), MmapAdvise::MADV_WIPEONFORK);
            Ok(Self(page.cast()))
        }
    }

    pub(crate) fn get(&self) -> &AtomicU64 {
        // SAFETY: the page is mapped until we are dropped.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for UnforkedWord {
    fn drop(&mut self) {
        // SAFETY: the page is ours alone.
        _ = unsafe { munmap(self.0.cast(), Self::SIZE.get()) };
    }
}
