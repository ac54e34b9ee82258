//! Makes the process report events, by patching the C library and the CUDA driver.
#![allow(unsafe_code)] // Hooks stand in for C functions.

pub mod cuda;
mod cuda_calls;
pub mod glibc;
mod unloading;

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use ucs::{Result, Status, bail, error};

use crate::patch::is_defined;
use crate::{Events, HookMode, Settings, external, maps, self_test};

static FORBIDDEN: AtomicU32 = AtomicU32::new(0);

/// From now on, no hooks are installed for these events, whatever the settings say.
pub fn forbid_hooks(events: Events) {
    FORBIDDEN.store(events.bits(), SeqCst);
}

/// Fails if someone has chosen that there be no hooks for `events`.
pub fn check_allowed(events: Events, settings: &Settings) -> Result<()> {
    let refusal = if !settings.events {
        "UCX_MEM_EVENTS is off"
    } else if events.intersects(Events::HOST) && settings.mmap_hooks == HookMode::None {
        "UCX_MEM_MMAP_HOOK_MODE is none"
    } else if events.intersects(Events::DEVICE) && settings.cuda_hooks == HookMode::None {
        "UCX_MEM_CUDA_HOOK_MODE is none"
    } else if events.bits() & FORBIDDEN.load(SeqCst) != 0 {
        "the program has turned hooks off in ucm_global_opts"
    } else if !events.is_empty() && is_under_valgrind() {
        "valgrind unmaps memory where no hook sees it"
    } else if events.intersects(Events::HOST) && has_sanitizers_allocator() {
        "a sanitizer unmaps memory where no hook sees it"
    } else {
        return Ok(());
    };
    bail!(UNSUPPORTED, "{refusal}")
}

fn is_under_valgrind() -> bool {
    let mut found = false;
    maps::for_each(|mapping| found |= mapping.name_has("vgpreload_core")).is_ok() && found
}

/// It would pass the self-test, since it holds freed blocks back for a while.
fn has_sanitizers_allocator() -> bool {
    is_defined(c"__sanitizer_get_allocated_size")
}

/// Hooks whatever causes `events`, and proves that they arrive. Without a CUDA driver, the events
/// of devices fail with `NO_DEVICE`.
pub fn install(events: Events, settings: &Settings) -> Result<()> {
    check_allowed(events, settings)?;
    if events.intersects(Events::HOST) {
        glibc::install(events)?;
        self_test(events & Events::HOST).map_err(|error| {
            error.with_remedy("look for a preloaded library that makes system calls of its own")
        })?;
    }
    if events.intersects(Events::DEVICE) {
        cuda::install()?;
    }
    Ok(())
}

/// Sees to it that none of `events` is missed, taking the application's word for the external ones.
pub fn require(events: Events, settings: &Settings) -> Result<()> {
    let ours = events - external();
    match install(ours, settings) {
        // Where there is no driver, there are no such events to miss.
        Err(error) if error.status() == Status::NO_DEVICE => Ok(()),
        Err(error) => Err(error!(UNSUPPORTED, "nothing reports the memory events {ours}: {error}")),
        Ok(()) => Ok(()),
    }
}
