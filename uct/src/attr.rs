//! Plain data that describes transports, and crosses the plugin boundary by value.

use std::ffi::CStr;
use std::fmt;

use bitflags::bitflags;
use ucs::{MemoryTypes, Speeds};

use crate::{Atomic, Width};

/// The name of a domain, transport or device: at most 31 bytes, and a C string too.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name([u8; 32]);

impl Name {
    /// Keeps as much of `text` as fits.
    pub fn new(text: &str) -> Self {
        let mut bytes = [0; 32];
        let fits = |end: &usize| text.is_char_boundary(*end);
        let length = (0..bytes.len()).rev().find(fits).unwrap_or(0);
        bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
        Self(bytes)
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }

    pub fn as_str(&self) -> &str {
        self.as_c_str().to_str().unwrap_or_default()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// How far a device reaches. The values are those of `uct_device_type_t`.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    Network,
    IntraNode,
    Accelerator,
    Loopback,
}

/// One transport on one device.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub transport: Name,
    pub device: Name,
    pub kind: DeviceKind,
}

impl Resource {
    /// The one resource of a transport that needs no device but memory.
    pub fn in_memory(transport: &str, kind: DeviceKind) -> Self {
        Self { transport: Name::new(transport), device: Name::new("memory"), kind }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.transport, self.device)
    }
}

bitflags! {
    /// What a memory domain can do.
    #[repr(transparent)]
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct DomainCapabilities: u64 {
        /// Maps the memory behind a peer's key.
        const ATTACH = 1 << 0;
        /// A registration is slow to make, and holds on to the pages that were mapped then. So
        /// users keep registrations, and end them when the memory goes. No handle is zero.
        const PINS = 1 << 1;
    }

    /// What an iface's endpoints can do.
    #[repr(transparent)]
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Capabilities: u64 {
        /// Short and packed messages, reliable and in order.
        const MESSAGES = 1 << 0;
        /// Messages sent from, and received into, the users' own buffers.
        const ZCOPY = 1 << 1;
        /// Reads and writes of registered memory, with no help from its owner.
        const REMOTE_COPY = 1 << 2;
        /// Gets, puts and atomics, which a device carries out while the caller goes on.
        const TRANSFERS = 1 << 3;
        /// An endpoint works once it is paired with one that the peer has made to us.
        const PAIRED = 1 << 4;
        /// Reaches no peer, but this process's own device memory: the endpoint that it connects to
        /// its own address copies and transfers to and from that memory, with an empty key.
        const STAGING = 1 << 5;
    }

    /// A set of [`AtomicOp`](crate::AtomicOp)s.
    #[repr(transparent)]
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct AtomicOps: u8 {
        const ADD = 1 << 0;
        const SWAP = 1 << 1;
        const COMPARE_SWAP = 1 << 2;
        const AND = 1 << 3;
        const OR = 1 << 4;
        const XOR = 1 << 5;
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DomainAttr {
    pub name: Name,
    pub capabilities: DomainCapabilities,
    /// The longest key that the domain makes.
    pub key_length: usize,
    /// The callers' memory that it makes keys for.
    pub registers: MemoryTypes,
    /// The memory that it makes, with keys.
    pub allocates: MemoryTypes,
    /// The device memory that it knows by its address.
    pub detects: MemoryTypes,
}

impl DomainAttr {
    /// A domain that can do nothing with memory.
    pub fn named(name: &str) -> Self {
        let (name, none) = (Name::new(name), MemoryTypes::empty());
        let capabilities = DomainCapabilities::empty();
        Self { name, capabilities, key_length: 0, registers: none, allocates: none, detects: none }
    }

    pub fn registers_host(&self) -> bool {
        self.registers.contains(MemoryTypes::HOST)
    }

    pub fn allocates_host(&self) -> bool {
        self.allocates.contains(MemoryTypes::HOST)
    }

    pub fn attaches(&self) -> bool {
        self.capabilities.contains(DomainCapabilities::ATTACH)
    }

    /// Whether peers can map the host memory that it allocates.
    pub fn shares_segments(&self) -> bool {
        self.allocates_host() && self.attaches()
    }

    pub fn pins(&self) -> bool {
        self.capabilities.contains(DomainCapabilities::PINS)
    }
}

/// An estimate of what an operation takes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// Seconds on the way.
    pub latency: f64,
    /// Seconds of the caller's CPU for each operation.
    pub overhead: f64,
    /// Bytes a second.
    pub bandwidth: f64,
}

impl Cost {
    /// The seconds that one operation on `length` bytes takes.
    pub fn of(&self, length: usize) -> f64 {
        self.latency + self.overhead + length as f64 / self.bandwidth
    }
}

/// An iface's abilities. With [`Capabilities::MESSAGES`], `max_short` is at least 48 bytes and
/// `max_packed` at least 4 KiB.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IfaceAttr {
    pub capabilities: Capabilities,
    /// The longest payload of a short message, not counting its 8-byte header.
    pub max_short: usize,
    /// The longest packed message.
    pub max_packed: usize,
    /// The longest header of a zero-copy message: at least 64 bytes, if there are any.
    pub max_zcopy_header: usize,
    /// The longest payload of a zero-copy message, whatever its header.
    pub max_zcopy: usize,
    /// The longest get or put.
    pub max_transfer: usize,
    /// The longest get or put whose loan needs no registration: at least 8 bytes.
    pub max_unregistered: usize,
    /// The memory that its copies and transfers may touch, on either side. Messages are always
    /// in host memory.
    pub memory: MemoryTypes,
    pub atomics32: AtomicOps,
    pub atomics64: AtomicOps,
    /// Its atomics are atomic with the CPU's too, and not only with each other.
    pub coherent_atomics: bool,
    pub cost: Cost,
}

