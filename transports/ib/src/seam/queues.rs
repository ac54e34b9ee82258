#![allow(unsafe_code)] // Declares what posting relies on.

use std::os::fd::AsFd;
use std::sync::Arc;

use ucs::Result;
use uct::{Atomic, AtomicOps};

use super::{Device, Path, Port};

/// The bytes in front of each datagram in its receive buffer. They count in [`Arrival::length`].
pub const ROUTING_HEADER: usize = 40;

/// Registered memory of this process.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub address: u64,
    pub length: u32,
    pub key: u32,
}

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Remote {
    pub address: u64,
    pub key: u32,
}

/// Equal registered buffers, side by side and aligned to 64 bytes, each named by its slot.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub address: u64,
    pub size: u32,
    pub count: u32,
    pub key: u32,
}

impl Grid {
    #[inline(always)]
    pub fn span(&self, slot: u32) -> Span {
        let address = self.address + u64::from(slot) * u64::from(self.size);
        Span { address, length: self.size, key: self.key }
    }
}

/// What one iface asks of the device. All counts are within its [`Limits`](super::Limits).
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub port: Port,
    /// The receive buffers.
    pub receive: Grid,
    /// How many posts, of any kind and size, each send queue must hold.
    pub send_depth: u32,
    /// The size of the send completion queue.
    pub send_completions: u32,
    /// The least that [`Queues::max_inline`] should be.
    pub inline: u32,
    /// Whether [`Queues::bell`] is needed.
    pub wakeup: bool,
    /// What a [`Target`] of this iface will hold.
    pub key: u64,
    /// The way to this same port, for queues that need one before they have a peer.
    pub loopback: Path,
    pub retries: Retries,
    /// Small posts may be written to the device, which then need not fetch them.
    pub blue_flame: bool,
}

/// How a reliable queue persists, in the codes of the InfiniBand specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retries {
    pub timeout: u8,
    pub count: u8,
    pub not_ready_timer: u8,
    pub not_ready_count: u8,
    /// Reads and atomics in flight.
    pub reads: u8,
}

/// A queue that takes packets from anyone who has its key: a UD queue pair or a DC target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub number: u32,
    pub key: u64,
}

impl Target {
    /// The Q_Key of a UD queue with this `key`. Those with the top bit are privileged.
    pub fn queue_key(key: u64) -> u32 {
        key as u32 & 0x7fff_ffff
    }
}

/// A receive that has completed.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// Whose buffer holds the bytes, wherever the device put them first.
    pub slot: u32,
    pub length: u32,
    /// The send's immediate data, or [`Self::FAILED`]. A datagram has none, and may say anything else.
    pub label: u32,
    /// The number of our queue that took it.
    pub queue: u32,
}

impl Arrival {
    /// The label of a receive that failed, and only gives its buffer back.
    pub const FAILED: u32 = u32::MAX;
}

/// The end of a send queue's oldest signalled post and all before it, or the failure of any post.
#[derive(Debug)]
pub struct Completion {
    pub queue: u32,
    pub outcome: Result<()>,
}

/// A descriptor that [`Queues::notify`] makes readable.
pub trait Bell: AsFd + Send + Sync {
    /// Takes the events that have come, without waiting.
    fn clear(&self);
}

/// An iface's receive queue, and its two completion queues.
pub trait Queues: Send + Sized + 'static {
    type Device: Device;

    /// Seconds of the caller's CPU for each post.
    const OVERHEAD: f64;

    /// Opens the queues, with every receive buffer posted. `NO_MEMORY` asks for a smaller plan.
    ///
    /// # Safety
    /// The receive buffers outlive the queues and their senders, and are touched only between
    /// their arrival and their recycling.
    unsafe fn open(device: &Arc<Self::Device>, plan: &Plan) -> Result<Self>;

    /// The most bytes that one post can carry in itself.
    fn max_inline(&self) -> usize;

    fn poll_receive(&mut self) -> Option<Arrival>;

    /// Gives back the buffer of the oldest arrival that still has one. Buffers may be posted in
    /// batches, of up to a quarter of them.
    ///
    /// # Safety
    /// Nothing refers to the buffer any more.
    unsafe fn recycle(&mut self, slot: u32);

    fn poll_send(&mut self) -> Option<Completion>;

    /// `None` unless the plan asked for one.
    fn bell(&self) -> Option<Arc<dyn Bell>>;

    /// Rings the bell once, at the next arrival or failed post, or with `sends` at any completion.
    /// What has come before it may not ring, so the caller polls afterwards.
    fn notify(&mut self, sends: bool) -> Result<()>;
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u8 {
        /// Makes a [`Completion`].
        const SIGNAL = 1 << 0;
        /// Waits for earlier reads and atomics.
        const FENCE = 1 << 1;
    }
}

