//! An identifier of librdmacm, which is its socket, with an event channel of its own.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::{null, null_mut};
use std::time::Duration;

use nix::sys::socket::{SockaddrLike, SockaddrStorage};
use rdma_sys::cm::*;
use rdma_sys::{Owned, never_block, status};
use ucs::{Error, Result};
use uct::Name;
use uct::cm::Ends;

use crate::GREETING;

/// The most that the three-bit counts of a connection allow.
const RETRIES: u8 = 7;

pub struct Event {
    pub kind: u32,
    /// A negated error number, or the transport's reason for a rejection.
    pub status: c_int,
    pub name: &'static str,
    /// Of a `CONNECT_REQUEST`.
    pub request: Option<Request>,
}

/// A client that a listener has heard. Dropping it rejects it.
pub struct Request {
    id: Owned<rdma_cm_id>,
    pub is_greeting: bool,
}

pub struct Id {
    id: Owned<rdma_cm_id>,
    events: Owned<rdma_event_channel>,
    cm: &'static Cm,
}

fn event_channel(cm: &Cm) -> Result<Owned<rdma_event_channel>> {
    unsafe extern "C" fn destroy(channel: *mut rdma_event_channel) -> c_int {
        // SAFETY: its owner ends a channel once, after the identifier.
        _ = Cm::get().map(|cm| unsafe { (cm.rdma_destroy_event_channel)(channel) });
        0
    }
    // SAFETY: the channel is new, and owns its descriptor.
    unsafe {
        let channel = Owned::new((cm.rdma_create_event_channel)(), destroy, "open librdmacm")?;
        never_block(BorrowedFd::borrow_raw((*channel.raw()).fd))?;
        Ok(channel)
    }
}

fn socket_address(storage: &[u64; 16]) -> SocketAddr {
    // SAFETY: the storage has room for an address of any family.
    let address = unsafe { SockaddrStorage::from_raw(storage.as_ptr().cast(), None) };
    let known = address.and_then(|address| {
        let v4 = address.as_sockaddr_in().map(|&v4| v4.into());
        v4.or_else(|| address.as_sockaddr_in6().map(|&v6| v6.into()))
    });
    known.unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into())
}

fn milliseconds(time: Duration) -> c_int {
    time.as_millis().try_into().unwrap_or(c_int::MAX).max(1)
}

impl Id {
    pub fn new() -> Result<Self> {
        let cm = Cm::get()?;
        let (events, mut raw) = (event_channel(cm)?, null_mut());
        // SAFETY: the identifier is new, and is dropped before its channel.
        let id = unsafe {
            let code = (cm.rdma_create_id)(events.raw(), &mut raw, null_mut(), RDMA_PS_TCP);
            let raw = if code == 0 { raw } else { null_mut() };
            Owned::new(raw, cm.rdma_destroy_id, "create an RDMA connection")?
        };
        Ok(Self { id, events, cm })
    }

    /// Frees a request from its listener.
    pub fn adopt(request: Request) -> Result<Self> {
        let cm = Cm::get()?;
        let events = event_channel(cm)?;
        // SAFETY: both are live, and the request's event has been acknowledged.
        status(unsafe { (cm.rdma_migrate_id)(request.id.raw(), events.raw()) }, "adopt a client")?;
        Ok(Self { id: request.id, events, cm })
    }

    pub fn raw(&self) -> *mut rdma_cm_id {
        self.id.raw()
    }

    fn fields(&self) -> rdma_cm_id {
        // SAFETY: the identifier is live, and changes only in our own calls.
        unsafe { *self.raw() }
    }

    pub fn ends(&self) -> Ends {
        let rdma_cm_id { src_storage, dst_storage, .. } = self.fields();
        Ends { local: socket_address(&src_storage), remote: socket_address(&dst_storage) }
    }

    /// `DEVICE:PORT`, once the identifier has one.
    pub fn device(&self) -> Option<Name> {
        let rdma_cm_id { verbs, port_num, .. } = self.fields();
        // SAFETY: the library keeps a device open while an identifier is on it.
        let name = unsafe { CStr::from_ptr((*verbs.as_ref()?.device).name.as_ptr()) };
        Some(Name::new(&format!("{}:{port_num}", name.to_string_lossy())))
    }

