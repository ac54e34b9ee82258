//! The host's services as a transport uses them, whether it is linked in or loaded.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::NonNull;
use std::sync::OnceLock;

use ucs::{Interest, Result};

use crate::abi::{self, Bytes, Callback, OnFault, Services};

/// Set in a plugin's copy of this crate, and never in the host's.
static HOST: OnceLock<&'static Services> = OnceLock::new();

fn host() -> &'static Services {
    HOST.get().copied().unwrap_or(&crate::host::SERVICES)
}

/// The work of a plugin's entry point. Returns whether the host speaks our ABI.
pub fn enter(version: u32, host: &'static Services) -> bool {
    if version != abi::VERSION || host.size < size_of::<Services>() {
        return false;
    }
    if HOST.set(host).is_ok() && log::set_logger(&HostLog).is_ok() {
        let level = log::LevelFilter::iter().nth((host.log_level)());
        log::set_max_level(level.unwrap_or(log::LevelFilter::Trace));
    }
    true
}

struct HostLog;

impl log::Log for HostLog {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let (file, line) = (record.file().unwrap_or_default(), record.line().unwrap_or_default());
        let text = record.args().to_string();
        // SAFETY: both texts outlive the call.
        unsafe {
            (host().log)(record.level() as usize, Bytes::text(file), line, Bytes::text(&text))
        }
    }

    fn flush(&self) {}
}

type WatchHandler = Box<dyn FnMut(()) + Send>;

/// Runs a handler on the process's background thread while a descriptor is ready.
///
/// The descriptor must outlive the watch. Dropping it waits for a running handler, so a handler
/// must not drop its own watch.
pub struct Watch {
    registration: *mut c_void,
    handler: NonNull<WatchHandler>,
}

// SAFETY: the handler is `Send`, and the host's registration may be ended from any thread.
unsafe impl Send for Watch {}
// SAFETY: a shared watch offers no operation.
unsafe impl Sync for Watch {}

impl Watch {
    pub fn new(
        fd: BorrowedFd<'_>,
        interest: Interest,
        mut handler: impl FnMut() + Send + 'static,
    ) -> Result<Self> {
        let handler: WatchHandler = Box::new(move |()| handler());
        let handler = NonNull::from(Box::leak(Box::new(handler)));
        let mut watch = Self { registration: std::ptr::null_mut(), handler };
        // SAFETY: only the callback uses the handler, which `drop` frees after unwatching.
        watch.registration = OnFault::catch(|on_fault| unsafe {
            let callback = Callback::new(&mut *handler.as_ptr());
            (host().watch)(fd.as_raw_fd(), interest.bits(), callback, on_fault)
        })?;
        Ok(watch)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: both came from `new`, and the handler cannot run once it is unwatched.
        unsafe {
            if !self.registration.is_null() {
                (host().unwatch)(self.registration);
            }
            drop(Box::from_raw(self.handler.as_ptr()));
        }
    }
}

/// Runs `work` on the background thread, which lives as long as the process, and waits for it.
pub fn call_in_background(mut work: impl FnMut() + Send) -> Result<()> {
    let mut work = |()| work();
    // SAFETY: the host returns only when it is done with the callback.
    OnFault::catch(|on_fault| unsafe {
        (host().call_in_background)(Callback::new(&mut work), on_fault);
    })
}
