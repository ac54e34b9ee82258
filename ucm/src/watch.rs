//! Feeds a registration cache with events.

use ucs::rcache::{Invalidator, Watcher};
use ucs::{Result, bail};

use crate::{Events, Settings, Subscription, external, hooks, self_test};

/// Invalidates the range of each event, for as long as it lives.
pub struct Watch {
    _subscription: Subscription,
}

impl Watch {
    /// Fails unless `events` are seen to arrive, from the application or from our hooks.
    pub fn proven(
        events: Events,
        priority: i32,
        settings: &Settings,
        unmapped: Invalidator,
    ) -> Result<Self> {
        if !settings.events {
            bail!(UNSUPPORTED, "memory events are turned off");
        }
        self_test(events)?;
        Self::trusting(events, priority, settings, unmapped)
    }

    /// Takes the application's word for the events that are [`external`].
    pub fn trusting(
        events: Events,
        priority: i32,
        settings: &Settings,
        unmapped: Invalidator,
    ) -> Result<Self> {
        hooks::install(events - external(), settings)?;
        let invalidate = move |range| unmapped.invalidate(range);
        Ok(Self { _subscription: Subscription::to_ranges(events, priority, invalidate)? })
    }
}

impl Watcher for Watch {
    fn is_reliable(&self) -> bool {
        true
    }
}
