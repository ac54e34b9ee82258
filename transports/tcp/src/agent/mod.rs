//! An iface's work on the background thread: all that must go on while its user computes.
//!
//! The agent accepts and dials, writes output that was held back, and notices silent peers. It
//! never touches the user's state: it posts mail, and progress looks for that with one load.

mod alarm;
mod door;
mod patrol;

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::Socket;
use ucs::{Error, EventSet, Interest, Result, Signal};
use uct::transport::Watch;

use self::alarm::Alarm;
use self::door::Door;
use self::patrol::Patrol;
use crate::channel::Channel;
use crate::settings::Settings;
use crate::wire::{Pair, Secret};

/// The longest that output is held back.
const HOLD_TIME: Duration = Duration::from_millis(1);
/// No slab key is this small.
const ALARM_TOKEN: u64 = 0;

/// The bits of the attention word.
const HAS_MAIL: u32 = 1;
const HAS_LINKS: u32 = 2;

/// Where to dial.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub socket: SocketAddr,
    pub secret: Secret,
}

pub(crate) struct Mail {
    pub pair: Pair,
    pub we_dialed: bool,
    pub outcome: Result<Arc<Channel>, Error>,
}

pub(crate) struct Agent {
    pub attention: AtomicU32,
    /// Raised exactly while there is mail.
    mail_signal: Option<Signal>,
    events: Arc<EventSet>,
    /// Taken before the lock of a channel's output, never after.
    state: Mutex<State>,
}

struct State {
    door: Door,
    patrol: Patrol,
    alarm: Alarm,
    mail: Vec<Mail>,
    held: Vec<Weak<Channel>>,
}

impl Agent {
    /// The agent works until the watch is dropped.
    pub(crate) fn start(
        listeners: Vec<Socket>,
        secret: Secret,
        settings: &Settings,
        wakeup: bool,
    ) -> Result<(Arc<Self>, Watch)> {
        let (events, alarm) = (Arc::new(EventSet::new()?), Alarm::new()?);
        events.add(alarm.as_fd(), ALARM_TOKEN, Interest::READ)?;
        let state = Mutex::new(State {
            door: Door::new(listeners, events.clone(), secret, settings.clone())?,
            patrol: Patrol::new(settings.keepalive()),
            alarm,
            mail: Vec::new(),
            held: Vec::new(),
        });
        let mail_signal = wakeup.then(Signal::new).transpose()?;
        let agent = Arc::new(Self { attention: AtomicU32::new(0), mail_signal, events, state });
        let running = agent.clone();
        let watch = Watch::new(agent.events.as_fd(), Interest::READ, move || running.run())?;
        Ok((agent, watch))
    }

    /// Refuses all further connections, and drops those that progress has not seen.
    pub(crate) fn stop(&self) {
        let mut state = self.state.lock();
        state.door.close();
        state.mail.clear();
    }

    pub(crate) fn mail_fd(&self) -> Option<BorrowedFd<'_>> {
        self.mail_signal.as_ref().map(Signal::as_fd)
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.attention.load(Relaxed) & HAS_MAIL != 0
    }

    pub(crate) fn take_mail(&self) -> Vec<Mail> {
        let mut state = self.state.lock();
        self.attention.fetch_and(!HAS_MAIL, Relaxed);
        if let Some(signal) = &self.mail_signal {
            signal.clear();
        }
        std::mem::take(&mut state.mail)
    }

    /// Keeps progress running while there are connections to poll.
    pub(crate) fn set_has_links(&self, has_links: bool) {
        match has_links {
            true => self.attention.fetch_or(HAS_LINKS, Relaxed),
            false => self.attention.fetch_and(!HAS_LINKS, Relaxed),
        };
    }

    /// Sees to it that mail about `pair` comes.
    pub(crate) fn dial(&self, pair: Pair, target: Target) {
        let mut state = self.state.lock();
        if state.mail.iter().all(|mail| mail.pair != pair) {
            let now = Instant::now();
            state.door.dial(pair, target, now);
            self.finish(&mut state, now);
        }
    }

    /// Has the output of `channel` written soon, in case progress does not get to it first.
    pub(crate) fn write_soon(&self, channel: &Arc<Channel>) {
        let mut state = self.state.lock();
        state.held.push(Arc::downgrade(channel));
        let now = Instant::now();
        state.alarm.ring_by(now + HOLD_TIME, now);
    }

    fn run(&self) {
        let state = &mut *self.state.lock();
        let now = Instant::now();
        let waited = self.events.wait(Some(Duration::ZERO), |token, _| match token {
            ALARM_TOKEN => state.on_alarm(now),
            _ => state.door.on_ready(token, now),
        });
        if let Err(error) = waited {
            log::error!("{error}");
        }
        self.finish(state, now);
    }

    /// Posts the door's results, and sets the alarm for whatever comes next.
    fn finish(&self, state: &mut State, now: Instant) {
        for mail in state.door.results() {
            if let Ok(channel) = &mail.outcome {
                state.patrol.add(channel, now);
            }
            state.mail.push(mail);
            self.attention.fetch_or(HAS_MAIL, Relaxed);
            if let Some(signal) = &self.mail_signal {
                signal.raise();
            }
        }
        if let Some(time) = state.door.next_deadline().into_iter().chain(state.patrol.due()).min() {
            state.alarm.ring_by(time, now);
        }
    }
}

impl State {
    fn on_alarm(&mut self, now: Instant) {
        self.alarm.acknowledge();
        for channel in self.held.drain(..).filter_map(|channel| channel.upgrade()) {
            let mut output = channel.output.lock();
            output.is_scheduled = false;
            if output.is_held {
                output.drain(&channel);
            }
        }
        self.door.on_time(now);
        self.patrol.on_time(now);
    }
}
