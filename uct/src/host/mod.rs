//! Transports as their users see them: owners of what the plugin tables hand out.

mod catalog;
mod component;
mod domain;
mod ep;
mod iface;
mod loader;
mod registry;
mod services;
mod signs;

pub use component::{Component, TransportName};
pub use domain::{Domain, Region};
pub use ep::Ep;
pub use iface::Iface;
pub use loader::plugin_folder;
pub use registry::{Postponed, Registry, Unloaded};
pub(crate) use services::SERVICES;
