//! What ifaces, pairs of them and their connections are called.

use std::fmt;

use siphasher::sip128::SipHasher24;

/// Shared by the ifaces of one worker.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Secret(pub(super) [u8; 16]);

impl Secret {
    pub(crate) fn random() -> Self {
        Self(ucs::random::bytes())
    }

    pub(super) fn tag(&self, bytes: &[u8]) -> u128 {
        SipHasher24::new_with_key(&self.0).hash(bytes).as_u128()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Names an iface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub secret: Secret,
    pub iface: u16,
}

/// Names two ifaces, in either order. Only one who holds both addresses can work it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pair(pub(super) u64);

impl Pair {
    pub(crate) fn of(one: Identity, other: Identity) -> Self {
        let (low, high) = (one.min(other), one.max(other));
        let rest = [&high.secret.0[..], &high.iface.to_le_bytes(), &low.iface.to_le_bytes()];
        Self(low.secret.tag(&rest.concat()) as u64)
    }
}

/// Names one end of a channel, for as long as it lasts and whichever sockets carry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Session(pub(super) u64);

impl Session {
    pub(crate) fn other_end(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// True at exactly one of the ends.
    pub(crate) fn is_odd(self) -> bool {
        self.0 & 1 == 1
    }
}
