//! The plugin ABI: the only thing that the core library and a plugin share.
//!
//! A plugin `libuct_NAME.so` exports one [`Entry`], named `rucx_plugin_NAME`. Each table starts
//! with its size and only grows; any other change raises [`VERSION`]. Memory is freed by the side
//! that allocated it, so lists, text and errors are lent to a [`Callback`], never returned.
//!
//! Every function takes the object that its table came with, and arguments that are valid for
//! the call. Beyond that it has the terms of the trait method that it is named after.

pub(crate) mod carrier;
mod values;

use std::ffi::{c_int, c_void};

pub use carrier::CarrierTable;
pub use values::{Callback, Fault, OnFault, Slice};

use ucs::{Allocation, MemoryType};

use crate::{
    Atomic, ConnectParams, DomainAttr, Events, IfaceAttr, IfaceParams, Loan, RegionInfo, Resource,
    Sent,
};

pub const VERSION: u32 = 1;

/// Returns null if the plugin was built for another `version`.
pub type Entry = extern "C" fn(version: u32, host: &'static Services) -> Option<&'static Plugin>;

pub type Bytes = Slice<u8>;

/// Something that the plugin owns, and the functions that work on it.
#[repr(C)]
pub struct Object<Table: 'static> {
    pub(crate) this: *mut c_void,
    pub(crate) table: &'static Table,
}

impl<Table> Copy for Object<Table> {}

impl<Table> Clone for Object<Table> {
    fn clone(&self) -> Self {
        *self
    }
}

/// What the host does for plugins, which have copies of their own of every static.
#[repr(C)]
pub struct Services {
    pub(crate) size: usize,
    /// The number of a `log::LevelFilter`.
    pub(crate) log_level: extern "C" fn() -> usize,
    pub(crate) log: unsafe extern "C" fn(level: usize, file: Bytes, line: u32, text: Bytes),
    /// Returns what `unwatch` takes. The handler lives until then.
    pub(crate) watch: unsafe extern "C" fn(c_int, u32, Callback<()>, OnFault) -> *mut c_void,
    pub(crate) unwatch: unsafe extern "C" fn(*mut c_void),
    pub(crate) call_in_background: unsafe extern "C" fn(Callback<()>, OnFault),
}

#[repr(C)]
pub struct Plugin {
    pub(crate) size: usize,
    pub(crate) components: Slice<&'static ComponentTable>,
}

/// Text that lives as long as the plugin, which is never unloaded.
#[repr(C)]
pub struct Declaration {
    pub(crate) name: Bytes,
    pub(crate) default: Bytes,
    pub(crate) help: Bytes,
    pub(crate) syntax: Bytes,
}

#[repr(C)]
pub struct TransportName {
    pub(crate) name: Bytes,
    /// Separated by commas.
    pub(crate) aliases: Bytes,
}

/// A question about one setting. `answer` is called if the setting has a value.
#[repr(C)]
pub struct Lookup {
    pub(crate) name: Bytes,
    pub(crate) answer: Callback<Bytes>,
}

#[repr(C)]
pub struct ComponentTable {
    pub(crate) size: usize,
    pub(crate) name: Bytes,
    pub(crate) describe: unsafe extern "C" fn(Callback<TransportName>, Callback<Declaration>),
    pub(crate) open: unsafe extern "C" fn(Callback<Lookup>, Callback<Object<DomainTable>>, OnFault),
    /// Null unless the component is a connection manager.
    pub(crate) open_carrier: Option<OpenCarrier>,
}

pub(crate) type OpenCarrier =
    unsafe extern "C" fn(Callback<Lookup>, Callback<Object<CarrierTable>>, OnFault);

type This = *mut c_void;
pub(crate) type Transfer = unsafe extern "C" fn(This, &Loan, u64, Bytes, OnFault) -> Sent;

