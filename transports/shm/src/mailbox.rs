//! An iface's segment, as its owner and its peers map it.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ucs::system::Origin;
use ucs::{Result, bail};

use crate::presence::Presence;
use crate::queue::Inbox;
use crate::segment::{Backing, Reference};

#[repr(C)]
pub(crate) struct Layout {
    /// Random, and in the address too: finding it proves that this is the right segment.
    token: AtomicU64,
    /// Zero until the first sender connects, so that an unused iface is not polled.
    pub(crate) has_senders: AtomicU32,
    may_sleep: AtomicU32,
    pub(crate) inbox: Inbox,
    pub(crate) presence: Presence,
    /// Set before the owner withdraws, which tells its leaving from its death.
    pub(crate) has_left: AtomicU32,
}

// The bound that the docs give.
const _: () = assert!(size_of::<Layout>() <= 4640 << 10);

pub(crate) struct Mailbox<B: Backing> {
    segment: B,
    /// Set in the mailbox's owner.
    owner: Option<Origin>,
}

impl<B: Backing> Mailbox<B> {
    /// Returns the mailbox and its address.
    pub(crate) fn create(bell: u64, may_sleep: bool) -> Result<(Self, Reference<B>)> {
        let (segment, locator) = B::create(None, size_of::<Layout>())?;
        let mut mailbox = Self { segment, owner: None };
        let token = ucs::random::u64();
        mailbox.token.store(token, Relaxed);
        mailbox.may_sleep.store(may_sleep.into(), Relaxed);
        // SAFETY: the address is not out yet, and `drop` withdraws before the segment goes.
        unsafe { mailbox.presence.announce() }?;
        mailbox.owner = Some(Origin::here());
        Ok((mailbox, Reference { words: [token, bell], locator }))
    }

    /// Returns the mailbox and its owner's bell.
    pub(crate) fn open(address: &Reference<B>) -> Result<(Self, u64)> {
        let [token, bell] = address.words;
        let mailbox = Self { segment: B::open(address.locator, size_of::<Layout>())?, owner: None };
        if mailbox.token.load(Relaxed) != token {
            bail!(UNREACHABLE, "the {} segment at the peer's address is someone else's", B::NAME);
        }
        Ok((mailbox, bell))
    }

    pub(crate) fn may_sleep(&self) -> bool {
        self.may_sleep.load(Relaxed) != 0
    }
}

impl<B: Backing> Deref for Mailbox<B> {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        // SAFETY: the segment is page-aligned and this large. Any bytes are a valid `Layout`, all
        // of which is atomics or cells.
        unsafe { self.segment.start().cast().as_ref() }
    }
}

impl<B: Backing> Drop for Mailbox<B> {
    fn drop(&mut self) {
        if self.owner.is_some_and(Origin::is_here) {
            self.has_left.store(1, Relaxed);
            self.presence.withdraw();
        }
    }
}
