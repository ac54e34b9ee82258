//! The transports that a process cannot use, each with the reason.
//!
//! An error with the status `NO_DEVICE` says that hardware or a library is simply absent, which is
//! news only to a user who asked for it. Any other is a fault.

use ucs::{Error, Status};
use uct::{Component, Unloaded};

#[derive(Clone)]
pub(crate) struct Unavailable {
    /// The names and aliases of its transports. Empty if they are not known.
    names: Vec<String>,
    pub(crate) error: Error,
}

impl Unavailable {
    pub(super) fn plugin(plugin: &Unloaded) -> Self {
        Self { names: plugin.names().map(String::from).collect(), error: plugin.error.clone() }
    }

    pub(super) fn component(component: &Component, error: Error) -> Self {
        let transports = component.transports().iter();
        let names = transports.flat_map(|transport| transport.aliases().chain([transport.name]));
        Self { names: names.map(String::from).collect(), error: error.context(component.name()) }
    }

    pub(crate) fn iface(resource: &uct::Resource, error: Error) -> Self {
        Self { names: vec![resource.transport.to_string()], error: error.context(resource) }
    }

    pub(crate) fn is_fault(&self) -> bool {
        self.error.status() != Status::NO_DEVICE
    }

    /// Whether it could be why a transport that `is_meant` is missing.
    pub(crate) fn explains(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| is_meant(name))
    }
}
