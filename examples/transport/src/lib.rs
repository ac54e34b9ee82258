//! The `unix` transport: messages between the processes of one host, over Unix sockets.
//!
//! An iface listens, and each endpoint is one connection that carries one packet for each message.
//! `docs/writing-a-transport.md` walks through it.

mod ep;
mod iface;
mod links;
mod wire;

use ucs::config::{Declaration, Size, Source};
use ucs::{Result, bail};
use uct::transport::{AnyIface, Component, Domain};
use uct::{DeviceKind, DomainAttr, IfaceParams, Resource};

const NAME: &str = "unix";

ucs::settings! {
    struct Settings {
        /// The send buffer of each endpoint, from 32k to 1g. A larger one lets a sender get further
        /// ahead of its receiver, up to the kernel's net.core.wmem_max.
        send_buffer: Size = ("UNIX_SNDBUF", "256k"),
    }
}

/// The component, and its one domain, which can do nothing with memory.
struct Unix {
    send_buffer: usize,
}

impl Component for Unix {
    const NAME: &'static str = NAME;
    const TRANSPORTS: &'static [(&'static str, &'static str)] = &[(NAME, "")];
    const SETTINGS: &'static [Declaration] = Settings::DECLARED;

    type Domain = Self;

    fn open(settings: &dyn Source) -> Result<Vec<Self>> {
        let size @ Size(send_buffer) = Settings::read(settings)?.send_buffer;
        // The kernel refuses a packet that is larger than the buffer.
        if !(32 << 10..=1 << 30).contains(&send_buffer) {
            bail!(INVALID_PARAM, "UCX_UNIX_SNDBUF={size} is not between 32k and 1g");
        }
        Ok(vec![Self { send_buffer }])
    }
}

impl Domain for Unix {
    fn attr(&self) -> DomainAttr {
        DomainAttr::named(NAME)
    }

    fn resources(&self) -> Vec<Resource> {
        vec![Resource::in_memory(NAME, DeviceKind::IntraNode)]
    }

    fn open_iface(&self, _: &Resource, _: &IfaceParams) -> Result<AnyIface> {
        Ok(iface::Iface::open(self.send_buffer)?.into())
    }
}

uct::plugin!(rucx_plugin_unix: Unix);
