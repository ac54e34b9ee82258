#![allow(unsafe_code)] // Lends send buffers to the user, and reads small loans.

use ucs::{Key, MemoryType, Result, bail};
use uct::transport::pack_short;
use uct::{Atomic, AtomicOps, Loan, Sent, Width};

use super::hub::Hub;
use crate::baton::Owner;
use crate::seam::{Data, ReliableQueues, Remote, Sender, Span, Work};
use crate::wire::{PairAddress, RemoteKey};
use crate::{buffers, domain, linger};

/// What a receive buffer keeps for the header of a zero-copy message. The rest is for its payload.
pub(super) const LENT_HEADER: usize = 64;

pub struct Ep<Q: ReliableQueues> {
    hub: Owner<Hub<Q>>,
    key: Key,
    /// The most that a post carries in itself.
    inline: usize,
    own: Option<Box<PairAddress>>,
}

impl<Q: ReliableQueues> Ep<Q> {
    pub(super) fn new(hub: Owner<Hub<Q>>, key: Key, own: Option<PairAddress>) -> Self {
        Self { inline: hub.with(|hub| hub.inline), hub, key, own: own.map(Box::new) }
    }

    #[inline(always)]
    fn send_through_gate(&self, id: u8, header: u64, payload: &[u8]) -> bool {
        !Q::SHARED
            && self.hub.try_with(
                #[inline(always)]
                |hub| hub.send_through_gate(self.key, id, header, payload),
            ) == Some(true)
    }

    #[inline(never)]
    fn send_short_slowly(&self, id: u8, header: u64, payload: &[u8]) -> Sent {
        match size_of::<u64>() + payload.len() {
            length if length <= self.inline => {
                if self.send_through_gate(id, header, payload) {
                    return Sent::Done;
                }
                self.hub.with(|hub| hub.send_short(self.key, id, header, payload))
            }
            length => uct::transport::Ep::send_packed(self, id, length, |room| {
                pack_short(room, header, payload)
            }),
        }
    }
}

/// Checks a transfer. Returns its far end, and its near one unless that must go through a buffer.
fn ends<Q: ReliableQueues>(
    hub: &Hub<Q>,
    loan: &Loan,
    address: u64,
    key: &[u8],
) -> Result<(Remote, Option<Span>)> {
    let (length, handle) = (loan.length(), loan.registration());
    let remote = RemoteKey::parse(key)?.locate(address, length)?;
    let limit = match (handle, loan.memory()) {
        (Some(_), _) => hub.plan.port.max_transfer,
        (None, MemoryType::Host) => hub.buffers.send.size,
        (None, _) => 0,
    };
    if length > limit as usize {
        let kind = if handle.is_some() { "registered" } else { "unregistered" };
        let memory = loan.memory();
        bail!(
            INVALID_PARAM,
            "a transfer of {kind} {memory} memory takes {limit} bytes, not {length}"
        );
    }
    let (address, length) = (loan.address() as u64, length as u32);
    Ok((remote, handle.map(|handle| Span { address, length, key: domain::local_key(handle) })))
}

impl<Q: ReliableQueues> uct::transport::Ep for Ep<Q> {
    #[inline(always)]
    fn send_short(&self, id: u8, header: u64, payload: &[u8]) -> Sent {
        let is_tiny = Q::Sender::TINY.is_some_and(|limit| payload.len() <= limit);
        if is_tiny && self.send_through_gate(id, header, payload) {
            return Sent::Done;
        }
        self.send_short_slowly(id, header, payload)
    }

    #[inline]
    fn send_packed(&self, id: u8, capacity: usize, pack: impl FnOnce(&mut [u8]) -> usize) -> Sent {
        let Some((slot, span)) = self.hub.with(|hub| hub.start_packing(self.key)) else {
            return Sent::Full;
        };
        // `pack` may drop this endpoint.
        let (hub, key) = (self.hub.clone(), self.key);
        // SAFETY: the hub, which we hold, has lent us the buffer.
        let room = unsafe { buffers::bytes(span, capacity) };
        let length = pack(room);
        hub.with(|hub| hub.finish_packing(key, id, slot, &room[..length]))
    }

