//! What workers say to each other: a transport's message id, one of these heads, and its tail.
//!
//! Words are in the sender's byte order, which is little-endian on every supported machine. The
//! version in a worker's address covers all of this. Parsing checks lengths, and never panics.
//!
//! `from` is the *name* of the sending endpoint, which its [`Hello`] ties to one of the receiver's.
//! `offer`, `receive` and `asker` are keys of the worker that made them, quoted back to it.

use ucs::{Result, Status, error};
use uct::{AtomicOp, Width};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const _: () = assert!(cfg!(target_endian = "little"));

pub(crate) const VERSION: u8 = 1;

pub(crate) trait Head: Sized + FromBytes + IntoBytes + Immutable {
    const ID: u8;

    /// Splits a message into its head and its tail.
    #[inline]
    fn parse(message: &[u8]) -> Result<(Self, &[u8])> {
        Self::read_from_prefix(message).map_err(|_| too_short(Self::ID, message.len()))
    }
}

#[cold]
fn too_short(id: u8, length: usize) -> ucs::Error {
    error!(IO_ERROR, "{length} bytes are too few for a message of kind {id}")
}

macro_rules! heads {
    ($($(#[$doc:meta])* $id:literal => $name:ident { $($field:ident: $type:ty),* })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
        pub(crate) struct $name {
            $(pub(crate) $field: $type),*
        }

        impl Head for $name {
            const ID: u8 = $id;
        }
    )*};
}

heads! {
    /// A whole tagged message follows.
    0 => Tag { tag: u64 }
    /// A whole active message that needs no reply endpoint: its header and payload follow.
    1 => Am { id: u16, reply: u16, header_length: u32 }
    /// A message of `length` bytes begins. The subject's header and the first bytes follow.
    2 => Eager { from: u64, length: u64, subject: Subject }
    /// More of the sender's last [`Eager`] message follows.
    3 => More { from: u64 }
    /// Bytes of a stream follow.
    4 => Stream { from: u64 }
    /// A message waits at the sender's `address`, in this type of `memory`. After the subject's
    /// header come any number of [`Grant`]s.
    5 => Offer { from: u64, length: u64, subject: Subject, offer: u64, address: u64, memory: u64 }
    /// Asks for the first `length` bytes of an offer, as [`Data`], or if `mapped` as [`Staged`] too.
    6 => Accept { offer: u64, receive: u64, length: u64, mapped: u64 }
    /// Bytes for a receive follow: an offer's, a get's or an atomic's.
    7 => Data { receive: u64, offset: u64 }
    /// The receiver is done with an offer.
    8 => Release { offer: u64, status: WireStatus }
    /// Bytes to write follow.
    9 => Put { from: u64, region: u64, address: u64 }
    10 => Get { from: u64, region: u64, address: u64, length: u64, receive: u64 }
    /// `receive` is zero if the old value is not wanted.
    11 => Atomic { from: u64, region: u64, address: u64, operand: u64, expected: u64, receive: u64, op: u32, width: u32 }
    /// A receive will get no data.
    12 => Refuse { receive: u64, status: WireStatus }
    13 => Flush { from: u64, asker: u64 }
    /// With the first error among the puts and atomics since the last flush.
    14 => Flushed { asker: u64, status: WireStatus }
    /// Precedes all that names `from`. The receiver's side of the pair is to be named `to`, and
    /// the sender's address follows. `connected` is for a pair that a listener made, and `ports`
    /// repeats its card's, which this may overtake.
    15 => Hello { from: u64, to: u64, connected: u64, ports: u64 }
    /// Nothing more will name `from`. If `aborted`, its unfinished messages and offers are void.
    16 => Goodbye { from: u64, aborted: u64 }
    /// Asks the sender to write its half of an offer to `buffer`, claiming it by this use of the
    /// receiver's `word`. The buffer's key for iface `port` follows, and then the word's.
    17 => Invite { accept: Accept, buffer: u64, word: u64, serial: u64, port: u32, key_length: u32 }
    /// Asks the sender to put an offer's bytes at `buffer`, or else to push them. [`Grant`]s follow.
    18 => Place { accept: Accept, buffer: u64 }
    /// The bytes of a receive have been put.
    19 => Placed { receive: u64 }
    /// The next bytes of a receive are at this `address` in the sender's pool.
    20 => Staged { offer: u64, receive: u64, address: u64, length: u64 }
    /// The receiver is done with the oldest staged bytes.
    21 => Taken { offer: u64 }
    /// The link `from`, at its worker's `port`, wants to pair with one at the receiver's `peer_port`.
    /// The address of its end follows, and then its worker's.
    22 => PairRequest { from: u64, end_length: u32, port: u8, peer_port: u8, padding: u16 }
    /// The link `from` has joined the link `to`. The address of its end follows.
    23 => PairAnswer { from: u64, to: u64 }
    /// The first message over a link.
    24 => PairProbe { to: u64 }
    /// The reason follows, as text.
    25 => PairRefusal { to: u64 }
    /// An offer of a tagged message whose bytes follow, so that its [`Release`] is all the answer.
    26 => Enclosed { from: u64, length: u64, tag: u64, offer: u64 }
    /// The sender would like to cancel its offer. If it has not matched, a [`Release`] says so.
    30 => Withdraw { from: u64, offer: u64 }
    /// Asks a worker with a limit on unexpected data for another window of one kind of it.
    31 => AskCredit { from: u64, asker: u64, kind: u32, need: u32 }
    /// The window, or instead leave to make this many `offers`.
    32 => Credit { asker: u64, kind: u32, offers: u32 }
}

/// A key to one side's buffer in a rendezvous, for the way from its `port` to the other's `peer_port`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grant<'a> {
    pub(crate) kind: u8,
    pub(crate) port: u8,
    pub(crate) peer_port: u8,
    pub(crate) key: &'a [u8],
}

