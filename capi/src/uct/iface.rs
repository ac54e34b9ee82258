//! Interfaces: opening, addresses, progress and wake-up.

use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::AsRawFd;
use std::ptr;
use std::rc::Rc;

use parking_lot::Mutex;
use ucs::{Error, Key, Lent, Result, Slab, Status, bail};
use uct::{DeviceKind, Events, Handler, IfaceParams, Pending};

use super::attributes::{self, Abilities, DeviceAddress};
use super::endpoint::Endpoint;
use super::messages::Receivers;
use super::table::{self, Head};
use super::types::*;
use super::worker::Worker;
use super::{pairing, vectors};
use crate::base::{UCS_CALLBACKQ_ID_NULL, UCS_THREAD_MODE_MULTI, ucs_status_t};
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary, masked};

#[repr(C)]
pub struct Iface {
    head: Head,
    pub(super) receivers: Receivers,
    pub(super) endpoints: Lent<Slab<Rc<Endpoint>>>,
    /// Endpoints that have pending requests to try, or a failure to report.
    pub(super) scheduled: Pending<Rc<Endpoint>>,
    pub(super) transport: uct::Iface,
    pub(super) abilities: Abilities,
    pub(super) md: uct_md_h,
    pub(super) on_failure: (uct_error_handler_t, *mut c_void),
    worker: &'static Worker,
    /// The kinds of progress that are enabled, and the worker's callback while there are any.
    enabled: Mutex<(c_uint, uct_worker_cb_id_t)>,
    /// Whether a scheduled endpoint has more to do than to wait for room.
    pub(super) is_restless: Cell<bool>,
}

impl Handle for uct_iface_t {
    type Target = Iface;
    const NAME: &str = "iface";
}

impl Iface {
    fn endpoint(&self, cookie: u64) -> Option<Rc<Endpoint>> {
        self.endpoints.with(|endpoints| endpoints.get(Key::from_bits(cookie)).cloned())
    }

    #[inline]
    fn progress(&self) -> c_uint {
        let mut events = self.transport.progress(&Events::new(self));
        if !self.scheduled.is_empty() {
            self.is_restless.set(false);
            self.scheduled.dispatch(|endpoint| {
                events += endpoint.serve();
                None
            });
        }
        events
    }

    fn change_progress(&self, change: impl FnOnce(c_uint) -> c_uint) {
        let (kinds, id) = &mut *self.enabled.lock();
        *kinds = change(*kinds) & (UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
        if *kinds == 0 {
            self.worker.unregister(std::mem::replace(id, UCS_CALLBACKQ_ID_NULL));
        } else if *id == UCS_CALLBACKQ_ID_NULL {
            unsafe extern "C" fn callback(iface: *mut c_void) -> c_uint {
                // SAFETY: it is registered with its iface.
                unsafe { progress(iface.cast()) }
            }
            let arg = handle::lend::<uct_iface_t>(self).cast();
            // SAFETY: an iface does not move, and unregisters when it is dropped.
            *id = unsafe { self.worker.register(callback, arg, false) };
        }
    }

    /// Says why not, if a peer with these addresses cannot be reached.
    ///
    /// # Safety
    /// Each address is null or whole.
    pub(super) unsafe fn reach(
        &self,
        device: *const uct_device_addr_t,
        iface: *const uct_iface_addr_t,
    ) -> Result<()> {
        if !iface.is_null() {
            // SAFETY: the caller's terms are the same.
            let address = unsafe { vectors::unprefixed(iface.cast(), "iface_addr") }?;
            // No endpoint has the cookie 0.
            return self.transport.connect(address, 0).map(drop);
        }
        if self.transport.resource().kind == DeviceKind::Network {
            return args::non_null(device, "dev_addr").map(drop);
        }
        // SAFETY: the caller's terms are the same.
        unsafe { require_same_host(device) }
    }
}

/// # Safety
/// `device` is null or whole.
pub(super) unsafe fn require_same_host(device: *const uct_device_addr_t) -> Result<()> {
    // SAFETY: the caller vouches for every pointer but null.
    let host = unsafe { args::non_null(device, "dev_addr")?.cast::<DeviceAddress>().read() };
    if host != own_device_address() {
        bail!(UNREACHABLE, "the peer is on another host");
    }
    Ok(())
}

fn own_device_address() -> DeviceAddress {
    ucs::system::boot_id().to_le_bytes()
}

impl Drop for Iface {
    fn drop(&mut self) {
        self.change_progress(|_| 0);
    }
}

impl Handler for Iface {
    #[inline]
    fn message(&self, id: u8, bytes: &[u8]) {
        self.receivers.deliver(id, bytes);
    }

    fn piece(&self, id: u8, _: &[u8], _: usize, bytes: &[u8]) {
        log::warn!("dropped {} bytes for id {id}: its sender does not use uct.h", bytes.len());
    }

    fn flushed(&self, cookie: u64) {
        self.endpoint(cookie).inspect(|endpoint| endpoint.flushes.finish_oldest());
    }