    fn send_zcopy(&self, id: u8, header: &[u8], payload: Loan) -> Sent {
        let (address, length) = (payload.address() as u64, payload.length());
        if length == 0 {
            return self.send_packed(id, header.len(), |room| {
                room.copy_from_slice(header);
                header.len()
            });
        }
        let key = domain::local_key(payload.registration().expect("a registered loan"));
        self.hub.with(|hub| {
            let room = hub.address.max_message as usize - LENT_HEADER;
            assert!(header.len() <= LENT_HEADER && length <= room, "a send is over the limit");
            hub.send_lent(self.key, id, header, Span { address, length: length as u32, key })
        })
    }

    fn flush(&self) -> Sent {
        self.hub.with(|hub| hub.flush(self.key))
    }

    fn fence(&self) {
        self.hub.with(|hub| hub.fence(self.key));
    }

    fn get(&self, into: Loan, address: u64, key: &[u8]) -> Result<Sent> {
        self.hub.with(|hub| {
            Ok(match ends(hub, &into, address, key)? {
                _ if into.length() == 0 => Sent::Done,
                (from, Some(into)) => hub.lend(self.key, Work::Read { into, from }),
                (from, None) => hub.get_copy(self.key, into, from),
            })
        })
    }

    fn put(&self, from: Loan, address: u64, key: &[u8]) -> Result<Sent> {
        let is_tiny = from.memory() == MemoryType::Host && from.length() <= self.inline;
        self.hub.with(|hub| {
            Ok(match ends(hub, &from, address, key)? {
                _ if from.length() == 0 => Sent::Done,
                (to, Some(span)) if !is_tiny => {
                    hub.lend(self.key, Work::Write { data: Data::Registered(span), to })
                }
                // SAFETY: the loan has just begun, and is of host memory.
                (to, _) => hub.put_copy(self.key, unsafe { from.bytes() }, to),
            })
        })
    }

    fn atomic(&self, atomic: Atomic, address: u64, key: &[u8], old: Option<Loan>) -> Result<Sent> {
        let Atomic { op, width, .. } = atomic;
        let (at, bytes) = (RemoteKey::parse(key)?.locate(address, width.bytes())?, width.bytes());
        if !address.is_multiple_of(bytes as u64) || old.is_some_and(|old| old.length() != bytes) {
            bail!(INVALID_PARAM, "an atomic of {bytes} bytes needs that alignment, and that room");
        }
        self.hub.with(|hub| {
            let (narrow, wide) = hub.queues.atomics();
            let offered = if width == Width::Bits32 { narrow } else { wide };
            if !offered.contains(AtomicOps::from_bits_retain(1 << op as u8)) {
                bail!(UNSUPPORTED, "the device has no atomic {op:?} of {bytes} bytes");
            }
            Ok(hub.atomic(self.key, atomic, at, old))
        })
    }

    fn address(&self) -> Vec<u8> {
        self.own.as_ref().map(|own| own.emit()).unwrap_or_default()
    }

    fn pair(&self, address: &[u8]) -> Result<()> {
        let Some(own) = &self.own else { bail!(UNSUPPORTED, "this endpoint needs no pairing") };
        self.hub.with(|hub| hub.pair(self.key, own, &PairAddress::parse(address)?))
    }

    fn pair_with(&self, iface_address: &[u8], address: &[u8]) -> Result<()> {
        let Some(own) = &self.own else { bail!(UNSUPPORTED, "this endpoint needs no pairing") };
        self.hub.with(|hub| {
            let (iface, peer) =
                (hub.address.parse_peer(iface_address)?, PairAddress::parse(address)?);
            hub.redirect(self.key, &iface)?;
            hub.pair(self.key, &PairAddress { token: iface.token_with(&iface), ..**own }, &peer)
        })
    }

    fn check(&self) -> Result<()> {
        self.hub.with(|hub| hub.check(self.key))
    }
}

impl<Q: ReliableQueues> Drop for Ep<Q> {
    fn drop(&mut self) {
        if !self.hub.is_here() {
            return;
        }
        let (timeout, has_loans) = self.hub.with(|hub| {
            hub.orphan(self.key);
            (hub.close_timeout, hub.has_loans(self.key))
        });
        // Loans end now. Stopping the queue would end them, but also the messages among them.
        let is_returned = || {
            self.hub.with(|hub| {
                hub.help_sends();
                !hub.has_loans(self.key)
            })
        };
        if has_loans && !linger::until(timeout, is_returned) {
            self.hub.with(|hub| hub.remove(self.key, false));
        }
    }
}
