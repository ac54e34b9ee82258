//! One turn of a worker: poll the ifaces, then do what was waiting for them.

use std::rc::Rc;

use uct::Events;

use super::Worker;
use super::dispatch::Dispatch;
use crate::request::Request;
use crate::{Endpoint, Outcome};

impl Worker {
    /// Moves every operation on as far as it can go without waiting, and runs callbacks. Returns
    /// zero if nothing happened, as it does at once from inside a callback of its own.
    #[inline(always)]
    pub fn progress(&self) -> u32 {
        if self.progressing.replace(true) {
            return 0;
        }
        self.keep_vigil();
        let mut count = self.progress_connections() + self.poll_ports();
        if self.has_chores.get() {
            count += self.do_chores();
        }
        self.progressing.set(false);
        count
    }

    #[inline(always)]
    pub(super) fn poll_ports(&self) -> u32 {
        let mut count = 0;
        // The fastest come last, so that little stands between their messages and the caller.
        for port in self.ports.iter().rev().filter(|port| port.iface.wants_progress()) {
            count += port.iface.progress(&Events::new(Dispatch::of(self)));
        }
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
        self.expect_chores();
    }

    pub(crate) fn expect_chores(&self) {
        self.has_chores.set(true);
        self.interrupt_sleep();
    }

    #[inline(never)]
    pub(crate) fn complete_later(&self, request: Request, outcome: Outcome) {
        if self.postponed.make_room(1).is_err() {
            return request.complete(outcome);
        }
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
        count += self.help_senders() + self.links.advance();
        self.scheduled.dispatch(|endpoint| {
            count += endpoint.take_turn();
            None
        });
        if !self.doomed.is_empty() {
            count += self.bury_doomed();
        }
        if self.intake.has_askers() {
            count += self.answer_askers();
        }
        let waits = !self.scheduled.is_empty() || self.intake.has_askers() || self.links.are_busy();
        self.has_chores.set(waits || self.must_poll());
        count
    }

    /// Whether there is work that no event will announce.
    pub(super) fn must_poll(&self) -> bool {
        self.is_restless()
            || !self.postponed.is_empty()
            || !self.doomed.is_empty()
            || self.watched.with(|watched| !watched.is_empty())
    }
}