    fn failed(&self, cookie: u64, error: Error) {
        self.endpoint(cookie).inspect(|endpoint| endpoint.fail(error));
    }
}

/// Opens a transport on a device. Only one thread at a time may use it and its endpoints.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_open(
    md: uct_md_h,
    worker: uct_worker_h,
    params: *const uct_iface_params_t,
    config: *const uct_iface_config_t,
    iface_p: *mut uct_iface_h,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (owner, worker, params, config, out) = unsafe {
            let config = handle::get(config.cast::<uct_md_config_t>())?;
            let out = args::out(iface_p, "iface_p")?;
            (handle::get(md)?, handle::get(worker)?, masked::params(params)?, config, out)
        };
        if params.open_mode().require()? & UCT_IFACE_OPEN_MODE_DEVICE == 0 {
            bail!(UNSUPPORTED, "an interface opens only on a device; sockets need uct_cm_open");
        }
        if worker.thread_mode == UCS_THREAD_MODE_MULTI {
            bail!(UNSUPPORTED, "no transport takes a worker of UCS_THREAD_MODE_MULTI");
        }
        // SAFETY: the open mode says which member of the union is there.
        let resource = unsafe {
            let uct_iface_device_t { tl_name, dev_name } = params.mode().require()?.device;
            let device = args::text(dev_name, "dev_name")?;
            owner.resource(&args::text(tl_name, "tl_name")?, Some(&device))?
        };
        // A transport reads its settings when its domain is opened.
        let domain = match owner.settings.overlaid(config) {
            // A second opening of the device would not know the first one's registrations.
            Some(_) if owner.domain.attr().pins() => {
                log::warn!("{resource} keeps the settings that its memory domain was opened with");
                owner.domain.clone()
            }
            Some(values) => {
                owner.settings.component.open_named(owner.domain.attr().name.as_str(), &values)?
            }
            None => owner.domain.clone(),
        };
        // The API does not say beforehand whether an iface will be armed.
        let transport = domain
            .open_iface(&resource, &IfaceParams { wakeup: true, ..IfaceParams::default() })?;
        let failure_arg = params.err_handler_arg().get().unwrap_or(ptr::null_mut());
        let abilities = Abilities::of(&transport);
        out.write(handle::give(Iface {
            head: Head { ops: table::with(abilities), is_manager: false },
            abilities,
            receivers: Receivers::default(),
            endpoints: Lent::default(),
            scheduled: Pending::default(),
            transport,
            md,
            on_failure: (params.err_handler().get().flatten(), failure_arg),
            worker,
            enabled: Mutex::new((0, UCS_CALLBACKQ_ID_NULL)),
            is_restless: Cell::new(false),
        }));
        Ok(())
    })
}

/// Closes an interface, and any endpoints that it still has. Not from one of its callbacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_close(iface: uct_iface_h) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(iface) }.map(drop));
}

/// Reports an interface's operations, limits and costs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_query(
    iface: uct_iface_h,
    iface_attr: *mut uct_iface_attr_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (iface, out) = unsafe { (handle::get(iface)?, args::out(iface_attr, "iface_attr")?) };
        let mut attr = attributes::of_iface(&iface.transport);
        if iface.abilities.pairs {
            let sample = pairing::unconnected(&iface.transport, 0)?;
            attr.ep_addr_len = pairing::address_of(&iface.transport, &sample).len();
        }
        out.write(attr);
        Ok(())
    })
}

/// Writes `device_addr_len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_get_device_address(
    iface: uct_iface_h,
    addr: *mut uct_device_addr_t,
) -> ucs_status_t {
    boundary::call(|| {
        handle::address(iface)?;
        // SAFETY: the API's contract.
        unsafe { args::out(addr.cast(), "addr") }?.write(own_device_address());
        Ok(())
    })
}

/// Writes `iface_addr_len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_get_address(
    iface: uct_iface_h,
    addr: *mut uct_iface_addr_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let address = vectors::prefixed(&handle::get(iface)?.transport.address());
        vectors::bytes_mut(addr.cast(), address.len())?.copy_from_slice(&address);
        Ok(())
    })
}

/// Whether an endpoint to these addresses can be made. `iface_addr` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_is_reachable(
    iface: uct_iface_h,
    dev_addr: *const uct_device_addr_t,
    iface_addr: *const uct_iface_addr_t,
) -> c_int {
    let test = || {
        // SAFETY: the API's contract.
        let reached = unsafe { handle::get(iface)?.reach(dev_addr, iface_addr) };
        Ok(reached.inspect_err(|why| log::debug!("out of reach: {why}")).is_ok().into())
    };
    boundary::or_else(test, |_| 0)
}

/// Gives the descriptor to wait on after `uct_iface_event_arm`, given `UCT_IFACE_FLAG_EVENT_FD`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn uct_iface_event_fd_get(
    iface: uct_iface_h,
    fd_p: *mut c_int,
) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let (iface, out) = unsafe { (handle::get(iface)?, args::out(fd_p, "fd_p")?) };
        let Some(fd) = iface.transport.event_fd() else { return Ok(Status::UNSUPPORTED) };
        out.write(fd.as_raw_fd());
        Ok(Status::OK)
    })
}

/// Makes the descriptor wait for the next event of any kind. `UCS_ERR_BUSY` means: progress first.
#[unsafe(no_mangle)]
#[expect(unused_variables, reason = "waking for more than was asked is harmless")]
pub unsafe extern "C" fn uct_iface_event_arm(iface: uct_iface_h, events: c_uint) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let iface = unsafe { handle::get(iface) }?;
        // The endpoint that was restless may have been destroyed since.
        let has_work = iface.is_restless.get() && !iface.scheduled.is_empty();
        Ok(match iface.transport.event_fd() {
            None => Status::UNSUPPORTED,
            Some(_) if !has_work && iface.transport.arm() => Status::OK,
            Some(_) => Status::BUSY,
        })
    })
}

pub(super) unsafe extern "C" fn progress(iface: uct_iface_h) -> c_uint {
    // SAFETY: the API's contract.
    boundary::or_else(|| Ok(unsafe { handle::get(iface) }?.progress()), |_| 0)
}

pub(super) unsafe extern "C" fn enable_progress(iface: uct_iface_h, flags: c_uint) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::get(iface) }.map(|it| it.change_progress(|on| on | flags)));
}

pub(super) unsafe extern "C" fn disable_progress(iface: uct_iface_h, flags: c_uint) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::get(iface) }.map(|it| it.change_progress(|on| on & !flags)));
}
