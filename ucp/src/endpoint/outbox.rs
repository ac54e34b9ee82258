//! What an endpoint has yet to send, and what it waits to hear has left.

use std::cell::Cell;
use std::collections::VecDeque;

use ucs::{Lent, Result, Status};
use uct::{Pending, Sent};

use super::Endpoint;
use crate::device::Fragment;
use crate::inspect::report::Waiting;
use crate::protocol::{Protocol, Work};
use crate::request::{Request, Share};
use crate::wire::{Frame, Head};
use crate::{Immediacy, Options, Outcome, Started};

/// Which sends may bypass the queues. Both limits are zero while anything must go first.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gate {
    pub(crate) short_below: usize,
    pub(crate) packed_below: usize,
}

/// Three queues, so that the peer never waits for an answer behind something of ours that waits
/// for the peer.
#[derive(Default)]
pub(super) struct Outbox {
    gate: Cell<Gate>,
    /// Small answers. They go first.
    notices: Pending<Work>,
    /// What our user started, in the order of the calls.
    ordered: Pending<Work>,
    /// Data that the peer has asked for.
    replies: Pending<Work>,
    /// The last two take turns to go first.
    replies_first: Cell<bool>,
    /// The worker will advance this endpoint in its next turn.
    scheduled: Cell<bool>,
    /// One for each flush of the lane that has not completed, oldest first.
    leaving: Lent<VecDeque<Leaving>>,
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.notices.is_empty() && self.ordered.is_empty() && self.replies.is_empty()
    }
}

enum Leaving {
    Request(Request, Outcome),
    Flush(Share),
    Fragment(#[expect(dead_code, reason = "only held")] Fragment),
    Nobody,
}

impl Leaving {
    fn end(self, status: Status) {
        match self {
            Self::Request(request, outcome) if status == Status::OK => request.complete(outcome),
            Self::Request(request, outcome) => request.complete(Outcome { status, ..outcome }),
            Self::Flush(flush) => flush.end(status),
            Self::Fragment(_) | Self::Nobody => {}
        }
    }
}

impl Endpoint {
    #[inline]
    pub(crate) fn gate(&self) -> Gate {
        self.outbox.gate.get()
    }

    /// Queues the user's work, and does as much of it now as there is room for.
    pub(crate) fn submit(&self, work: impl Protocol) {
        self.outbox.gate.take();
        self.expect_answer();
        let queue = &self.outbox.ordered;
        // Until a server has answered, it too may have a limit.
        if self.peer.get().is_some_and(|peer| peer.limit().is_none()) {
            return self.enqueue(queue, work, Protocol::advance);
        }
        let work: Work = work.into();
        self.allowance.note_queued(&work, queue.len());
        self.enqueue(queue, work, |work, this| this.advance_ordered(work));
    }

    /// For work that may wait for the peer, which a flush and a sleeper then have to watch.
    #[inline]
    pub(crate) fn expect_answer(&self) {
        self.mark_unsettled();
        self.worker.interrupt_sleep();
    }

    fn advance_ordered(&self, work: Work) -> Option<Work> {
        match self.peer_limit() {
            None => work.advance(self),
            Some(limit) => self.advance_within(limit, work),
        }
    }

    /// Runs a send that has found the gate open, and that runs user code. What that code starts
    /// waits behind it.
    #[inline(always)]
    pub(crate) fn in_turn<R>(&self, send: impl FnOnce() -> R) -> R {
        self.outbox.gate.take();
        let mut result = None;
        self.outbox.ordered.run_ahead(|| {
            result = Some(send());
            None
        });
        self.review();
        result.expect("the send has run")
    }

    pub(crate) fn submit_reply(&self, work: impl Protocol) {
        self.enqueue(&self.outbox.replies, work, Protocol::advance);
    }

    /// For a [`Notice`] or a letter.
    pub(crate) fn submit_notice(&self, notice: impl Protocol) {
        self.enqueue(&self.outbox.notices, notice, Protocol::advance);
    }

    pub(crate) fn notify(&self, head: impl Head) {
        self.submit_notice(Notice::new(Frame::new(head)));
    }

    /// Work that is first in its queue, and ends at once, is never stored there.
    #[inline(always)]
    fn enqueue<P: Protocol>(
        &self,
        queue: &Pending<Work>,
        work: P,
        advance: impl FnOnce(P, &Self) -> Option<Work>,
    ) {
        if let Err(error) = queue.make_room(1) {
            // The peer may be waiting for this, so it cannot be left out of a living endpoint.
            self.doom(error.context("cannot queue an answer"));
            return work.abort(Status::NO_MEMORY);
        }
        let this = self.share();
        if queue.is_empty() {
            queue.run_ahead(|| this.advance_or_abort(work, advance));
        } else {
            queue.push(work.into());
            // If its queue is being run, nothing else says that this work has not been tried.
            this.worker.stay_awake();
        }
        this.review();
    }

