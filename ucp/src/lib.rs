//! The engine: tagged and active messages, streams and remote memory access over any transport.
//!
//! The C ABI and the safe Rust API are two thin faces of this crate. It asks three things of them:
//!
//! - **Threads.** A [`Context`], [`Memory`] and [`RemoteKey`] may be used from any thread. A
//!   [`Worker`] and all that belongs to it, `Rc` counts included, is used by one thread at a time:
//!   a face holds [`Worker::lock`] across each call, which also keeps out those who [`inspect`] it.
//! - **Buffers.** A [`Source`] or [`Sink`] is made with a promise that its memory outlives the
//!   operation. After that promise, the engine is safe code.
//! - **Clean-up.** A worker and its endpoints refer to each other until [`Worker::destroy`].
//!
//! User code re-enters the engine from callbacks and datatype functions. So state is lent only to
//! closures that run none ([`ucs::Lent`]), and an operation is taken out of its queue to be run.

mod address;
mod am;
mod buffer;
mod bytes;
mod connection;
mod context;
mod device;
mod endpoint;
pub mod info;
pub mod inspect;
mod link;
mod memory;
mod protocol;
mod request;
mod rma;
mod stream;
mod tag;
mod wire;
mod worker;

pub use address::Address;
pub use am::{AmData, AmHandler, AmMessage, AmOffer, AmSend};
pub use buffer::{Generic, GenericOps, IoVec, Sink, Source};
pub use bytes::Bytes;
pub use connection::{ConnectionRequest, Dial, Listener, SocketAddresses};
pub use context::{
    Context, ContextParams, Features, Settings, check_settings, declared_settings, device_setting,
    setting_sections,
};
pub use endpoint::{CloseMode, Endpoint, EndpointParams, ErrorHandler};
pub use memory::{Access, Memory, RemoteKey};
pub use protocol::Delivery;
pub use request::{
    Callback, Immediacy, Options, Outcome, RequestHandle, RequestLayout, Started, TagInfo,
};
pub use tag::MessageHandle;
pub use ucs::MemoryType;
pub use uct::{Atomic, AtomicOp, Sent, Width};
pub use worker::{Entry, Lock, Worker, WorkerParams};
