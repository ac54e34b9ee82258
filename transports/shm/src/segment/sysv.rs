//! System V segments, which peers in the same IPC namespace attach by id.

use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use nix::errno::Errno;
use ucs::config::Source;
use ucs::system::Identity;
use ucs::{Error, Result, error};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Backing, Kind, Segment};
use crate::bell::Bell;

const SHARE_IPC: &str = "share the IPC namespace (--ipc=host)";
const ALLOW: &str = "allow shmget, shmat and shmctl in the seccomp profile";

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Locator {
    /// Two new namespaces are likely to have segments that agree in all else.
    namespace: u64,
    id: i32,
    /// The low bits of the time of creation: ids are reused.
    created: u32,
}

#[derive(Clone)]
pub(crate) struct Sysv;

fn failure(action: &str, id: i32) -> Error {
    let cause = Errno::last();
    let error = Error::os(format_args!("cannot {action} System V segment {id}"), cause);
    match cause {
        Errno::EINVAL | Errno::EIDRM => error.with_remedy(SHARE_IPC),
        Errno::EACCES => error.with_remedy("run both as one user"),
        Errno::EPERM | Errno::ENOSYS => error.with_remedy(ALLOW),
        _ => error,
    }
}

fn attach(id: i32, address: Option<usize>, length: usize) -> Result<Segment> {
    let flags = if address.is_some() { libc::SHM_REMAP } else { 0 };
    // SAFETY: whoever gives an address has given up what is there.
    let start = unsafe { libc::shmat(id, ptr::without_provenance(address.unwrap_or(0)), flags) };
    let start = NonNull::new(start.cast()).filter(|start| start.addr().get() != usize::MAX);
    Ok(Segment { start: start.ok_or_else(|| failure("attach", id))?, length, kind: Kind::Sysv })
}

fn status(id: i32) -> nix::Result<libc::shmid_ds> {
    let mut status = MaybeUninit::<libc::shmid_ds>::zeroed();
    // SAFETY: the call fills `status`, for which zeros are valid too.
    unsafe {
        Errno::result(libc::shmctl(id, libc::IPC_STAT, status.as_mut_ptr()))?;
        Ok(status.assume_init())
    }
}

/// A segment's time of creation and its size.
fn identify(id: i32) -> Result<(u32, usize)> {
    let status = status(id).map_err(|_| failure("find", id))?;
    Ok((status.shm_ctime as u32, status.shm_segsz))
}

fn new_id(length: usize) -> nix::Result<i32> {
    // Where only `shmctl` is refused, a segment could be made, and never removed.
    if let Err(refused @ (Errno::EPERM | Errno::EACCES | Errno::ENOSYS)) = status(-1) {
        return Err(refused);
    }
    // SAFETY: the call takes no pointer.
    Errno::result(unsafe { libc::shmget(libc::IPC_PRIVATE, length, libc::IPC_CREAT | 0o600) })
}

impl Backing for Sysv {
    const NAME: &'static str = "sysv";

    type Locator = Locator;

    fn new(_: &dyn Source) -> Result<Self> {
        Ok(Self)
    }

    fn create(
        &self,
        address: Option<usize>,
        length: usize,
        _: Option<&Arc<Bell>>,
    ) -> Result<(Segment, Locator)> {
        let id = new_id(length).map_err(|cause| {
            Error::os(format_args!("cannot make a {length}-byte System V segment"), cause)
                .with_remedy(match cause {
                    Errno::EPERM | Errno::EACCES | Errno::ENOSYS => ALLOW,
                    Errno::EINVAL => "raise sysctl kernel.shmmax",
                    Errno::ENOSPC => "raise sysctl kernel.shmmni and kernel.shmall",
                    _ => "see the limits in `ipcs -lm`",
                })
        })?;
        let segment = attach(id, address, length);
        // Linux lets peers attach a removed segment, and frees it when the last one leaves.
        // SAFETY: this command reads no buffer.
        unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
        let namespace = Identity::of_namespace("ipc").0;
        Ok((segment?, Locator { namespace, id, created: identify(id)?.0 }))
    }

    fn open(&self, Locator { namespace, id, created }: Locator, length: usize) -> Result<Segment> {
        if Identity(namespace).differs_from(Identity::of_namespace("ipc")) {
            let error = error!(UNREACHABLE, "the peer is in another IPC namespace");
            return Err(error.with_remedy(SHARE_IPC));
        }
        if identify(id)? != (created, length) {
            let error = error!(UNREACHABLE, "System V segment {id} is not the peer's");
            return Err(error.with_remedy(SHARE_IPC));
        }
        attach(id, None, length)
    }
}