impl<'a> Grant<'a> {
    pub(crate) const COPY: u8 = 0;
    pub(crate) const RAIL: u8 = 1;
    /// The key is to the pool that the buffer is staged through, in the message lane's domain.
    pub(crate) const POOL: u8 = 2;
    const HEAD: usize = 4;

    pub(crate) fn packed_length(&self) -> usize {
        Self::HEAD + self.key.len()
    }

    pub(crate) fn emit(&self, room: &mut [u8]) -> usize {
        let (head, key) = room[..self.packed_length()].split_at_mut(Self::HEAD);
        head.copy_from_slice(&[self.kind, self.port, self.peer_port, self.key.len() as u8]);
        key.copy_from_slice(self.key);
        self.packed_length()
    }

    /// Reads grants until the bytes run out or stop making sense.
    pub(crate) fn parse_all(mut list: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (&[kind, port, peer_port, length], rest) = list.split_first_chunk()?;
            let (key, rest) = rest.split_at_checked(length.into())?;
            list = rest;
            Some(Self { kind, port, peer_port, key })
        })
    }

    pub(crate) fn find(list: &'a [u8], kind: u8) -> Option<Self> {
        Self::parse_all(list).find(|grant| grant.kind == kind)
    }
}

/// What a message is matched by: the head that it would have had as a whole message.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Subject {
    id: u64,
    pub(crate) word: u64,
}

pub(crate) enum Addressee<'a> {
    Tag(u64),
    Am(Am, &'a [u8]),
}

impl Subject {
    #[inline]
    pub(crate) fn tag(tag: u64) -> Self {
        Self { id: Tag::ID.into(), word: tag }
    }

    #[inline]
    pub(crate) fn am(am: Am) -> Self {
        Self { id: Am::ID.into(), word: zerocopy::transmute!(am) }
    }

    #[inline]
    pub(crate) fn is_tag(self) -> bool {
        self.id == u64::from(Tag::ID)
    }

    /// The id to send a whole message with, unless the receiver must learn who sent it.
    #[inline]
    pub(crate) fn anonymous_id(self) -> Option<u8> {
        let am: Am = zerocopy::transmute!(self.word);
        (self.is_tag() || am.reply == 0).then_some(self.id as u8)
    }

    /// Takes an active message's header off the tail.
    pub(crate) fn split(self, tail: &[u8]) -> Result<(Addressee<'_>, &[u8])> {
        if self.is_tag() {
            return Ok((Addressee::Tag(self.word), tail));
        }
        let am: Am = zerocopy::transmute!(self.word);
        am.split(tail).map(|(header, rest)| (Addressee::Am(am, header), rest))
    }
}

impl Am {
    #[inline]
    pub(crate) fn split(self, tail: &[u8]) -> Result<(&[u8], &[u8])> {
        let length = self.header_length as usize;
        let (header, rest) =
            tail.split_at_checked(padded(length)).ok_or_else(|| too_short(Self::ID, tail.len()))?;
        Ok((&header[..length], rest))
    }
}

