//! Memory that another process can map. A segment has no name in any file system, so it goes away
//! with the last process that maps it, however that ends.
#![allow(unsafe_code)]

mod file;
mod posix;
mod sysv;

use std::ptr::NonNull;
use std::sync::Arc;

pub(crate) use posix::{Fetch, Posix};
pub(crate) use sysv::Sysv;
use ucs::config::{Declaration, Source};
use ucs::system::Identity;
use ucs::{Error, Result, bail};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::bell::Bell;
use crate::door::Offer;

/// One way to make and find segments.
pub(crate) trait Backing: Clone + Send + Sync + 'static {
    const NAME: &'static str;
    const SETTINGS: &'static [Declaration] = &[];

    /// What a peer on this host needs to find a segment, and to tell it from any other.
    type Locator: FromBytes + IntoBytes + Immutable + Copy;

    fn new(settings: &dyn Source) -> Result<Self>;

    /// Makes `length` bytes of zeros, at `address` if one is given. A mailbox comes with its bell.
    fn create(
        &self,
        address: Option<usize>,
        length: usize,
        bell: Option<&Arc<Bell>>,
    ) -> Result<(Segment, Self::Locator)>;

    /// Maps a segment of exactly `length` bytes, with no help from its owner.
    fn open(&self, locator: Self::Locator, length: usize) -> Result<Segment>;

    /// Finds a way to ask the owner for it, since doing without has failed for the reason `why`.
    fn fetch(&self, _: Self::Locator, _length: usize, why: Error) -> Result<Fetch> {
        Err(why)
    }
}

/// One mapping of a segment, which ends when it is dropped.
pub(crate) struct Segment {
    start: NonNull<u8>,
    length: usize,
    kind: Kind,
}

enum Kind {
    /// Its maker keeps it on offer.
    File(Option<Offer>),
    Sysv,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Segment {}
// SAFETY: a shared segment only tells where it is.
unsafe impl Sync for Segment {}

impl Segment {
    #[inline]
    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn length(&self) -> usize {
        self.length
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let start = self.start.as_ptr().cast();
        // SAFETY: the mapping is ours alone.
        unsafe {
            match &mut self.kind {
                Kind::File(offer) => {
                    drop(offer.take());
                    libc::munmap(start, self.length)
                }
                Kind::Sysv => libc::shmdt(start),
            }
        };
    }
}

/// The bytes of an address or a key: the host, two words of the user's, and the locator.
pub(crate) struct Reference<B: Backing> {
    pub(crate) words: [u64; 2],
    pub(crate) locator: B::Locator,
}

impl<B: Backing> Reference<B> {
    pub(crate) const LENGTH: usize = 3 * size_of::<u64>() + size_of::<B::Locator>();

    pub(crate) fn to_bytes(&self, host: Identity) -> Vec<u8> {
        [host.0.as_bytes(), self.words.as_bytes(), self.locator.as_bytes()].concat()
    }

    pub(crate) fn parse(bytes: &[u8], this_host: Identity) -> Result<Self> {
        let parsed = <[u64; 3]>::read_from_prefix(bytes).ok().and_then(|(words, rest)| {
            B::Locator::read_from_bytes(rest).ok().map(|locator| (words, locator))
        });
        let Some(([host, words @ ..], locator)) = parsed else {
            bail!(INVALID_PARAM, "{} bytes do not name a {} segment", bytes.len(), B::NAME);
        };
        if this_host.differs_from(Identity(host)) {
            bail!(UNREACHABLE, "the peer is on another host");
        }
        Ok(Self { words, locator })
    }
}

/// The error of two ways, either of which would do.
fn neither(first: &Error, second: &Error) -> Error {
    let both = Error::new(second.status(), format!("{}, and {}", first.cause(), second.cause()));
    match (first.remedy(), second.remedy()) {
        (Some(one), Some(other)) if !one.contains(other) => {
            both.with_remedy(format!("{one}, or {other}"))
        }
        (Some(remedy), _) | (None, Some(remedy)) => both.with_remedy(remedy),
        (None, None) => both,
    }
}
