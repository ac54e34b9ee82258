//! The `tcp` transport.
//!
//! The `agent` makes connections on the background thread, and mails them to the `hub`, which
//! belongs to the iface's user. There each becomes a `link`, shared by all endpoints to one peer.

mod agent;
mod channel;
mod device;
mod domain;
mod ep;
mod hub;
mod iface;
mod input;
mod linger;
mod link;
mod pace;
mod settings;
mod socket;
mod spares;
mod wire;

use ucs::Result;
use ucs::config::{Declaration, Source};

use crate::settings::Settings;

const NAME: &str = "tcp";

struct Tcp;

impl uct::transport::Component for Tcp {
    const NAME: &'static str = NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(NAME, "")];
    const SETTINGS: &'static [Declaration] = Settings::DECLARED;

    type Domain = domain::Domain;

    fn open(settings: &dyn Source) -> Result<Vec<Self::Domain>> {
        Ok(vec![domain::Domain::new(Settings::read(settings)?)?])
    }
}

uct::plugin!(rucx_plugin_tcp: Tcp);
