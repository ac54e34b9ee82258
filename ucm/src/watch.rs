//! Feeds a registration cache with events.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ucs::Result;
use ucs::rcache::{Invalidator, Watcher};
use ucs::system::page_size;

use crate::hooks::{self, glibc::Tripwire};
use crate::{Events, Settings, Subscription, external, self_test};

/// Invalidates the pages of each event, for as long as it lives.
pub struct Watch {
    /// `None` where no hook in the C library is relied on.
    proof: Option<Proof>,
    _subscription: Subscription,
}

/// It holds until another library changes the hooks, and is then made again.
struct Proof {
    tripwire: Tripwire,
    holds: AtomicBool,
    events: Events,
    settings: Settings,
    unmapped: Invalidator,
}

impl Watch {
    /// Fails unless `events` are seen to arrive. Our hooks are installed even if the application
    /// reports the events, since the cache may outlive its reports: Open MPI's end in
    /// `MPI_Finalize`.
    pub fn proven(
        events: Events,
        priority: i32,
        settings: &Settings,
        unmapped: Invalidator,
    ) -> Result<Self> {
        prove(events, settings)?;
        Self::start(events, events, priority, settings, unmapped)
    }

    /// Like `proven`, but where hooks cannot be had, it takes the application's word for the events
    /// that are [`external`].
    pub fn trusting(
        events: Events,
        priority: i32,
        settings: &Settings,
        unmapped: Invalidator,
    ) -> Result<Self> {
        let events = events & Events::RANGES;
        let mut proven = events & Events::HOST;
        if hooks::install(proven, settings).is_err() {
            proven = Events::empty();
        }
        hooks::require(events - proven, settings)?;
        Self::start(events, proven, priority, settings, unmapped)
    }

    fn start(
        events: Events,
        proven: Events,
        priority: i32,
        settings: &Settings,
        unmapped: Invalidator,
    ) -> Result<Self> {
        let proof = match proven & Events::HOST {
            none if none.is_empty() => None,
            events => Some(Proof {
                tripwire: Tripwire::new()?,
                holds: AtomicBool::new(true),
                events,
                settings: settings.clone(),
                unmapped: unmapped.clone(),
            }),
        };
        // The kernel rounds a call's size up to whole pages.
        let in_page = page_size() - 1;
        let _subscription = Subscription::to_ranges(events, priority, move |range| {
            unmapped.invalidate(range.start..range.end.saturating_add(in_page) & !in_page);
        });
        Ok(Self { proof, _subscription })
    }
}

fn prove(events: Events, settings: &Settings) -> Result<()> {
    let may_be_reported = settings.events && (external() & Events::HOST).contains(events);
    match hooks::install(events, settings) {
        Err(_) if may_be_reported => self_test(events),
        installed => installed,
    }
}

impl Watcher for Watch {
    fn is_reliable(&self) -> bool {
        self.proof.as_ref().is_none_or(|proof| {
            if !proof.tripwire.is_intact() {
                proof.renew();
            }
            proof.holds.load(Relaxed)
        })
    }
}

impl Proof {
    #[cold]
    fn renew(&self) {
        let proved = prove(self.events, &self.settings);
        // Events may have been missed since the change.
        self.unmapped.invalidate(0..usize::MAX);
        if let (true, Err(error)) = (self.holds.swap(proved.is_ok(), Relaxed), proved) {
            log::warn!("host memory will be registered anew for each transfer: {error}");
        }
        self.tripwire.reset();
    }
}