    pub fn bind(&self, address: SocketAddr) -> Result<()> {
        let storage = SockaddrStorage::from(address);
        // SAFETY: the identifier is live, and the address outlives the call.
        let code = unsafe { (self.cm.rdma_bind_addr)(self.raw(), storage.as_ptr()) };
        status(code, format_args!("bind an RDMA connection to {address}"))
    }

    pub fn listen(&self) -> Result<()> {
        // SAFETY: the identifier is live. Zero asks for the longest backlog that the kernel allows.
        status(unsafe { (self.cm.rdma_listen)(self.raw(), 0) }, "listen for RDMA connections")
    }

    pub fn resolve_address(
        &self,
        remote: SocketAddr,
        local: Option<SocketAddr>,
        timeout: Duration,
    ) -> Result<()> {
        let (to, from) = (SockaddrStorage::from(remote), local.map(SockaddrStorage::from));
        let from = from.as_ref().map_or(null(), SockaddrLike::as_ptr);
        // SAFETY: the identifier is live, and the addresses outlive the call.
        let code = unsafe {
            (self.cm.rdma_resolve_addr)(self.raw(), from, to.as_ptr(), milliseconds(timeout))
        };
        status(code, format_args!("find an RDMA device that leads to {remote}"))
    }

    pub fn resolve_route(&self, timeout: Duration) -> Result<()> {
        // SAFETY: the identifier is live.
        let code = unsafe { (self.cm.rdma_resolve_route)(self.raw(), milliseconds(timeout)) };
        status(code, "find an RDMA route")
    }

    fn parameters() -> rdma_conn_param {
        rdma_conn_param {
            private_data: GREETING.as_ptr().cast_mut().cast(),
            private_data_len: GREETING.len() as u8,
            retry_count: RETRIES,
            rnr_retry_count: RETRIES,
            ..Default::default()
        }
    }

    pub fn connect(&self) -> Result<()> {
        // SAFETY: the identifier is live, and the library only reads the private data.
        let code = unsafe { (self.cm.rdma_connect)(self.raw(), &mut Self::parameters()) };
        status(code, "ask for an RDMA connection")
    }

    pub fn accept(&self) -> Result<()> {
        // SAFETY: as in `connect`.
        let code = unsafe { (self.cm.rdma_accept)(self.raw(), &mut Self::parameters()) };
        status(code, "accept an RDMA connection")
    }

    pub fn disconnect(&self) {
        // SAFETY: the identifier is live. This fails only if there is no connection to end.
        unsafe { (self.cm.rdma_disconnect)(self.raw()) };
    }

    pub fn next_event(&self) -> Result<Option<Event>> {
        let mut raw = null_mut();
        // SAFETY: an event and its private data are valid until it is acknowledged. The identifier
        // of a request is new, and is ours to destroy.
        unsafe {
            if (self.cm.rdma_get_cm_event)(self.events.raw(), &mut raw) != 0 {
                return match io::Error::last_os_error() {
                    cause if cause.kind() == io::ErrorKind::WouldBlock => Ok(None),
                    cause => Err(Error::os("cannot read an RDMA event", cause)),
                };
            }
            let rdma_cm_event { id, event: kind, status, conn, .. } = *raw;
            let is_request = kind == RDMA_CM_EVENT_CONNECT_REQUEST;
            let is_greeting = is_request
                && usize::from(conn.private_data_len) >= GREETING.len()
                && std::slice::from_raw_parts(conn.private_data.cast::<u8>(), GREETING.len())
                    == GREETING;
            (self.cm.rdma_ack_cm_event)(raw);
            let name = CStr::from_ptr((self.cm.rdma_event_str)(kind)).to_str().unwrap_or_default();
            let id = is_request.then(|| Owned::new(id, self.cm.rdma_destroy_id, "take a client"));
            let request = id.transpose()?.map(|id| Request { id, is_greeting });
            Ok(Some(Event { kind, status, name, request }))
        }
    }
}

impl AsFd for Id {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel owns its descriptor.
        unsafe { BorrowedFd::borrow_raw((*self.events.raw()).fd) }
    }
}
