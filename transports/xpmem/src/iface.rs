use std::sync::Arc;

use ucs::{Key, Result, bail, error};
use uct::transport::Guard;
use uct::{Capabilities, ConnectParams, Cost, IfaceAttr, Window};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::domain::{Owner, RegionKey, Shared};
use crate::driver::Attachment;
use crate::peer::Peer;

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Address {
    owner: Owner,
    /// Finding this proves that the segment's id means the same process here.
    identity: Guard,
}

pub(crate) struct Iface {
    cost: Cost,
    shared: Arc<Shared>,
    address: Address,
    identity: Key,
}

impl Iface {
    pub(crate) fn new(shared: Arc<Shared>, speeds: &ucs::Speeds) -> Self {
        let cost = Cost { latency: 0.0, overhead: 500.0 * speeds.cycle, bandwidth: speeds.copy };
        let (guard, identity) = shared.guards.raise();
        Self { address: Address { owner: shared.owner, identity: guard }, shared, identity, cost }
    }
}

impl Drop for Iface {
    fn drop(&mut self) {
        self.shared.guards.lower(self.identity);
    }
}

impl uct::transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        IfaceAttr::new(Capabilities::REMOTE_COPY, self.cost)
    }

    fn address(&self) -> Vec<u8> {
        self.address.as_bytes().to_vec()
    }

    fn connect(&self, address: &[u8], _: ConnectParams) -> Result<Ep> {
        let Address { owner, identity } = Address::read_from_bytes(address).map_err(|_| {
            error!(INVALID_PARAM, "these {} bytes are not an xpmem address", address.len())
        })?;
        let peer = self.shared.peer(owner)?;
        if !peer.shows(identity)? {
            bail!(UNREACHABLE, "the segment's process has closed the iface, or is not the peer");
        }
        Ok(Ep { owner, peer })
    }
}

pub(crate) struct Ep {
    owner: Owner,
    peer: Arc<Peer>,
}

impl Ep {
    /// Maps all of the key's region, since the rest of it is likely to follow.
    fn admit(&self, key: &RegionKey, address: u64, length: usize) -> Result<Arc<Attachment>> {
        if key.owner != self.owner {
            bail!(INVALID_PARAM, "the key is not from this endpoint's peer");
        }
        Window::offset_in(key.start, key.length, address, length)?;
        key.confirm(&self.peer)?;
        self.peer.attach(key.start, key.length)
    }
}

impl uct::transport::Ep for Ep {
    fn read(&self, into: &mut [u8], address: u64, key: &[u8]) -> Result<()> {
        let key = RegionKey::parse(key)?;
        self.admit(&key, address, into.len())?.read(address, into)?;
        // The bytes are the region's only if it stood for the whole copy.
        key.confirm(&self.peer)
    }

    fn write(&self, from: &[u8], address: u64, key: &[u8]) -> Result<()> {
        self.admit(&RegionKey::parse(key)?, address, from.len())?.write(address, from)
    }
}
