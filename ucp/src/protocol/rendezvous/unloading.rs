//! The receiver's side of a staged message, whose fragments lie in the sender's pool.

use std::collections::VecDeque;
use std::rc::Rc;

use ucs::{Key, MemoryType, Result, error};
use uct::{Loan, PackedKey, Region};

use super::staging::MIN_PIECE;
use crate::device::{Devices, Ticket};
use crate::protocol::Landing;
use crate::{Endpoint, Worker, wire};

/// A sender's pool, as its receiver has mapped it.
pub(crate) struct PeerPool {
    /// First, so that it ends before the mapping. Only a receive into a device's memory asks for it.
    pinned: std::cell::OnceCell<Option<Region>>,
    mapping: Region,
    key: PackedKey,
}

#[allow(unsafe_code)]
impl PeerPool {
    fn window(&self) -> uct::Window {
        // SAFETY: callers use it only while they hold the pool, whose mapping is of a segment.
        unsafe { self.mapping.window() }
    }

    fn bytes(&self, address: u64, length: usize) -> Result<&[u8]> {
        // SAFETY: the bytes are mapped, and their sender leaves them until it hears that we are done.
        Ok(unsafe { std::slice::from_raw_parts(self.window().locate(address, length)?, length) })
    }
}

impl Endpoint {
    /// Maps the pool with this `key`, and pins it for `devices`.
    pub(super) fn map_peer_pool(
        &self,
        key: &[u8],
        devices: Option<&Devices>,
    ) -> Option<Rc<PeerPool>> {
        let known = self.peer_pool.take().filter(|pool| pool.key.as_bytes() == key);
        let pool = known.or_else(|| {
            let mapping = self.shared_domain()?.attach(key);
            let mapping = mapping.inspect_err(|error| log::debug!("{error}")).ok()?;
            Some(Rc::new(PeerPool {
                pinned: Default::default(),
                mapping,
                key: PackedKey::new(key)?,
            }))
        })?;
        devices.inspect(|devices| _ = pool.pinned.get_or_init(|| devices.pin(&pool.window())));
        self.peer_pool.set(Some(Rc::clone(&pool)));
        Some(pool)
    }
}

pub(super) struct Unloading {
    /// The fragments that the sender has yet to get back, oldest first, each with its copy unless
    /// that was made at once.
    held: VecDeque<Option<(Rc<Devices>, Ticket)>>,
    pool: Rc<PeerPool>,
}

impl Unloading {
    pub(super) fn new(pool: Rc<PeerPool>) -> Box<Self> {
        Box::new(Self { held: VecDeque::new(), pool })
    }

    /// A device copies a long fragment while we go on, so that the next can follow with no gap.
    #[allow(unsafe_code)]
    fn take(&mut self, head: &wire::Staged, landing: &mut Landing) -> Result<()> {
        let bytes = self.pool.bytes(head.address, head.length as usize)?;
        let start = |devices: &Rc<Devices>, into| {
            let address = bytes.as_ptr().expose_provenance();
            // SAFETY: we hold the pool, and the fragment, until the copy is over.
            let from = unsafe { Loan::from_raw(address, bytes.len(), MemoryType::Host) };
            Some((Rc::clone(devices), devices.start_write(from, into).ok()?))
        };
        let is_long = bytes.len() >= MIN_PIECE;
        let copy = is_long.then(|| landing.lend_to_device(bytes.len(), start)).flatten();
        if copy.is_none() {
            landing.append(bytes);
        }
        self.held.push_back(copy);
        Ok(())
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.held.is_empty()
    }

    /// Returns the fragments that have been copied, and says whether there were any.
    pub(super) fn give_back(
        &mut self,
        landing: &mut Landing,
        sender: &Endpoint,
        offer: u64,
    ) -> bool {
        let before = self.held.len();
        while let Some(oldest) = self.held.front() {
            if let Some((devices, ticket)) = oldest {
                let Some(result) = devices.poll(*ticket) else { break };
                landing.end_loan(result);
            }
            self.held.pop_front();
            // The release of the offer returns the last ones.
            if !landing.is_whole() {
                sender.notify(wire::Taken { offer });
            }
        }
        self.held.len() < before
    }
}

impl Drop for Unloading {
    fn drop(&mut self) {
        self.held.iter().flatten().for_each(|(devices, ticket)| devices.wait(*ticket));
    }
}

impl Worker {
    pub(crate) fn on_staged(&self, head: wire::Staged) -> Result<()> {
        let key = Key::from_bits(head.receive);
        let landed = self.with_receive(key, |receive| {
            let unloading = receive.rendezvous.as_mut().and_then(|it| it.unloading());
            let unloading =
                unloading.ok_or_else(|| error!(IO_ERROR, "its pool is not mapped here"))?;
            let is_watched = unloading.is_busy();
            unloading.take(&head, &mut receive.landing)?;
            receive.endpoint.heard_from();
            if !is_watched {
                unloading.give_back(&mut receive.landing, &receive.endpoint, head.offer);
                if unloading.is_busy() {
                    self.watch_receive(key, &receive.endpoint);
                }
            }
            Ok(())
        });
        landed.unwrap_or(Ok(()))
    }
}