#[repr(C)]
pub struct DomainTable {
    pub(crate) size: usize,
    pub(crate) close: unsafe extern "C" fn(This),
    pub(crate) attr: unsafe extern "C" fn(This) -> DomainAttr,
    pub(crate) resources: unsafe extern "C" fn(This, Callback<Resource>),
    pub(crate) open_iface:
        unsafe extern "C" fn(This, &Resource, &IfaceParams, Callback<Object<IfaceTable>>, OnFault),
    pub(crate) register:
        unsafe extern "C" fn(This, usize, usize, MemoryType, Callback<RegionInfo>, OnFault),
    /// An address of zero leaves the place to the domain.
    pub(crate) allocate:
        unsafe extern "C" fn(This, usize, usize, MemoryType, Callback<RegionInfo>, OnFault),
    pub(crate) attach: unsafe extern "C" fn(This, Bytes, Callback<RegionInfo>, OnFault),
    pub(crate) release: unsafe extern "C" fn(This, u64),
    pub(crate) detect: unsafe extern "C" fn(This, usize, Callback<Allocation>),
}

#[repr(C)]
pub struct IfaceTable {
    pub(crate) size: usize,
    pub(crate) progress: unsafe extern "C" fn(This, &Events<'_>) -> u32,
    pub(crate) close: unsafe extern "C" fn(This),
    pub(crate) attr: unsafe extern "C" fn(This) -> IfaceAttr,
    pub(crate) address: unsafe extern "C" fn(This, Callback<Bytes>),
    pub(crate) affinity: unsafe extern "C" fn(This, Bytes) -> u8,
    pub(crate) connect:
        unsafe extern "C" fn(This, Bytes, ConnectParams, Callback<Object<EpTable>>, OnFault),
    pub(crate) attention: unsafe extern "C" fn(This) -> *const u32,
    /// Negative for none.
    pub(crate) event_fd: unsafe extern "C" fn(This) -> c_int,
    pub(crate) arm: unsafe extern "C" fn(This) -> bool,
}

#[repr(C)]
pub struct EpTable {
    pub(crate) size: usize,
    pub(crate) send_short: unsafe extern "C" fn(This, u8, u64, Bytes) -> Sent,
    pub(crate) send_packed: unsafe extern "C" fn(This, u8, usize, Callback<Bytes, usize>) -> Sent,
    pub(crate) send_zcopy: unsafe extern "C" fn(This, u8, Bytes, Loan) -> Sent,
    pub(crate) flush: unsafe extern "C" fn(This) -> Sent,
    pub(crate) fence: unsafe extern "C" fn(This),
    pub(crate) read: unsafe extern "C" fn(This, Bytes, u64, Bytes, OnFault),
    pub(crate) write: unsafe extern "C" fn(This, Bytes, u64, Bytes, OnFault),
    pub(crate) check: unsafe extern "C" fn(This, OnFault),
    pub(crate) close: unsafe extern "C" fn(This),
    /// The answer of these three means nothing after a fault.
    pub(crate) get: Transfer,
    pub(crate) put: Transfer,
    pub(crate) atomic:
        unsafe extern "C" fn(This, &Atomic, u64, Bytes, Option<&Loan>, OnFault) -> Sent,
    pub(crate) address: unsafe extern "C" fn(This, Callback<Bytes>),
    pub(crate) pair: unsafe extern "C" fn(This, Bytes, OnFault),
    pub(crate) pair_with: unsafe extern "C" fn(This, Bytes, Bytes, OnFault),
}

#[repr(C)]
pub struct EventTable {
    pub(crate) size: usize,
    pub(crate) message: unsafe extern "C" fn(This, u8, Bytes),
    pub(crate) piece: unsafe extern "C" fn(This, u8, Bytes, usize, Bytes),
    pub(crate) place: unsafe extern "C" fn(This, u8, Bytes, usize, Callback<Bytes, usize>) -> bool,
    pub(crate) flushed: unsafe extern "C" fn(This, u64),
    pub(crate) failed: unsafe extern "C" fn(This, u64, Fault),
}
