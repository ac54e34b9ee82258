//! What the author of a transport implements, and the contract that its users rely on.
//!
//! Implement the four traits, and name the components in [`plugin!`](crate::plugin).
//!
//! Methods take `&self` because user code re-enters: a [`Handler`](crate::Handler) or a packing
//! closure may send on, connect or drop any endpoint. Hold no borrow of your state across one.
//! An iface and its endpoints are used by one thread at a time, though not always the same one,
//! and [`Iface::progress`] is never called from inside itself. In a forked child, dropping an
//! object must leave the parent's sockets and shared memory as they are.

mod export;
mod guard;
mod proof;
mod services;

use std::convert::Infallible;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU32;

pub use export::AnyIface;
pub use guard::{Guard, Guards};
pub use proof::prove_copies;
#[doc(hidden)]
pub use services::enter;
pub use services::{Watch, call_in_background};
use ucs::config::{Declaration, Source};
use ucs::{Allocation, Error, MemoryType, Result};

use crate::cm::Carrier;
use crate::{
    Atomic, ConnectParams, DomainAttr, Events, IfaceAttr, IfaceParams, Loan, RegionInfo, Resource,
    Sent,
};

/// A family of transports that share their kind of memory domain.
pub trait Component: 'static {
    const NAME: &'static str;
    /// Each transport's name, with its aliases in `UCX_TLS` separated by commas. An alias
    /// `NAME:aux` asks for the transport only to pair the endpoints of others.
    const TRANSPORTS: &'static [(&'static str, &'static str)];
    const SETTINGS: &'static [Declaration] = &[];
    /// Whether it is a connection manager, and implements [`Self::open_carrier`].
    const HAS_CARRIER: bool = false;

    type Domain: Domain;

    /// Opens every domain that this machine has. `NO_DEVICE`, for a machine that simply lacks the
    /// hardware or its library, is told only to those who ask for the transport.
    fn open(settings: &dyn Source) -> Result<Vec<Self::Domain>>;

    /// `NO_DEVICE` means what it does for [`Self::open`].
    fn open_carrier(_settings: &dyn Source) -> Result<Box<dyn Carrier>> {
        Err(lacks("connect by socket address"))
    }
}

/// For a component that has no domain.
impl Domain for Infallible {
    fn attr(&self) -> DomainAttr {
        match *self {}
    }

    fn resources(&self) -> Vec<Resource> {
        match *self {}
    }

    fn open_iface(&self, _: &Resource, _: &IfaceParams) -> Result<AnyIface> {
        match *self {}
    }
}

/// Memory that peers can reach, and the devices that they reach it through.
pub trait Domain: Send + Sync + 'static {
    fn attr(&self) -> DomainAttr;

    /// The preferred resource comes first.
    fn resources(&self) -> Vec<Resource>;

    fn open_iface(&self, resource: &Resource, params: &IfaceParams) -> Result<AnyIface>;

    /// Makes a key for the caller's memory, for reading, writing and atomics, or for reading alone
    /// if the memory is read-only. Runs for each large message, so it must be cheap, unless the
    /// domain [`PINS`](crate::DomainCapabilities::PINS). `NO_MEMORY` asks for others to be released.
    fn register(&self, _address: usize, _length: usize, _: MemoryType) -> Result<RegionInfo> {
        Err(lacks("register memory"))
    }

    /// Makes memory, zeroed if it is the host's; at `address` if one is given, replacing what is there.
    fn allocate(
        &self,
        _address: Option<usize>,
        _length: usize,
        _: MemoryType,
    ) -> Result<RegionInfo> {
        Err(lacks("allocate memory"))
    }

    /// Maps the memory behind a key that a domain of this name made.
    fn attach(&self, _key: &[u8]) -> Result<RegionInfo> {
        Err(lacks("map a peer's memory"))
    }

    /// Undoes any of the three above.
    fn release(&self, _handle: u64) {}

    /// Asks the driver what `address` is in. `None` for host memory, pinned or not.
    fn detect(&self, _address: usize) -> Option<Allocation> {
        None
    }
}

/// Where messages arrive. Its endpoints may outlive it, but are then only dropped.
pub trait Iface: 'static {
    type Ep: Ep;

    fn attr(&self) -> IfaceAttr;

    /// What a peer needs to connect: at most 255 bytes.
    fn address(&self) -> Vec<u8>;

    /// Ranks the addresses of one peer: the highest is tried first.
    fn affinity(&self, _address: &[u8]) -> u8 {
        0
    }

    /// Makes an endpoint, or says why `address` is out of reach. Never waits for the peer: a
    /// transport that needs an answer asks for it at the first send, and says
    /// [`Sent::Full`] until it has one.
    fn connect(&self, address: &[u8], params: ConnectParams) -> Result<Self::Ep>;

    /// A word, always the same one, that is zero while progress has nothing to do. An iface
    /// whose operations all end inside their calls leaves this and the next three as they are.
    fn attention(&self) -> &AtomicU32 {
        static NEVER: AtomicU32 = AtomicU32::new(0);
        &NEVER
    }

    /// Handles a bounded batch of events, and returns how many.
    fn progress(&self, _events: &Events<'_>) -> u32 {
        0
    }

    /// What to wait on after [`Self::arm`]. `None` if the iface was not opened for wake-up, or
    /// never has an event.
    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Returns false if there is work to do now. Otherwise the event descriptor is not readable
    /// until there is: an event, or room on an endpoint whose last send was [`Sent::Full`].
    fn arm(&self) -> bool {
        self.attention().load(std::sync::atomic::Ordering::Relaxed) == 0
    }
}

