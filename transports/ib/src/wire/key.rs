//! Remote keys. A bad access would stop the whole queue, so each is first checked here.

use ucs::{Result, bail};
use uct::{PackedKey, Window};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::seam::Remote;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteKey {
    pub address: u64,
    pub length: u64,
    pub key: u32,
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Raw {
    address: U64,
    length: U64,
    key: U32,
    check: U32,
}

impl RemoteKey {
    pub const LENGTH: usize = size_of::<Raw>();

    pub fn emit(&self) -> PackedKey {
        let (address, length) = (self.address.into(), self.length.into());
        let raw = Raw { address, length, key: self.key.into(), check: self.check().into() };
        PackedKey::new(raw.as_bytes()).expect("a short key")
    }

    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if let Ok(Raw { address, length, key, check }) = Raw::read_from_bytes(bytes) {
            let parsed = Self { address: address.get(), length: length.get(), key: key.get() };
            if parsed.check() == check.get() {
                return Ok(parsed);
            }
        }
        bail!(INVALID_PARAM, "the remote key is damaged, or is not that of an RDMA device")
    }

    /// The place of an access, if all of it is inside the region.
    #[inline]
    pub fn locate(&self, address: u64, length: usize) -> Result<Remote> {
        Window::offset_in(self.address, self.length, address, length)?;
        Ok(Remote { address, key: self.key })
    }

    #[inline]
    fn check(&self) -> u32 {
        let mix =
            |sum: u64, word: u64| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
        [self.address, self.length, self.key.into()].into_iter().fold(1, mix) as u32
    }
}
