//! Takes arrivals and completions.
#![allow(unsafe_code)] // Reads buffers that the device has filled.

use std::time::Duration;

use ucs::time::coarse_now;
use ucs::{Error, Key};

use super::Hub;
use crate::buffers;
use crate::reliable::channel::Phase;
use crate::reliable::lane::Fetch;
use crate::seam::{Arrival, Completion, ReliableQueues};
use crate::wire::{Label, Request};

/// A post that is not signalled can fail too, so its queue is polled this often in any case.
const POLL_PERIOD: u32 = 64;
const COMPLETIONS_AT_ONCE: u32 = 64;
/// How long after its stop a queue is sure to have made its last completion.
const SETTLING_TIME: Duration = Duration::from_millis(20);

/// What the user is yet to be told of a channel.
pub(in crate::reliable) enum Notice {
    Flushed(Key),
    Failed(Key),
}

impl<Q: ReliableQueues> Hub<Q> {
    #[inline(always)]
    pub fn next_arrival(&mut self) -> Option<Arrival> {
        if self.stash.is_empty() { self.queues.poll_receive() } else { self.stash.pop_front() }
    }

    /// Handles an ask, a grant or a goodbye that came to this queue.
    #[cold]
    pub fn obey(&mut self, label: Label, queue: u32, body: &[u8]) {
        let request = Q::SHARED.then(|| Request::parse(body)).flatten();
        let key = match request {
            Some(request) if label == Label::Ask => return self.grant_to(&request),
            Some(request) => Some(Key::from_bits(request.channel)),
            None => self.by_number.get(&queue).copied().filter(|_| !Q::SHARED),
        };
        let Some((key, channel)) = key.and_then(|key| Some((key, self.channels.get_mut(key)?)))
        else {
            return;
        };
        match label {
            _ if label.asks() && channel.is_open() => {
                channel.debts.grants = channel.debts.grants.saturating_add(1);
                self.pay(key);
            }
            Label::Grant => {
                channel.credits.grant();
                self.pressure.ease();
            }
            Label::Bye => {
                channel.has_peer_left = true;
                self.parting.push((key, coarse_now()));
            }
            _ => {}
        }
    }

    /// Stashes what has arrived, and notes at once which peers have left.
    pub fn gather(&mut self) {
        while let Some(arrival) = self.queues.poll_receive() {
            if Label::parse(arrival.label) == Some(Label::Bye)
                && let Some(&key) = self.by_number.get(&arrival.queue)
                && let Some(channel) = self.channels.get_mut(key)
            {
                channel.has_peer_left = true;
            }
            self.stash.push_back(arrival);
        }
    }

    /// Starts a turn's second half. Returns false if that has nothing to do.
    #[inline(always)]
    pub fn has_chores(&mut self) -> bool {
        self.turns = self.turns.wrapping_add(1);
        self.outstanding != 0
            || self.turns.is_multiple_of(POLL_PERIOD)
            || !(self.notices.is_empty() && self.parting.is_empty() && self.stopped.is_empty())
            || Q::SHARED && self.pool.has_chores()
    }

    /// All of progress but arrivals and notices. Returns how many things happened.
    pub fn do_chores(&mut self) -> u32 {
        let mut count = self.reap();
        if Q::SHARED && self.pool.has_chores() {
            count += self.share_out();
        }
        self.pay_debts();
        if !self.parting.is_empty() {
            self.part();
        }
        if !self.stopped.is_empty() && count < COMPLETIONS_AT_ONCE {
            self.destroy_settled();
        }
        count
    }

    #[inline]
    fn pay_debts(&mut self) {
        for _ in 0..self.debtors.len() {
            let Some(key) = self.debtors.pop_front() else { break };
            if let Some(channel) = self.channels.get_mut(key) {
                channel.is_in_debtors = false;
                self.pay(key);
            }
        }
    }

