//! The `self` transport: from an iface to itself.

mod domain;
mod iface;

use ucs::Result;
use ucs::config::Source;

const NAME: &str = "self";

struct Loopback;

impl uct::transport::Component for Loopback {
    const NAME: &'static str = NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(NAME, "")];

    type Domain = domain::Domain;

    fn open(_: &dyn Source) -> Result<Vec<Self::Domain>> {
        Ok(vec![domain::Domain::default()])
    }
}

/// This transport is always linked in, so it has no entry point.
pub static PLUGIN: uct::abi::Plugin =
    uct::abi::Plugin::new(&[&uct::abi::ComponentTable::of::<Loopback>()]);
