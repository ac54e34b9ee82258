//! The frames of an established connection.
//!
//! ```text
//! header: 8 | message | padding | payload
//! ```
//!
//! The header is a little-endian word. From its low end: 8 bits of kind, 8 of message id, 20 of
//! message length and 28 of payload length. The padding makes the frame a whole number of words,
//! so every message is aligned; it stands before the payload, so that a lent one comes last.

use ucs::{Result, bail};

pub(crate) const WORD: usize = size_of::<u64>();
pub(crate) const MAX_MESSAGE: usize = 64 << 10;
pub(crate) const MAX_PAYLOAD: usize = 4 << 20;
pub(crate) const MAX_PADDING: usize = WORD - 1;
/// The padding puts a payload of [`LONG_PAYLOAD`] bytes or more at least this far into its frame.
///
/// The kernel copies with `rep movsb`, which on AMD's Zen 3 is 18 times slower if the target is 1 to
/// 31 bytes further into its page than the source. An idle socket puts a frame at the start of a
/// page, and large buffers start at 0, 16 or a larger power of two. All of those stay clear of this.
pub(crate) const LONG_FRONT: usize = 160;
const LONG_PAYLOAD: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Message = 1,
    /// The sender has no endpoint on this connection now, though it may get one again.
    Idle = 2,
    /// The answer to `Idle` from one that has no endpoint either. It sends no more messages, and
    /// reads until the other closes.
    Bye = 3,
    /// The stream goes on in the rail whose number is the id. Positions do not count this frame.
    Hop = 4,
    /// The channel is resumable, and the sender has read up to the position that is the message.
    Receipt = 5,
    /// The sender closes a resumable channel, on purpose.
    End = 6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub kind: Kind,
    pub id: u8,
    pub message: usize,
    pub payload: usize,
}

impl Header {
    #[inline]
    pub(crate) fn message(id: u8, message: usize, payload: usize) -> Self {
        assert!(message <= MAX_MESSAGE && payload <= MAX_PAYLOAD, "a send passes the limits");
        Self { kind: Kind::Message, id, message, payload }
    }

    pub(crate) fn control(kind: Kind) -> Self {
        Self { kind, id: 0, message: 0, payload: 0 }
    }

    #[inline]
    pub(crate) fn emit(self) -> [u8; WORD] {
        let lengths = (self.payload as u64) << 20 | self.message as u64;
        (lengths << 16 | u64::from(self.id) << 8 | self.kind as u64).to_le_bytes()
    }

    #[inline]
    pub(crate) fn parse(bytes: [u8; WORD]) -> Result<Self> {
        let word = u64::from_le_bytes(bytes);
        let (message, payload) = ((word >> 16) as usize & 0xf_ffff, (word >> 36) as usize);
        let kind = match (bytes[0], message, payload) {
            (1, ..=MAX_MESSAGE, ..=MAX_PAYLOAD) => Kind::Message,
            (2, 0, 0) => Kind::Idle,
            (3, 0, 0) => Kind::Bye,
            (4, 0, 0) => Kind::Hop,
            (5, WORD, 0) => Kind::Receipt,
            (6, 0, 0) => Kind::End,
            _ => bail!(IO_ERROR, "the peer sent the invalid frame header {word:#018x}"),
        };
        Ok(Self { kind, id: bytes[1], message, payload })
    }

    /// The length of all that stands before the payload.
    #[inline]
    pub(crate) fn front(self) -> usize {
        let least = if self.payload >= LONG_PAYLOAD { LONG_FRONT } else { 0 };
        (least.max(WORD + self.message) + self.payload).next_multiple_of(WORD) - self.payload
    }
}

pub(crate) fn hop(rail: u8) -> [u8; WORD] {
    Header { id: rail, ..Header::control(Kind::Hop) }.emit()
}

pub(crate) fn receipt(position: u64) -> [[u8; WORD]; 2] {
    [Header { message: WORD, ..Header::control(Kind::Receipt) }.emit(), position.to_le_bytes()]
}
