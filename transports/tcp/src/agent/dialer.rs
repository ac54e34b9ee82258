//! Runs races: makes their sockets, and takes these through their handshakes.

use std::io::ErrorKind;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ucs::{Error, EventSet, IntMap, Interest, Key, Result, Slab, Status};

use super::Token;
use super::caller::{Caller, send};
use super::errand::{Errand, Goal};
use super::race::{Race, Setback};
use crate::network::{Path, Router};
use crate::settings::Settings;
use crate::socket::Vitals;
use crate::wire::{Handshake, Note, Request, Step, Verdict};

/// How often a handshake that takes long is asked whether its peer's host is still there.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

struct Attempt {
    caller: Caller,
    /// Sent once the socket is connected.
    hello: Option<Note>,
    goal: Goal,
    runner: usize,
}

struct Dial {
    errand: Errand,
    race: Race,
    /// For each runner.
    paths: Vec<Path>,
    attempts: Vec<Key>,
    request: Option<Request>,
    next_check: Instant,
    has_warned: bool,
}

/// How an errand ended, unless it was called off.
pub(super) enum Outcome {
    Answered(Caller, Request, Verdict),
    Unreachable(Error),
}

pub(super) struct Dialer {
    pub router: Router,
    events: Arc<EventSet>,
    settings: Settings,
    dials: IntMap<Goal, Dial>,
    attempts: Slab<Attempt>,
    finished: Vec<(Errand, Outcome)>,
}

impl Dialer {
    pub(super) fn new(router: Router, events: Arc<EventSet>, settings: Settings) -> Self {
        Self {
            router,
            events,
            settings,
            dials: IntMap::default(),
            attempts: Slab::new(),
            finished: Vec::new(),
        }
    }

    /// Replaces any errand with the same goal.
    pub(super) fn start(&mut self, errand: Errand, now: Instant) {
        let goal = errand.goal();
        self.call_off(goal);
        let (paths, proven) = errand.paths(&self.router);
        let race = Race::new(&proven, errand.terms(&self.settings), now);
        let (attempts, next_check) = (Vec::new(), now + CHECK_PERIOD);
        self.dials.insert(
            goal,
            Dial { errand, race, paths, attempts, request: None, next_check, has_warned: false },
        );
        self.pursue(goal, now);
    }

    pub(super) fn is_pursuing(&self, goal: Goal) -> bool {
        self.dials.contains_key(&goal)
    }

    /// The errand, if it has made its request. The peer may then have granted it already.
    pub(super) fn committed(&self, goal: Goal) -> Option<&Errand> {
        self.dials.get(&goal).filter(|dial| dial.race.has_leader()).map(|dial| &dial.errand)
    }

    pub(super) fn call_off(&mut self, goal: Goal) {
        self.end(goal);
    }

    pub(super) fn call_off_all_of(&mut self, iface: u16) {
        let own = self.dials.iter().filter(|(_, dial)| dial.errand.iface == iface);
        Vec::from_iter(own.map(|(goal, _)| *goal)).into_iter().for_each(|goal| self.call_off(goal));
    }

    pub(super) fn next_finished(&mut self) -> Option<(Errand, Outcome)> {
        self.finished.pop()
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.dials.values().map(|dial| dial.race.due().min(dial.next_check)).min()
    }

    /// Only this loses a race, as it comes after all answers that have arrived.
    pub(super) fn on_time(&mut self, now: Instant) {
        for goal in Vec::from_iter(self.dials.keys().copied()) {
            self.check_handshakes(goal, now);
            self.pursue(goal, now);
            self.end_if_lost(goal, now);
        }
    }

    pub(super) fn on_ready(&mut self, key: Key, now: Instant) {
        let Some(goal) = self.attempts.get(key).map(|attempt| attempt.goal) else { return };
        if let Err((setback, error)) = self.advance(key, now) {
            self.fail(key, setback, error, now);
        }
        self.pursue(goal, now);
    }

    /// Starts the runners that are due.
    fn pursue(&mut self, goal: Goal, now: Instant) {
        let Some(dial) = self.dials.get_mut(&goal) else { return };
        while let Some(runner) = dial.race.next_start(now) {
            let (path, key) = (&mut dial.paths[runner], self.attempts.vacant_key());
            let started =
                self.router.connect(path, &dial.errand.taken, &self.settings).and_then(|socket| {
                    self.events.add(socket.as_fd(), Token::Attempt(key).into(), Interest::WRITE)?;
                    Ok(socket)
                });
            match started {
                Ok(socket) => {
                    let secret = dial.errand.peer.identity.secret;
                    let (handshake, hello) = Handshake::dial(secret, ucs::random::bytes());
                    let caller = Caller { socket, peer: path.spot.socket, handshake };
                    dial.attempts.push(self.attempts.insert(Attempt {
                        caller,
                        hello: Some(hello),
                        goal,
                        runner,
                    }));
                }
                Err(error) => dial.race.on_failed(runner, Setback::Blocked, error, now),
            }
        }
    }

    fn end_if_lost(&mut self, goal: Goal, now: Instant) {
        if self.dials.get(&goal).is_some_and(|dial| dial.race.is_lost(now))
            && let Some(dial) = self.end(goal)
        {
            let error = unreachable(&dial.paths, dial.race.causes(now).collect());
            self.finished.push((dial.errand, Outcome::Unreachable(error)));
        }
    }

