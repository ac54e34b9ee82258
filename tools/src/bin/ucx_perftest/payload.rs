//! The bytes of messages. For `--verify`, they depend on the message's number and on their place.

use anyhow::{Context, Result, bail};

/// What a buffer holds when nobody looks. It is not zero, so that its pages are its own.
const FILLER: u8 = 0x5a;

/// Its pages are all touched, so that no test pays for their faults.
pub fn filler(length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length).with_context(|| format!("no room for {length} bytes"))?;
    bytes.resize(length, FILLER);
    Ok(bytes)
}

fn byte(message: u64, place: usize) -> u8 {
    let scrambled =
        (place as u64 + 1).wrapping_add(message >> 8 << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    // Within 256 messages no byte repeats, so a stale one shows.
    ((scrambled >> 56) as u8).wrapping_add(message as u8)
}

pub fn numbered(message: u64, length: usize) -> Result<Vec<u8>> {
    let mut bytes = filler(length)?;
    bytes.iter_mut().enumerate().for_each(|(place, it)| *it = byte(message, place));
    Ok(bytes)
}

/// Checks the part of a message that starts at `offset`.
pub fn verify(message: u64, offset: usize, bytes: &[u8]) -> Result<()> {
    for (&found, place) in bytes.iter().zip(offset..) {
        let expected = byte(message, place);
        if found != expected {
            bail!(
                "message {message} is damaged: byte {place} is {found:#04x}, not {expected:#04x}"
            );
        }
    }
    Ok(())
}

pub fn verify_whole(message: u64, size: usize, bytes: &[u8]) -> Result<()> {
    if bytes.len() != size {
        bail!("message {message} is damaged: it has {} bytes, not {size}", bytes.len());
    }
    verify(message, 0, bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stale_moved_changed_and_missing_bytes_are_found() {
        for message in [0, 254, 65536] {
            let bytes = numbered(message, 300).unwrap();
            verify(message, 100, &bytes[100..]).unwrap();
            assert!((0..300).all(|at| verify(message + 1, at, &bytes[at..=at]).is_err()));
            assert!(verify(message + 256, 0, &bytes).is_err());
            assert!(verify(message, 0, &bytes[256..]).is_err());
            assert!(verify_whole(message, 301, &bytes).is_err());
        }
    }
}
