//! The datagrams of UD.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const ASKS: u8 = 1 << 0;
const HAS_RECEIPT: u8 = 1 << 1;
const HAS_GAP: u8 = 1 << 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Opens the sender's stream, and holds its address. It and the next two have sequence numbers.
    Hello,
    /// Of a message that goes on.
    Part,
    /// A whole message, or the end of one, with its id.
    End(u8),
    /// Only a receipt.
    Ack,
    /// Asks whether all before its sequence number has arrived.
    Probe,
    /// The sender's iface is closed.
    Bye,
}

/// The state of the stream that goes the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// All before it has arrived.
    pub expected: u32,
    /// How many packets from there may be sent.
    pub window: u16,
    /// Later packets have come without it.
    pub has_gap: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub kind: Kind,
    pub sequence: u32,
    /// Asks for a receipt at once.
    pub asks: bool,
    pub receipt: Option<Receipt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    /// That of the two ifaces.
    pub token: u64,
    pub head: Head,
    pub payload: &'a [u8],
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Raw {
    token: U64,
    sequence: U32,
    expected: U32,
    window: U16,
    kind: u8,
    id: u8,
    flags: u8,
    /// Keeps the payload aligned to 8.
    padding: [u8; 3],
}

impl<'a> Packet<'a> {
    pub const HEADER: usize = size_of::<Raw>();

    #[inline]
    pub fn emit_header(&self) -> [u8; Packet::HEADER] {
        let Head { kind, sequence, asks, receipt } = self.head;
        let (kind, id) = match kind {
            Kind::Hello => (0, 0),
            Kind::Part => (1, 0),
            Kind::End(id) => (2, id),
            Kind::Ack => (3, 0),
            Kind::Probe => (4, 0),
            Kind::Bye => (5, 0),
        };
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let flags = flag(asks, ASKS) | flag(receipt.is_some(), HAS_RECEIPT);
        let Receipt { expected, window, has_gap } =
            receipt.unwrap_or(Receipt { expected: 0, window: 0, has_gap: false });
        zerocopy::transmute!(Raw {
            token: self.token.into(),
            sequence: sequence.into(),
            expected: expected.into(),
            window: window.into(),
            kind,
            id,
            flags: flags | flag(has_gap, HAS_GAP),
            padding: [0; 3],
        })
    }

    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (raw, payload) = Raw::read_from_prefix(bytes).ok()?;
        let kinds = [Kind::Hello, Kind::Part, Kind::End(raw.id), Kind::Ack, Kind::Probe, Kind::Bye];
        let has = |flag| raw.flags & flag != 0;
        let head = Head {
            kind: *kinds.get(usize::from(raw.kind))?,
            sequence: raw.sequence.get(),
            asks: has(ASKS),
            receipt: has(HAS_RECEIPT).then_some(Receipt {
                expected: raw.expected.get(),
                window: raw.window.get(),
                has_gap: has(HAS_GAP),
            }),
        };
        Some(Self { token: raw.token.get(), head, payload })
    }
}
