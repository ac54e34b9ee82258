//! Memory events: tells subscribers when memory is mapped and unmapped.
//!
//! Events come from an application that has hooks of its own ([`set_external`], then
//! [`report_unmapped`]), and from the wrappers in [`calls`]. Reporting one neither allocates nor
//! locks, so it is safe inside an allocator.

pub mod calls;
mod event;
mod hooks;
mod memory_types;
mod published;
mod registrations;
mod registry;
mod self_test;
mod settings;
mod watch;

pub use event::{Event, Events};
pub use memory_types::MemoryTypeCache;
pub use registrations::registration_cache;
pub use registry::{
    Subscription, external, relied_on, report_mapped, report_unmapped, set_external, unset_external,
};
pub use self_test::self_test;
pub use settings::{DECLARED, HookMode, Settings};
pub use watch::Watch;
