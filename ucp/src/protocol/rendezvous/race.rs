//! Whether one peer's large messages are split or pushed. The ring wins between cores with a fast
//! common cache, and the kernel's copies elsewhere, so the receiver times both.
//!
//! Messages overlap, so they are timed in heats, which all go one way. A heat's time is that during
//! which any of them was under way.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::endpoint::CopyLane;
use crate::protocol::contest::{Contest, Rules};

/// A turn is one heat, and pushing is the rival.
const RULES: Rules = Rules { margin: 1.05, periods: (64, 1) };
/// The messages in a heat: enough to warm the caches, and the most that it waits for a pause.
const HEAT: (u32, u32) = (4, 128);

#[derive(Default)]
pub(crate) struct Race {
    contest: Contest,
    under_way: u32,
    finished: u32,
    bytes: usize,
    time: Duration,
    counted_until: Option<Instant>,
}

impl Race {
    fn count_time(&mut self, now: Instant) {
        if let Some(before) = self.counted_until.replace(now).filter(|_| self.under_way > 0) {
            self.time += now - before;
        }
    }

    fn start(&mut self, now: Instant) {
        self.count_time(now);
        self.under_way += 1;
    }

    fn finish(&mut self, now: Instant, length: usize) {
        self.count_time(now);
        self.under_way -= 1;
        self.finished += 1;
        self.bytes += length;
        if self.finished >= if self.under_way == 0 { HEAT.0 } else { HEAT.1 } {
            self.contest.end_turn(&RULES, || self.time.as_secs_f32() / self.bytes as f32);
            (self.finished, self.bytes, self.time) = Default::default();
        }
    }
}

/// A message that is under way until this is dropped.
pub(super) struct Runner {
    lane: Rc<CopyLane>,
    length: usize,
}

impl Runner {
    pub(super) fn start(lane: &Rc<CopyLane>, length: usize) -> Self {
        lane.race.with(|race| race.start(Instant::now()));
        Self { lane: Rc::clone(lane), length }
    }

    pub(super) fn is_pushed(&self) -> bool {
        self.lane.race.with(|race| race.contest.is_rivals_turn())
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.lane.race.with(|race| race.finish(Instant::now(), self.length));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of messages that are pushed, if that takes so long and a split takes 10 µs. Each
    /// window starts after a pause, which is longer when it is pushed.
    fn pushed_share(window: usize, pushing: u64) -> f64 {
        let (mut race, mut now, mut pushed) = (Race::default(), Instant::now(), 0);
        for _ in 0..2000 {
            let is_pushed = race.contest.is_rivals_turn();
            now += Duration::from_millis(is_pushed.into());
            (0..window).for_each(|_| race.start(now));
            for _ in 0..window {
                now += Duration::from_micros(if is_pushed { pushing } else { 10 });
                race.finish(now, 1 << 20);
            }
            pushed += u32::from(is_pushed);
        }
        f64::from(pushed) / 2000.0
    }

    #[test]
    fn the_faster_way_wins_whatever_the_window_and_the_pauses() {
        for window in [1, 3, 32] {
            assert!(pushed_share(window, 6) > 0.97 && pushed_share(window, 14) < 0.03);
        }
    }

    #[test]
    fn a_heat_ends_in_a_stream_that_never_pauses() {
        let (mut race, now) = (Race::default(), Instant::now());
        race.start(now);
        for _ in 0..HEAT.1 {
            assert!(!race.contest.is_rivals_turn());
            race.start(now);
            race.finish(now, 1);
        }
        assert!(race.contest.is_rivals_turn());
    }
}
