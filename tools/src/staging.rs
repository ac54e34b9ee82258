//! The way between the host's memory and a device's, for tools that fill and read the latter.

use rucx::MemoryType;
use rucx::config::Config;
use rucx::transport::{Capabilities, Domain, Iface, IfaceParams};

/// An iface that copies to and from this memory, and whose domain allocates it.
pub fn open(memory: MemoryType) -> Option<Iface> {
    let config = Config::from_env(None);
    let components = rucx::registry().components().iter();
    let domains = components.flat_map(|one| one.open(&config).unwrap_or_default());
    let open = |domain: Domain| {
        let resources = domain.resources().into_iter();
        resources.flat_map(move |one| domain.open_iface(&one, &IfaceParams::default()))
    };
    domains
        .filter(|domain| domain.attr().allocates.has(memory))
        .flat_map(open)
        .find(|iface| iface.attr().capabilities.contains(Capabilities::STAGING))
}
