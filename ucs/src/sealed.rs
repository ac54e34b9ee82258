//! Blobs that carry their own length and checksum.
//!
//! C callers pass worker addresses and remote keys with no length, so a blob has to say where it
//! ends, and that has to be checked before it is believed. In every version, with integers in
//! little-endian order:
//!
//! ```text
//! magic: 4 | version: 1 | body length: 2 | header check: 1 | body | CRC-32 of all before: 4
//! ```
#![allow(unsafe_code)] // Reads from a pointer that comes with no length.

use crate::system::{is_readable, page_size};
use crate::{Error, Result, bail, error};

const HEADER_LEN: usize = 8;
const CHECKSUM_LEN: usize = 4;

/// How much longer a blob is than its body.
pub const OVERHEAD: usize = HEADER_LEN + CHECKSUM_LEN;
pub const MAX_BODY_LEN: usize = u16::MAX as usize;

/// One kind of blob.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub magic: [u8; 4],
    pub version: u8,
    /// What errors call it, such as "worker address".
    pub what: &'static str,
}

impl Format {
    pub fn seal(&self, body: &[u8]) -> Result<Vec<u8>> {
        let Ok(len) = u16::try_from(body.len()) else {
            let (what, len) = (self.what, body.len());
            bail!(EXCEEDS_LIMIT, "the {what} needs {len} bytes, and the limit is {MAX_BODY_LEN}");
        };
        let [low, high] = len.to_le_bytes();
        let mut blob = Vec::with_capacity(body.len() + OVERHEAD);
        blob.extend(self.magic);
        blob.extend([self.version, low, high, header_check(self.version, low, high)]);
        blob.extend(body);
        blob.extend(crc32fast::hash(&blob).to_le_bytes());
        Ok(blob)
    }

    /// The body of the blob that `bytes` starts with. Whatever follows the blob is ignored.
    pub fn open<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let len = self.blob_len(bytes.iter().copied())?;
        match bytes.get(..len).and_then(<[u8]>::split_last_chunk) {
            Some((covered, &sum)) if crc32fast::hash(covered) == u32::from_le_bytes(sum) => {
                Ok(&covered[HEADER_LEN..])
            }
            _ => Err(self.damaged()),
        }
    }

    /// Copies and checks the whole blob at `start`. One that runs into an inaccessible page is an
    /// error, not a fault.
    ///
    /// # Safety
    /// `start` is null or its first byte is readable. No other thread changes or unmaps the blob.
    pub unsafe fn copy_from_ptr(&self, start: *const u8) -> Result<Vec<u8>> {
        if start.is_null() {
            bail!(INVALID_PARAM, "the {} is a null pointer", self.what);
        }
        let offset_in_page = page_size() - 1;
        let bytes = (0..).map_while(|offset| {
            let byte = start.wrapping_add(offset);
            let enters_page = offset != 0 && byte.addr() & offset_in_page == 0;
            // SAFETY: the page is readable. The load is volatile because a truncated blob makes it
            // stray outside the caller's allocation.
            (!enters_page || is_readable(byte.addr())).then(|| unsafe { byte.read_volatile() })
        });
        let len = self.blob_len(bytes.clone())?;
        let mut blob = Vec::with_capacity(len);
        blob.extend(bytes.take(len));
        self.open(&blob)?;
        Ok(blob)
    }

    /// Reads the header, and stops at the first byte that shows it to be foreign.
    fn blob_len(&self, mut bytes: impl Iterator<Item = u8>) -> Result<usize> {
        let mut next = || bytes.next().ok_or_else(|| self.damaged());
        for expected in self.magic {
            if next()? != expected {
                return Err(error!(INVALID_PARAM, "the {} is not from rucx", self.what)
                    .with_remedy("if it is UCX's own: all processes of a job must use rucx"));
            }
        }
        let (version, low, high) = (next()?, next()?, next()?);
        if next()? != header_check(version, low, high) {
            return Err(self.damaged());
        }
        if version != self.version {
            let (what, ours) = (self.what, self.version);
            return Err(error!(INVALID_PARAM, "the {what} has wire version {version}, not {ours}")
                .with_remedy("all processes of a job must use the same version of rucx"));
        }
        Ok(usize::from(u16::from_le_bytes([low, high])) + OVERHEAD)
    }

    fn damaged(&self) -> Error {
        error!(INVALID_PARAM, "the {} is truncated or corrupt", self.what)
            .with_remedy("pass all of its bytes, unchanged")
    }
}

/// Changes with any one byte, and does not hold for a header filled with one value.
fn header_check(version: u8, low: u8, high: u8) -> u8 {
    version ^ low ^ high ^ 0xa5
}
