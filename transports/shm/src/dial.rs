//! Endpoints whose peer has yet to hand over its mailbox.
//!
//! A send asks at once. Progress asks for the others, a few at a time: a descriptor that has been
//! sent and not yet received counts against a quota that all of the user's processes share.

use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use ucs::{Error, Lent, Result, Status};
use uct::{Events, Handler};

use crate::bell::Bell;
use crate::ep::Route;
use crate::link::Link;
use crate::mailbox::PeerMailbox;
use crate::segment::Fetch;

/// How many answers progress looks for on each turn.
const AT_ONCE: usize = 2;
/// A peer that takes longer is busy or stopped, and is looked at only when it is asked again.
const PROMPT: Duration = Duration::from_millis(10);
const WORTH_A_WARNING: Duration = Duration::from_secs(30);
const SHORTEST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(100);

pub(crate) struct Asking {
    fetch: Fetch,
    /// The two words of the peer's address.
    token: u64,
    bell: u64,
    since: Option<Instant>,
    has_warned: bool,
}

pub(crate) enum Dial {
    Asking(Box<Asking>),
    /// The user hears of it after a send, which is when it can take another transport instead.
    Failed(Error),
    /// The peer is gone, which a check reports.
    Gone(Error),
    Over,
}

impl Dial {
    pub(crate) fn new(fetch: Fetch, [token, bell]: [u64; 2]) -> Self {
        Self::Asking(Box::new(Asking { fetch, token, bell, since: None, has_warned: false }))
    }

    /// Returns the link, once.
    pub(crate) fn poll(&mut self, ours: &Bell) -> Option<Link> {
        let Self::Asking(asking) = self else { return None };
        let outcome = asking.poll(ours).transpose()?;
        *self = match &outcome {
            Ok(_) => Self::Over,
            Err(error) if error.status() == Status::NOT_CONNECTED => Self::Gone(error.clone()),
            Err(error) => Self::Failed(error.clone()),
        };
        outcome.ok()
    }

    fn asking(&self) -> Option<&Asking> {
        if let Self::Asking(asking) = self { Some(asking) } else { None }
    }
}

impl Asking {
    fn poll(&mut self, ours: &Bell) -> Result<Option<Link>> {
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        let Some((segment, chimes)) = self.fetch.poll()? else {
            if waited > WORTH_A_WARNING && !std::mem::replace(&mut self.has_warned, true) {
                log::warn!(
                    "still waiting for a peer on this host to share its inbox; is it stopped?"
                );
            }
            return Ok(None);
        };
        Link::new(PeerMailbox::enter(segment, self.token)?, ours, self.bell, chimes).map(Some)
    }

    fn waited(&self, now: Instant) -> Duration {
        self.since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since))
    }
}

/// An iface's routes that are asking, or that have a failure to report.
#[derive(Default)]
pub(crate) struct Dialer {
    routes: Lent<Vec<Weak<Route>>>,
    failures: Lent<Vec<(Weak<Route>, Error)>>,
}

impl Dialer {
    pub(crate) fn add(&self, route: &Rc<Route>) {
        self.routes.with(|routes| routes.push(Rc::downgrade(route)));
    }

    pub(crate) fn report(&self, route: &Rc<Route>, error: Error) {
        self.failures.with(|failures| failures.push((Rc::downgrade(route), error)));
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.routes.with(|routes| routes.is_empty()) && !self.has_failures()
    }

    fn has_failures(&self) -> bool {
        self.failures.with(|failures| !failures.is_empty())
    }

    /// Returns how many failures it reported.
    pub(crate) fn progress(&self, events: &Events<'_>) -> u32 {
        self.ask();
        let mut count = 0;
        for (route, error) in self.failures.with(std::mem::take) {
            if let Some(cookie) = route.upgrade().map(|route| route.cookie) {
                events.failed(cookie, error);
                count += 1;
            }
        }
        count
    }

    /// Returns the shortest time for which a route has waited, if any still does.
    fn ask(&self) -> Option<Duration> {
        let (now, mut prompt, mut shortest) = (Instant::now(), 0, None::<Duration>);
        let is_still_asking = |route: &Weak<Route>| {
            let Some(route) = route.upgrade() else { return false };
            let state = |dial: &mut Dial| {
                dial.asking().map(|asking| (asking.waited(now), asking.fetch.caller.is_due(now)))
            };
            let Some((waited, is_due)) = route.dial.with(state) else { return false };
            let is_its_turn = if waited < PROMPT { prompt < AT_ONCE } else { is_due };
            if is_its_turn && route.connect().is_some() {
                return false;
            }
            prompt += usize::from(waited < PROMPT);
            shortest = Some(shortest.map_or(waited, |other| other.min(waited)));
            true
        };
        self.routes.with(|routes| routes.retain(is_still_asking));
        shortest
    }

    /// For how long the iface may sleep before it looks for answers again. `None` is no limit.
    pub(crate) fn longest_sleep(&self) -> Option<Duration> {
        if self.is_idle() {
            return None;
        }
        if self.has_failures() {
            return Some(Duration::ZERO);
        }
        self.ask().map(|waited| waited.clamp(SHORTEST_NAP, LONGEST_NAP))
    }
}
