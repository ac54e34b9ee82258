//! Unpredictable values. Each comes from the kernel, so a forked child never repeats its parent.
#![allow(unsafe_code)] // `nix` has no `getrandom`.

use std::fs::File;
use std::io::{self, Read};

pub fn u64() -> u64 {
    u64::from_ne_bytes(bytes())
}

/// # Panics
/// If the system offers neither `getrandom` nor `/dev/urandom`: a guessable secret would be worse.
pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    Getrandom
        .read_exact(&mut bytes)
        .or_else(|_| File::open("/dev/urandom")?.read_exact(&mut bytes))
        .expect("the kernel supplies random bytes");
    bytes
}

struct Getrandom;

impl Read for Getrandom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the kernel writes at most `buffer.len()` bytes.
        let count = unsafe { libc::getrandom(buffer.as_mut_ptr().cast(), buffer.len(), 0) };
        usize::try_from(count).map_err(|_| io::Error::last_os_error())
    }
}
