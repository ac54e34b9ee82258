//! The messages that cases send.
#![allow(unsafe_code)] // Lends payloads, which live as long as the process.

use std::cell::RefCell;
use std::fmt;
use std::sync::LazyLock;

use uct::{Capabilities, Domain, Ep, IfaceAttr, Loan, Region, Sent, Window};

use super::node::{Node, until};

const SERIAL: usize = size_of::<u64>();

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let word = |n: u64| (n ^ n >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
    (1..(1 << 20) + 1024).map(word).collect::<Vec<_>>().into_flattened()
});

thread_local! {
    static NOISE_REGION: RefCell<Option<Region>> = const { RefCell::new(None) };
}

/// `length` bytes, up to 8 MiB, that differ with `seed`, and with their position.
pub fn pattern(seed: u64, length: usize) -> &'static [u8] {
    &NOISE[seed as usize % 4093..][..length]
}

/// Makes zero-copy letters fit for the endpoints of `domain`, and of no other.
pub fn register_patterns(domain: &Domain) {
    // SAFETY: the noise is static, and is only sent.
    let window = unsafe { Window::new(NOISE.as_ptr().expose_provenance(), NOISE.len()) };
    NOISE_REGION.set(Some(domain.register(&window).unwrap()));
}

fn lend(pattern: &'static [u8]) -> Loan {
    // SAFETY: a pattern is static, and its region is replaced only with the rig.
    NOISE_REGION.with_borrow(|region| unsafe {
        let loan = Loan::new(pattern);
        region.as_ref().map_or(loan, |region| loan.registered(region))
    })
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Short,
    Packed,
    ZeroCopy,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    pub id: u8,
    pub bytes: Vec<u8>,
    pub payload: Vec<u8>,
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, bytes, payload) = (self.id, self.bytes.len(), self.payload.len());
        write!(f, "#{:?} (id {id}, {bytes} + {payload} bytes)", self.serial())
    }
}

impl Message {
    pub fn serial(&self) -> Option<u64> {
        self.bytes.first_chunk().copied().map(u64::from_ne_bytes)
    }
}

/// A message to send, whose content follows from these numbers.
#[derive(Clone, Copy, Debug)]
pub struct Letter {
    pub way: Way,
    pub serial: u64,
    /// Of the message, which starts with as much of the serial as fits.
    pub length: usize,
    pub payload: usize,
}

impl Letter {
    pub fn short(serial: u64, payload: usize) -> Self {
        Self { way: Way::Short, serial, length: SERIAL + payload, payload: 0 }
    }

    pub fn packed(serial: u64, length: usize) -> Self {
        Self { way: Way::Packed, serial, length, payload: 0 }
    }

    pub fn zero_copy(serial: u64, length: usize, payload: usize) -> Self {
        Self { way: Way::ZeroCopy, serial, length, payload }
    }

    /// Goes through every way that the transport has, with sizes that are mostly small.
    pub fn varied(serial: u64, attr: &IfaceAttr) -> Self {
        let dice = serial.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let size = |limit: usize| (dice as usize % (limit + 1)) >> (dice % 11);
        match dice % 7 {
            0 if attr.capabilities.contains(Capabilities::ZCOPY) => {
                let header = SERIAL + size(100.min(attr.max_zcopy_header - SERIAL));
                Self::zero_copy(serial, header, size(attr.max_zcopy.min(300_000)))
            }
            0..=2 => Self::packed(serial, SERIAL + size(attr.max_packed - SERIAL)),
            _ => Self::short(serial, size(attr.max_short)),
        }
    }

    pub fn message(&self) -> Message {
        let mut bytes = [&self.serial.to_ne_bytes(), pattern(self.serial, self.length)].concat();
        bytes.truncate(self.length);
        Message {
            id: self.serial as u8,
            bytes,
            payload: pattern(!self.serial, self.payload).into(),
        }
    }

    pub fn try_send(&self, ep: &Ep) -> Sent {
        let Message { id, bytes, .. } = Self { payload: 0, ..*self }.message();
        match self.way {
            Way::Short => ep.send_short(id, self.serial, &bytes[SERIAL..]),
            Way::Packed => ep.send_packed(id, bytes.len(), |room| {
                room.copy_from_slice(&bytes);
                bytes.len()
            }),
            Way::ZeroCopy => ep.send_zcopy(id, &bytes, lend(pattern(!self.serial, self.payload))),
        }
    }

    /// Makes progress on `nodes` until the letter is accepted.
    #[track_caller]
    pub fn send(&self, ep: &Ep, nodes: &[&Node]) -> Sent {
        let mut sent = Sent::Full;
        until(nodes, || {
            sent = self.try_send(ep);
            sent != Sent::Full
        });
        sent
    }
}
