//! Memory events, and the caches that they keep right: [`registration_cache`] and
//! [`MemoryTypeCache`]. `docs/memory-hooks.md` describes them.
//!
//! Events come from hooks in the C library and the CUDA driver, which are installed on first need;
//! from an application that has hooks of its own ([`set_external`], then [`report_unmapped`]); and
//! from the wrappers in [`calls`]. Reporting one neither allocates nor locks, so it is safe inside
//! an allocator.

pub mod calls;
mod event;
mod hooks;
pub mod kernel;
mod maps;
mod memory_types;
mod patch;
mod published;
mod registrations;
mod registry;
mod self_test;
mod settings;
mod watch;

pub use event::{Event, Events};
pub use hooks::cuda::existing_allocations;
pub use hooks::forbid_hooks;
pub use memory_types::MemoryTypeCache;
pub use registrations::registration_cache;
pub use registry::{
    Subscription, external, relied_on, report_mapped, report_unmapped, set_external, unset_external,
};
pub use self_test::self_test;
pub use settings::{DECLARED, HookMode, Settings};
pub use watch::Watch;
