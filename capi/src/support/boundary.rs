//! How results leave for C: an error is one log line and a status, and a panic logs and aborts.
//! Every call passes here, so this is also where the builds that can do so time it.

use std::any::type_name_of_val;
use std::ffi::c_void;
use std::panic::Location;
use std::ptr;
use std::sync::Once;

use ucs::profile::calls;
use ucs::{Error, Result, Status, logging};

/// An entry point that has a short cut leaves all other calls to one of these functions.
const GENERAL_FORMS: calls::Aliases = &[
    ("tag::send", "ucp_tag_send_nbx"),
    ("tag::receive_any", "ucp_tag_recv_nbx"),
    ("am::send", "ucp_am_send_nbx"),
    ("rma::put", "ucp_put_nbx"),
    ("rma::get", "ucp_get_nbx"),
    ("atomic::apply", "ucp_atomic_op_nbx"),
];

/// Sets up logging and the panic policy. The library has no constructor, so each entry point that
/// can be a program's first calls this, usually through [`call`].
#[inline]
pub fn init() {
    static INIT: Once = Once::new();
    INIT.call_once(|| {
        logging::abort_on_panic();
        for error in [logging::init(), calls::init()].into_iter().filter_map(Result::err) {
            log::error!("{error}");
        }
        crate::ucs::publish_log_settings();
        ucs::config::warn_of_file_faults();
        crate::ucm::apply_options();
    });
}

/// Runs the body of an entry point that returns a status, off the data path.
#[track_caller]
pub fn call(body: impl FnOnce() -> Result<()>) -> Status {
    init();
    status(|| body().map(|()| Status::OK))
}

/// Runs the body of an entry point that returns nothing, and so can only log a failure.
#[inline(always)]
#[track_caller]
pub fn void(body: impl FnOnce() -> Result<()>) {
    or_else(body, |_| ());
}

/// Runs the body of a data-path entry point that returns a status.
///
/// An outcome that is no fault, such as `INPROGRESS` or `BUSY`, is `Ok(status)` and is not logged.
#[inline(always)]
#[track_caller]
pub fn status(body: impl FnOnce() -> Result<Status>) -> Status {
    or_else(body, |status| status)
}

/// Runs the body of an entry point that returns a request, null for success, or a status.
#[inline(always)]
#[track_caller]
pub fn pointer(body: impl FnOnce() -> Result<*mut c_void>) -> *mut c_void {
    or_else(body, status_pointer)
}

/// Runs the body of any other entry point; `failure` makes its return value from an error's status.
#[inline(always)]
#[track_caller]
pub fn or_else<T>(body: impl FnOnce() -> Result<T>, failure: impl FnOnce(Status) -> T) -> T {
    let _call = if calls::are_watched() && communicates(Location::caller()) {
        calls::enter_renamed(type_name_of_val(&body), GENERAL_FORMS)
    } else {
        None
    };
    match body() {
        Ok(value) => value,
        Err(error) => failure(report(error)),
    }
}

/// The services are not timed: clients call some from inside `malloc`, where nothing may allocate.
/// Nor are the calls on a request, which programs make between any two polls.
fn communicates(entry_point: &Location<'_>) -> bool {
    let file = entry_point.file();
    (file.contains("src/ucp/") || file.contains("src/uct/")) && !file.ends_with("/request.rs")
}

/// Logs `error` at the caller's line, and returns its status.
#[cold]
#[inline(never)]
#[track_caller]
pub fn report(error: Error) -> Status {
    init();
    if log::log_enabled!(log::Level::Error) {
        let place = Location::caller();
        logging::deliver(logging::Level::Error, place.file(), place.line(), &error);
    }
    error.status()
}

/// Encodes a status as a `ucs_status_ptr_t`.
#[inline]
pub fn status_pointer(status: Status) -> *mut c_void {
    ptr::without_provenance_mut(isize::from(status.0).cast_unsigned())
}
