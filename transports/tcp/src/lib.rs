//! The `tcp` transport.
//!
//! A worker's `agent` races the paths of the `network` on the background thread, and mails each
//! new `channel` to an iface's `hub`, which belongs to the user. There it becomes a `link`, shared
//! by all endpoints to one peer. A channel starts as one socket. It gains rails for large messages,
//! and with failover it can `resume` on a new socket.

mod agent;
mod channel;
mod crew;
mod domain;
mod ep;
mod hub;
mod iface;
mod input;
mod linger;
mod link;
mod network;
mod pace;
mod resume;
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
        let chosen = ucs::config::read(settings, "NET_DEVICES", "all")?;
        Ok(vec![domain::Domain::new(Settings::read(settings)?, chosen)?])
    }
}

uct::plugin!(rucx_plugin_tcp: Tcp);
