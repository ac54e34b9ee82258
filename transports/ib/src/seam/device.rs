#![allow(unsafe_code)] // Declares what registering memory relies on.

use std::any::Any;
use std::net::Ipv6Addr;

use ucs::{MemoryType, MemoryTypes, Result};

/// An open adapter, with its protection domain.
pub trait Device: Send + Sync + 'static {
    fn info(&self) -> &DeviceInfo;

    /// For local writes, and if `is_exposed` for peers' reads, writes and atomics too. Memory that
    /// is read-only is registered for reading. `NO_MEMORY` means that no more can be pinned.
    ///
    /// # Safety
    /// Whoever holds a key can change the memory, until the registration is dropped.
    unsafe fn register(
        &self,
        address: usize,
        length: usize,
        memory: MemoryType,
        is_exposed: bool,
    ) -> Result<Registration>;

    /// Fails once the device has reported that it is broken.
    fn check(&self) -> Result<()>;
}

pub struct Registration {
    pub local_key: u32,
    pub remote_key: u32,
    /// Dropping it ends the registration.
    pub owner: Box<dyn Any + Send + Sync>,
}

#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub name: String,
    /// Those that are active and usable.
    pub ports: Vec<Port>,
    pub limits: Limits,
    /// What it may be able to register.
    pub memory: MemoryTypes,
    /// Its atomics are atomic with the CPU's.
    pub coherent_atomics: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Entries in a send or receive queue.
    pub queue: u32,
    pub completions: u32,
    /// Reads and atomics in flight on one queue.
    pub reads: u8,
}

pub type Gid = Ipv6Addr;

#[derive(Clone, Copy, Debug)]
pub struct Port {
    pub number: u8,
    pub place: Place,
    pub gid_index: u8,
    pub pkey_index: u16,
    /// Packets carry a global routing header even inside the subnet.
    pub is_global: bool,
    pub max_transfer: u32,
    /// Seconds, with the way from this process's CPUs to the adapter.
    pub latency: f64,
    /// Bytes a second: the lower of the link's and the bus's.
    pub bandwidth: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Infiniband,
    RoceV1,
    RoceV2,
}

/// Where a port is in its fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub link: Link,
    pub lid: u16,
    pub gid: Gid,
    pub pkey: u16,
    /// In bytes: a power of two from 256 to 4096.
    pub mtu: u16,
}

/// How packets get from one of our ports to a peer's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    pub port: u8,
    pub gid_index: u8,
    pub peer: Place,
    pub is_global: bool,
    pub service_level: u8,
    pub traffic_class: u8,
    pub hop_limit: u8,
    /// The lower of the two ports'.
    pub mtu: u16,
}
