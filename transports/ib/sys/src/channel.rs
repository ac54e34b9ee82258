//! The descriptors through which the libraries tell of events.

use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use ucs::{Error, Result};

use crate::{Owned, Verbs, ibv_comp_channel, ibv_context, ibv_cq};

pub fn never_block(fd: BorrowedFd<'_>) -> Result<()> {
    let set = fcntl(fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK));
    set.map(drop).map_err(|errno| Error::os("cannot make a descriptor non-blocking", errno))
}

/// It is readable while a completion queue has an event.
pub struct CompletionChannel {
    owned: Owned<ibv_comp_channel>,
    verbs: &'static Verbs,
}

impl CompletionChannel {
    /// # Safety
    /// The context is open, and outlives the channel.
    pub unsafe fn new(verbs: &'static Verbs, context: *mut ibv_context) -> Result<Self> {
        // SAFETY: by the caller's promise.
        let owned = unsafe {
            let raw = (verbs.ibv_create_comp_channel)(context);
            Owned::new(raw, verbs.ibv_destroy_comp_channel, "create a completion channel")?
        };
        let channel = Self { owned, verbs };
        never_block(channel.as_fd()).map(|()| channel)
    }

    pub fn raw(&self) -> *mut ibv_comp_channel {
        self.owned.raw()
    }

    /// The queue of the next event, if one has come.
    pub fn take_event(&self) -> Option<*mut ibv_cq> {
        let (mut cq, mut cookie) = (null_mut(), null_mut());
        // SAFETY: a completion queue cannot be destroyed while it has an event to acknowledge.
        unsafe {
            ((self.verbs.ibv_get_cq_event)(self.raw(), &mut cq, &mut cookie) == 0).then(|| {
                (self.verbs.ibv_ack_cq_events)(cq, 1);
                cq
            })
        }
    }
}

impl AsFd for CompletionChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel owns its descriptor.
        unsafe { BorrowedFd::borrow_raw((*self.raw()).fd) }
    }
}
