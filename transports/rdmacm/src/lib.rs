//! The `rdmacm` connection manager: listeners and clients on InfiniBand and RoCE addresses.
//!
//! A request of librdmacm has room for 56 bytes, and a worker's address is longer. So a connection
//! gets a small queue pair of its own, which carries the conversation as a socket would.

mod channel;
mod door;
mod id;
mod queue_pair;

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use ucs::config::{Declaration, Source};
use ucs::{Result, bail, error};
use uct::Name;
use uct::cm::{Carrier, Channel, Door};

use crate::id::Id;

/// The private data of our requests.
const GREETING: &[u8] = b"rucx rdmacm 1";
const DEVICE_FILE: &str = "/dev/infiniband/rdma_cm";

ucs::settings! {
    struct Settings {
        /// How long a client may take to resolve the server's address, and then the route.
        timeout: Duration = ("RDMA_CM_TIMEOUT", "10s"),
        /// The IP address from which clients connect, unless they name one. Empty: the routing
        /// table chooses.
        source_address: String = ("RDMA_CM_SOURCE_ADDRESS", ""),
    }
}

struct RdmaCm {
    timeout: Duration,
    source: Option<IpAddr>,
}

impl RdmaCm {
    fn with(settings: &dyn Source) -> Result<Self> {
        let Settings { timeout, source_address: text } = Settings::read(settings)?;
        let source = (!text.is_empty()).then(|| text.parse()).transpose().map_err(|_| {
            error!(INVALID_PARAM, "invalid UCX_RDMA_CM_SOURCE_ADDRESS={text:?}: not an IP address")
        })?;
        Ok(Self { timeout, source })
    }
}

impl Carrier for RdmaCm {
    fn listen(&self, address: SocketAddr) -> Result<Box<dyn Door>> {
        Ok(Box::new(door::Door::open(address)?))
    }

    fn dial(&self, remote: SocketAddr, local: Option<SocketAddr>) -> Result<Box<dyn Channel>> {
        let usual = self.source.filter(|source| source.is_ipv4() == remote.is_ipv4());
        let local = local.or(usual.map(|source| (source, 0).into()));
        Ok(Box::new(channel::Channel::dial(remote, local, self.timeout)?))
    }

    fn device_with(&self, own: IpAddr) -> Option<Name> {
        let probe = Id::new().ok()?;
        probe.bind((own, 0).into()).ok()?;
        probe.device()
    }
}

impl uct::transport::Component for RdmaCm {
    const NAME: &'static str = "rdmacm";
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[];
    const SETTINGS: &'static [Declaration] = Settings::DECLARED;
    const HAS_CARRIER: bool = true;

    type Domain = Infallible;

    fn open(_: &dyn Source) -> Result<Vec<Infallible>> {
        Ok(Vec::new())
    }

    fn open_carrier(settings: &dyn Source) -> Result<Box<dyn Carrier>> {
        let carrier = Self::with(settings)?;
        // Some versions of the library complain on standard error if they have to find this out.
        if !Path::new(DEVICE_FILE).exists() {
            bail!(NO_DEVICE, "there is no {DEVICE_FILE}, which comes with the module rdma_ucm");
        }
        Id::new()?;
        Ok(Box::new(carrier))
    }
}

uct::plugin!(rucx_plugin_rdmacm: RdmaCm);

#[cfg(test)]
mod tests {
    use ucs::config::Config;

    use super::*;

    #[test]
    fn the_source_address_is_empty_or_an_ip_address() {
        let source = |text| {
            let mut config = Config::default();
            config.set("RDMA_CM_SOURCE_ADDRESS", text);
            RdmaCm::with(&config).map(|carrier| carrier.source)
        };
        assert_eq!(source(""), Ok(None));
        assert_eq!(source(" 192.0.2.1\r"), Ok(Some([192, 0, 2, 1].into())));
        assert!(source("ib0").unwrap_err().cause().contains("UCX_RDMA_CM_SOURCE_ADDRESS"));
    }
}
