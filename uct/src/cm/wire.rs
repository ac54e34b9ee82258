//! The frames of a connection: a magic word, a version, a kind, a length, and private data.

use ucs::{Result, bail};

/// The most private data in a request or an acceptance, in bytes.
pub const MAX_PRIVATE_DATA: usize = 16 << 10;

const MAGIC: [u8; 4] = *b"rucm";
const VERSION: u8 = 1;
const HEADER: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Request = 1,
    Accept,
    Reject,
    Notify,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::Request, Self::Accept, Self::Reject, Self::Notify];
}

pub(super) fn encode(kind: Kind, data: &[u8]) -> Result<Vec<u8>> {
    let length = within_limit(data.len())? as u16;
    Ok([&MAGIC[..], &[VERSION, kind as u8], &length.to_le_bytes(), data].concat())
}

fn within_limit(length: usize) -> Result<usize> {
    if length > MAX_PRIVATE_DATA {
        bail!(EXCEEDS_LIMIT, "{length} bytes of private data are more than {MAX_PRIVATE_DATA}");
    }
    Ok(length)
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Decoded<'a> {
    Frame(Kind, &'a [u8]),
    /// At least this many more bytes belong to the frame.
    Missing(usize),
}

/// Reads the frame that `bytes` start with. Foreign bytes are refused at the first wrong one.
pub(super) fn decode(bytes: &[u8]) -> Result<Decoded<'_>> {
    if bytes.iter().zip(MAGIC).any(|(found, expected)| *found != expected) {
        bail!(UNREACHABLE, "the peer does not speak rucx's connection protocol (is it UCX?)");
    }
    let Some((&[.., version, kind, low, high], rest)) = bytes.split_first_chunk::<HEADER>() else {
        return Ok(Decoded::Missing(HEADER - bytes.len()));
    };
    if version != VERSION {
        bail!(UNREACHABLE, "the peer's connection protocol is version {version}, not {VERSION}");
    }
    let Some(kind) = Kind::ALL.into_iter().find(|known| *known as u8 == kind) else {
        bail!(UNREACHABLE, "the peer sent a frame of the unknown kind {kind}");
    };
    let length = within_limit(u16::from_le_bytes([low, high]).into())?;
    Ok(match rest.get(..length) {
        Some(data) => Decoded::Frame(kind, data),
        None => Decoded::Missing(length - rest.len()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_whole_only_at_its_last_byte_and_never_asks_for_more() {
        for (kind, length) in Kind::ALL.into_iter().zip([MAX_PRIVATE_DATA, 300, 1, 0]) {
            let data = vec![7; length];
            let frame = encode(kind, &data).unwrap();
            for cut in 0..frame.len() {
                let Ok(Decoded::Missing(missing)) = decode(&frame[..cut]) else { panic!("{cut}") };
                assert!((1..=frame.len() - cut).contains(&missing));
            }
            assert_eq!(decode(&frame), Ok(Decoded::Frame(kind, &data)));
        }
    }

    #[test]
    fn each_bad_header_is_refused_with_its_cause() {
        let refusals: [(&[u8], &str); 4] = [
            (b"G", "does not speak"),
            (b"rucm\x02\x01\0\0", "version 2"),
            (b"rucm\x01\x09\0\0", "unknown kind 9"),
            (b"rucm\x01\x01\x01\x40", "16385 bytes"),
        ];
        for (bytes, cause) in refusals {
            assert!(decode(bytes).unwrap_err().cause().contains(cause), "{cause}");
        }
        assert!(encode(Kind::Request, &[0; MAX_PRIVATE_DATA + 1]).is_err());
    }
}
