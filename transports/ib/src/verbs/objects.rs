//! Owners of libibverbs' objects. Each keeps alive what it was made from.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;

use ucs::{Error, Result};

use super::Context;
use super::sys::*;
use crate::seam::{Bell, Gid, Path};

/// A completion channel.
pub struct Channel {
    pub events: CompletionChannel,
    _made_from: Arc<Context>,
}

impl Channel {
    pub fn new(context: &Arc<Context>) -> Result<Arc<Self>> {
        // SAFETY: the context is kept.
        let events = unsafe { CompletionChannel::new(context.verbs(), context.raw())? };
        Ok(Arc::new(Self { events, _made_from: context.clone() }))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

impl Bell for Channel {
    fn clear(&self) {
        while self.events.take_event().is_some() {}
    }
}

/// A completion queue.
pub struct Cq {
    owned: Owned<ibv_cq>,
    _made_from: (Option<Arc<Channel>>, Arc<Context>),
}

impl Cq {
    pub fn new(
        context: &Arc<Context>,
        size: u32,
        bell: Option<&Arc<Channel>>,
    ) -> Result<Arc<Self>> {
        let (verbs, channel) = (context.verbs(), bell.map_or(null_mut(), |bell| bell.events.raw()));
        // SAFETY: the context and the channel are open.
        let owned = unsafe {
            let raw = (verbs.ibv_create_cq)(context.raw(), size as _, null_mut(), channel, 0);
            Owned::new(raw, verbs.ibv_destroy_cq, "create a completion queue")?
        };
        Ok(Arc::new(Self { owned, _made_from: (bell.cloned(), context.clone()) }))
    }

    #[inline(always)]
    pub fn raw(&self) -> *mut ibv_cq {
        self.owned.raw()
    }
}

/// A shared receive queue, of requests with one buffer.
pub struct Srq {
    owned: Owned<ibv_srq>,
    _made_from: Arc<Context>,
}

impl Srq {
    pub fn new(context: &Arc<Context>, size: u32) -> Result<Arc<Self>> {
        let verbs = context.verbs();
        let mut attr = ibv_srq_init_attr { max_wr: size, max_sge: 1, ..Default::default() };
        // SAFETY: the protection domain is open.
        let owned = unsafe {
            let raw = (verbs.ibv_create_srq)(context.pd(), &mut attr);
            Owned::new(raw, verbs.ibv_destroy_srq, "create a shared receive queue")?
        };
        Ok(Arc::new(Self { owned, _made_from: context.clone() }))
    }

    #[inline(always)]
    pub fn raw(&self) -> *mut ibv_srq {
        self.owned.raw()
    }
}

/// An address handle.
pub struct Ah {
    owned: Owned<ibv_ah>,
    _made_from: Arc<Context>,
}

impl Ah {
    /// On RoCE this waits for the neighbour's link address, and fails if there is none.
    pub fn new(context: &Arc<Context>, path: &Path) -> Result<Self> {
        let (verbs, mut attr) = (context.verbs(), address_of(path));
        // SAFETY: the protection domain is open.
        let owned = unsafe {
            let raw = (verbs.ibv_create_ah)(context.pd(), &mut attr);
            Owned::new(raw, verbs.ibv_destroy_ah, "create an address handle")
        };
        let owned = owned.map_err(|error| no_route(&error, path))?;
        Ok(Self { owned, _made_from: context.clone() })
    }

    #[inline(always)]
    pub fn raw(&self) -> *mut ibv_ah {
        self.owned.raw()
    }
}

pub(super) fn no_route(error: &Error, path: &Path) -> Error {
    ucs::error!(UNREACHABLE, "no way to {}: {}", path.peer, error.cause())
        .with_remedy("check the route, or choose another address with UCX_IB_GID_INDEX")
}

pub fn address_of(path: &Path) -> ibv_ah_attr {
    ibv_ah_attr {
        grh: ibv_global_route {
            dgid: zerocopy::transmute!(path.peer.gid.octets()),
            flow_label: 0,
            sgid_index: path.gid_index,
            hop_limit: path.hop_limit,
            traffic_class: path.traffic_class,
        },
        dlid: path.peer.lid,
        sl: path.service_level,
        is_global: path.is_global.into(),
        port_num: path.port,
        ..Default::default()
    }
}

pub(super) fn gid_of(entry: &ibv_gid_entry) -> Gid {
    let octets: [u8; 16] = zerocopy::transmute!(entry.gid);
    octets.into()
}

/// The `ibv_mtu` of so many bytes.
pub fn mtu_code(bytes: u16) -> u32 {
    IBV_MTU_256 + (bytes / 256).ilog2()
}
