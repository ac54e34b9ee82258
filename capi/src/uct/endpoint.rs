//! Endpoints of transports: their lifetime, pending requests and failure.

use std::cell::{Cell, OnceCell};
use std::ffi::{c_uint, c_void};
use std::ptr::NonNull;
use std::rc::{Rc, Weak};

use ucs::{Error, Key, Lent, Result, Status, bail};
use uct::{Pending, Sent};

use super::flush::{Completions, Flushes};
use super::iface::Iface;
use super::transfers::Backlog;
use super::types::*;
use super::{pairing, vectors};
use crate::base::ucs_status_t;
use crate::support::handle::{self, Handle};
use crate::support::masked::{self, Params};
use crate::support::{args, boundary};

#[repr(C)]
pub struct Endpoint {
    public: uct_ep_t,
    /// What a send gets, unless it is `OK`: `NO_RESOURCE` keeps it behind the pending requests.
    pub(super) gate: Cell<Status>,
    /// Whether the last send found no room.
    pub(super) is_full: Cell<bool>,
    /// Dropped before the buffers that are lent to it.
    pub(super) transport: uct::Ep,
    /// The address that it was connected to.
    pub(super) peer: OnceCell<Box<[u8]>>,
    pub(super) flushes: Flushes,
    /// Flushes that are done, for the next progress to complete.
    pub(super) deferred: Lent<Completions>,
    pub(super) backlog: Lent<Option<Box<Backlog>>>,
    pending: Pending<NonNull<uct_pending_req_t>>,
    is_scheduled: Cell<bool>,
    unreported: Cell<Option<Error>>,
    /// Its place in the iface, which owns it. Progress holds it too while callbacks run.
    key: Key,
    this: Weak<Self>,
}

impl Handle for uct_ep_t {
    type Target = Endpoint;
    const NAME: &str = "ep";
}

impl Endpoint {
    #[inline]
    pub(super) fn iface(&self) -> &Iface {
        // SAFETY: an iface outlives its endpoints.
        unsafe { &*self.public.iface.cast() }
    }

    /// `OK` if a new operation may start.
    #[inline]
    pub(super) fn gate(&self) -> Status {
        self.gate.get()
    }

    /// A send that is only queued has been copied all the same, and a flush waits for it.
    #[inline]
    pub(super) fn send(&self, send: impl FnOnce(&uct::Ep) -> Sent) -> Status {
        if self.gate() != Status::OK {
            return self.gate();
        }
        let is_full = send(&self.transport) == Sent::Full;
        self.is_full.set(is_full);
        if is_full { Status::NO_RESOURCE } else { Status::OK }
    }

    pub(super) fn has_ended(&self) -> bool {
        !matches!(self.gate(), Status::OK | Status::NO_RESOURCE)
    }

    pub(super) fn schedule(&self) {
        if !self.is_scheduled.replace(true) {
            self.iface().scheduled.push(self.this.upgrade().expect("the endpoint is alive"));
        }
    }

    pub(super) fn check(&self) {
        if let Err(error) = self.transport.check() {
            self.fail(error);
        }
    }

    /// Refuses sends from now on, and leaves the callbacks to progress.
    pub(super) fn fail(&self, error: Error) {
        if !self.has_ended() {
            self.gate.set(error.status());
            self.unreported.set(Some(error));
            self.iface().is_restless.set(true);
            self.schedule();
        }
    }

    /// Does what the endpoint was scheduled for, and counts the events.
    pub(super) fn serve(&self) -> c_uint {
        self.is_scheduled.set(false);
        self.deferred.with(std::mem::take).finish(Status::OK);
        if let Some(error) = self.unreported.take() {
            self.report(&error);
            return 1;
        }
        if self.has_ended() {
            return 0;
        }
        self.gate.set(Status::OK);
        let mut advanced = 0;
        if !self.work_off_backlog() {
            self.hold_back();
            return 0;
        }
        let finished = self.pending.dispatch(|request| {
            if self.has_ended() || self.has_backlog() {
                return Some(request);
            }
            // SAFETY: a request stays valid until it reports that it is done, or is purged.
            let status = unsafe { request.as_ref().func.map(|retry| retry(request.as_ptr())) };
            advanced += c_uint::from(status == Some(Status::IN_PROGRESS));
            status.is_some_and(|status| status != Status::OK).then_some(request)
        });
        if !self.pending.is_empty() && !self.has_ended() {
            self.hold_back();
            // A transport that gets no event of a peer's death would be full for ever.
            self.check();
        }
        finished + advanced
    }

    pub(super) fn hold_back(&self) {
        if self.has_ended() {
            return;
        }
        self.gate.set(Status::NO_RESOURCE);
        self.schedule();
        if !self.is_full.get() {
            self.iface().is_restless.set(true);
        }
    }

    fn report(&self, error: &Error) {
        self.abandon_waiters().finish(error.status());
        let iface = self.iface();
        if iface.endpoints.with(|endpoints| endpoints.get(self.key).is_none()) {
            return;
        }
        let (handler, arg) = iface.on_failure;
        // SAFETY: the handler came with its argument.
        let answer = handler.map(|tell| unsafe { tell(arg, handle::lend(self), error.status()) });
        let level = if answer == Some(Status::OK) { log::Level::Debug } else { log::Level::Error };
        log::log!(level, "an endpoint on {} has failed: {error}", iface.transport.resource());
    }
}

