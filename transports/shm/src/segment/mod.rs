//! Memory that another process can map. A segment has no name in any file system, so it goes away
//! with the last process that maps it, however that ends.

mod posix;
mod sysv;

use std::ptr::NonNull;

pub(crate) use posix::Posix;
pub(crate) use sysv::Sysv;
use ucs::{Result, bail};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// One way to make and find segments. A value is one mapping, which ends when it is dropped.
pub(crate) trait Backing: Send + Sized + 'static {
    const NAME: &'static str;

    /// What a peer on this host needs to find a segment, and to tell it from any other.
    type Locator: FromBytes + IntoBytes + Immutable + Copy;

    /// Makes `length` bytes of zeros, at `address` if one is given.
    fn create(address: Option<usize>, length: usize) -> Result<(Self, Self::Locator)>;

    /// Maps a segment of exactly `length` bytes.
    fn open(locator: Self::Locator, length: usize) -> Result<Self>;

    fn start(&self) -> NonNull<u8>;
}

/// The bytes of an address or a key: the host, two words of the user's, and the locator.
pub(crate) struct Reference<B: Backing> {
    pub(crate) words: [u64; 2],
    pub(crate) locator: B::Locator,
}

impl<B: Backing> Reference<B> {
    pub(crate) const LENGTH: usize = 3 * size_of::<u64>() + size_of::<B::Locator>();

    pub(crate) fn to_bytes(&self, host: u64) -> Vec<u8> {
        [host.as_bytes(), self.words.as_bytes(), self.locator.as_bytes()].concat()
    }

    pub(crate) fn parse(bytes: &[u8], this_host: u64) -> Result<Self> {
        let parsed = <[u64; 3]>::read_from_prefix(bytes).ok().and_then(|(words, rest)| {
            B::Locator::read_from_bytes(rest).ok().map(|locator| (words, locator))
        });
        let Some(([host, words @ ..], locator)) = parsed else {
            bail!(INVALID_PARAM, "{} bytes do not name a {} segment", bytes.len(), B::NAME);
        };
        if host != this_host {
            bail!(UNREACHABLE, "the peer is on another host");
        }
        Ok(Self { words, locator })
    }
}
