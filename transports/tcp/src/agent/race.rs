//! When to try each path to a peer, and when to give up. Nothing here does I/O or reads a clock.

use std::time::{Duration, Instant};

use ucs::Error;

use crate::settings::after;

/// What each path has to itself before the next joins in, unless there are many.
const STAGGER: Duration = Duration::from_millis(100);
/// All paths have started by then. One whose host has answered has this long to itself.
const LAST_START: Duration = Duration::from_millis(400);
const RETRY: Duration = Duration::from_millis(100);
/// How often a handshake that was cut short is begun again; past the deadline, once. An acceptor
/// drops those of a dialer that was stopped.
const SECOND_CHANCES: u32 = 3;
const SECOND_CHANCE: Duration = Duration::from_secs(1);
/// A refusal where the peer used to be means that it has gone, or that a firewall has closed that
/// path. The other paths get this long to show which.
const LAST_CALL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    /// How long the peer's host may take to answer.
    pub to_connect: Duration,
    /// How long the peer may take, if its host has answered.
    pub to_answer: Duration,
    /// Whether a path that has failed is tried again and again, as it may come back.
    pub persists: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setback {
    /// Nothing listens there, or a stranger does.
    Refused,
    /// The connection ended in the handshake.
    Cut,
    /// The path does not work.
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Waiting(Instant),
    Connecting,
    Connected,
    Out,
}

struct Runner {
    stage: Stage,
    /// The peer is known to have listened there.
    is_proven: bool,
    /// Why its latest attempt failed.
    cause: Option<Error>,
}

pub(super) struct Race {
    runners: Vec<Runner>,
    terms: Terms,
    started: Instant,
    deadline: Instant,
    refused_at: Option<Instant>,
    second_chances: u32,
    /// The runner that has found the peer, and made the request. There is one at a time.
    leader: Option<usize>,
}

impl Race {
    /// There is a runner for each of `proven`, in order of preference.
    pub(super) fn new(proven: &[bool], terms: Terms, now: Instant) -> Self {
        let step =
            STAGGER.min((LAST_START - STAGGER) / (proven.len() as u32).saturating_sub(2).max(1));
        let runner = |(&is_proven, index): (&bool, u32)| {
            let delay = index.checked_sub(1).map_or(Duration::ZERO, |later| STAGGER + step * later);
            Runner {
                stage: Stage::Waiting(now + delay.min(terms.to_connect / 2)),
                is_proven,
                cause: None,
            }
        };
        Self {
            runners: proven.iter().zip(0..).map(runner).collect(),
            terms,
            started: now,
            deadline: after(now, terms.to_connect),
            refused_at: None,
            second_chances: SECOND_CHANCES,
            leader: None,
        }
    }

    pub(super) fn started(&self) -> Instant {
        self.started
    }

    pub(super) fn has_leader(&self) -> bool {
        self.leader.is_some()
    }

    /// A runner that is to start connecting now.
    pub(super) fn next_start(&mut self, now: Instant) -> Option<usize> {
        let is_due = |runner: &Runner| matches!(runner.stage, Stage::Waiting(time) if time <= now);
        let index = self.runners.iter().position(is_due).filter(|_| self.leader.is_none())?;
        self.runners[index].stage = Stage::Connecting;
        Some(index)
    }

    pub(super) fn on_connected(&mut self, index: usize) {
        self.runners[index].stage = Stage::Connected;
        if self.refused_at.is_none() {
            let hold = self.started + LAST_START;
            self.untried().for_each(|time| *time = hold.max(*time));
        }
    }

    /// Returns whether this runner leads. If not, it hangs up, and stands by.
    pub(super) fn on_found(&mut self, index: usize, now: Instant) -> bool {
        let leads = *self.leader.get_or_insert(index) == index;
        if !leads {
            self.runners[index].stage = Stage::Waiting(now);
        }
        leads
    }