    fn advance(&mut self, key: Key, now: Instant) -> Result<(), (Setback, Error)> {
        let Some(Attempt { caller, hello, goal, runner }) = self.attempts.get_mut(key) else {
            return Ok(());
        };
        let Some(dial) = self.dials.get_mut(goal) else { return Ok(()) };
        let (goal, runner) = (*goal, *runner);
        if let Some(hello) = hello.take() {
            if let Ok(Some(cause)) = caller.socket.take_error() {
                let setback = match cause.kind() {
                    ErrorKind::ConnectionRefused => Setback::Refused,
                    ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Setback::Cut,
                    _ => Setback::Blocked,
                };
                return Err((setback, Error::os("no connection", cause)));
            }
            dial.race.on_connected(runner);
            let token = Token::Attempt(key).into();
            let watched = self.events.modify(caller.socket.as_fd(), token, Interest::READ);
            return watched.and_then(|()| send(&caller.socket, &hello)).map_err(in_handshake);
        }
        match caller.advance().map_err(in_handshake)? {
            Step::Found if !dial.race.on_found(runner, now) => self.hang_up(key),
            Step::Found => {
                dial.request = dial.errand.request();
                match dial.request.map(|request| caller.handshake.ask(request)) {
                    Some(note) => send(&caller.socket, &note).map_err(in_handshake)?,
                    None => self.call_off(goal),
                }
            }
            Step::Answered(verdict) => {
                if let (Some(attempt), Some(Dial { errand, request: Some(request), .. })) =
                    (self.take(key), self.end(goal))
                {
                    self.finished
                        .push((errand, Outcome::Answered(attempt.caller, request, verdict)));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Keepalive overlooks a host that goes silent while a note is on its way.
    fn check_handshakes(&mut self, goal: Goal, now: Instant) {
        let Some(dial) = self.dials.get_mut(&goal).filter(|dial| dial.next_check <= now) else {
            return;
        };
        dial.next_check = now + CHECK_PERIOD;
        let (limit, mut silent) = (dial.errand.silence_limit(&self.settings), Vec::new());
        for &key in &dial.attempts {
            let Some(Attempt { caller, hello: None, .. }) = self.attempts.get(key) else {
                continue;
            };
            let vitals = Vitals::of(&caller.socket);
            if vitals.is_ignored() && vitals.silence() >= limit {
                silent.push(key);
            } else if !vitals.is_ignored()
                // A note that has only just left says nothing yet, however old the race is.
                && vitals.since_sending() >= CHECK_PERIOD
                && matches!(goal, Goal::Channel { .. })
                && now - dial.race.started() >= self.settings.connect_timeout + CHECK_PERIOD
                && !std::mem::replace(&mut dial.has_warned, true)
            {
                log::warn!(
                    "still waiting for the worker at {}, whose host answers; it may be stopped",
                    caller.peer
                );
            }
        }
        for key in silent {
            self.fail(
                key,
                Setback::Blocked,
                ucs::error!(TIMED_OUT, "it went silent in the handshake"),
                now,
            );
        }
    }

    fn fail(&mut self, key: Key, setback: Setback, cause: Error, now: Instant) {
        if let Some(Attempt { goal, runner, .. }) = self.take(key)
            && let Some(dial) = self.dials.get_mut(&goal)
        {
            dial.race.on_failed(runner, setback, cause, now);
        }
    }

    fn take(&mut self, key: Key) -> Option<Attempt> {
        let attempt = self.attempts.remove(key)?;
        super::unwatch(&self.events, &attempt.caller.socket);
        if let Some(dial) = self.dials.get_mut(&attempt.goal) {
            dial.attempts.retain(|other| *other != key);
        }
        Some(attempt)
    }

    fn hang_up(&mut self, key: Key) {
        // Closing is not enough while a forked child has the descriptor too.
        let _not_connected =
            self.take(key).map(|attempt| attempt.caller.socket.shutdown(Shutdown::Both));
    }

    fn end(&mut self, goal: Goal) -> Option<Dial> {
        let dial = self.dials.remove(&goal)?;
        dial.attempts.iter().for_each(|&key| self.hang_up(key));
        Some(dial)
    }
}

fn in_handshake(error: Error) -> (Setback, Error) {
    match error.status() {
        Status::CONNECTION_RESET => (Setback::Cut, error),
        Status::TIMED_OUT => (Setback::Blocked, error),
        _ => (Setback::Refused, error),
    }
}

/// One error that names each path and its cause, with the status of the most promising.
fn unreachable(paths: &[Path], causes: Vec<Error>) -> Error {
    let Some(first) = causes.first() else {
        return ucs::error!(UNREACHABLE, "no device of this worker suits an address of the peer");
    };
    let each = paths.iter().zip(&causes).map(|(path, cause)| format!("{path}: {}", cause.cause()));
    let status = match first.status() {
        Status::CONNECTION_RESET => Status::UNREACHABLE,
        status => status,
    };
    let error = Error::new(status, format!("cannot reach {}", Vec::from_iter(each).join("; nor ")));
    causes.iter().find_map(Error::remedy).into_iter().fold(error, Error::with_remedy)
}
