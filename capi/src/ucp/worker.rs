//! Workers and their addresses.

use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::rc::Rc;

use libc::FILE;
use ucp::{Address, Listener, Worker, WorkerParams};
use ucs::{Lent, Result, bail};

use super::loans::Loans;
use super::operation::on_worker;
use super::types::*;
use super::{buffers, request, wakeup};
use crate::base::{
    UCS_THREAD_MODE_MULTI, UCS_THREAD_MODE_SERIALIZED, UCS_THREAD_MODE_SINGLE, ucs_status_t,
};
use crate::support::handle::{self, Handle};
use crate::support::stream::Stream;
use crate::support::{args, boundary, masked};

/// The handle is one share of the worker's `Rc`.
impl Handle for ucp_worker {
    type Target = Worker;
    const NAME: &str = "worker";
}

/// What only the C API knows about a worker.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) loans: Loans,
    pub(super) am_alignment: Cell<usize>,
    pub(super) has_external_event_fd: Cell<bool>,
    pub(super) listeners: Lent<Vec<Rc<Listener>>>,
    pub(super) client_id: Cell<Option<u64>>,
    serialized: Cell<bool>,
}

pub(super) fn extras(worker: &Worker) -> &Extras {
    worker.attachment()
}

/// Makes a worker, with an iface on each of the context's resources.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_create(
    context: ucp_context_h,
    params: *const ucp_worker_params_t,
    worker_p: *mut ucp_worker_h,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (context, params, out, name) = unsafe {
            let params = masked::params(params)?;
            let name = params.name().get().and_then(|name| args::optional_text(name));
            (handle::get(context)?, params, args::out(worker_p, "worker_p")?, name)
        };
        let mode = params.thread_mode().get().unwrap_or(UCS_THREAD_MODE_SINGLE);
        if ![UCS_THREAD_MODE_SINGLE, UCS_THREAD_MODE_SERIALIZED, UCS_THREAD_MODE_MULTI]
            .contains(&mode)
        {
            bail!(INVALID_PARAM, "thread mode {} is not single, serialized or multi", mode.0);
        }
        let alignment = params.am_alignment().get().unwrap_or(1).max(1);
        if !alignment.is_power_of_two() {
            bail!(INVALID_PARAM, "am_alignment is {alignment}, which is not a power of two");
        }
        let shared = mode == UCS_THREAD_MODE_MULTI;
        let worker = Worker::new(context, WorkerParams { shared, name: name.map(Into::into) })?;
        extras(&worker).serialized.set(mode == UCS_THREAD_MODE_SERIALIZED);
        extras(&worker).am_alignment.set(alignment);
        extras(&worker).client_id.set(params.client_id().get());
        wakeup::join_event_set(&worker, params)?;
        out.write(handle::lend(args::non_null(Rc::into_raw(worker), "worker")?));
        Ok(())
    })
}

/// Frees a worker with its endpoints and requests. No callback runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_destroy(worker: ucp_worker_h) {
    boundary::void(|| {
        // SAFETY: the API's contract: this is the share that `ucp_worker_create` gave out.
        let worker = unsafe { Rc::from_raw(handle::address(worker)?.as_ptr()) };
        worker.destroy();
        extras(&worker).loans.clear();
        extras(&worker).listeners.with(Vec::clear);
        Ok(())
    });
}

/// Moves the worker's operations on and runs their callbacks. Returns zero if nothing happened.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_progress(worker: ucp_worker_h) -> c_uint {
    #[cold]
    #[inline(never)]
    unsafe fn under_lock(worker: ucp_worker_h) -> c_uint {
        // SAFETY: the API's contract.
        boundary::or_else(|| unsafe { on_worker(worker, |worker| Ok(worker.progress())) }, |_| 0)
    }
    // SAFETY: the API's contract.
    unsafe {
        if let Some(worker) = handle::if_given(worker)
            && let Some(_inside) = worker.try_enter()
        {
            return worker.progress();
        }
        under_lock(worker)
    }
}

fn give_address(worker: &Worker, network_only: bool) -> Result<(*mut ucp_address_t, usize)> {
    let packed = worker.address(network_only).pack()?;
    Ok((buffers::give(&packed)?.cast(), packed.len()))
}

/// # Safety
/// As for [`buffers::read`].
pub(super) unsafe fn read_address(address: *const ucp_address_t) -> Result<Address> {
    // SAFETY: by the caller's promise.
    Address::parse(&unsafe { buffers::read(&Address::FORMAT, address.cast()) }?)
}

/// Reports a worker's attributes. An address is the caller's, for `ucp_worker_release_address`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_query(
    worker: ucp_worker_h,
    attr: *mut ucp_worker_attr_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let attr = masked::attrs(attr)?;
        on_worker(worker, |worker| {
            if attr.address().is_wanted() {
                let flags = attr.address_flags().get().unwrap_or(0);
                let (address, length) =
                    give_address(worker, flags & UCP_WORKER_ADDRESS_FLAG_NET_ONLY != 0)?;
                attr.address().set(address);
                attr.address_length().set(length);
            }
            attr.thread_mode().set(match (worker.is_shared(), extras(worker).serialized.get()) {
                (true, _) => UCS_THREAD_MODE_MULTI,
                (false, true) => UCS_THREAD_MODE_SERIALIZED,
                (false, false) => UCS_THREAD_MODE_SINGLE,
            });
            attr.max_am_header().set(worker.max_am_header());
            attr.name().set(args::name_array(worker.name()));
            attr.max_debug_string().set(request::MAX_DESCRIPTION);
            Ok(())
        })
    })
}

/// The older way to get a worker's address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_get_address(
    worker: ucp_worker_h,
    address_p: *mut *mut ucp_address_t,
    address_length_p: *mut usize,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let out =
            (args::out(address_p, "address_p")?, args::out(address_length_p, "address_length_p")?);
        let (address, length) = on_worker(worker, |worker| give_address(worker, false))?;
        out.0.write(address);
        out.1.write(length);
        Ok(())
    })
}

/// Frees an address that the worker gave out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_release_address(
    _worker: ucp_worker_h,
    address: *mut ucp_address_t,
) {
    // SAFETY: the API's contract.
    unsafe { buffers::release(address.cast::<c_void>()) }
}

/// Reports what an address says of its worker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_address_query(
    address: *mut ucp_address_t,
    attr: *mut ucp_worker_address_attr_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        masked::attrs(attr)?.worker_uid().set(read_address(address)?.worker_id());
        Ok(())
    })
}

/// Prints a worker's name and transports.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_print_info(worker: ucp_worker_h, stream: *mut FILE) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { on_worker(worker, |worker| Stream::new(stream)?.print(worker)) });
}
