//! Both ends prove that they know the secret of the acceptor's address, and neither shows it.
//!
//! They take turns, and each of the four notes is `magic: 8 | value: 16 | tag: 16`. The tag is a
//! hash of all values so far, keyed by the secret, so no note serves in another place.
//!
//! ```text
//! dialer:   its nonce    A stranger cannot tag this, and so is told nothing.
//! acceptor: its nonce    The dialer has found the right worker, and may still walk away.
//! dialer:   a request    The acceptor knows that this is no recording.
//! acceptor: a verdict    Withheld if two connections have crossed.
//! ```

use ucs::{Result, bail};

use super::request::Value;
use super::{Request, Secret, Session, VERSION, Verdict};

const MAGIC: [u8; 8] = [b'r', b'u', b'c', b'x', b't', b'c', b'p', VERSION];
const NOTES: usize = 4;

pub(crate) type Note = [u8; 40];

/// What the owner of a handshake does next.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Wait,
    Send(Note),
    /// The acceptor is genuine, and waits for [`Handshake::ask`].
    Found,
    /// The dialer is genuine, and waits for [`Handshake::answer`].
    Asked(Request),
    Answered(Verdict),
}

pub(crate) struct Handshake {
    secret: Secret,
    /// Our own nonce is there from the start.
    values: [Value; NOTES],
    is_dialer: bool,
    notes_passed: usize,
    incoming: Note,
    filled: usize,
}

impl Handshake {
    /// Also returns the first note to send.
    pub(crate) fn dial(secret: Secret, nonce: Value) -> (Self, Note) {
        let mut this = Self { is_dialer: true, ..Self::accept(secret, nonce) };
        let hello = this.next_note(nonce);
        (this, hello)
    }

    pub(crate) fn accept(secret: Secret, nonce: Value) -> Self {
        let values = [nonce; NOTES];
        Self { secret, values, is_dialer: false, notes_passed: 0, incoming: [0; 40], filled: 0 }
    }

    /// Whether the other end has sent a valid note.
    pub(crate) fn has_heard(&self) -> bool {
        self.notes_passed >= 2
    }

    /// Our end of the channel that this handshake opens.
    pub(crate) fn session(&self) -> Session {
        let nonces = u128::from_le_bytes(self.values[0]) ^ u128::from_le_bytes(self.values[1]);
        Session(nonces as u64 ^ u64::from(self.is_dialer))
    }

    /// Where the next bytes go. It ends with the note, so that no frame is read by accident.
    pub(crate) fn space(&mut self) -> &mut [u8] {
        &mut self.incoming[self.filled..]
    }

    /// Takes `count` bytes that were written to [`Self::space`].
    pub(crate) fn advance(&mut self, count: usize) -> Result<Step> {
        self.filled += count;
        let seen = self.filled.min(MAGIC.len());
        let is_their_turn =
            self.notes_passed < NOTES && self.notes_passed % 2 == usize::from(self.is_dialer);
        if self.incoming[..seen] != MAGIC[..seen] || seen > 0 && !is_their_turn {
            bail!(UNREACHABLE, "something other than this version of rucx answers there");
        }
        if self.filled < self.incoming.len() {
            return Ok(Step::Wait);
        }
        self.filled = 0;
        let value = std::array::from_fn(|index| self.incoming[MAGIC.len() + index]);
        // Takes the same time wherever they differ.
        let expected = self.next_note(value);
        if expected.iter().zip(self.incoming).fold(0, |bits, (a, b)| bits | (a ^ b)) != 0 {
            bail!(UNREACHABLE, "whoever answers there does not know the address's secret");
        }
        Ok(match self.notes_passed {
            1 => Step::Send(self.next_note(self.values[1])),
            2 => Step::Found,
            3 => Step::Asked(Request::parse(value)?),
            _ => Step::Answered(Verdict::parse(value)?),
        })
    }

    pub(crate) fn ask(&mut self, request: Request) -> Note {
        self.next_note(request.emit())
    }

    pub(crate) fn answer(&mut self, verdict: Verdict) -> Note {
        self.next_note(verdict.emit())
    }

    fn next_note(&mut self, value: Value) -> Note {
        self.values[self.notes_passed] = value;
        self.notes_passed += 1;
        let tag = self.secret.tag(self.values[..self.notes_passed].as_flattened());
        let mut note = [0; 40];
        note[..8].copy_from_slice(&MAGIC);
        note[8..24].copy_from_slice(&value);
        note[24..].copy_from_slice(&tag.to_le_bytes());
        note
    }
}
