//! The tables that inline calls go through. No entry is ever null.

use std::ffi::{c_int, c_uint, c_void};

use libc::ssize_t;
use ucs::{Result, Status};

use super::attributes::Abilities;
use super::types::*;
use super::{atomics, endpoint, flush, iface, messages, pairing, rma};
use crate::support::{args, boundary};

/// How an iface starts. A connection manager does too, since its endpoints name it as their iface.
#[repr(C)]
pub(super) struct Head {
    pub(super) ops: uct_iface_ops_t,
    pub(super) is_manager: bool,
}

impl Head {
    /// # Safety
    /// `iface` is null or live.
    pub(super) unsafe fn of<'a>(iface: uct_iface_h) -> Result<&'a Self> {
        // SAFETY: the caller vouches for every handle but null.
        Ok(unsafe { args::non_null(iface, "iface")?.cast().as_ref() })
    }

    /// # Safety
    /// `ep` is null or live.
    pub(super) unsafe fn behind<'a>(ep: uct_ep_h) -> Result<&'a Self> {
        // SAFETY: the caller vouches for every handle but null, and an iface outlives its endpoints.
        unsafe { Self::of(args::non_null(ep, "ep")?.as_ref().iface) }
    }
}

/// What an absent operation returns.
trait Refusal {
    fn refusal() -> Self;
}

macro_rules! refusals {
    ($($type:ty = $value:expr;)*) => {
        $(impl Refusal for $type {
            fn refusal() -> Self {
                $value
            }
        })*
    };
}

refusals! {
    Status = Status::UNSUPPORTED;
    ssize_t = Status::UNSUPPORTED.0.into();
    *mut c_void = boundary::status_pointer(Status::UNSUPPORTED);
    c_int = 0;
    c_uint = 0;
    () = ();
}

/// An entry of the table, which can stand for an absent operation.
trait Entry {
    const ABSENT: Self;
}

/// Implements [`Entry`] for functions of each number of arguments, from one to that of the list.
macro_rules! entries {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<R: Refusal, $first, $($rest),*> Entry
            for Option<unsafe extern "C" fn($first, $($rest),*) -> R>
        {
            const ABSENT: Self = {
                extern "C" fn refuse<R: Refusal, $first, $($rest),*>(_: $first, $(_: $rest),*) -> R {
                    R::refusal()
                }
                Some(refuse)
            };
        }
        entries!($($rest)*);
    };
}

entries!(A B C D E F G H);

macro_rules! all_absent {
    ($($field:ident)*) => { uct_iface_ops_t { $($field: Entry::ABSENT),* } };
}

pub(super) const NOTHING: uct_iface_ops_t = all_absent!(
    ep_put_short ep_put_bcopy ep_put_zcopy ep_get_short ep_get_bcopy ep_get_zcopy
    ep_am_short ep_am_short_iov ep_am_bcopy ep_am_zcopy ep_atomic_cswap64 ep_atomic_cswap32
    ep_atomic32_post ep_atomic64_post ep_atomic32_fetch ep_atomic64_fetch
    ep_tag_eager_short ep_tag_eager_bcopy ep_tag_eager_zcopy ep_tag_rndv_zcopy ep_tag_rndv_cancel
    ep_tag_rndv_request iface_tag_recv_zcopy iface_tag_recv_cancel
    ep_pending_add ep_pending_purge ep_flush ep_fence ep_check ep_create ep_connect ep_disconnect
    cm_ep_conn_notify ep_destroy ep_get_address ep_connect_to_ep iface_accept iface_reject
    iface_flush iface_fence iface_progress_enable iface_progress_disable iface_progress
    iface_event_fd_get iface_event_arm iface_close iface_query iface_get_device_address
    iface_get_address iface_is_reachable
);

pub(super) fn with(abilities: Abilities) -> uct_iface_ops_t {
    let mut table = uct_iface_ops_t {
        ep_pending_add: Some(endpoint::pending_add),
        ep_pending_purge: Some(endpoint::pending_purge),
        ep_flush: Some(flush::flush_endpoint),
        ep_fence: Some(flush::fence_endpoint),
        ep_check: Some(endpoint::check),
        ep_create: Some(endpoint::create),
        ep_destroy: Some(endpoint::destroy),
        ep_get_address: Some(pairing::uct_ep_get_address),
        ep_connect_to_ep: Some(pairing::uct_ep_connect_to_ep),
        iface_flush: Some(flush::flush_iface),
        iface_fence: Some(flush::fence_iface),
        iface_progress_enable: Some(iface::enable_progress),
        iface_progress_disable: Some(iface::disable_progress),
        iface_progress: Some(iface::progress),
        iface_event_fd_get: Some(iface::uct_iface_event_fd_get),
        iface_event_arm: Some(iface::uct_iface_event_arm),
        iface_close: Some(iface::uct_iface_close),
        iface_query: Some(iface::uct_iface_query),
        iface_get_device_address: Some(iface::uct_iface_get_device_address),
        iface_get_address: Some(iface::uct_iface_get_address),
        iface_is_reachable: Some(iface::uct_iface_is_reachable),
        ..NOTHING
    };
    if abilities.messages {
        table.ep_am_short = Some(messages::send_short);
        table.ep_am_short_iov = Some(messages::send_short_iov);
        table.ep_am_bcopy = Some(messages::send_bcopy);
        table.ep_am_zcopy = Some(messages::send_zcopy);
    }
    if abilities.copies {
        table.ep_get_short = Some(rma::get_short);
    }
    if abilities.copies || abilities.transfers {
        table.ep_put_short = Some(rma::put_short);
        table.ep_put_bcopy = Some(rma::put_bcopy);
        table.ep_put_zcopy = Some(rma::put_zcopy);
        table.ep_get_bcopy = Some(rma::get_bcopy);
        table.ep_get_zcopy = Some(rma::get_zcopy);
    }
    if abilities.atomics {
        table.ep_atomic_cswap32 = Some(atomics::compare_swap);
        table.ep_atomic_cswap64 = Some(atomics::compare_swap);
        table.ep_atomic32_post = Some(atomics::post);
        table.ep_atomic64_post = Some(atomics::post);
        table.ep_atomic32_fetch = Some(atomics::fetch);
        table.ep_atomic64_fetch = Some(atomics::fetch);
    }
    table
}
