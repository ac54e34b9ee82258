//! Plain data that describes transports, and crosses the plugin boundary by value.

use std::ffi::CStr;
use std::fmt;

use bitflags::bitflags;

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
        /// Makes keys for memory that the caller owns.
        const REGISTER = 1 << 0;
        /// Makes memory, and keys for it.
        const ALLOCATE = 1 << 1;
        /// Maps the memory behind a peer's key.
        const ATTACH = 1 << 2;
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
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DomainAttr {
    pub name: Name,
    pub capabilities: DomainCapabilities,
    /// The longest key that the domain makes.
    pub key_length: usize,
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

/// An iface's abilities. With [`Capabilities::MESSAGES`], `max_short` is at least 48 bytes and
/// `max_packed` at least 4 KiB.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IfaceAttr {
    pub capabilities: Capabilities,
    /// The longest payload of a short message, not counting its 8-byte header.
    pub max_short: usize,
    /// The longest packed message, and the longest header of a zero-copy one.
    pub max_packed: usize,
    /// The longest payload of a zero-copy message.
    pub max_zcopy: usize,
    pub cost: Cost,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct IfaceParams {
    /// The iface may be armed. Its peers then pay for a memory barrier on each send.
    pub wakeup: bool,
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

/// What a peer needs to reach a region: up to 63 bytes that only its domain can read.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedKey {
    length: u8,
    bytes: [u8; Self::MAX_LENGTH],
}

impl PackedKey {
    pub const MAX_LENGTH: usize = 63;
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
        assert_eq!(PackedKey::new(&[7; 63]).unwrap().as_bytes(), [7; 63]);
        assert_eq!(PackedKey::new(&[7; 64]), None);
    }
}
