//! Watching over peers: when to look for them, and what to do and say when one has gone.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ucs::Lent;
use ucs::system::Origin;

use super::Worker;
use crate::Endpoint;

/// Even a coarse clock costs as much as an idle turn.
const TURNS_PER_LOOK: u32 = 64;
/// A sleeper that waits for no peer in particular makes only one check in this many.
const IDLE_CHECK_PERIOD: u32 = 10;
/// What a peer sent before it went may still be in our rings and sockets. It gets this long after
/// its last fragment, and then this many polls.
const LAST_WORDS: (Duration, u32) = (Duration::from_millis(20), 128);
/// How many deaths are kept in mind that have not mattered yet.
const MAX_UNREPORTED: usize = 16;

pub(super) struct Vigil {
    turns_left: Cell<u32>,
    next_check: Cell<Duration>,
    /// The user has asked to hear of some peer's failure, so it must be found in time.
    is_strict: Cell<bool>,
    /// Endpoints whose peer died while nothing was outstanding, each with the time to say so.
    unreported: Lent<VecDeque<(Duration, Rc<Endpoint>)>>,
    origin: Origin,
}

impl Default for Vigil {
    fn default() -> Self {
        let (turns_left, next_check, is_strict, unreported) = Default::default();
        Self { turns_left, next_check, is_strict, unreported, origin: Origin::here() }
    }
}

impl Vigil {
    pub(super) fn discard(&self) {
        drop(self.unreported.with(std::mem::take));
    }
}

impl Worker {
    /// False in a forked child, which must leave its parent's connections alone.
    pub(crate) fn is_in_own_process(&self) -> bool {
        self.vigil.origin.is_here()
    }

    /// From now on peers are checked on time, however rarely progress is called, and in sleep too.
    pub(crate) fn watch_peers_strictly(&self) {
        if !self.vigil.is_strict.replace(true) {
            self.vigil.turns_left.set(0);
            self.interrupt_sleep();
        }
    }

    #[inline(always)]
    pub(super) fn keep_vigil(&self) {
        let (turns_left, look) = self.vigil.turns_left.get().overflowing_sub(1);
        self.vigil.turns_left.set(turns_left);
        if look {
            self.look_at_clock();
        }
    }

    #[inline(never)]
    fn look_at_clock(&self) {
        let Vigil { turns_left, next_check, is_strict, .. } = &self.vigil;
        turns_left.set(if is_strict.get() { 0 } else { TURNS_PER_LOOK });
        let now = ucs::time::coarse_now();
        if now >= next_check.get() {
            next_check.set(now.saturating_add(self.context.settings.keepalive_interval));
            self.links.check();
            // Checking a lane runs no user code, and frees no endpoint.
            self.endpoints.with(|endpoints| {
                let alive = endpoints.iter().filter_map(|(_, one)| one.upgrade());
                alive.for_each(|one| one.check_peer());
            });
            self.report_deaths(now);
        }
    }

    /// To within the interval of the checks, which progress makes.
    pub(crate) fn time_since_progress(&self) -> Option<Duration> {
        let next_check = Some(self.vigil.next_check.get()).filter(|time| !time.is_zero())?;
        Some(ucs::time::coarse_now().saturating_sub(next_check))
    }

    /// When a sleep must end for a check, by the coarse clock.
    pub(super) fn next_vigil(&self) -> Option<Duration> {
        let next_check = self.vigil.next_check.get();
        let interval = self.context.settings.keepalive_interval;
        let is_fresh = |(due, _): &(Duration, _)| due.saturating_add(interval) > next_check;
        let waits_for_peer = self.vigil.is_strict.get()
            || self.vigil.unreported.with(|deaths| deaths.back().is_some_and(is_fresh))
            || !self.scheduled.is_empty()
            || self.intake.has_askers()
            || self.links.transfer_count() > 0
            || self.offer_count() > 0
            || self.receives.with(|receives| !receives.is_empty())
            || self.probing.with(|probing| !probing.is_empty());
        let has_peers = self.endpoints.with(|endpoints| !endpoints.is_empty());
        let skipped = if waits_for_peer { 0 } else { IDLE_CHECK_PERIOD - 1 };
        (waits_for_peer || has_peers)
            .then(|| next_check.saturating_add(interval.saturating_mul(skipped)))
    }

    /// If this time has come, the next turn looks at the clock.
    pub(super) fn is_vigil_due(&self, due: Duration) -> bool {
        let is_due = ucs::time::coarse_now() >= due;
        if is_due {
            self.vigil.turns_left.set(0);
        }
        is_due
    }

    /// Fails the endpoints whose peers have gone and have no more to say. Returns the events.
    #[cold]
    pub(super) fn bury_doomed(&self) -> u32 {
        let is_silent = |endpoint: &Endpoint| endpoint.silence(Instant::now()) >= LAST_WORDS.0;
        let (mut count, mut has_listened) = (0, false);
        self.doomed.dispatch(|endpoint| {
            // All in this turn, since the next may be a long way off.
            if is_silent(&endpoint) && !std::mem::replace(&mut has_listened, true) {
                count += (0..LAST_WORDS.1).map(|_| self.poll_ports()).sum::<u32>();
            }
            if has_listened && is_silent(&endpoint) {
                endpoint.meet_doom();
                count += 1;
            } else {
                self.doomed.push(endpoint);
            }
            None
        });
        count
    }

    /// Processes that end together should do so in silence, so the report waits for one interval.
    pub(crate) fn note_death(&self, endpoint: Rc<Endpoint>) {
        // A user who handles failures has no need to hear of those of its peers' endpoints.
        if self.vigil.is_strict.get() && !endpoint.is_held() {
            return;
        }
        let due = ucs::time::coarse_now().saturating_add(self.context.settings.keepalive_interval);
        let forgotten = self.vigil.unreported.with(|deaths| {
            deaths.push_back((due, endpoint));
            (deaths.len() > MAX_UNREPORTED).then(|| deaths.pop_front())
        });
        drop(forgotten);
    }

    fn report_deaths(&self, now: Duration) {
        // Nothing says which peer a receive or a probe is meant for.
        let waits = self.has_posted_receives() || self.intake.probed_in_vain.get();
        let mut deaths = self.vigil.unreported.with(std::mem::take);
        deaths.retain(|(due, endpoint)| {
            let matters = now >= *due && (waits || endpoint.is_held());
            if matters && let Some(error) = endpoint.untold_error() {
                log::warn!("{error}; whatever waits for a message from it will wait for ever");
            }
            !matters
        });
        self.vigil.unreported.with(|list| *list = deaths);
    }
}
