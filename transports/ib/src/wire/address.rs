//! The addresses of ifaces, and of endpoints that pair.

use ucs::sealed::Format;
use ucs::{Result, error};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::seam::{Link, Place, Target};

const IFACE: Format = Format { magic: *b"rxIB", version: 1, what: "RDMA address" };
const PAIR: Format = Format { magic: *b"rxQP", version: 1, what: "RDMA endpoint address" };
/// Queue numbers and packet sequence numbers have 24 bits.
const NUMBERS: u32 = 1 << 24;

/// Transports of one family talk to each other, whether through verbs or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Rc,
    Dc,
    Ud,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub family: Family,
    pub place: Place,
    /// Its key is the iface's secret.
    pub target: Target,
    /// The longest message that the iface receives.
    pub max_message: u32,
    /// How many messages an endpoint may send that the iface has not taken. At least one.
    pub window: u32,
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct RawAddress {
    family: u8,
    link: u8,
    lid: U16,
    pkey: U16,
    mtu: U16,
    gid: [u8; 16],
    number: U32,
    key: U64,
    max_message: U32,
    window: U32,
}

impl Address {
    pub fn emit(&self) -> Vec<u8> {
        let raw = RawAddress {
            family: self.family as u8,
            link: self.place.link as u8,
            lid: self.place.lid.into(),
            pkey: self.place.pkey.into(),
            mtu: self.place.mtu.into(),
            gid: self.place.gid.octets(),
            number: self.target.number.into(),
            key: self.target.key.into(),
            max_message: self.max_message.into(),
            window: self.window.into(),
        };
        IFACE.seal(raw.as_bytes()).expect("a short body")
    }

    /// Reads the address of an iface that this one can talk to.
    pub fn parse_peer(&self, bytes: &[u8]) -> Result<Self> {
        match Self::parse(bytes)? {
            peer if peer.family == self.family => Ok(peer),
            peer => Err(error!(UNREACHABLE, "{:?} cannot talk to {:?}", self.family, peer.family)),
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        read(&IFACE, bytes, |raw: RawAddress| {
            let (number, mtu) = (raw.number.get(), raw.mtu.get());
            let is_mtu = mtu.is_power_of_two() && (256..=4096).contains(&mtu);
            let link = *[Link::Infiniband, Link::RoceV1, Link::RoceV2].get(raw.link as usize)?;
            (is_mtu && number < NUMBERS && raw.window != 0).then_some(Self {
                family: *[Family::Rc, Family::Dc, Family::Ud].get(raw.family as usize)?,
                place: Place {
                    link,
                    lid: raw.lid.get(),
                    gid: raw.gid.into(),
                    pkey: raw.pkey.get(),
                    mtu,
                },
                target: Target { number, key: raw.key.get() },
                max_message: raw.max_message.get(),
                window: raw.window.get(),
            })
        })
    }

    /// The same for both ifaces, and known only to those who have both addresses.
    pub fn token_with(&self, peer: &Self) -> u64 {
        self.target.key.wrapping_add(peer.target.key)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PairAddress {
    /// That of the two ifaces.
    pub token: u64,
    pub number: u32,
    pub sequence: u32,
    pub reads: u8,
}

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct RawPairAddress {
    token: U64,
    number: U32,
    sequence: U32,
    reads: u8,
}

impl PairAddress {
    /// The first sequence number is random, so that a queue takes no packet that was meant for an
    /// earlier one of its number.
    pub fn new(token: u64, number: u32, reads: u8) -> Self {
        Self { token, number, sequence: ucs::random::u64() as u32 % NUMBERS, reads }
    }

    pub fn emit(&self) -> Vec<u8> {
        let (token, number, sequence) =
            (self.token.into(), self.number.into(), self.sequence.into());
        let raw = RawPairAddress { token, number, sequence, reads: self.reads };
        PAIR.seal(raw.as_bytes()).expect("a short body")
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        read(&PAIR, bytes, |raw: RawPairAddress| {
            let (token, number, sequence) = (raw.token.get(), raw.number.get(), raw.sequence.get());
            (number.max(sequence) < NUMBERS).then_some(Self {
                token,
                number,
                sequence,
                reads: raw.reads,
            })
        })
    }
}

fn read<Raw: FromBytes, T>(
    format: &Format,
    bytes: &[u8],
    check: fn(Raw) -> Option<T>,
) -> Result<T> {
    let checked = Raw::read_from_bytes(format.open(bytes)?).ok().and_then(check);
    checked.ok_or_else(|| error!(INVALID_ADDR, "the {} is not valid", format.what))
}
