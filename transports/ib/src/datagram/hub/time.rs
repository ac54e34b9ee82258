//! Ticks, and what is done in the user's absence.

use std::time::Duration;

use ucs::time::coarse_now;
use ucs::{Error, error};

use super::Hub;
use crate::datagram::stream::Loss;
use crate::seam::{DatagramQueues, Place};

/// Busy turns of progress read the clock this rarely.
const TURNS_PER_READING: u32 = 32;
/// Time in which this process did not run counts no more than this against a peer, which may have
/// been suspended with it.
const LONGEST_STEP: Duration = Duration::from_secs(1);

pub(super) struct Clock {
    now: Duration,
    last_reading: Duration,
    turns: u32,
}

impl Clock {
    pub fn new() -> Self {
        Self { now: Duration::ZERO, last_reading: coarse_now(), turns: 0 }
    }

    /// Moves on, if at least `period` has passed.
    #[inline]
    fn advance(&mut self, period: Duration) -> bool {
        let reading = coarse_now();
        let passed = reading.saturating_sub(self.last_reading);
        if passed > period {
            (self.now, self.last_reading) = (self.now + passed.min(LONGEST_STEP), reading);
        }
        passed > period
    }
}

impl<Q: DatagramQueues> Hub<Q> {
    /// Ends a turn of progress. Returns whether the streams have had a tick.
    #[inline]
    pub fn end_turn(&mut self, was_idle: bool) -> bool {
        self.clock.turns = self.clock.turns.wrapping_add(1);
        let reads_clock = was_idle && !self.watched.is_empty()
            || self.clock.turns.is_multiple_of(TURNS_PER_READING);
        let has_ticked = reads_clock && self.tick();
        self.transmit_ready();
        has_ticked
    }

    /// All that progress would do, but for telling the user.
    pub fn look_after(&mut self) {
        self.gather();
        self.tick();
        self.send_receipts();
    }

    /// Whether all that the user has sent has arrived, or never will.
    pub fn is_delivered(&mut self) -> bool {
        self.look_after();
        let mut sessions = self.watched.iter().filter_map(|&key| self.sessions.get(key));
        sessions.all(|session| session.stream.is_delivered())
    }

    /// Has the bell ring at the next event. Returns false if there is work to do now.
    pub fn arm(&mut self) -> bool {
        // Otherwise the peers' probes would wake us.
        self.send_receipts();
        let awaits_room =
            !self.ready.is_empty() || self.pressure.has_refused() && self.outlet.is_crowded();
        if let Err(error) = self.outlet.queues.notify(awaits_room) {
            log::debug!("{error}");
            return false;
        }
        let before = self.arrivals;
        self.gather();
        if self.outlet.reap() {
            self.pressure.ease();
        }
        let can_send = !self.ready.is_empty() && self.outlet.has_room(1);
        !self.pressure.take_relief() && !can_send && self.arrivals == before && !self.has_backlog()
    }

    fn tick(&mut self) -> bool {
        if !self.clock.advance((self.timing.pause / 2).min(LONGEST_STEP / 2)) {
            return false;
        }
        if self.outlet.reap() {
            self.pressure.ease();
        }
        if let Some(fault) = self.outlet.fault.clone() {
            self.sessions
                .keys()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|key| self.end_session(key, &fault));
            self.ready.clear();
        }
        for index in (0..self.watched.len()).rev() {
            let key = self.watched.swap_remove(index);
            let Some(session) = self.sessions.get_mut(key) else { continue };
            session.is_watched = false;
            if let Err(loss) = session.stream.tick(self.clock.now, &self.timing) {
                let error = lost(loss, &session.peer, self.timing.silence);
                self.fail_members(key, &error);
            }
            self.enlist(key);
        }
        true
    }
}

fn lost(loss: Loss, peer: &Place, time: Duration) -> Error {
    match loss {
        Loss::Silent => {
            error!(ENDPOINT_TIMEOUT, "the peer at {peer} has not answered for {time:?}")
                .with_remedy("if it was only stopped, raise UCX_UD_TIMEOUT")
        }
        Loss::Deaf => {
            error!(ENDPOINT_TIMEOUT, "the peer at {peer} answers, but has got no data for {time:?}")
                .with_remedy("check the MTU of the switches on the way, or lower UCX_IB_PATH_MTU")
        }
    }
}
