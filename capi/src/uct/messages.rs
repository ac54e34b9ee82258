//! Active messages. Each kind is copied within its call, so none leaves a completion to wait for.

use std::cell::Cell;
use std::ffi::{CStr, c_uint, c_void};
use std::ptr;

use libc::ssize_t;
use ucs::{Error, Result, Status, bail, error};

use super::endpoint::Endpoint;
use super::types::*;
use super::vectors::{self, Scattered};
use crate::base::ucs_status_t;
use crate::support::{boundary, handle};

const ID_COUNT: usize = 1 << UCT_AM_ID_BITS;

/// An iface's handlers, by id, and its tracer.
pub(super) struct Receivers {
    handlers: [Cell<(uct_am_callback_t, *mut c_void)>; ID_COUNT],
    tracer: Cell<(uct_am_tracer_t, *mut c_void)>,
}

impl Default for Receivers {
    fn default() -> Self {
        let handlers = [const { Cell::new((None, ptr::null_mut())) }; ID_COUNT];
        Self { handlers, tracer: Cell::new((None, ptr::null_mut())) }
    }
}

impl Receivers {
    /// The bytes are only lent, so the handler gets no `UCT_CB_PARAM_FLAG_DESC`.
    #[inline]
    pub(super) fn deliver(&self, id: u8, bytes: &[u8]) {
        if log::log_enabled!(log::Level::Trace) {
            self.trace(id, bytes);
        }
        let Some((Some(handler), arg)) = self.handlers.get(usize::from(id)).map(Cell::get) else {
            return log::warn!(
                "dropped a message of {} bytes: id {id} has no handler",
                bytes.len()
            );
        };
        // SAFETY: the handler came with its argument.
        unsafe { handler(arg, bytes.as_ptr().cast_mut().cast(), bytes.len(), 0) };
    }

    #[cold]
    fn trace(&self, id: u8, bytes: &[u8]) {
        let (Some(tracer), arg) = self.tracer.get() else { return };
        let mut text = [0u8; 256];
        let (data, room) = (bytes.as_ptr().cast(), text.as_mut_ptr().cast());
        // SAFETY: the tracer came with its argument, and the last byte stays zero.
        unsafe { tracer(arg, UCT_AM_TRACE_TYPE_RECV, id, data, bytes.len(), room, text.len() - 1) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        log::trace!("received {} bytes for id {id}: {text}", bytes.len());
    }
}

/// Sets the handler of messages with this id, or with NULL removes it. It runs inside progress.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "UCT_CB_FLAG_ASYNC allows another thread, but needs none")]
pub unsafe extern "C" fn uct_iface_set_am_handler(
    iface: uct_iface_h,
    id: u8,
    cb: uct_am_callback_t,
    arg: *mut c_void,
    flags: u32,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let handlers = &unsafe { handle::get(iface) }?.receivers.handlers;
        handlers.get(usize::from(id)).ok_or_else(|| bad_id(id))?.set((cb, arg));
        Ok(())
    })
}

/// Sets the function that describes received messages, at the most detailed log levels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_set_am_tracer(
    iface: uct_iface_h,
    tracer: uct_am_tracer_t,
    arg: *mut c_void,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        unsafe { handle::get(iface) }.map(|it| it.receivers.tracer.set((tracer, arg)))
    })
}

#[cold]
fn bad_id(id: u8) -> Error {
    error!(INVALID_PARAM, "the active message id {id} is not below {ID_COUNT}")
}

#[inline]
fn admit(id: u8, length: usize, limit: usize) -> Result<()> {
    if usize::from(id) >= ID_COUNT {
        return Err(bad_id(id));
    }
    if length > limit {
        bail!(INVALID_PARAM, "a message is {} bytes over the interface's limit", length - limit);
    }
    Ok(())
}

impl Endpoint {
    #[inline]
    fn send_gathered(&self, id: u8, header: &[u8], payload: Scattered<'_>) -> Result<Status> {
        let length = header.len().saturating_add(payload.length);
        admit(id, length, self.iface().transport.attr().max_packed)?;
        Ok(self.send(|ep| {
            ep.send_packed(id, length, |room| {
                let (start, rest) = room.split_at_mut(header.len());
                ucs::copy::bytes(start, header);
                payload.gather(rest);
                length
            })
        }))
    }

    #[inline]
    fn check_if_asked(&self, flags: c_uint) {
        if flags & UCT_SEND_FLAG_PEER_CHECK != 0 {
            self.check();
        }
    }
}

pub(super) unsafe extern "C" fn send_short(
    ep: uct_ep_h,
    id: u8,
    header: u64,
    payload: *const c_void,
    length: c_uint,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (endpoint, payload) =
            unsafe { (handle::get(ep)?, vectors::bytes(payload, length as usize)?) };
        admit(id, payload.len(), endpoint.iface().transport.attr().max_short)?;
        Ok(endpoint.send(|ep| ep.send_short(id, header, payload)))
    })
}

pub(super) unsafe extern "C" fn send_short_iov(
    ep: uct_ep_h,
    id: u8,
    iov: *const uct_iov_t,
    count: usize,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        handle::get(ep)?.send_gathered(id, &[], Scattered::new(iov, count)?)
    })
}

pub(super) unsafe extern "C" fn send_bcopy(
    ep: uct_ep_h,
    id: u8,
    pack: uct_pack_callback_t,
    arg: *mut c_void,
    flags: c_uint,
) -> ssize_t {
    let send = || {
        // SAFETY: the API's contract.
        let endpoint = unsafe { handle::get(ep) }?;
        let Some(pack) = pack else { bail!(INVALID_PARAM, "pack_cb is NULL") };
        let (capacity, mut length) = (endpoint.iface().transport.attr().max_packed, 0);
        admit(id, length, capacity)?;
        endpoint.check_if_asked(flags);
        let status = endpoint.send(|ep| {
            ep.send_packed(id, capacity, |room| {
                // SAFETY: the callback came with its argument, and writes at most `max_bcopy`.
                length = unsafe { pack(room.as_mut_ptr().cast(), arg) };
                length
            })
        });
        admit(id, length, capacity)?;
        Ok(if status == Status::OK { length.cast_signed() } else { status.0.into() })
    };
    boundary::or_else(send, |status| status.0.into())
}

pub(super) unsafe extern "C" fn send_zcopy(
    ep: uct_ep_h,
    id: u8,
    header: *const c_void,
    header_length: c_uint,
    iov: *const uct_iov_t,
    count: usize,
    flags: c_uint,
    _: *mut uct_completion_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let (endpoint, header) =
            (handle::get(ep)?, vectors::bytes(header, header_length as usize)?);
        endpoint.check_if_asked(flags);
        endpoint.send_gathered(id, header, Scattered::new(iov, count)?)
    })
}
