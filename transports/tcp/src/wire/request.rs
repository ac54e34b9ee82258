//! What a dialer asks for at the end of a handshake, and what it is told.
//!
//! ```text
//! kind: 1 | flag or rail: 1 | iface: 2 | epoch: 4 | pair or session: 8
//! ```

use ucs::{Result, bail};

use super::{Pair, Session};

pub(super) type Value = [u8; 16];

/// The most sockets that carry one direction of a channel.
pub(crate) const MAX_RAILS: u8 = 16;

/// A session is named as the acceptor knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    /// A new channel to this iface of the acceptor's worker.
    Open { iface: u16, pair: Pair, is_resumable: bool },
    /// This socket replaces all those of a channel.
    Resume { session: Session, epoch: u32 },
    /// This socket joins those of that epoch, to carry what the dialer sends.
    Rail { session: Session, epoch: u32, number: u8 },
}

impl Request {
    pub(super) fn emit(self) -> Value {
        let (kind, small, iface, epoch, name): (u8, u8, u16, u32, u64) = match self {
            Self::Open { iface, pair, is_resumable } => (1, is_resumable.into(), iface, 0, pair.0),
            Self::Resume { session, epoch } => (2, 0, 0, epoch, session.0),
            Self::Rail { session, epoch, number } => (3, number, 0, epoch, session.0),
        };
        let low = u64::from(epoch) << 32 | u64::from(iface) << 16 | u64::from(small) << 8;
        (u128::from(name) << 64 | u128::from(low) | u128::from(kind)).to_le_bytes()
    }

    pub(super) fn parse(value: Value) -> Result<Self> {
        let all = u128::from_le_bytes(value);
        let (iface, epoch, name) = ((all >> 16) as u16, (all >> 32) as u32, (all >> 64) as u64);
        Ok(match (value[0], value[1]) {
            (1, flag @ ..=1) => Self::Open { iface, pair: Pair(name), is_resumable: flag == 1 },
            (2, 0) => Self::Resume { session: Session(name), epoch },
            (3, number @ 1..MAX_RAILS) => Self::Rail { session: Session(name), epoch, number },
            _ => bail!(IO_ERROR, "the peer made the invalid request {all:#034x}"),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// Frames follow.
    Welcome = 1,
    /// The channel has moved on to another epoch.
    Stale = 2,
    /// That iface or channel has been closed.
    Gone = 3,
}

impl Verdict {
    pub(super) fn emit(self) -> Value {
        (self as u128).to_le_bytes()
    }

    pub(super) fn parse(value: Value) -> Result<Self> {
        match [Self::Welcome, Self::Stale, Self::Gone].into_iter().find(|one| one.emit() == value) {
            Some(verdict) => Ok(verdict),
            None => bail!(IO_ERROR, "the peer gave an invalid answer to the handshake"),
        }
    }
}
