//! Memory events: tells subscribers when memory is mapped and unmapped.
//!
//! Events come from an application that has hooks of its own ([`set_external`], then
//! [`report_unmapped`]), and from the wrappers in [`calls`]. Reporting one neither allocates nor
//! locks, so it is safe inside an allocator.

pub mod calls;
mod event;
mod published;
mod registry;
mod self_test;
mod unmap_queue;

pub use event::{Event, Events};
pub use registry::{
    Subscription, external, relied_on, report_mapped, report_unmapped, set_external, unset_external,
};
pub use self_test::self_test;
pub use unmap_queue::UnmapQueue;
