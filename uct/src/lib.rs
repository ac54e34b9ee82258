//! The transport interface.
//!
//! A [`Component`] opens memory [`Domain`]s. A domain offers [`Resource`]s, each a transport on a
//! device, and opens an [`Iface`] on any of them. An iface receives, and connects an [`Ep`] to
//! each iface that it sends to.
//!
//! The types at this level are for those who *use* transports. Those who *write* one implement
//! the traits in [`transport`], whose docs state the contract for both. The two sides meet only
//! in the C-layout tables of [`abi`], whether a transport is linked in or loaded as a plugin.

pub mod abi;
mod attr;
pub mod cm;
mod events;
mod host;
mod loan;
mod pending;
pub mod transport;
mod window;

pub use attr::{
    AtomicOps, Capabilities, ConnectParams, Cost, DeviceKind, DomainAttr, DomainCapabilities,
    IfaceAttr, IfaceParams, Name, PackedKey, RegionInfo, Resource, Sent,
};
pub use events::{Events, Handler};
pub use host::{
    Component, Domain, Ep, Iface, Postponed, Region, Registry, TransportName, Unloaded,
    plugin_folder,
};
pub use loan::Loan;
pub use pending::Pending;
pub use window::{Atomic, AtomicOp, Width, Window};
