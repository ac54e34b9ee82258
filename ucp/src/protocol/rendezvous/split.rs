//! The rendezvous in which each side copies half, straight between the two users' buffers.

use std::cell::OnceCell;
use std::rc::Rc;

use ucs::Result;
use uct::{PackedKey, Region};
use zerocopy::IntoBytes;

use super::claim::{ClaimTable, Claims, State};
use super::receiver::Remote;
use crate::Endpoint;
use crate::endpoint::CopyLane;
use crate::memory::Registration;
use crate::protocol::{Fragments, Landing};
use crate::wire::{self, Head};

/// Something made at its first use, or found then to be out of reach.
pub(crate) type OnNeed<T> = OnceCell<Option<Rc<T>>>;

fn on_need<T>(cell: &OnNeed<T>, make: impl FnOnce() -> Result<T>) -> Option<Rc<T>> {
    let log = |error: &ucs::Error| log::debug!("large messages will not be split: {error}");
    cell.get_or_init(|| make().inspect_err(log).ok().map(Rc::new)).clone()
}

/// The receiver's side. Dropping it ends the sender's access to the buffer.
pub(super) struct Split {
    claims: Claims,
    table: Rc<ClaimTable>,
    lane: Rc<CopyLane>,
    from: Remote,
    /// Where the buffer is, and what lets the sender write it.
    buffer: (u64, Registration),
    last_seen: Option<State>,
}

pub(super) enum Turn {
    Copied,
    /// The sender has claimed or written something since we last looked.
    Advanced,
    /// It holds the same claim as then: it is copying, stopped or dead.
    Held,
    Idle,
}

impl Split {
    /// Gives `from` back if the message has to go another way.
    pub(super) fn open(
        endpoint: &Endpoint,
        lane: &Rc<CopyLane>,
        from: Remote,
        landing: &Landing,
    ) -> Result<Self, Remote> {
        let worker = endpoint.worker();
        let prepare = || {
            let domain = endpoint.shared_domain()?;
            let table = on_need(&worker.port(endpoint.port()?).claims, || ClaimTable::new(domain))?;
            let loan = landing.loan()?;
            let buffer = (loan.address() as u64, worker.expose(worker.port(lane.port), loan)?);
            Some((table.open(loan.length(), worker.context().speeds.own_cache)?, table, buffer))
        };
        match prepare() {
            Some((claims, table, buffer)) => {
                Ok(Self { claims, table, lane: Rc::clone(lane), from, buffer, last_seen: None })
            }
            None => Err(from),
        }
    }

    /// Asks the sender to help. If there is no room to ask, we copy alone.
    pub(super) fn invite(&self, endpoint: &Endpoint, accept: wire::Accept) {
        let keys = [self.buffer.1.key().as_bytes(), self.table.region.key().as_bytes()];
        let head = wire::Invite {
            accept,
            buffer: self.buffer.0,
            word: self.claims.address,
            serial: self.claims.serial,
            port: self.lane.port as u32,
            key_length: keys[0].len() as u32,
        };
        _ = endpoint.transmit(
            wire::Invite::ID,
            head.as_bytes(),
            &[],
            keys[0].len() + keys[1].len(),
            |room| {
                let (first, second) = room.split_at_mut(keys[0].len());
                first.copy_from_slice(keys[0]);
                second.copy_from_slice(keys[1]);
                room.len()
            },
        );
    }

    /// Copies one claim: of our own half, or if `greedy` of the sender's too.
    pub(super) fn take_turn(&mut self, landing: &mut Landing, greedy: bool) -> Result<Turn> {
        let table = &self.table.region;
        let claimed = self.claims.claim_back(table, greedy);
        if let Some(part) = &claimed {
            landing.fill_from_back(part.len(), |room, offset| {
                self.from.read(&self.lane, room, offset)
            })?;
        }
        let state = self.claims.state(table);
        if state.is_some_and(State::is_finished) {
            landing.mark_whole();
        }
        let changed = std::mem::replace(&mut self.last_seen, state) != state;
        Ok(match state {
            _ if claimed.is_some() => Turn::Copied,
            _ if changed => Turn::Advanced,
            Some(State { writing: true, .. }) => Turn::Held,
            _ => Turn::Idle,
        })
    }
}

impl Drop for Split {
    fn drop(&mut self) {
        // Only a receive that is cut short can find the sender writing. That ends within one
        // claim, or with the sender, whose message can then no longer be read.
        while !self.claims.revoke(&self.table.region)
            && self.from.read(&self.lane, &mut [0], 0).is_ok()
        {
            std::thread::yield_now();
        }
        self.table.close(&self.claims);
    }
}

/// The sender's side.
pub(super) struct Help {
    claims: Claims,
    table: Rc<Region>,
    buffer: u64,
    key: PackedKey,
}

impl Help {
    /// `None` leaves the receiver to copy alone.
    pub(super) fn new(endpoint: &Endpoint, invite: &wire::Invite, keys: &[u8]) -> Option<Self> {
        endpoint.copy_lane().filter(|lane| u32::from(lane.peer_port) == invite.port)?;
        let (key, table_key) = keys.split_at_checked(invite.key_length as usize)?;
        let domain = endpoint.shared_domain()?;
        let table = on_need(&endpoint.peer_claims, || domain.attach(table_key))?;
        let claims = Claims {
            address: invite.word,
            serial: invite.serial,
            length: invite.accept.length as usize,
            chunk: endpoint.worker().context().speeds.own_cache,
        };
        Some(Self { claims, table, buffer: invite.buffer, key: PackedKey::new(key)? })
    }

    /// Writes one claim, and returns whether there may be another.
    pub(super) fn take_turn(&self, endpoint: &Endpoint, message: &Fragments) -> bool {
        let Some((lane, bytes)) = endpoint.copy_lane().zip(message.source().as_bytes()) else {
            return false;
        };
        let Some(bytes) = bytes.get(..self.claims.length) else { return false };
        let written = self.claims.write_front(&self.table, |part| {
            lane.ep.write(
                &bytes[part.clone()],
                self.buffer.wrapping_add(part.start as u64),
                self.key.as_bytes(),
            )
        });
        written
            .is_some_and(|written| written.inspect_err(|error| endpoint.copy_failed(error)).is_ok())
    }
}
