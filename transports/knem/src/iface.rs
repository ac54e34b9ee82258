use std::sync::Arc;

use ucs::{Result, bail, error};
use uct::{Capabilities, ConnectParams, Cost, IfaceAttr};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::domain::{Labelled, RegionKey};
use crate::driver::Device;

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Address {
    host: u64,
    /// An empty region. Finding its label proves that the peer uses the same driver.
    identity: RegionKey,
}

pub(crate) struct Iface {
    cost: Cost,
    device: Arc<Device>,
    host: u64,
    identity: Labelled,
}

impl Iface {
    pub(crate) fn new(device: Arc<Device>, speeds: &ucs::Speeds) -> Result<Self> {
        // An estimate: two system calls, and a copy that need not pin its pages as cma's does.
        let cost = Cost {
            latency: 0.0,
            overhead: speeds.kernel_call / 1.5,
            bandwidth: speeds.kernel_copy * 1.3,
        };
        Ok(Self {
            identity: Labelled::new(&device, 0, 0)?,
            host: ucs::system::boot_id(),
            device,
            cost,
        })
    }
}

impl uct::transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        IfaceAttr::new(Capabilities::REMOTE_COPY, self.cost)
    }

    fn address(&self) -> Vec<u8> {
        Address { host: self.host, identity: self.identity.key() }.as_bytes().to_vec()
    }

    fn connect(&self, address: &[u8], _: ConnectParams) -> Result<Ep> {
        let Ok(peer) = Address::read_from_bytes(address) else {
            bail!(INVALID_PARAM, "these {} bytes are not a knem address", address.len());
        };
        if peer.host != self.host {
            bail!(UNREACHABLE, "the peer is on another host");
        }
        (peer.identity.confirm(&self.device))
            .map_err(|why| error!(UNREACHABLE, "cannot find the peer's iface: {why}"))?;
        Ok(Ep(Arc::clone(&self.device)))
    }
}

pub(crate) struct Ep(Arc<Device>);

impl Ep {
    /// The cookie and offset for an access that the key allows.
    fn admit(&self, key: &[u8], address: u64, length: usize) -> Result<(u64, u64)> {
        let key = RegionKey::read_from_bytes(key)
            .map_err(|_| error!(INVALID_PARAM, "{} bytes are not a knem key", key.len()))?;
        let offset = key.offset_of(address, length)?;
        key.confirm(&self.0)?;
        Ok((key.cookie, offset))
    }
}

impl uct::transport::Ep for Ep {
    fn read(&self, into: &mut [u8], address: u64, key: &[u8]) -> Result<()> {
        let (cookie, offset) = self.admit(key, address, into.len())?;
        self.0.read(cookie, offset, into)
    }

    fn write(&self, from: &[u8], address: u64, key: &[u8]) -> Result<()> {
        let (cookie, offset) = self.admit(key, address, from.len())?;
        self.0.write(cookie, offset, from)
    }
}