impl IfaceAttr {
    /// An iface for host memory whose limits are all zero.
    pub const fn new(capabilities: Capabilities, cost: Cost) -> Self {
        Self {
            capabilities,
            max_short: 0,
            max_packed: 0,
            max_zcopy_header: 0,
            max_zcopy: 0,
            max_transfer: 0,
            max_unregistered: 0,
            memory: MemoryTypes::HOST,
            atomics32: AtomicOps::empty(),
            atomics64: AtomicOps::empty(),
            coherent_atomics: false,
            cost,
        }
    }

    pub fn can_apply(&self, atomic: &Atomic) -> bool {
        let ops = if atomic.width == Width::Bits32 { self.atomics32 } else { self.atomics64 };
        ops.contains(AtomicOps::from_bits_retain(1 << atomic.op as u8))
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct IfaceParams {
    /// The iface may be armed. Its peers then pay for a memory barrier on each send.
    pub wakeup: bool,
    /// The same for the ifaces of one worker, which one thread uses at a time. Zero for an iface
    /// that stands alone.
    pub worker: u64,
    /// How many endpoints the user expects to make, or zero.
    pub expected_endpoints: usize,
    /// What transports that copy by the CPU state their costs from.
    pub speeds: Speeds,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ConnectParams {
    /// What events call the endpoint.
    pub cookie: u64,
    /// If its path fails, the endpoint should go on over another, and lose nothing.
    pub failover: bool,
}

impl From<u64> for ConnectParams {
    fn from(cookie: u64) -> Self {
        Self { cookie, failover: false }
    }
}

/// What became of a send or a flush.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Sent {
    /// It reaches the peer with no further call, even if this process exits.
    Done,
    /// Accepted, in order, but it has left only once a later flush completes.
    Queued,
    /// Not accepted, and nothing changed. Try again after progress.
    Full,
}

/// What a peer needs to reach a region: up to 127 bytes that only its domain can read.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedKey {
    length: u8,
    bytes: [u8; Self::MAX_LENGTH],
}

impl PackedKey {
    pub const MAX_LENGTH: usize = 127;
    pub const EMPTY: Self = Self { length: 0, bytes: [0; Self::MAX_LENGTH] };

    /// Returns `None` past [`Self::MAX_LENGTH`].
    pub fn new(key: &[u8]) -> Option<Self> {
        let mut packed = Self { length: key.len() as u8, ..Self::EMPTY };
        packed.bytes.get_mut(..key.len())?.copy_from_slice(key);
        Some(packed)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

/// Memory that a domain has registered, allocated or attached.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RegionInfo {
    /// What the domain takes to release the region.
    pub handle: u64,
    /// Where the region starts in this process.
    pub address: usize,
    pub length: usize,
    /// Where it starts in the process that owns it: `address`, unless it is attached.
    pub owner_address: u64,
    pub key: PackedKey,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!(Name::new("eth0").as_str(), "eth0");
        assert_eq!(Name::new(&"é".repeat(20)).as_str(), "é".repeat(15));
    }

    #[test]
    fn a_key_past_the_limit_is_refused() {
        assert_eq!(PackedKey::new(&[7; 127]).unwrap().as_bytes(), [7; 127]);
        assert_eq!(PackedKey::new(&[7; 128]), None);
    }
}
