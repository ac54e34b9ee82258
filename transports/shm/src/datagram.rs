//! Unix datagrams, which may carry descriptors. Nothing here blocks.
#![allow(unsafe_code)] // `nix` leaks the descriptors of a message that arrives without some of them.

use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::{mem, ptr};

use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, ControlMessage, MsgFlags, SockFlag, SockType, UnixAddr,
};
use ucs::Error;

const MAX_DESCRIPTORS: usize = 3;

/// A name in the network namespace, which goes when its socket does.
pub(crate) fn abstract_name(kind: &str, id: u64) -> UnixAddr {
    const ROOM: usize = 32;
    let mut name = [0; ROOM];
    let mut rest = &mut name[..];
    std::io::Write::write_fmt(&mut rest, format_args!("rucx-{kind}-{id:016x}"))
        .expect("kinds are short");
    let length = ROOM - rest.len();
    UnixAddr::new_abstract(&name[..length]).expect("the name fits an address")
}

/// The failure of `what`, a call on a Unix socket.
pub(crate) fn failure(what: &str, cause: Errno) -> Error {
    let error = Error::os(what, cause);
    match cause {
        Errno::EPERM | Errno::EACCES | Errno::ENOSYS | Errno::EAFNOSUPPORT => {
            error.with_remedy("allow Unix sockets in the seccomp profile and the security policy")
        }
        _ => error,
    }
}

/// Whether a send that failed so may work later: a queue, or the user's quota of descriptors on
/// their way, is full.
pub(crate) fn is_passing(cause: Errno) -> bool {
    matches!(cause, Errno::EAGAIN | Errno::ETOOMANYREFS | Errno::ENOBUFS | Errno::ENOMEM)
}

pub(crate) struct Received {
    pub(crate) length: usize,
    pub(crate) descriptors: Vec<OwnedFd>,
    /// Some were sent that this process was not given.
    pub(crate) lost_descriptors: bool,
}

pub(crate) struct Socket(OwnedFd);

impl Socket {
    pub(crate) fn unbound() -> nix::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        socket::socket(AddressFamily::Unix, SockType::Datagram, flags, None).map(Self)
    }

    pub(crate) fn bound(name: &UnixAddr) -> nix::Result<Self> {
        let this = Self::unbound()?;
        socket::bind(this.as_raw_fd(), name).map(|()| this)
    }

    /// Finds out whether a socket has this name, without disturbing it.
    pub(crate) fn probe(name: &UnixAddr) -> nix::Result<()> {
        socket::connect(Self::unbound()?.as_raw_fd(), name)
    }

    /// `EAGAIN` means that the receiver's queue is full.
    pub(crate) fn send(&self, to: &UnixAddr, bytes: &[u8], fds: &[RawFd]) -> nix::Result<()> {
        match self.send_as_self(to, bytes, fds) {
            // Unread datagrams count against the socket that sent them: a fresh one may get through.
            Err(Errno::EAGAIN) => {
                Self::unbound().or(Err(Errno::ENOBUFS))?.send_as_self(to, bytes, fds)
            }
            result => result,
        }
    }

    /// For a datagram that will be answered.
    pub(crate) fn send_as_self(
        &self,
        to: &UnixAddr,
        bytes: &[u8],
        fds: &[RawFd],
    ) -> nix::Result<()> {
        let rights = (!fds.is_empty()).then_some(ControlMessage::ScmRights(fds));
        let (bytes, flags) = ([IoSlice::new(bytes)], MsgFlags::MSG_NOSIGNAL);
        socket::sendmsg(self.as_raw_fd(), &bytes, rights.as_slice(), flags, Some(to)).map(drop)
    }

    /// Returns the length and the sender. The kernel closes any descriptors.
    pub(crate) fn receive_from(&self, into: &mut [u8]) -> nix::Result<(usize, Option<UnixAddr>)> {
        socket::recvfrom(self.as_raw_fd(), into)
    }

    pub(crate) fn receive(&self, into: &mut [u8]) -> nix::Result<Received> {
        #[repr(C)]
        struct Rights(libc::cmsghdr, [RawFd; MAX_DESCRIPTORS]);

        let mut bytes = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        // SAFETY: zeros are valid for both.
        let (mut rights, mut message): (Rights, libc::msghdr) = unsafe { mem::zeroed() };
        (message.msg_iov, message.msg_iovlen) = (&raw mut bytes, 1);
        message.msg_control = ptr::from_mut(&mut rights).cast();
        message.msg_controllen = (size_of::<libc::cmsghdr>() + size_of_val(&rights.1)) as _;
        // SAFETY: the message points to buffers of the lengths that it gives.
        let length =
            unsafe { libc::recvmsg(self.as_raw_fd(), &mut message, libc::MSG_CMSG_CLOEXEC) };
        let length = Errno::result(length)? as usize;

        let Rights(header, fds) = rights;
        let given = match (header.cmsg_level, header.cmsg_type) {
            (libc::SOL_SOCKET, libc::SCM_RIGHTS) => header.cmsg_len - size_of_val(&header),
            _ => 0,
        };
        // SAFETY: the kernel has just opened these for us.
        let own = |fd| unsafe { OwnedFd::from_raw_fd(fd) };
        Ok(Received {
            length,
            descriptors: fds.into_iter().take(given / size_of::<RawFd>()).map(own).collect(),
            lost_descriptors: message.msg_flags & libc::MSG_CTRUNC != 0,
        })
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