    /// The cookie, and the error unless a flush has completed.
    pub fn next_notice(&mut self) -> Option<(u64, Option<Error>)> {
        loop {
            let notice = self.notices.pop_front()?;
            let (Notice::Flushed(key) | Notice::Failed(key)) = notice;
            let Some(channel) = self.channels.get_mut(key) else { continue };
            match (notice, &channel.phase) {
                (_, Phase::Orphan) => {}
                (Notice::Failed(_), Phase::Failed(error)) => {
                    return Some((channel.cookie, Some(error.clone())));
                }
                _ => {
                    channel.flushes -= 1;
                    return Some((channel.cookie, None));
                }
            }
        }
    }

    pub fn notice_count(&self) -> usize {
        self.notices.len()
    }

    /// Returns false if there is work to do now.
    pub fn arm(&mut self) -> bool {
        let awaits_room = self.pressure.has_refused() || !self.debtors.is_empty();
        let awaits_completion = awaits_room
            || self.outstanding != 0 && self.by_number.values().any(|&key| self.awaits_flush(key));
        if let Err(error) = self.queues.notify(awaits_completion) {
            log::debug!("{error}");
            return false;
        }
        self.gather();
        let completions = self.reap();
        // With nothing outstanding, most turns of progress skip the debts.
        self.pay_debts();
        // A stopped lane gives its room back after a while, with no event.
        let may_miss_room = awaits_room && !self.stopped.is_empty();
        !self.pressure.take_relief()
            && !may_miss_room
            && completions == 0
            && self.stash.is_empty()
            && self.notices.is_empty()
            && self.parting.is_empty()
            && !self.pool.can_serve()
    }

    fn awaits_flush(&self, key: Key) -> bool {
        self.channels.get(key).is_some_and(|channel| channel.flushes != 0)
    }

    #[inline]
    fn reap(&mut self) -> u32 {
        let mut count = 0;
        while count < COMPLETIONS_AT_ONCE
            && let Some(Completion { queue, outcome }) = self.queues.poll_send()
        {
            count += 1;
            match (self.by_number.get(&queue), outcome) {
                (Some(&key), Ok(())) => self.complete(key),
                (Some(&key), Err(error)) => self.fail_stopped(key, error),
                (None, _) => {}
            }
        }
        count
    }

    #[inline]
    fn complete(&mut self, key: Key) {
        let Some(channel) = self.channels.get_mut(key) else { return };
        let Some(mark) = channel.lane.as_mut().and_then(|lane| lane.complete(&mut self.spare))
        else {
            return;
        };
        let is_finished = matches!(channel.phase, Phase::Orphan) && channel.is_idle();
        if let (Some(fetch), Some(slot)) = (mark.fetch, mark.buffer) {
            self.deliver(fetch, slot);
        }
        self.notices.extend((0..mark.flushes).map(|_| Notice::Flushed(key)));
        self.free(mark.posts);
        self.release_lane(key);
        if is_finished {
            self.remove(key, false);
        }
    }

    #[inline]
    pub(super) fn free(&mut self, posts: u32) {
        self.outstanding -= posts;
        self.pressure.ease();
    }

    fn deliver(&self, fetch: Fetch, slot: u32) {
        let (Fetch::Bytes(mut loan) | Fetch::Number(mut loan)) = fetch;
        // SAFETY: the device is done with the buffer, and a loan that has ended has no fetch.
        let (from, into) = unsafe {
            (buffers::bytes(self.buffers.send.span(slot), loan.length()), loan.bytes_mut())
        };
        match (fetch, <[u8; 4]>::try_from(&*from)) {
            (Fetch::Number(_), Ok(old)) => {
                into.copy_from_slice(&Q::fetched_narrow(old).to_ne_bytes())
            }
            _ => into.copy_from_slice(from),
        }
    }

    /// Destroying a queue may take its completions out of the completion queues, unread.
    fn destroy_settled(&mut self) {
        let now = coarse_now();
        while let Some((lane, _)) =
            self.stopped.pop_front_if(|(_, when)| now >= *when + SETTLING_TIME)
        {
            self.destroy(*lane);
        }
    }
}