    pub(super) fn on_failed(&mut self, index: usize, setback: Setback, cause: Error, now: Instant) {
        self.leader.take_if(|leader| *leader == index);
        let has_second_chance = setback == Setback::Cut && self.second_chances > 0;
        if has_second_chance {
            self.second_chances = if now < self.deadline { self.second_chances - 1 } else { 0 };
            self.deadline = self.deadline.max(now + SECOND_CHANCE);
        }
        let runner = &mut self.runners[index];
        let goes_on = has_second_chance || self.terms.persists;
        runner.stage = if goes_on { Stage::Waiting(now + RETRY) } else { Stage::Out };
        let was_untried = runner.cause.replace(cause).is_none();
        let is_refused = runner.is_proven && setback != Setback::Blocked;
        if is_refused {
            self.refused_at.get_or_insert(now);
        }
        let successors = if is_refused { usize::MAX } else { was_untried.into() };
        self.untried().filter(|time| **time > now).take(successors).for_each(|time| *time = now);
    }

    /// The starting times of the runners that have not run.
    fn untried(&mut self) -> impl Iterator<Item = &mut Instant> {
        self.runners.iter_mut().filter_map(|runner| match runner {
            Runner { stage: Stage::Waiting(time), cause: None, .. } => Some(time),
            _ => None,
        })
    }

    /// When the race is lost, unless something happens first.
    fn end(&self) -> Instant {
        let deadline =
            self.refused_at.map_or(self.deadline, |time| self.deadline.min(time + LAST_CALL));
        match self.runners.iter().map(|runner| runner.stage) {
            stages if stages.clone().any(|stage| stage == Stage::Connected) => {
                deadline.max(after(self.started, self.terms.to_answer))
            }
            stages if stages.clone().all(|stage| stage == Stage::Out) => self.started,
            _ => deadline,
        }
    }

    pub(super) fn is_lost(&self, now: Instant) -> bool {
        self.end() <= now
    }

    /// When to look again.
    pub(super) fn due(&self) -> Instant {
        let starts = self.runners.iter().filter_map(|runner| match runner.stage {
            Stage::Waiting(time) if self.leader.is_none() => Some(time),
            _ => None,
        });
        starts.fold(self.end(), Instant::min)
    }

