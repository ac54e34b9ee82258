//! Handlers of events, and events that the application reports.

use std::ffi::{c_int, c_void};
use std::ptr;

use parking_lot::Mutex;
use ucm::{Event, Events, Subscription};
use ucs::{Status, bail};

use super::options::settings;
use crate::base::{
    UCM_EVENT_FLAG_EXISTING_ALLOC, UCM_EVENT_FLAG_NO_INSTALL, ucm_event_callback_t, ucm_event_t,
    ucs_status_t,
};
use crate::support::boundary;

const _: () = assert!(size_of::<Event>() == size_of::<ucm_event_t>());

/// C names a handler by its callback and its argument.
struct Handler {
    name: (usize, usize),
    subscription: Subscription,
}

static HANDLERS: Mutex<Vec<Handler>> = Mutex::new(Vec::new());

fn kinds(events: c_int) -> Events {
    Events::from_bits_truncate(events.cast_unsigned())
}

/// An answer to a question, which the caller reports in its own words.
fn answer(result: ucs::Result<()>) -> Status {
    boundary::init();
    result.inspect_err(|error| log::info!("{error}")).map_or_else(|e| e.status(), |()| Status::OK)
}

/// Adds a handler. Handlers run from low priority to high, and one below 0 runs before the call.
/// They must not allocate, or add or remove handlers.
/// Unless `events` has `UCM_EVENT_FLAG_NO_INSTALL`, hooks are installed for those that are not
/// external. If they cannot be, or fail their test, the answer is `UCS_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_set_event_handler(
    events: c_int,
    priority: c_int,
    cb: ucm_event_callback_t,
    arg: *mut c_void,
) -> ucs_status_t {
    let Some(cb) = cb else { return boundary::call(|| bail!(INVALID_PARAM, "cb is NULL")) };
    let arg = arg.expose_provenance();
    let handler = move |kind: Events, event: &mut Event| {
        // SAFETY: the API's contract, and the two unions have one layout.
        unsafe {
            cb(kind.bits(), ptr::from_mut(event).cast(), ptr::with_exposed_provenance_mut(arg))
        }
    };
    let has_flag = |flag| events.cast_unsigned() & flag != 0;
    let settings = match settings() {
        Ok(settings) => settings,
        Err(error) => return boundary::report(error),
    };
    boundary::init();
    let subscription = if settings.events && has_flag(UCM_EVENT_FLAG_NO_INSTALL) {
        Ok(Subscription::passive(kinds(events), priority, handler))
    } else {
        Subscription::new(kinds(events), priority, &settings, handler)
    };
    answer(subscription.map(|subscription| {
        HANDLERS.lock().push(Handler { name: (cb as usize, arg), subscription });
        if has_flag(UCM_EVENT_FLAG_EXISTING_ALLOC) && kinds(events).contains(Events::MEM_TYPE_ALLOC)
        {
            for mut event in ucm::existing_allocations() {
                handler(Events::MEM_TYPE_ALLOC, &mut event);
            }
        }
    }))
}

/// Takes `events` from a handler. It gets none of them after this returns.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_unset_event_handler(
    events: c_int,
    cb: ucm_event_callback_t,
    arg: *mut c_void,
) {
    let name = (cb.map_or(0, |cb| cb as usize), arg.addr());
    HANDLERS
        .lock()
        .retain(|it| it.name != name || !it.subscription.remove(kinds(events)).is_empty());
}

/// Promises that the application reports these events, as with `ucm_vm_munmap`.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_set_external_event(events: c_int) {
    ucm::set_external(kinds(events));
}

/// Withdraws that promise from handlers that are added later.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_unset_external_event(events: c_int) {
    ucm::unset_external(kinds(events));
}

/// Causes those of `events` that a handler relies on, and fails unless they arrive.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_test_events(events: c_int) -> ucs_status_t {
    answer(ucm::self_test(kinds(events) & ucm::relied_on()))
}

/// Causes those of `events` that are external, and fails unless the application reports them.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_test_external_events(events: c_int) -> ucs_status_t {
    answer(ucm::self_test(kinds(events) & ucm::external()))
}

/// Reports memory that was just mapped. It neither locks nor allocates.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_vm_mmap(addr: *mut c_void, length: usize) {
    ucm::report_mapped(addr.addr(), length);
}

/// Reports memory that is about to be unmapped. It neither locks nor allocates.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_vm_munmap(addr: *mut c_void, length: usize) {
    ucm::report_unmapped(addr.addr(), length);
}
