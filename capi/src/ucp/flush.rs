//! Flush and fence.

use std::ffi::c_uint;

use ucp::Callback;

use super::operation::{Call, block_on, old_options, on_worker, request_or_status, start};
use super::types::*;
use crate::base::{ucs_status_ptr_t, ucs_status_t};
use crate::support::{boundary, handle};

/// Completes when the endpoint's earlier sends have left, and its accesses are done at the target.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_flush_nbx(
    ep: ucp_ep_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        start(ep, |endpoint| endpoint.flush(&Call::new(param)?.send_options()))
    })
}

/// The older form of `ucp_ep_flush_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_flush_nb(
    ep: ucp_ep_h,
    _flags: c_uint,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        start(ep, |endpoint| endpoint.flush(&old_options(cb.map(Callback::OldSend))))
    })
}

/// Flushes an endpoint, and waits for that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_flush(ep: ucp_ep_h) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let endpoint = unsafe { handle::get(ep) }?;
        block_on(endpoint.worker(), |options| endpoint.flush(options))
    })
}

/// Flushes every endpoint of a worker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_flush_nbx(
    worker: ucp_worker_h,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        on_worker(worker, |worker| worker.flush(&Call::new(param)?.send_options()))
    })
}

/// The older form of `ucp_worker_flush_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_flush_nb(
    worker: ucp_worker_h,
    _flags: c_uint,
    cb: ucp_send_callback_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        on_worker(worker, |worker| worker.flush(&old_options(cb.map(Callback::OldSend))))
    })
}

/// Flushes a worker, and waits for that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_flush(worker: ucp_worker_h) -> ucs_status_t {
    boundary::status(|| {
        // SAFETY: the API's contract.
        let worker = unsafe { handle::get(worker) }?;
        block_on(worker, |options| worker.flush(options))
    })
}

/// Makes later puts, gets and atomics take effect after earlier ones, at each peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_fence(worker: ucp_worker_h) -> ucs_status_t {
    let fence = |worker: &ucp::Worker| {
        worker.fence();
        Ok(ucs::Status::OK)
    };
    // SAFETY: the API's contract.
    boundary::status(|| unsafe { on_worker(worker, fence) })
}