/// The source of a send or a write. Either may be empty.
#[derive(Clone, Copy, Debug)]
pub enum Data<'a> {
    /// Copied during the post. At most [`Queues::max_inline`] bytes.
    Inline(&'a [u8]),
    Registered(Span),
}

#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    /// With `label` as its immediate data.
    Send { label: u32, data: Data<'a> },
    /// A send of two parts, neither of them empty.
    Gather { label: u32, header: Span, payload: Span },
    /// One of no bytes, to the default place, only asks whether the peer's queue exists.
    Write { data: Data<'a>, to: Remote },
    /// Of at least one byte.
    Read { into: Span, from: Remote },
    /// `old` is aligned, and as long as the operation is wide.
    Atomic { atomic: Atomic, old: Span, at: Remote },
}

/// What joins a sender to the peer's.
#[derive(Clone, Copy, Debug)]
pub struct Pairing {
    pub path: Path,
    pub peer_number: u32,
    /// The first packet sequence numbers, of 24 bits.
    pub own_sequence: u32,
    pub peer_sequence: u32,
    /// With no more reads than both sides allow.
    pub retries: Retries,
}

/// One reliable send queue: an RC queue pair, or a DC initiator. The caller never has more than
/// [`Plan::send_depth`] posts that no completion has covered. Each post goes to the device at once.
pub trait Sender: Send + 'static {
    type Route;

    /// A payload up to this size always fits inline, and takes a way short enough to be compiled
    /// by itself.
    const TINY: Option<usize> = None;

    /// What its completions, and the arrivals from its peer, call it.
    fn number(&self) -> u32;

    /// Only if senders are not [`SHARED`](ReliableQueues::SHARED), once, and before any post.
    fn pair(&mut self, pairing: &Pairing) -> Result<()>;

    /// A [`Work::Send`] of `header`, in native byte order, and `payload`, which together fit inline.
    fn send_short(
        &mut self,
        route: &Self::Route,
        label: u32,
        header: u64,
        payload: &[u8],
        flags: Flags,
    ) -> Result<()>;

    /// # Safety
    /// Each span stays valid until a completion covers the post, or one reports a failure, or the
    /// sender is dropped.
    unsafe fn post(&mut self, route: &Self::Route, work: Work<'_>, flags: Flags) -> Result<()>;

    /// Puts the queue in its error state. It is dropped once its completions have been polled.
    fn stop(&mut self);
}

/// Queues whose device delivers in order and once, into a shared receive queue.
pub trait ReliableQueues: Queues {
    type Sender: Sender<Route = Self::Route>;
    /// What an endpoint keeps to address its posts: nothing, unless senders are shared.
    type Route: Send + 'static;

    /// Whether any sender can reach any peer's [`Self::target`] (DC). Endpoints then take turns on
    /// a few senders, each with one endpoint's posts at a time, and one that fails is replaced.
    /// [`Queues::max_inline`] is then at least 64. Otherwise each endpoint has its own sender (RC).
    const SHARED: bool;

    /// The number of this iface's [`Target`], if senders are shared.
    fn target(&self) -> u32 {
        0
    }

    fn route(&mut self, path: &Path, target: Target) -> Result<Self::Route>;

    fn open_sender(&mut self) -> Result<Self::Sender>;

    /// Those of 32 bits, and those of 64.
    fn atomics(&self) -> (AtomicOps, AtomicOps);

    /// The number in the bytes that an atomic of 32 bits has fetched.
    fn fetched_narrow(old: [u8; 4]) -> u32 {
        u32::from_ne_bytes(old)
    }
}

/// One queue pair for unreliable datagrams. The caller never has more than [`Plan::send_depth`]
/// posts that no completion has covered, and keeps a route until then.
pub trait DatagramQueues: Queues {
    type Route: Send + 'static;

    fn number(&self) -> u32;

    fn route(&mut self, path: &Path, target: Target) -> Result<Self::Route>;

    /// Sends a packet of two parts, which together fit inline, behind whatever is staged.
    fn send_inline(
        &mut self,
        route: &Self::Route,
        header: &[u8],
        payload: &[u8],
        flags: Flags,
    ) -> Result<()>;

    /// Posts a packet, which the device need not see before [`Self::ring`].
    ///
    /// # Safety
    /// The packet stays valid until a completion covers it, or the queues are dropped.
    unsafe fn stage(&mut self, route: &Self::Route, packet: Span, flags: Flags) -> Result<()>;

    /// Hands what is staged to the device. Cheap if there is nothing.
    fn ring(&mut self) -> Result<()>;
}
