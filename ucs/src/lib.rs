//! Services shared by every layer of rucx.

pub mod background;
mod buffer_pool;
pub mod build;
pub mod config;
pub mod copy;
pub mod crash;
mod error;
mod event;
pub mod growth;
mod lent;
pub mod logging;
pub mod machine;
mod memory_type;
mod mutex;
pub mod prefetch;
pub mod profile;
pub mod random;
mod range_map;
pub mod rcache;
pub mod sealed;
mod slab;
mod speeds;
mod status;
pub mod system;
pub mod time;

pub use buffer_pool::BufferPool;
pub use error::{Error, Result};
pub use event::{EventSet, Interest, Signal, Timer};
pub use lent::Lent;
pub use memory_type::{Allocation, MemoryType, MemoryTypes};
pub use mutex::lock;
pub use range_map::RangeMap;
pub use slab::{Key, Slab};
pub use speeds::Speeds;
pub use status::Status;

/// Fast for integer keys. It does not resist keys chosen to collide.
pub type IntHasher = rustc_hash::FxBuildHasher;
pub type IntMap<K, V> = std::collections::HashMap<K, V, IntHasher>;

/// The settings of the services that a process has one of.
pub fn process_settings() -> Vec<config::Declaration> {
    [logging::DECLARED, crash::DECLARED, config::DECLARED, profile::calls::DECLARED].concat()
}
