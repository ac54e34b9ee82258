//! When to spend a system call: on looking for input, and on a small send.

use std::time::{Duration, Instant};

use ucs::Key;

/// After this many polls that found nothing, most turns are skipped.
const QUIET_AFTER: u32 = 4096;
const QUIET_PERIOD: u64 = 32;
/// A link that had this many inputs in a row is read directly, and the rest are swept less often.
const FAVOURITE_AFTER: u32 = 4;
const SWEEP_PERIOD: u64 = 8;

/// What one turn of progress looks at.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// A link to read without asking first, which saves a system call for each message.
    pub direct: Option<Key>,
    /// Whether to ask the event set about all links.
    pub sweep: bool,
}

#[derive(Default)]
pub(crate) struct Polling {
    pub turn: u64,
    silent_polls: u32,
    latest: Option<Key>,
    streak: u32,
    /// The coarse clock at the last sweep. One who rarely calls progress is not kept waiting.
    swept_at: Option<Duration>,
}

impl Polling {
    #[inline]
    pub(crate) fn plan(&mut self, links: usize, clock: impl FnOnce() -> Duration) -> Plan {
        self.turn += 1;
        let is_quiet = self.silent_polls >= QUIET_AFTER;
        let has_favourite = links == 1 || self.streak >= FAVOURITE_AFTER;
        let direct = self.latest.filter(|_| has_favourite && !is_quiet);
        self.silent_polls += u32::from(!is_quiet);
        let period = match direct {
            Some(_) if links == 1 => return Plan { direct, sweep: false },
            Some(_) => SWEEP_PERIOD,
            None if is_quiet => QUIET_PERIOD,
            None => return Plan { direct, sweep: true },
        };
        let now = Some(clock());
        let clock_moved = std::mem::replace(&mut self.swept_at, now) != now;
        Plan { direct, sweep: clock_moved || self.turn.is_multiple_of(period) }
    }

    #[inline]
    pub(crate) fn heard_from(&mut self, link: Key) {
        let is_same = self.latest.replace(link) == Some(link);
        self.streak = if is_same { self.streak.saturating_add(1) } else { 1 };
        self.silent_polls = 0;
    }

    /// Something is likely to happen soon, on any link.
    #[inline]
    pub(crate) fn expect_input(&mut self) {
        self.silent_polls = 0;
    }

    /// Makes the next turn look at every link.
    pub(crate) fn look_everywhere(&mut self) {
        (self.silent_polls, self.swept_at) = (0, None);
    }

    pub(crate) fn forget(&mut self, link: Key) {
        self.latest.take_if(|latest| *latest == link);
    }
}

/// This many sends between two turns of progress always leave at once.
const PROMPT_SENDS: u32 = 3;
/// Sends further apart than this are no burst, even with no progress between them.
const BURST_GAP: Duration = Duration::from_micros(100);

/// Tells a burst of sends on one link from ping-pong and from lone sends.
#[derive(Default)]
pub(crate) struct Burst {
    turn: u64,
    sends: u32,
    latest: Option<Instant>,
}

impl Burst {
    /// Counts a send, and says whether it may wait for others.
    #[inline]
    pub(crate) fn may_hold(&mut self, turn: u64, clock: impl FnOnce() -> Instant) -> bool {
        if turn != self.turn {
            *self = Self { turn, ..Self::default() };
        }
        self.sends = self.sends.saturating_add(1);
        if self.sends < PROMPT_SENDS {
            return false;
        }
        let now = clock();
        self.latest.replace(now).is_some_and(|latest| now - latest < BURST_GAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: Key = Key::from_bits(1);
    const OTHER: Key = Key::from_bits(2);

    /// The direct reads and the sweeps in `turns` turns, while the clock stands still.
    fn calls(polling: &mut Polling, links: usize, turns: u32) -> (usize, usize) {
        let plans: Vec<_> = (0..turns).map(|_| polling.plan(links, || Duration::ZERO)).collect();
        let count = |test: fn(&&Plan) -> bool| plans.iter().filter(test).count();
        (count(|plan| plan.direct.is_some()), count(|plan| plan.sweep))
    }

    #[test]
    fn a_lone_link_is_read_directly_until_it_is_gone() {
        let mut polling = Polling::default();
        polling.heard_from(ONE);
        assert_eq!(calls(&mut polling, 1, 64), (64, 0));
        polling.forget(ONE);
        assert_eq!(calls(&mut polling, 1, 64), (0, 64));
    }

    #[test]
    fn a_busy_link_among_many_does_not_starve_them() {
        let mut polling = Polling::default();
        (0..FAVOURITE_AFTER).for_each(|_| polling.heard_from(ONE));
        assert_eq!(calls(&mut polling, 1000, 64), (64, 9));
        polling.heard_from(OTHER);
        assert_eq!(calls(&mut polling, 1000, 64), (0, 64));
    }

    #[test]
    fn silence_skips_most_turns_but_no_tick_of_the_clock() {
        let mut polling = Polling::default();
        calls(&mut polling, 2, QUIET_AFTER + 1);
        assert_eq!(calls(&mut polling, 2, 320), (0, 10));
        assert!(polling.plan(2, || Duration::from_millis(4)).sweep);
        polling.expect_input();
        assert_eq!(calls(&mut polling, 2, 64), (0, 64));
    }

    #[test]
    fn only_a_burst_is_held() {
        let start = Instant::now();
        let held = |turn_step: u64, gap: Duration| {
            let mut burst = Burst::default();
            let may_hold = |&n: &u32| burst.may_hold(turn_step * u64::from(n), || start + gap * n);
            (0..10).filter(may_hold).count()
        };
        assert_eq!(held(0, Duration::from_micros(5)), 7);
        assert_eq!(held(1, Duration::from_micros(5)), 0);
        assert_eq!(held(0, Duration::from_millis(1)), 0);
    }
}