    /// What went wrong for each runner of a race that is lost.
    pub(super) fn causes(&self, now: Instant) -> impl Iterator<Item = Error> {
        let waited = (now - self.started).as_secs_f64();
        self.runners.iter().map(move |runner| match (runner.stage, &runner.cause) {
            (Stage::Connected, _) => {
                ucs::error!(TIMED_OUT, "its host accepted, but no worker answered in {waited:.1} s")
                    .with_remedy("if the peer is stopped on purpose, raise UCX_TCP_ANSWER_TIMEOUT")
            }
            (_, Some(cause)) => cause.clone(),
            (_, None) => ucs::error!(TIMED_OUT, "no answer in {waited:.1} s")
                .with_remedy("check routes, firewalls and UCX_NET_DEVICES"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_CONTACT: Terms = Terms {
        to_connect: Duration::from_secs(10),
        to_answer: Duration::from_secs(600),
        persists: false,
    };
    const RESUMPTION: Terms =
        Terms { to_connect: Duration::from_secs(20), to_answer: Duration::MAX, persists: true };

    /// What a path does at once when it is tried.
    #[derive(Clone, Copy)]
    enum Fate {
        BlackHole,
        Mute,
        Fails(Setback),
    }

    /// Runs a race that nobody wins. Returns each start, and the end, in milliseconds.
    fn run(fates: &[Fate], proven: Option<usize>, terms: Terms) -> (Vec<(usize, u128)>, u128) {
        let proven = Vec::from_iter((0..fates.len()).map(|index| Some(index) == proven));
        let (zero, mut starts) = (Instant::now(), Vec::new());
        let (mut race, mut now) = (Race::new(&proven, terms, zero), zero);
        loop {
            while let Some(index) = race.next_start(now) {
                starts.push((index, (now - zero).as_millis()));
                match fates[index] {
                    Fate::BlackHole => {}
                    Fate::Mute => race.on_connected(index),
                    Fate::Fails(how) => {
                        race.on_failed(index, how, ucs::error!(IO_ERROR, "no"), now)
                    }
                }
            }
            if race.is_lost(now) {
                return (starts, (now - zero).as_millis());
            }
            assert!(race.due() > now);
            now = race.due();
        }
    }

    #[test]
    fn black_holes_take_one_timeout_together() {
        let (starts, end) = run(&[Fate::BlackHole; 3], None, FIRST_CONTACT);
        assert_eq!((starts, end), (vec![(0, 0), (1, 100), (2, 200)], 10_000));
        let (starts, end) = run(&[Fate::BlackHole; 48], None, FIRST_CONTACT);
        assert!(starts.len() == 48 && starts[47].1 <= 400 && end == 10_000, "{starts:?}");
    }

    #[test]
    fn a_failure_starts_the_next_path_at_once() {
        let fates = [Fate::Fails(Setback::Refused), Fate::Fails(Setback::Blocked)];
        assert_eq!(run(&fates, None, FIRST_CONTACT), (vec![(0, 0), (1, 0)], 0));
    }

    #[test]
    fn a_host_that_answers_is_waited_for_but_keeps_no_path_out() {
        let outcome = run(&[Fate::Mute, Fate::BlackHole], None, FIRST_CONTACT);
        assert_eq!(outcome, (vec![(0, 0), (1, 400)], 600_000));
    }

    #[test]
    fn a_cut_handshake_is_begun_again_a_few_times() {
        let (starts, end) = run(&[Fate::Fails(Setback::Cut)], None, FIRST_CONTACT);
        assert_eq!((starts.len(), end), (4, 300));
    }

    #[test]
    fn slow_cuts_do_not_multiply_the_timeout() {
        let mut now = Instant::now();
        let (mut race, mut starts) = (Race::new(&[false], FIRST_CONTACT, now), 0);
        while let Some(index) = race.next_start(now) {
            race.on_connected(index);
            now += FIRST_CONTACT.to_connect;
            race.on_failed(index, Setback::Cut, ucs::error!(IO_ERROR, "no"), now);
            (now, starts) = (now + RETRY, starts + 1);
        }
        assert!(starts == 2 && race.is_lost(now));
    }

    #[test]
    fn a_refusal_where_the_peer_was_does_not_wait_for_black_holes() {
        let fates = [Fate::Fails(Setback::Refused), Fate::BlackHole, Fate::BlackHole];
        let (starts, end) = run(&fates, Some(0), RESUMPTION);
        assert_eq!((&starts[..4], end), (&[(0, 0), (1, 0), (2, 0), (0, 100)][..], 500));
        assert_eq!(run(&fates, Some(1), RESUMPTION).1, 20_000);
    }

    #[test]
    fn a_link_that_is_down_is_tried_until_the_deadline() {
        let (starts, end) = run(&[Fate::Fails(Setback::Blocked)], Some(0), RESUMPTION);
        assert_eq!((starts.len(), end), (201, 20_000));
    }

    #[test]
    fn one_runner_leads_at_a_time_and_another_takes_over() {
        let now = Instant::now() + LAST_START;
        let mut race = Race::new(&[false; 2], FIRST_CONTACT, now - LAST_START);
        assert_eq!([race.next_start(now), race.next_start(now)], [Some(0), Some(1)]);
        (0..2).for_each(|index| race.on_connected(index));
        assert!(race.on_found(1, now) && !race.on_found(0, now));
        assert_eq!(race.next_start(now), None);
        race.on_failed(1, Setback::Blocked, ucs::error!(IO_ERROR, "no"), now);
        assert_eq!(race.next_start(now), Some(0));
    }
}
