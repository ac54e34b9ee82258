//! Turns a stream, cut anywhere, back into frames.

use ucs::Result;
use zerocopy::IntoBytes;

use super::frame::{Header, Kind, WORD};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Item<'a> {
    Message { id: u8, bytes: &'a [u8] },
    Piece { payload: Payload<'a>, bytes: &'a [u8] },
    Idle,
    Bye,
    Receipt(u64),
    End,
}

/// The stream goes on in another rail. The `rest` of the input waits until it comes back.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Hop<'a> {
    pub rail: u8,
    pub rest: &'a [u8],
}

/// A payload that has not all arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Payload<'a> {
    pub id: u8,
    pub message: &'a [u8],
    pub offset: usize,
    pub missing: usize,
}

#[derive(Default)]
pub(crate) struct Decoder {
    /// The front of the frame in hand, if it was cut or a payload follows it.
    stash: Vec<u64>,
    stashed: usize,
    header: Option<Header>,
    payload_taken: usize,
    /// All input so far, but for hops.
    taken: u64,
}

impl Decoder {
    /// How much of the stream is not needed again. Part of a header could yet turn out a hop.
    pub(crate) fn position(&self) -> u64 {
        self.taken - if self.header.is_none() { self.stashed as u64 } else { 0 }
    }

    /// The next input starts at [`Self::position`].
    pub(crate) fn rewind(&mut self) {
        self.taken = self.position();
        if self.header.is_none() {
            self.stashed = 0;
        }
    }

    /// How far past a word boundary the next input must start, for messages to be aligned.
    #[inline]
    pub(crate) fn phase(&self) -> usize {
        (self.stashed + self.payload_taken) % WORD
    }

    /// The buffer for cut frames, if no frame needs it now. It may be swapped for another.
    #[inline]
    pub(crate) fn idle_stash(&mut self) -> Option<&mut Vec<u64>> {
        (self.stashed == 0).then_some(&mut self.stash)
    }

    /// The payload that the next bytes belong to, if they belong to one.
    #[inline]
    pub(crate) fn payload(&self) -> Option<Payload<'_>> {
        let header = self.header.filter(|header| self.stashed == header.front())?;
        Some(Payload {
            id: header.id,
            message: &self.stash.as_bytes()[WORD..][..header.message],
            offset: self.payload_taken,
            missing: header.payload - self.payload_taken,
        })
    }

    /// Passes over bytes of the [`Self::payload`], which went straight to their place.
    pub(crate) fn skip(&mut self, count: usize) {
        self.taken += count as u64;
        self.pass_payload(count);
    }

    fn pass_payload(&mut self, count: usize) {
        self.payload_taken += count;
        if self.header.is_some_and(|header| self.payload_taken == header.payload) {
            (self.header, self.stashed, self.payload_taken) = (None, 0, 0);
        }
    }

    /// Takes all of `input`, or stops after a hop.
    #[inline]
    pub(crate) fn feed<'a>(
        &mut self,
        mut input: &'a [u8],
        mut emit: impl FnMut(Item<'_>),
    ) -> Result<Option<Hop<'a>>> {
        self.taken += input.len() as u64;
        while !input.is_empty() {
            let (used, hop) = if let Some((header, frame)) = self.whole_frame(input)? {
                (frame.len(), announce(header, frame, &mut emit))
            } else if let Some(payload) = self.payload() {
                let bytes = &input[..payload.missing.min(input.len())];
                emit(Item::Piece { payload, bytes });
                self.pass_payload(bytes.len());
                (bytes.len(), None)
            } else {
                self.gather(input, &mut emit)?
            };
            input = &input[used..];
            if let Some(rail) = hop {
                self.taken -= (WORD + input.len()) as u64;
                return Ok(Some(Hop { rail, rest: input }));
            }
        }
        Ok(None)
    }

    /// The usual case: `input` starts with all of a frame that has no payload.
    #[inline]
    fn whole_frame<'a>(&self, input: &'a [u8]) -> Result<Option<(Header, &'a [u8])>> {
        let Some(&word) = input.first_chunk().filter(|_| self.stashed == 0) else {
            return Ok(None);
        };
        let header = Header::parse(word)?;
        Ok(input.get(..header.front()).filter(|_| header.payload == 0).map(|all| (header, all)))
    }

    /// Adds to the stash, up to the end of the header or of the front. Returns how much it took,
    /// and the rail if that completes a hop.
    fn gather(
        &mut self,
        input: &[u8],
        emit: &mut impl FnMut(Item<'_>),
    ) -> Result<(usize, Option<u8>)> {
        let goal = self.header.map_or(WORD, Header::front);
        if self.stash.len() * WORD < goal {
            self.stash.resize(goal.div_ceil(WORD), 0);
        }
        let count = input.len().min(goal - self.stashed);
        self.stash.as_mut_bytes()[self.stashed..][..count].copy_from_slice(&input[..count]);
        self.stashed += count;
        if self.stashed == goal {
            let header = Header::parse(self.stash[0].to_ne_bytes())?;
            self.header = Some(header);
            if self.stashed == header.front() {
                let hop = announce(header, self.stash.as_bytes(), emit);
                self.pass_payload(0);
                return Ok((count, hop));
            }
        }
        Ok((count, None))
    }
}

/// Emits the item of a frame. A hop has none, and returns its rail.
#[inline]
fn announce(header: Header, front: &[u8], emit: &mut impl FnMut(Item<'_>)) -> Option<u8> {
    let bytes = &front[WORD..][..header.message];
    emit(match header.kind {
        Kind::Message => Item::Message { id: header.id, bytes },
        Kind::Idle => Item::Idle,
        Kind::Bye => Item::Bye,
        Kind::Receipt => Item::Receipt(u64::from_le_bytes(std::array::from_fn(|at| bytes[at]))),
        Kind::End => Item::End,
        Kind::Hop => return Some(header.id),
    });
    None
}