    #[inline(always)]
    fn advance_or_abort<P: Protocol>(
        &self,
        work: P,
        advance: impl FnOnce(P, &Self) -> Option<Work>,
    ) -> Option<Work> {
        let Some(status) = self.failure() else { return advance(work, self) };
        work.abort(status);
        None
    }

    fn run(&self, queue: &Pending<Work>) -> u32 {
        let is_ordered = std::ptr::eq(queue, &self.outbox.ordered);
        let advance = |work: Work, this: &Self| match is_ordered {
            true => this.advance_ordered(work),
            false => work.advance(this),
        };
        queue.dispatch(|work| self.advance_or_abort(work, advance))
    }

    /// After this the user's next operation can be queued, with the hello or fence before it.
    #[inline]
    pub(crate) fn make_room_to_submit(&self) -> Result<()> {
        self.outbox.ordered.make_room(4)
    }

    /// Takes out some of the user's work that waits.
    pub(crate) fn dequeue(&self, is_meant: impl Fn(&Work) -> bool) -> Option<Work> {
        self.outbox.ordered.take_one(is_meant)
    }

    /// Runs all three queues, and returns how much work it finished.
    pub(crate) fn advance(&self) -> u32 {
        let Outbox { notices, ordered, replies, replies_first, .. } = &self.outbox;
        let turns = match replies_first.replace(!replies_first.get()) {
            true => [notices, replies, ordered],
            false => [notices, ordered, replies],
        };
        let parked = if self.allowance.has_parked() { self.advance_parked() } else { 0 };
        let waiting = turns.into_iter().filter(|queue| !queue.is_empty());
        let finished = parked + waiting.map(|queue| self.run(queue)).sum::<u32>();
        self.review();
        finished
    }

    /// For the worker, when the endpoint's turn has come.
    pub(crate) fn take_turn(&self) -> u32 {
        self.outbox.scheduled.set(false);
        self.advance()
    }

    /// Opens the gate if nothing waits, and asks for a turn if something does.
    fn review(&self) {
        if self.outbox.ordered.is_empty()
            && self.announced.get()
            && self.failure().is_none()
            && let Some(plan) = self.plan()
        {
            // The short path keeps no account of what it sends.
            let short_below = if self.peer_limit().is_none() { plan.gate.short_below } else { 0 };
            self.outbox.gate.set(Gate { short_below, ..plan.gate });
        }
        let waits = !self.outbox.is_empty() || self.allowance.has_parked();
        if waits && !self.outbox.scheduled.replace(true) {
            self.worker.schedule(self.share());
        }
    }

    /// Of answers, the user's operations, data asked for, and waits for the lane.
    pub(crate) fn queue_depths(&self) -> [usize; 4] {
        let Outbox { notices, ordered, replies, leaving, .. } = &self.outbox;
        [notices.len(), ordered.len(), replies.len(), leaving.with(|leaving| leaving.len())]
    }

    pub(crate) fn list_queued(&self, list: &mut dyn FnMut(Waiting)) {
        self.outbox.ordered.for_each(|work| work.describe().into_iter().for_each(&mut *list));
        self.outbox.leaving.with(|leaving| {
            let users = leaving
                .iter()
                .filter(|one| matches!(one, Leaving::Request(..) | Leaving::Flush(_)));
            users.for_each(|_| {
                list(Waiting::new("send or flush", "the transport to take the last bytes"))
            });
        });
    }

    /// Whether all that the user has sent has left.
    pub(crate) fn has_sent_everything(&self) -> bool {
        self.outbox.ordered.is_empty()
            && !self.allowance.has_parked()
            && self.outbox.leaving.with(|leaving| leaving.is_empty())
    }

    /// Whether this is a client with no answer yet, and nothing to send but its hello.
    pub(super) fn has_only_called(&self) -> bool {
        self.peer.get().is_none() && self.outbox.ordered.len() == 1
    }

    /// A goodbye may wait for room, and so for the peer's progress, but nobody waits for it.
    pub(crate) fn is_only_saying_goodbye(&self) -> bool {
        !self.announced.get()
            && self.outbox.ordered.len() <= 1
            && !self.allowance.has_parked()
            && self.outbox.leaving.with(|leaving| leaving.is_empty())
            && !self.rma.is_outstanding()
    }

