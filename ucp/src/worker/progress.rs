//! One turn of a worker: poll the ifaces, then do what was waiting for them.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use uct::Events;

use super::Worker;
use super::dispatch::Dispatch;
use crate::request::Request;
use crate::{Endpoint, Outcome};

/// Even a coarse clock costs as much as an idle turn.
const TURNS_PER_LOOK: u32 = 64;

/// When to see whether peers still exist.
#[derive(Default)]
pub(super) struct Clock {
    turns_left: Cell<u32>,
    next_check: Cell<Duration>,
}

impl Clock {
    /// If a check is due, the next turn makes it.
    pub(super) fn is_due(&self) -> bool {
        let due = ucs::time::coarse_now() >= self.next_check.get();
        if due {
            self.turns_left.set(0);
        }
        due
    }
}

impl Worker {
    /// Moves every operation on as far as it can go without waiting, and runs callbacks. Returns
    /// zero if nothing happened, as it does at once from inside a callback of its own.
    #[inline]
    pub fn progress(&self) -> u32 {
        if self.progressing.replace(true) {
            return 0;
        }
        let (turns_left, look) = self.clock.turns_left.get().overflowing_sub(1);
        self.clock.turns_left.set(turns_left);
        if look {
            self.look_at_clock();
        }
        let mut count = self.progress_connections();
        // The fastest come last, so that little stands between their messages and the caller.
        for port in self.ports.iter().rev().filter(|port| port.iface.wants_progress()) {
            count += port.iface.progress(&Events::new(Dispatch::of(self)));
        }
        if self.has_chores.get() {
            count += self.do_chores();
        }
        self.progressing.set(false);
        count
    }

    /// Whether this is a callback of progress, in which waiting for an operation would never end.
    pub fn is_progressing(&self) -> bool {
        self.progressing.get()
    }

    pub(crate) fn without_progress<R>(&self, work: impl FnOnce() -> R) -> R {
        let before = self.progressing.replace(true);
        let result = work();
        self.progressing.set(before);
        result
    }

    pub(crate) fn schedule(&self, endpoint: Rc<Endpoint>) {
        self.scheduled.push(endpoint);
        self.has_chores.set(true);
        self.interrupt_sleep();
    }

    #[inline(never)]
    pub(crate) fn complete_later(&self, request: Request, outcome: Outcome) {
        self.postponed.push((request, outcome));
        self.stay_awake();
    }

    #[inline(never)]
    fn do_chores(&self) -> u32 {
        self.allow_sleep();
        let mut count = self.postponed.dispatch(|(request, outcome)| {
            request.complete(outcome);
            None
        });
        count += self.help_senders();
        self.scheduled.dispatch(|endpoint| {
            count += endpoint.take_turn();
            None
        });
        if !self.doomed.is_empty() {
            let now = Instant::now();
            self.doomed.dispatch(|endpoint| {
                if endpoint.meet_doom(now) {
                    count += 1
                } else {
                    self.doomed.push(endpoint)
                }
                None
            });
        }
        self.has_chores.set(!self.scheduled.is_empty() || self.must_poll());
        count
    }

    /// Whether there is work that no event will announce.
    pub(super) fn must_poll(&self) -> bool {
        self.is_restless()
            || !self.postponed.is_empty()
            || !self.doomed.is_empty()
            || self.watched.with(|watched| !watched.is_empty())
    }

    #[inline(never)]
    fn look_at_clock(&self) {
        self.clock.turns_left.set(TURNS_PER_LOOK);
        let now = ucs::time::coarse_now();
        if now >= self.clock.next_check.get() {
            self.clock.next_check.set(now.saturating_add(self.context.settings.keepalive_interval));
            // Checking a lane runs no user code, and frees no endpoint.
            self.endpoints.with(|endpoints| {
                endpoints
                    .iter()
                    .filter_map(|(_, one)| one.upgrade())
                    .for_each(|one| one.check_peer());
            });
        }
    }
}