/// # Safety
/// The API's contract.
unsafe fn iface_address<'a>(params: Params<'_, uct_ep_params_t>) -> Result<&'a [u8]> {
    let Some(address) = params.iface_addr().get() else {
        bail!(UNSUPPORTED, "an endpoint needs iface_addr, as its interface lacks CONNECT_TO_EP");
    };
    let room = params.iface_addr_length().get().unwrap_or(usize::MAX);
    // SAFETY: the caller's terms are the same.
    let read = || unsafe { vectors::unprefixed(address.cast(), "iface_addr") };
    match (room >= vectors::PREFIX).then(read).transpose()? {
        Some(address) if vectors::PREFIX + address.len() <= room => Ok(address),
        _ => bail!(INVALID_PARAM, "iface_addr is cut short, at {room} bytes"),
    }
}

pub(super) unsafe extern "C" fn create(
    params: *const uct_ep_params_t,
    ep_p: *mut uct_ep_h,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (params, out) = unsafe { (masked::params(params)?, args::out(ep_p, "ep_p")?) };
        let public = uct_ep_t { iface: params.iface().require()? };
        // SAFETY: the API's contract.
        let iface = unsafe { handle::get(public.iface) }?;
        // SAFETY: the API's contract.
        let address =
            (!iface.abilities.pairs).then(|| unsafe { iface_address(params) }).transpose()?;
        let key = iface.endpoints.with(|endpoints| endpoints.vacant_key());
        let transport = match address {
            Some(address) => iface.transport.connect(address, key.to_bits()),
            None => pairing::unconnected(&iface.transport, key.to_bits()),
        }?;
        let endpoint = Rc::new_cyclic(|this| Endpoint {
            public,
            gate: Cell::new(if address.is_some() { Status::OK } else { Status::NOT_CONNECTED }),
            is_full: Cell::new(false),
            transport,
            peer: address.map_or_else(OnceCell::new, |address| Box::<[u8]>::from(address).into()),
            backlog: Lent::default(),
            flushes: Flushes::default(),
            deferred: Lent::default(),
            pending: Pending::default(),
            is_scheduled: Cell::new(false),
            unreported: Cell::new(None),
            key,
            this: this.clone(),
        });
        out.write(handle::lend(&*endpoint));
        iface.endpoints.with(|endpoints| endpoints.insert(endpoint));
        Ok(())
    })
}

pub(super) unsafe extern "C" fn destroy(ep: uct_ep_h) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let endpoint = unsafe { handle::get(ep) }?;
        let owned = endpoint.iface().endpoints.with(|endpoints| endpoints.remove(endpoint.key));
        if let Some(endpoint) = owned {
            endpoint.gate.set(Status::CANCELED);
            let forgotten = endpoint.pending.purge().len();
            if forgotten > 0 {
                log::warn!("an endpoint was destroyed with {forgotten} pending requests");
            }
            let abandoned = endpoint.abandon_waiters();
            if endpoint.is_scheduled.get() {
                endpoint.iface().scheduled.take_one(|other| Rc::ptr_eq(other, &endpoint));
            }
            // This ends the loans, before their owners hear of it.
            drop(endpoint);
            abandoned.finish(Status::CANCELED);
        }
        Ok(())
    });
}

pub(super) unsafe extern "C" fn check(
    ep: uct_ep_h,
    flags: c_uint,
    _: *mut uct_completion_t,
) -> ucs_status_t {
    boundary::status(|| {
        if flags != 0 {
            bail!(INVALID_PARAM, "uct_ep_check has no flags, but got {flags:#x}");
        }
        // SAFETY: the API's contract.
        unsafe { handle::get(ep) }?.check();
        Ok(Status::OK)
    })
}

pub(super) unsafe extern "C" fn pending_add(
    ep: uct_ep_h,
    request: *mut uct_pending_req_t,
    _flags: c_uint,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (endpoint, request) = (unsafe { handle::get(ep) }?, args::non_null(request, "req")?);
        if endpoint.gate() == Status::OK && !endpoint.is_full.get() {
            return Ok(Status::BUSY);
        }
        endpoint.pending.push(request);
        // On a failed endpoint, the request waits to be purged.
        endpoint.hold_back();
        Ok(Status::OK)
    })
}

pub(super) unsafe extern "C" fn pending_purge(
    ep: uct_ep_h,
    callback: uct_pending_purge_callback_t,
    arg: *mut c_void,
) {
    boundary::void(|| {
        // SAFETY: the API's contract.
        let endpoint = unsafe { handle::get(ep) }?;
        if !endpoint.has_ended() && !endpoint.has_backlog() {
            endpoint.gate.set(Status::OK);
        }
        for request in endpoint.pending.purge() {
            // SAFETY: the callback came with its argument.
            callback.inspect(|give_back| unsafe { give_back(request.as_ptr(), arg) });
        }
        Ok(())
    });
}
