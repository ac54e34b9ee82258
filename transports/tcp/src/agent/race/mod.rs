//! When to try each path to a peer, and when to give up. Nothing here does I/O or reads a clock.

#[cfg(test)]
mod tests;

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
    /// Until then, a runner that started late may yet answer.
    reprieve: Instant,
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
            reprieve: now,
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
        let (index, planned) = self.planned_starts().find(|(_, planned)| *planned <= now)?;
        // Time in which this process did not run says nothing about the peer.
        let owed = self.time_limit().saturating_duration_since(planned).min(LAST_CALL);
        self.reprieve = self.reprieve.max(now + owed);
        self.runners[index].stage = Stage::Connecting;
        Some(index)
    }

    /// None starts while there is a leader.
    fn planned_starts(&self) -> impl Iterator<Item = (usize, Instant)> {
        self.runners.iter().enumerate().filter_map(|(index, runner)| match runner.stage {
            Stage::Waiting(time) if self.leader.is_none() => Some((index, time)),
            _ => None,
        })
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
        self.refused_at = None;
        let leads = *self.leader.get_or_insert(index) == index;
        if !leads {
            self.runners[index].stage = Stage::Waiting(now);
        }
        leads
    }

    pub(super) fn on_failed(&mut self, index: usize, setback: Setback, cause: Error, now: Instant) {
        let had_found_peer = self.leader.take_if(|leader| *leader == index).is_some();
        let has_second_chance = setback == Setback::Cut && self.second_chances > 0;
        if has_second_chance {
            self.second_chances = if now < self.deadline { self.second_chances - 1 } else { 0 };
            self.deadline = self.deadline.max(now + SECOND_CHANCE);
        }
        let runner = &mut self.runners[index];
        let goes_on = has_second_chance || self.terms.persists;
        runner.stage = if goes_on { Stage::Waiting(now + RETRY) } else { Stage::Out };
        let was_untried = runner.cause.replace(cause).is_none();
        let is_refused = runner.is_proven
            && match setback {
                Setback::Refused => true,
                // Whatever broke the channel may strike a handshake too.
                Setback::Cut => !has_second_chance && !had_found_peer,
                Setback::Blocked => false,
            };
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

    /// By when a host must have answered.
    fn time_limit(&self) -> Instant {
        self.refused_at.map_or(self.deadline, |time| self.deadline.min(time + LAST_CALL))
    }

    /// When the race is lost, unless something happens first.
    fn end(&self) -> Instant {
        let deadline = self.time_limit().max(self.reprieve);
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
        self.planned_starts().map(|(_, time)| time).fold(self.end(), Instant::min)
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