/// The room that a user's header takes, so that the payload after it is aligned.
#[inline]
pub(crate) fn padded(header_length: usize) -> usize {
    header_length.next_multiple_of(size_of::<u64>())
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub(crate) struct WireStatus(i64);

impl From<Status> for WireStatus {
    fn from(status: Status) -> Self {
        Self(status.0.into())
    }
}

impl From<WireStatus> for Status {
    /// Whatever a peer says, the result is success or an error that C can hold in a pointer.
    fn from(status: WireStatus) -> Self {
        if (-99..=0).contains(&status.0) { Self(status.0 as i8) } else { Self::IO_ERROR }
    }
}

impl Atomic {
    const OPS: [AtomicOp; 6] = [
        AtomicOp::Add,
        AtomicOp::Swap,
        AtomicOp::CompareSwap,
        AtomicOp::And,
        AtomicOp::Or,
        AtomicOp::Xor,
    ];

    pub(crate) fn new(from: u64, region: u64, address: u64, atomic: uct::Atomic) -> Self {
        let uct::Atomic { op, width, operand, expected } = atomic;
        let op = Self::OPS.iter().take_while(|known| **known != op).count() as u32;
        Self {
            from,
            region,
            address,
            operand,
            expected,
            receive: 0,
            op,
            width: width.bytes() as u32,
        }
    }

    pub(crate) fn operation(&self) -> Result<uct::Atomic> {
        let known = Self::OPS.get(self.op as usize).zip(Width::from_bytes(self.width as usize));
        let (&op, width) = known.ok_or_else(|| {
            error!(INVALID_PARAM, "no atomic {} is {} bytes wide", self.op, self.width)
        })?;
        Ok(uct::Atomic { op, width, operand: self.operand, expected: self.expected })
    }
}

/// Any head with up to a word of tail, ready to send or to queue.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    pub(crate) id: u8,
    length: u8,
    bytes: [u8; Self::MAX_LENGTH],
}

impl Frame {
    /// What every transport takes as a short message.
    pub(crate) const MAX_LENGTH: usize = 56;

    #[inline]
    pub(crate) fn new<H: Head>(head: H) -> Self {
        const { assert!(size_of::<u64>() <= size_of::<H>() && size_of::<H>() <= Self::MAX_LENGTH) };
        Self { id: H::ID, length: 0, bytes: [0; Self::MAX_LENGTH] }.followed_by(head.as_bytes())
    }

    #[inline]
    pub(crate) fn followed_by(mut self, tail: &[u8]) -> Self {
        self.bytes[self.length.into()..][..tail.len()].copy_from_slice(tail);
        Self { length: self.length + tail.len() as u8, ..self }
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    #[inline]
    pub(crate) fn as_short(&self) -> (u64, &[u8]) {
        let (word, rest) = self.as_bytes().split_first_chunk().expect("a head has a word");
        (u64::from_ne_bytes(*word), rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_comes_back_with_its_tail_and_a_short_one_is_refused() {
        let head = Data { receive: 7, offset: 9 };
        let frame = Frame::new(head).followed_by(b"tail");
        assert_eq!(Data::parse(frame.as_bytes()).unwrap(), (head, &b"tail"[..]));
        assert!(Data::parse(&frame.as_bytes()[..15]).is_err());
    }

    #[test]
    fn grants_come_back_up_to_one_that_is_cut_short() {
        let grants =
            [&b"key"[..], b""].map(|key| Grant { kind: Grant::RAIL, port: 1, peer_port: 2, key });
        let mut list = [0; 11];
        assert_eq!(grants.iter().fold(0, |used, grant| used + grant.emit(&mut list[used..])), 11);
        assert_eq!(Vec::from_iter(Grant::parse_all(&list)), grants);
        assert_eq!(Vec::from_iter(Grant::parse_all(&list[..10])), grants[..1]);
        assert_eq!(Grant::parse_all(&list[..6]).count(), 0);
    }

    #[test]
    fn every_atomic_survives_the_wire() {
        for op in Atomic::OPS {
            let atomic = uct::Atomic { op, width: Width::Bits32, operand: 1, expected: 2 };
            let sent = Atomic::new(0, 0, 0, atomic);
            assert_eq!(sent.operation().unwrap(), atomic);
            assert!(Atomic { op: 6, ..sent }.operation().is_err());
            assert!(Atomic { width: 2, ..sent }.operation().is_err());
        }
    }

    #[test]
    fn a_header_longer_than_its_message_is_refused() {
        let am = Am { id: 0, reply: 0, header_length: 3 };
        assert_eq!(am.split(b"abc.....xy").unwrap(), (&b"abc"[..], &b"xy"[..]));
        assert!(am.split(b"abc").is_err());
        assert!(Am { header_length: u32::MAX, ..am }.split(&[0; 64]).is_err());
    }

    #[test]
    fn a_peer_cannot_leave_a_request_in_progress() {
        assert_eq!(Status::from(WireStatus::from(Status::CANCELED)), Status::CANCELED);
        assert_eq!(Status::from(WireStatus::from(Status::IN_PROGRESS)), Status::IO_ERROR);
    }
}
