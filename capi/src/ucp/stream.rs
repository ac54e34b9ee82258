//! Byte streams.

use std::ffi::{c_uint, c_void};
use std::ptr;

use libc::ssize_t;
use ucp::{Callback, Endpoint, Options, Sink, Started};
use ucs::Result;

use super::datatype::{self, element_size};
use super::loans::Loan;
use super::operation::{Call, old_options, on_endpoint, on_worker, request_or_status, start};
use super::types::*;
use super::worker::extras;
use crate::base::ucs_status_ptr_t;
use crate::support::{args, boundary, handle};

/// Adds bytes to the endpoint's stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_send_nbx(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        start(ep, |endpoint| {
            endpoint
                .stream_send(call.source(endpoint.worker(), buffer, count)?, &call.send_options())
        })
    })
}

/// The older form of `ucp_stream_send_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_send_nb(
    ep: ucp_ep_h,
    buffer: *const c_void,
    count: usize,
    datatype: ucp_datatype_t,
    cb: ucp_send_callback_t,
    _flags: c_uint,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let options = old_options(cb.map(Callback::OldSend));
        start(ep, |endpoint| {
            endpoint.stream_send(
                datatype::source(endpoint.worker(), buffer, count, datatype)?,
                &options,
            )
        })
    })
}

/// Writes `length` if the receive is over at once.
unsafe fn receive(
    endpoint: &Endpoint,
    sink: Sink,
    datatype: ucp_datatype_t,
    flags: u32,
    length: *mut usize,
    options: &Options,
) -> Result<Started> {
    let wait_all = flags & UCP_STREAM_RECV_FLAG_WAITALL != 0;
    let unit = if wait_all { usize::MAX } else { element_size(datatype).unwrap_or(1) };
    let started = endpoint.stream_receive(sink, unit, options)?;
    if let Started::Done(outcome) = started {
        // SAFETY: the API's contract.
        unsafe { args::write_optional(length, outcome.info.length) };
    }
    Ok(started)
}

/// Receives at least one whole element, or with `UCP_STREAM_RECV_FLAG_WAITALL` all of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_recv_nbx(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    count: usize,
    length: *mut usize,
    param: *const ucp_request_param_t,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let call = Call::new(param)?;
        start(ep, |endpoint| {
            receive(
                endpoint,
                call.sink(endpoint.worker(), buffer, count)?,
                call.datatype(),
                call.flags(),
                length,
                &call.length_options(),
            )
        })
    })
}

/// The older form of `ucp_stream_recv_nbx`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_recv_nb(
    ep: ucp_ep_h,
    buffer: *mut c_void,
    count: usize,
    datatype: ucp_datatype_t,
    cb: ucp_stream_recv_callback_t,
    length: *mut usize,
    flags: c_uint,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    request_or_status(|| unsafe {
        let options = old_options(cb.map(Callback::OldLength));
        start(ep, |endpoint| {
            receive(
                endpoint,
                datatype::sink(endpoint.worker(), buffer, count, datatype)?,
                datatype,
                flags,
                length,
                &options,
            )
        })
    })
}

/// Lends the next run of received bytes, for `ucp_stream_data_release`. NULL if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_recv_data_nb(
    ep: ucp_ep_h,
    length: *mut usize,
) -> ucs_status_ptr_t {
    // SAFETY: the API's contract.
    boundary::pointer(|| unsafe {
        let length = args::out(length, "length")?;
        on_endpoint(ep, |endpoint| {
            match extras(endpoint.worker()).loans.make_room().map(|()| endpoint.stream_take())? {
                Ok(None) => Ok(ptr::null_mut()),
                Ok(Some((bytes, start))) => {
                    length.write(bytes.len() - start);
                    Ok(extras(endpoint.worker()).loans.lend(Loan { bytes, start, offer: None }))
                }
                Err(end) => Ok(boundary::status_pointer(end.status())),
            }
        })
    })
}

/// Gives back what `ucp_stream_recv_data_nb` lent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_data_release(ep: ucp_ep_h, data: *mut c_void) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe {
        on_endpoint(ep, |endpoint| extras(endpoint.worker()).loans.require(data).map(drop))
    });
}

/// Lists endpoints that have got stream data since they were last listed. Returns how many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_worker_poll(
    worker: ucp_worker_h,
    poll_eps: *mut ucp_stream_poll_ep_t,
    max_eps: usize,
    _flags: c_uint,
) -> ssize_t {
    // SAFETY: the API's contract.
    let poll = || unsafe {
        on_worker(worker, |worker| {
            let places = if max_eps == 0 {
                poll_eps
            } else {
                args::non_null(poll_eps, "poll_eps")?.as_ptr()
            };
            let mut count = 0;
            for endpoint in std::iter::from_fn(|| worker.poll_streams()).take(max_eps) {
                let user_data = ptr::with_exposed_provenance_mut(endpoint.user_data());
                let entry = ucp_stream_poll_ep_t {
                    ep: handle::lend(&*endpoint),
                    user_data,
                    flags: 0,
                    reserved: [0; 16],
                };
                places.offset(count).write(entry);
                count += 1;
            }
            Ok(count)
        })
    };
    boundary::or_else(poll, |status| status.0.into())
}
