//! Waits, for a bounded time, until what has been sent has arrived: on closing, and at exit.
#![allow(unsafe_code)] // Registers the exit handler.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ucs::system::{Origin, PerProcess};
use ucs::{Key, Slab};

use crate::baton::Visitor;

/// How long to wait for a goodbye to leave. Its loss only makes the peer find out later.
pub const COURTESY: Duration = Duration::from_millis(100);

/// Polls `is_done`, ever less often. Returns whether it came true in time.
pub fn until(timeout: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        match start.elapsed() {
            waited if waited >= timeout => return false,
            waited if waited < Duration::from_micros(200) => thread::yield_now(),
            waited => thread::sleep((waited / 8).min(Duration::from_millis(1))),
        }
    }
    true
}

/// The same, for the sends of an iface that is closing.
pub fn for_delivery(timeout: Duration, is_delivered: impl FnMut() -> bool) -> bool {
    let is_delivered = until(timeout, is_delivered);
    if !is_delivered {
        log::info!("closing with sends that a peer has not confirmed within {timeout:?}");
    }
    is_delivered
}

struct Duty {
    timeout: Duration,
    /// Moves an iface's sends along, and says whether all have arrived.
    is_delivered: Box<dyn Fn() -> bool + Send>,
}

static DUTIES: PerProcess<Mutex<Slab<Duty>>> = PerProcess::new();

/// While it exists, `exit` waits for an iface's sends. It closes nothing, since handlers that run
/// later may still use the iface.
pub struct AtExit(Key, Origin);

impl AtExit {
    pub fn new<H: Send + 'static>(
        timeout: Duration,
        hub: Visitor<H>,
        is_delivered: fn(&mut H) -> bool,
    ) -> Self {
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        if !IS_REGISTERED.swap(true, Relaxed) {
            // SAFETY: libc runs the handler before this library could be unloaded.
            unsafe { libc::atexit(deliver_all) };
        }
        let is_delivered = move || hub.visit(is_delivered) == Some(true);
        let duty = Duty { timeout, is_delivered: Box::new(is_delivered) };
        Self(DUTIES.get().lock().insert(duty), Origin::here())
    }
}

impl Drop for AtExit {
    fn drop(&mut self) {
        if self.1.is_here() {
            let _duty = DUTIES.get().lock().remove(self.0);
        }
    }
}

extern "C" fn deliver_all() {
    // A signal handler may have called `exit` while its thread held the lock.
    let Some(duties) = DUTIES.get().try_lock_for(COURTESY) else { return };
    let timeout = duties.iter().map(|(_, duty)| duty.timeout).max().unwrap_or_default();
    until(timeout, || duties.iter().filter(|(_, duty)| !(duty.is_delivered)()).count() == 0);
}