/// The way to one peer iface. Its messages arrive in order, whole and once.
///
/// Passing a limit of [`IfaceAttr`], or using a capability that it lacks, is the caller's bug.
/// Dropping an endpoint ends its loans; what was [`Sent::Done`] still arrives.
pub trait Ep: 'static {
    /// Sends `header`, in native byte order, followed by `payload`.
    #[inline(always)]
    fn send_short(&self, id: u8, header: u64, payload: &[u8]) -> Sent {
        self.send_packed(id, size_of::<u64>() + payload.len(), |room| {
            pack_short(room, header, payload)
        })
    }

    /// Finds room for `capacity` bytes, then lets `pack` fill them and say how many it used.
    /// `pack` runs unless the answer is [`Sent::Full`]. The receiver gets the bytes aligned to 8.
    fn send_packed(
        &self,
        _id: u8,
        _capacity: usize,
        _pack: impl FnOnce(&mut [u8]) -> usize,
    ) -> Sent {
        unreachable!("this transport carries no messages")
    }

    /// Sends `header` as a message, and then `payload` in pieces. Where the domain
    /// [`PINS`](crate::DomainCapabilities::PINS), the loan has a registration.
    fn send_zcopy(&self, _id: u8, _header: &[u8], _payload: Loan) -> Sent {
        unreachable!("this transport has no zero-copy send")
    }

    /// [`Sent::Done`] if every send so far has left, every get, put and atomic is complete on both
    /// sides, and no earlier flush is still queued.
    /// Otherwise [`Sent::Queued`], with one `flushed` event to come. Never [`Sent::Full`].
    fn flush(&self) -> Sent {
        Sent::Done
    }

    /// Orders earlier accesses to the peer's memory before later ones.
    fn fence(&self) {
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }

    /// Copies from the peer's region with this `key`, and returns when that is done.
    fn read(&self, _into: &mut [u8], _address: u64, _key: &[u8]) -> Result<()> {
        Err(lacks("read a peer's memory"))
    }

    /// Copies to the peer's region with this `key`, and returns when that is done.
    fn write(&self, _from: &[u8], _address: u64, _key: &[u8]) -> Result<()> {
        Err(lacks("write a peer's memory"))
    }

    /// Starts to fill `into` from the peer's region with this `key`. An error is for a transfer
    /// that could not start, and harms no other; one that fails later fails the endpoint.
    fn get(&self, _into: Loan, _address: u64, _key: &[u8]) -> Result<Sent> {
        Err(lacks("start a get"))
    }

    /// As [`Self::get`], the other way. After [`Sent::Done`] the loan is over, but only a flush says
    /// that the bytes are there.
    fn put(&self, _from: Loan, _address: u64, _key: &[u8]) -> Result<Sent> {
        Err(lacks("start a put"))
    }

    /// As [`Self::get`] if there is a place for the `old` value, in host memory of the
    /// operation's width and with no registration. Otherwise as [`Self::put`].
    fn atomic(&self, _: Atomic, _address: u64, _key: &[u8], _old: Option<Loan>) -> Result<Sent> {
        Err(lacks("start an atomic"))
    }

    /// What the peer needs to pair with this endpoint: at most 255 bytes.
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Joins the peer's endpoint with this `address`, once. From now on that one's messages
    /// arrive; nothing is sent on this one, nor is it checked, before both have paired.
    fn pair(&self, _address: &[u8]) -> Result<()> {
        Err(lacks("pair endpoints"))
    }

    /// As [`Self::pair`], for two endpoints that were made before their peers were known, as UCX's
    /// API has it. Each was connected to its own iface instead; the peer's is at `iface_address`.
    fn pair_with(&self, _iface_address: &[u8], _address: &[u8]) -> Result<()> {
        Err(lacks("pair endpoints"))
    }

    /// Fails if the peer is known to be gone, for transports that get no event of it. Cheap.
    /// Here and in that event, `NOT_CONNECTED` says that the peer closed its iface in good order.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// Lays out a short message in exactly the room that it takes, and returns its length.
#[inline(always)]
pub fn pack_short(room: &mut [u8], header: u64, payload: &[u8]) -> usize {
    let (start, rest) = room.split_at_mut(size_of::<u64>());
    start.copy_from_slice(&header.to_ne_bytes());
    ucs::copy::bytes(rest, payload);
    room.len()
}

fn lacks(ability: &str) -> Error {
    ucs::error!(UNSUPPORTED, "this transport cannot {ability}")
}

/// Declares a crate's components: as `PLUGIN`, to link them in, and under the entry point that
/// the loader looks for, which is `rucx_plugin_NAME` in `libuct_NAME.so`.
#[macro_export]
macro_rules! plugin {
    ($entry:ident: $($component:ty),+) => {
        /// This crate's components, for `uct::Registry::add`.
        pub static PLUGIN: $crate::abi::Plugin =
            $crate::abi::Plugin::new(&[$(&$crate::abi::ComponentTable::of::<$component>()),+]);

        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        extern "C" fn $entry(
            version: u32,
            host: &'static $crate::abi::Services,
        ) -> Option<&'static $crate::abi::Plugin> {
            $crate::transport::enter(version, host).then_some(&PLUGIN)
        }
    };
}
