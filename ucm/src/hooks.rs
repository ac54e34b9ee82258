//! Makes the process report events.

use ucs::{Result, bail};

use crate::{Events, HookMode, Settings};

/// The events for which hooks may be installed.
pub fn allowed(settings: &Settings) -> Events {
    let mut events = Events::empty();
    events.set(Events::HOST, settings.events && settings.mmap_hooks == HookMode::Patch);
    events.set(Events::DEVICE, settings.events && settings.cuda_hooks == HookMode::Patch);
    events
}

pub fn install(events: Events, _settings: &Settings) -> Result<()> {
    if !events.is_empty() {
        bail!(UNSUPPORTED, "nothing reports the memory events {events:?}");
    }
    Ok(())
}
