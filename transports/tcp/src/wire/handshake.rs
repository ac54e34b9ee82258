//! Both ends prove that they know the secret of the acceptor's address, and neither shows it.
//!
//! They take turns, and each of the four notes is `magic: 8 | value: 8 | tag: 16`. The tag is a
//! hash of all values so far, keyed by the secret, so no note serves in another place.
//!
//! ```text
//! dialer:   its nonce    A stranger cannot tag this, and so is told nothing.
//! acceptor: its nonce    The dialer has found the right iface.
//! dialer:   the pair     The acceptor knows that this is no recording.
//! acceptor: zero         The welcome, unless two connections have crossed. Frames follow.
//! ```

use std::fmt;

use siphasher::sip128::SipHasher24;
use ucs::{Result, bail};
use zerocopy::IntoBytes;

use super::VERSION;

const MAGIC: [u8; 8] = [b'r', b'u', b'c', b'x', b't', b'c', b'p', VERSION];
const NOTES: usize = 4;

type Value = [u8; 8];
pub(crate) type Note = [u8; 32];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Secret(pub(super) [u8; 16]);

impl Secret {
    pub(crate) fn random() -> Self {
        Self(ucs::random::bytes())
    }

    fn tag(&self, bytes: &[u8]) -> u128 {
        SipHasher24::new_with_key(&self.0).hash(bytes).as_u128()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Names two ifaces, in either order. Only one who holds both addresses can work it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pair(Value);

impl Pair {
    pub(crate) fn of(one: Secret, other: Secret) -> Self {
        Self((one.min(other).tag(&one.max(other).0) as u64).to_le_bytes())
    }
}

/// What the owner of a handshake does next.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Wait,
    Send(Note),
    /// The dialer is genuine. To take the connection, send it this note.
    Proven {
        pair: Pair,
        welcome: Note,
    },
    /// The acceptor has taken the connection.
    Welcomed,
}

pub(crate) struct Handshake {
    secret: Secret,
    /// Our own values are there from the start.
    values: [Value; NOTES],
    notes_passed: usize,
    incoming: Note,
    filled: usize,
}

impl Handshake {
    /// Also returns the first note to send.
    pub(crate) fn dial(secret: Secret, nonce: Value, pair: Pair) -> (Self, Note) {
        let mut this = Self::new(secret, [nonce, [0; 8], pair.0, [0; 8]]);
        let hello = this.next_note();
        (this, hello)
    }

    pub(crate) fn accept(secret: Secret, nonce: Value) -> Self {
        Self::new(secret, [[0; 8], nonce, [0; 8], [0; 8]])
    }

    fn new(secret: Secret, values: [Value; NOTES]) -> Self {
        Self { secret, values, notes_passed: 0, incoming: [0; 32], filled: 0 }
    }

    /// Whether the other end has sent a valid note, and has been answered.
    pub(crate) fn has_answered(&self) -> bool {
        self.notes_passed >= 2
    }

    /// Where the next bytes go. It ends with the note, so that no frame is read by accident.
    pub(crate) fn space(&mut self) -> &mut [u8] {
        &mut self.incoming[self.filled..]
    }

    /// Takes `count` bytes that were written to [`Self::space`].
    pub(crate) fn advance(&mut self, count: usize) -> Result<Step> {
        self.filled += count;
        let seen = self.filled.min(MAGIC.len());
        if self.incoming[..seen] != MAGIC[..seen] || self.notes_passed == NOTES {
            bail!(UNREACHABLE, "something other than this version of rucx answers there");
        }
        if self.filled < self.incoming.len() {
            return Ok(Step::Wait);
        }
        self.filled = 0;
        self.values[self.notes_passed].copy_from_slice(&self.incoming[8..16]);
        // Takes the same time wherever they differ.
        let expected = self.next_note();
        if expected.iter().zip(self.incoming).fold(0, |bits, (a, b)| bits | (a ^ b)) != 0 {
            bail!(UNREACHABLE, "whoever answers there does not know the address's secret");
        }
        Ok(match self.notes_passed {
            1 | 2 => Step::Send(self.next_note()),
            3 => Step::Proven { pair: Pair(self.values[2]), welcome: self.next_note() },
            _ => Step::Welcomed,
        })
    }

    fn next_note(&mut self) -> Note {
        let transcript = &self.values[..=self.notes_passed];
        let mut note = [0; 32];
        note[..8].copy_from_slice(&MAGIC);
        note[8..16].copy_from_slice(&self.values[self.notes_passed]);
        note[16..].copy_from_slice(&self.secret.tag(transcript.as_bytes()).to_le_bytes());
        self.notes_passed += 1;
        note
    }
}
