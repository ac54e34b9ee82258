//! Testing, cancelling and freeing requests.

use std::ffi::{c_int, c_void};
use std::ptr;

use ucp::{Outcome, RequestHandle};
use ucs::{Result, Status};

use super::operation::on_worker;
use super::types::*;
use crate::base::{UCS_MEMORY_TYPE_HOST, ucs_status_t};
use crate::support::{args, boundary, masked};

/// The most that `ucp_request_query` writes as a description, with its NUL.
pub(super) const MAX_DESCRIPTION: usize = 128;

/// Refuses null, and the statuses that operations return in a request's place.
#[inline(always)]
fn handle_of(request: *mut c_void) -> Result<RequestHandle> {
    #[cold]
    fn not_a_request(request: *mut c_void) -> ucs::Error {
        ucs::error!(INVALID_PARAM, "the request is {request:p}, which is NULL or a status")
    }
    let is_request = |pointer: &ptr::NonNull<c_void>| pointer.addr().get().cast_signed() > 0;
    ptr::NonNull::new(request)
        .filter(is_request)
        .map(RequestHandle::from_ptr)
        .ok_or_else(|| not_a_request(request))
}

/// A request's status. `keep` gets the outcome of one that is complete.
#[inline(always)]
#[track_caller]
unsafe fn test(request: *mut c_void, keep: impl FnOnce(Outcome)) -> Status {
    // SAFETY: the API's contract.
    boundary::status(|| match unsafe { handle_of(request)?.outcome() } {
        None => Ok(Status::IN_PROGRESS),
        Some(outcome) => {
            keep(outcome);
            Ok(outcome.status)
        }
    })
}

#[inline(always)]
#[track_caller]
unsafe fn under_lock(request: *mut c_void, work: unsafe fn(RequestHandle)) {
    #[inline(never)]
    unsafe fn with_lock(request: RequestHandle, work: unsafe fn(RequestHandle)) {
        // SAFETY: the API's contract.
        unsafe {
            let _lock = request.worker().lock();
            work(request);
        }
    }
    // SAFETY: the API's contract.
    boundary::void(|| unsafe {
        let request = handle_of(request)?;
        if request.worker().is_shared() {
            with_lock(request, work)
        } else {
            work(request)
        }
        Ok(())
    });
}

/// Writes a receive's information, unless `place` is null.
#[inline(always)]
pub(super) unsafe fn write_info(place: *mut ucp_tag_recv_info_t, info: ucp::TagInfo) {
    // SAFETY: the caller gave this place for it.
    unsafe {
        args::write_optional(
            place,
            ucp_tag_recv_info_t { sender_tag: info.sender_tag, length: info.length },
        )
    }
}

/// `UCS_INPROGRESS`, or how the request ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_check_status(request: *mut c_void) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { test(request, drop) }
}

/// Whether the request has ended, well or badly.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_is_completed(request: *mut c_void) -> c_int {
    // SAFETY: the API's contract.
    (unsafe { test(request, drop) } != Status::IN_PROGRESS).into()
}

/// As `ucp_request_check_status`, with the sender's tag and length once the receive has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_tag_recv_request_test(
    request: *mut c_void,
    info: *mut ucp_tag_recv_info_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { test(request, |outcome| write_info(info, outcome.info)) }
}

/// The older form of `ucp_tag_recv_request_test`, for any request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_test(
    request: *mut c_void,
    info: *mut ucp_tag_recv_info_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { test(request, |outcome| write_info(info, outcome.info)) }
}

/// As `ucp_request_check_status`, with the bytes received once the receive has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_stream_recv_request_test(
    request: *mut c_void,
    length_p: *mut usize,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { test(request, |outcome| args::write_optional(length_p, outcome.info.length)) }
}

/// Reports a request's attributes. The memory type is always given as the host's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_query(
    request: *mut c_void,
    attr: *mut ucp_request_attr_t,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    boundary::call(|| unsafe {
        let (outcome, attr) = (handle_of(request)?.outcome(), masked::attrs(attr)?);
        let status = outcome.map_or(Status::IN_PROGRESS, |outcome| outcome.status);
        attr.status().set(status);
        attr.mem_type().set(UCS_MEMORY_TYPE_HOST);
        if let Some(place) = attr.debug_string().get() {
            let size =
                attr.debug_string_size().get().unwrap_or(MAX_DESCRIPTION).min(MAX_DESCRIPTION);
            let place = args::non_null(place, "debug_string")?.as_ptr();
            libc::snprintf(
                place,
                size,
                c"request %p on host memory: %s".as_ptr(),
                request,
                status.as_c_str().as_ptr(),
            );
        }
        Ok(())
    })
}

/// Ends with `UCS_ERR_CANCELED` a tagged receive that has not matched, or a send whose data has not
/// left. A send that waits to match ends only once the peer has agreed. Others go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_cancel(worker: ucp_worker_h, request: *mut c_void) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe {
        on_worker(worker, |worker| handle_of(request).map(|request| worker.cancel(request)))
    });
}

/// Gives a request up. Its operation goes on, but its callback will not run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_free(request: *mut c_void) {
    // SAFETY: the API's contract.
    unsafe { under_lock(request, RequestHandle::free) }
}

/// As `ucp_request_free`, but the callback still runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_request_release(request: *mut c_void) {
    // SAFETY: the API's contract.
    unsafe { under_lock(request, RequestHandle::release) }
}

/// Always NULL, as the API has it: a caller's own request comes from `malloc` or the stack.
#[unsafe(no_mangle)]
pub extern "C" fn ucp_request_alloc(_worker: ucp_worker_h) -> *mut c_void {
    ptr::null_mut()
}
