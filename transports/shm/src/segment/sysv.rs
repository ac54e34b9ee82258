//! System V segments, which peers in the same IPC namespace attach by id.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use ucs::{Error, Result, bail};
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Locator {
    id: i32,
    /// The low bits of the time of creation: ids are reused.
    created: u32,
}

pub(crate) struct Sysv(NonNull<u8>);

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Sysv {}

fn failure(action: &str, id: i32) -> Error {
    let cause = io::Error::last_os_error();
    Error::os(format_args!("cannot {action} System V segment {id}"), cause)
}

fn attach(id: i32, address: Option<usize>) -> Result<Sysv> {
    let flags = if address.is_some() { libc::SHM_REMAP } else { 0 };
    // SAFETY: whoever gives an address has given up what is there.
    let start = unsafe { libc::shmat(id, ptr::without_provenance(address.unwrap_or(0)), flags) };
    let start = NonNull::new(start.cast()).filter(|start| start.addr().get() != usize::MAX);
    start.map(Sysv).ok_or_else(|| failure("attach", id))
}

/// A segment's time of creation and its size.
fn identify(id: i32) -> Result<(u32, usize)> {
    let mut status = MaybeUninit::<libc::shmid_ds>::zeroed();
    // SAFETY: the call fills `status`, for which zeros are valid too.
    unsafe {
        if libc::shmctl(id, libc::IPC_STAT, status.as_mut_ptr()) != 0 {
            return Err(failure("find", id));
        }
        Ok((status.assume_init().shm_ctime as u32, status.assume_init().shm_segsz))
    }
}

impl super::Backing for Sysv {
    const NAME: &'static str = "sysv";

    type Locator = Locator;

    fn create(address: Option<usize>, length: usize) -> Result<(Self, Locator)> {
        // SAFETY: the call takes no pointer.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, length, libc::IPC_CREAT | 0o600) };
        if id < 0 {
            let cause = io::Error::last_os_error();
            return Err(Error::os(
                format_args!("cannot make a {length}-byte System V segment"),
                cause,
            )
            .with_remedy("see the limits in `ipcs -lm`"));
        }
        let segment = attach(id, address);
        // Linux lets peers attach a removed segment, and frees it when the last one leaves.
        // SAFETY: this command reads no buffer.
        unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
        Ok((segment?, Locator { id, created: identify(id)?.0 }))
    }

    fn open(Locator { id, created }: Locator, length: usize) -> Result<Self> {
        if identify(id)? != (created, length) {
            bail!(UNREACHABLE, "System V segment {id} is not the peer's");
        }
        attach(id, None)
    }

    #[inline]
    fn start(&self) -> NonNull<u8> {
        self.0
    }
}

impl Drop for Sysv {
    fn drop(&mut self) {
        // SAFETY: the attachment is ours alone.
        unsafe { libc::shmdt(self.0.as_ptr().cast()) };
    }
}
