//! Waiting for descriptors.

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr;
use std::time::Duration;

use ucs::{EventSet, Interest, Result, Status, bail};

use crate::base::*;
use crate::support::handle::{self, Handle};
use crate::support::{args, boundary};

impl Handle for ucs_sys_event_set_t {
    type Target = EventSet;
    const NAME: &str = "event set";
}

const BITS: [(ucs_event_set_types_t, Interest); 4] = [
    (UCS_EVENT_SET_EVREAD, Interest::READ),
    (UCS_EVENT_SET_EVWRITE, Interest::WRITE),
    (UCS_EVENT_SET_EVERR, Interest::ERROR),
    (UCS_EVENT_SET_EDGE_TRIGGERED, Interest::EDGE),
];

pub(super) fn interest_in(events: ucs_event_set_types_t) -> Interest {
    BITS.into_iter().filter(|(bit, _)| events & bit != 0).map(|(_, interest)| interest).collect()
}

pub(super) fn events_of(happened: Interest) -> ucs_event_set_types_t {
    BITS.into_iter().filter(|&(_, it)| happened.contains(it)).map(|(bit, _)| bit).sum()
}

/// Runs `change` on a set and one of the caller's descriptors.
unsafe fn edit(
    event_set: *mut ucs_sys_event_set_t,
    fd: c_int,
    change: impl FnOnce(&EventSet, BorrowedFd<'_>) -> Result<()>,
) -> Status {
    boundary::call(|| {
        if fd < 0 {
            bail!(INVALID_PARAM, "{fd} is not a descriptor");
        }
        // SAFETY: the API's contract.
        unsafe { change(handle::get(event_set)?, BorrowedFd::borrow_raw(fd)) }
    })
}

/// The most events that one wait reports.
#[unsafe(no_mangle)]
pub static ucs_sys_event_set_max_wait_events: c_uint = EventSet::BATCH as c_uint;

/// Makes an empty set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_event_set_create(
    event_set_p: *mut *mut ucs_sys_event_set_t,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        unsafe { args::out(event_set_p, "event_set_p") }?.write(handle::give(EventSet::new()?));
        Ok(())
    })
}

/// Frees a set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_event_set_cleanup(event_set: *mut ucs_sys_event_set_t) {
    // SAFETY: the API's contract.
    boundary::void(|| unsafe { handle::take(event_set) }.map(drop));
}

/// Watches `fd`. The handler gets `callback_data` with its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_event_set_add(
    event_set: *mut ucs_sys_event_set_t,
    fd: c_int,
    events: ucs_event_set_types_t,
    callback_data: *mut c_void,
) -> ucs_status_t {
    let token = callback_data.expose_provenance() as u64;
    // SAFETY: the API's contract.
    unsafe { edit(event_set, fd, |set, fd| set.add(fd, token, interest_in(events))) }
}

/// Changes what `fd` is watched for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_event_set_mod(
    event_set: *mut ucs_sys_event_set_t,
    fd: c_int,
    events: ucs_event_set_types_t,
    callback_data: *mut c_void,
) -> ucs_status_t {
    let token = callback_data.expose_provenance() as u64;
    // SAFETY: the API's contract.
    unsafe { edit(event_set, fd, |set, fd| set.modify(fd, token, interest_in(events))) }
}

/// Stops watching `fd`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_event_set_del(
    event_set: *mut ucs_sys_event_set_t,
    fd: c_int,
) -> ucs_status_t {
    // SAFETY: the API's contract.
    unsafe { edit(event_set, fd, EventSet::remove) }
}

/// Handles up to `*num_events` events, and stores how many there were. A negative timeout waits
/// for ever, and then a signal gives `UCS_INPROGRESS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_event_set_wait(
    event_set: *mut ucs_sys_event_set_t,
    num_events: *mut c_uint,
    timeout_ms: c_int,
    event_set_handler: ucs_event_set_handler_t,
    arg: *mut c_void,
) -> ucs_status_t {
    let timeout = timeout_ms.try_into().ok().map(Duration::from_millis);
    // SAFETY: the API's contract.
    boundary::status(|| unsafe {
        let (set, count) = (handle::get(event_set)?, args::non_null(num_events, "num_events")?);
        let Some(handler) = event_set_handler else { bail!(INVALID_PARAM, "the handler is NULL") };
        let handled = set.wait_for_up_to(count.read() as usize, timeout, |token, happened| {
            handler(ptr::with_exposed_provenance_mut(token as usize), events_of(happened), arg);
        })?;
        count.write(handled as c_uint);
        Ok(if handled == 0 && timeout.is_none() { Status::IN_PROGRESS } else { Status::OK })
    })
}

/// The set's own descriptor, which is readable while any in the set is ready.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_event_set_fd_get(
    event_set: *mut ucs_sys_event_set_t,
    event_fd_p: *mut c_int,
) -> ucs_status_t {
    boundary::call(|| {
        // SAFETY: the API's contract.
        let (set, out) = unsafe { (handle::get(event_set)?, args::out(event_fd_p, "event_fd_p")?) };
        out.write(set.as_fd().as_raw_fd());
        Ok(())
    })
}
