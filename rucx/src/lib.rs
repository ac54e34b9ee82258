//! Fast messaging and remote memory access between processes, over shared memory and TCP.
//!
//! A [`Context`] holds settings and memory. A [`Worker`] is one thread's place in the network, and
//! has an [`Address`]. An [`Endpoint`] leads from one worker to another: to an address, or to
//! whichever worker a [`Listener`] picks.
//!
//! ```
//! use rucx::{Context, Features};
//!
//! let context = Context::builder(Features::TAG).set("NET_DEVICES", "lo").build()?;
//! let worker = context.worker()?;
//! // Another process's address would come from a file, a socket or a job launcher.
//! let endpoint = worker.connect(&worker.address())?;
//!
//! let receive = worker.tag_receive(7, vec![0; 64]);
//! endpoint.tag_send(7, "hello").wait()?;
//! assert_eq!(receive.wait()?.bytes(), b"hello");
//! # Ok::<(), rucx::Error>(())
//! ```
//!
//! # Operations and buffers
//!
//! Each call that moves data starts at once and returns an [`Operation`]. It takes its [`Buffer`]
//! by value and gives it back with the result, or in the [`Failure`]. So nothing can free or reuse
//! memory that is in flight, even if the operation is dropped or leaked, and a program that passes
//! the same buffers round allocates nothing. The `try_` calls borrow instead, and do only what can
//! be done at once. A [`DeviceBuffer`] is the same in a GPU's memory, and [`Parts`] is a
//! scatter-gather list.
//!
//! # Progress
//!
//! Data moves, and handlers run, only while the worker's thread calls [`Worker::progress`].
//! [`Operation::wait`] does that for a program that blocks. An operation is also a future, for any
//! executor: await it while [`Worker::drive`] or [`Worker::drive_sleeping`] runs. The Cargo
//! feature `tokio` adds `Worker::drive_on_tokio`.
//!
//! # Threads
//!
//! Threads share a context and its [`Memory`], and each makes a worker of its own. A worker, with
//! its endpoints and operations, stays on that thread, and so takes no lock.
//!
//! # Transports, settings and logs
//!
//! The Cargo features `shm`, `cma` and `tcp`, all on by default, link those transports in, and so
//! does `ib`; see [`registry`].
//! Settings are the `UCX_*` variables, under those of [`ContextBuilder::set`].
//! Messages go to the `log` crate. A program with a logger of its own installs that before it
//! calls this crate, which otherwise installs one that obeys `UCX_LOG_LEVEL`.
//! In a debug build, or with the Cargo feature `prof`, `UCX_PROFILE_MODE` times each operation.
#![warn(missing_docs)]

mod am;
mod buffer;
mod context;
mod device;
mod drive;
mod endpoint;
mod failure;
mod listener;
mod memory;
mod operation;
mod parts;
mod rma;
mod shared;
mod stream;
mod tag;
#[cfg(feature = "tokio")]
mod tokio;
mod worker;

pub use am::{ActiveMessage, Am, Offer, Payload};
pub use buffer::{Buffer, BufferMut, Part};
pub use context::{
    Context, ContextBuilder, declared_settings, keep_to_installed_transports, registry,
};
pub use device::{DeviceBuffer, Receivable, Sendable};
pub use endpoint::{Endpoint, EndpointBuilder, ReplyEndpoint};
pub use failure::Failure;
pub use listener::{ConnectionRequest, Listener};
pub use memory::Memory;
pub use operation::{Fetching, Kind, Operation, Received, Receiving, Sending};
pub use parts::Parts;
pub use rma::{Atomic, RemoteKey, Word};
pub use stream::StreamBytes;
pub use tag::{Claimed, Selector};
pub use ucp::{Access, Address, Delivery, Features, SocketAddresses, TagInfo, info, inspect};
pub use ucs::{Error, MemoryType, Result, Status, config};
/// The layer below: components, memory domains and interfaces.
pub use uct as transport;
pub use worker::Worker;