    pub(super) fn owes_only_goodbye(&self) -> bool {
        self.is_only_saying_goodbye() && !self.outbox.ordered.is_empty()
    }

    /// Completes a request whose last send got the answer `sent`.
    pub(crate) fn complete_after(&self, sent: Sent, request: Request, outcome: Outcome) {
        match sent {
            Sent::Queued => self.when_left(Leaving::Request(request, outcome)),
            _ => request.complete(outcome),
        }
    }

    /// Keeps the endpoint and its lane until all that it has sent has left.
    pub(crate) fn stay_until_left(&self) {
        self.when_left(Leaving::Nobody);
    }

    pub(crate) fn keep_until_left(&self, fragment: Fragment) {
        self.when_left(Leaving::Fragment(fragment));
    }

    pub(crate) fn end_when_left(&self, flush: Share) {
        self.when_left(Leaving::Flush(flush));
    }

    /// For a send that bypassed the queues, and that the transport has copied but not sent.
    #[inline(never)]
    pub fn wait_until_left(&self, options: &Options) -> Result<Started> {
        if options.immediacy == Immediacy::Required {
            // It cannot be taken back, and its buffer is free. A flush still waits for it.
            self.stay_until_left();
            return Ok(Started::OK);
        }
        self.worker.start(options, |request| self.when_left(Leaving::Request(request, Outcome::OK)))
    }

    fn when_left(&self, waiter: Leaving) {
        if self.flush_lane() == Sent::Done {
            return waiter.end(self.failure().unwrap_or(Status::OK));
        }
        self.expect_answer();
        // Nothing else may hold a closed endpoint, whose lane must live to report this.
        self.outbox.leaving.with(|leaving| leaving.push_back(waiter));
        self.worker
            .draining
            .with(|draining| _ = draining.entry(self.key).or_insert_with(|| self.share()));
    }

    pub(crate) fn on_lane_flushed(&self) {
        let (waiter, is_last) =
            self.outbox.leaving.with(|leaving| (leaving.pop_front(), leaving.is_empty()));
        if is_last {
            drop(self.worker.draining.with(|draining| draining.remove(&self.key)));
        }
        waiter.into_iter().for_each(|waiter| waiter.end(Status::OK));
    }

    /// Ends the waits on a lane that has been closed, and says whether there were any.
    pub(super) fn abort_leaving(&self, status: Status) -> bool {
        let waiters = self.outbox.leaving.with(std::mem::take);
        drop(self.worker.draining.with(|draining| draining.remove(&self.key)));
        let any = !waiters.is_empty();
        waiters.into_iter().for_each(|waiter| waiter.end(status));
        any
    }

    /// Aborts what the user has queued, and says whether there was any. Greetings stay.
    pub(super) fn abort_ordered(&self, status: Status) -> bool {
        self.outbox.gate.take();
        let mut work = self.outbox.ordered.purge();
        // In place, since the reason for this may be a lack of memory.
        for _ in 0..work.len() {
            match work.pop_front() {
                Some(greeting @ Work::Greeting(_)) => self.outbox.ordered.push(greeting),
                other => work.extend(other),
            }
        }
        let all = self.allowance.unpark_all().chain(work);
        all.map(|work| work.abort(status)).count() > 0
    }

    /// Drops everything, and runs no callback.
    pub(super) fn discard_outbox(&self) {
        let Outbox { gate, notices, ordered, replies, leaving, .. } = &self.outbox;
        gate.take();
        drop(self.allowance.unpark_all());
        drop(([notices, ordered, replies].map(Pending::purge), leaving.with(std::mem::take)));
    }
}

/// One small message to the peer, and perhaps a receive that is over once it has left.
pub(crate) struct Notice {
    frame: Frame,
    then: Option<(Request, Outcome)>,
}

impl Notice {
    pub(crate) fn new(frame: Frame) -> Self {
        Self { frame, then: None }
    }

    pub(crate) fn then_complete(frame: Frame, completion: (Request, Outcome)) -> Self {
        Self { frame, then: Some(completion) }
    }
}

impl Protocol for Notice {
    fn advance(self, endpoint: &Endpoint) -> Option<Work> {
        match (endpoint.transmit_frame(&self.frame), self.then) {
            (Sent::Full, then) => return Some(Self { then, ..self }.into()),
            (sent, Some((request, outcome))) => endpoint.complete_after(sent, request, outcome),
            (_, None) => {}
        }
        None
    }

    /// The receive has its data, whatever became of the sender.
    fn abort(self, _: Status) {
        self.then.into_iter().for_each(|(request, outcome)| request.complete(outcome));
    }
}
