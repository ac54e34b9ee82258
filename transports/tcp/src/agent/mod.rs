//! A worker's work on the background thread: all that must go on while its user computes.
//!
//! The agent accepts and dials for all ifaces of the worker, writes output that was held back,
//! notices silent peers and mends channels. It never touches the user's state: it posts mail, and
//! progress looks for that with one load.

mod alarm;
mod caller;
mod desk;
mod dialer;
mod door;
mod errand;
mod mailbox;
mod patrol;
mod race;
mod sentinel;

use std::os::fd::AsFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::Socket;
use ucs::{EventSet, Interest, Key, Result, error};
use uct::transport::Watch;

use self::alarm::Alarm;
use self::dialer::Dialer;
use self::door::Door;
use self::errand::{Errand, Purpose};
pub(crate) use self::mailbox::{Mailbox, News};
use self::patrol::{Finding, Patrol};
use crate::channel::{Channel, Roster};
use crate::network::{Device, Host, Router, Taken};
use crate::settings::Settings;
use crate::wire::{Address, Identity, Pair, Secret, Spot};

/// The longest that output is held back.
const HOLD_TIME: Duration = Duration::from_millis(1);

/// What a descriptor in the agent's event set is. The kind takes the top of a key's index.
#[derive(Clone, Copy)]
enum Token {
    Alarm,
    Listener(Key),
    Visitor(Key),
    Attempt(Key),
}

impl Token {
    const KIND_SHIFT: u32 = 30;
}

impl From<Token> for u64 {
    fn from(token: Token) -> Self {
        match token {
            Token::Alarm => 0,
            Token::Listener(key) => key.to_bits() | 1 << Token::KIND_SHIFT,
            Token::Visitor(key) => key.to_bits() | 2 << Token::KIND_SHIFT,
            Token::Attempt(key) => key.to_bits() | 3 << Token::KIND_SHIFT,
        }
    }
}

impl From<u64> for Token {
    fn from(bits: u64) -> Self {
        let key = Key::from_bits(bits & !(3 << Self::KIND_SHIFT));
        [Self::Alarm, Self::Listener(key), Self::Visitor(key), Self::Attempt(key)]
            [(bits >> Self::KIND_SHIFT) as usize & 3]
    }
}

/// Closing alone would leave it in the set while a forked child has the descriptor too.
fn unwatch(events: &EventSet, socket: &Socket) {
    if let Err(error) = events.remove(socket.as_fd()) {
        log::debug!("{error}");
    }
}

/// An iface, as the agent knows it.
struct Client {
    number: u16,
    device: Device,
    spots: Vec<Spot>,
    mailbox: Arc<Mailbox>,
    /// It takes no new channels, but its old ones may still be mended.
    is_closing: bool,
}

pub(crate) struct Agent {
    events: Arc<EventSet>,
    /// Taken before the lock of a channel's output, never after.
    state: Mutex<State>,
}

struct State {
    secret: Secret,
    settings: Settings,
    ifaces: Vec<Client>,
    ifaces_opened: u16,
    door: Door,
    dialer: Dialer,
    channels: Roster,
    patrol: Patrol,
    alarm: Alarm,
    held: Vec<Weak<Channel>>,
}

impl Agent {
    /// The agent works until the watch is dropped.
    pub(crate) fn start(host: Arc<Host>, settings: &Settings) -> Result<(Arc<Self>, Watch)> {
        let (events, alarm, secret) = (Arc::new(EventSet::new()?), Alarm::new()?, Secret::random());
        events.add(alarm.as_fd(), Token::Alarm.into(), Interest::READ)?;
        let state = Mutex::new(State {
            secret,
            settings: settings.clone(),
            ifaces: Vec::new(),
            ifaces_opened: 0,
            door: Door::new(events.clone(), secret, settings.connect_timeout),
            dialer: Dialer::new(
                Router { host, devices: Vec::new() },
                events.clone(),
                settings.clone(),
            ),
            channels: Roster::default(),
            patrol: Patrol::new(settings),
            alarm,
            held: Vec::new(),
        });
        let agent = Arc::new(Self { events, state });
        let running = agent.clone();
        let watch = Watch::new(agent.events.as_fd(), Interest::READ, move || running.run())?;
        Ok((agent, watch))
    }

    pub(crate) fn add_iface(
        &self,
        device: &Device,
        listeners: Vec<(Socket, Spot)>,
        mailbox: Arc<Mailbox>,
    ) -> Result<Identity> {
        let state = &mut *self.state.lock();
        let number = state.ifaces_opened;
        state.ifaces_opened = (number.checked_add(1)).ok_or_else(|| {
            error!(EXCEEDS_LIMIT, "a worker can open {number} TCP ifaces in its life")
        })?;
        let (listeners, spots): (Vec<_>, _) = listeners.into_iter().unzip();
        let added = listeners
            .into_iter()
            .try_for_each(|listener| state.door.add_listener(number, listener));
        added.inspect_err(|_| state.door.remove_listeners(number))?;
        state.ifaces.push(Client {
            number,
            device: device.clone(),
            spots,
            mailbox,
            is_closing: false,
        });
        state.dialer.router.devices.push(device.clone());
        Ok(Identity { secret: state.secret, iface: number })
    }

    /// Runs `linger` when the iface gets no more channels, and then forgets the iface.
    pub(crate) fn remove_iface(&self, iface: u16, linger: impl FnOnce()) {
        for client in self.state.lock().ifaces.iter_mut().filter(|client| client.number == iface) {
            client.is_closing = true;
            client.mailbox.take();
        }
        linger();
        let state = &mut *self.state.lock();
        state.ifaces.retain(|client| client.number != iface);
        state.dialer.router.devices =
            state.ifaces.iter().map(|client| client.device.clone()).collect();
        state.dialer.call_off_all_of(iface);
        state.door.remove_listeners(iface);
    }

    /// The spots of an iface and then of its siblings, how many are its own, and how many ifaces
    /// the worker has. Each iface starts with other siblings, in case not all fit its address.
    pub(crate) fn spots(&self, iface: u16) -> (Vec<Spot>, u8, usize) {
        let ifaces = &self.state.lock().ifaces;
        let at = ifaces.iter().position(|client| client.number == iface).expect("an open iface");
        let is_alike =
            |client: &&Client| client.device.is_loopback() == ifaces[at].device.is_loopback();
        let all = ifaces[at..].iter().chain(&ifaces[..at]).filter(is_alike);
        (
            all.flat_map(|client| client.spots.clone()).collect(),
            ifaces[at].spots.len() as u8,
            ifaces.len(),
        )
    }

    /// Sees to it that mail about `pair` comes.
    pub(crate) fn dial(&self, own: Identity, pair: Pair, peer: Arc<Address>, is_resumable: bool) {
        self.with_state(|state, now| {
            if state.mailbox(own.iface).is_some_and(|mailbox| !mailbox.settles(pair)) {
                let purpose =
                    Purpose::Open { pair, is_resumable, has_priority: own < peer.identity };
                state.dialer.start(
                    Errand { iface: own.iface, peer, purpose, taken: Taken::default() },
                    now,
                );
            }
        });
    }

    /// Returns false if the channel was resumable already.
    pub(crate) fn make_resumable(&self, channel: &Arc<Channel>) -> bool {
        self.with_state(|state, now| state.make_resumable(channel, now))
    }

    /// Sees to it that a broken channel is resumed or fails, and that mail says so.
    pub(crate) fn mend(&self, channel: &Arc<Channel>) {
        self.with_state(|state, now| state.mend(channel, now));
    }

    pub(crate) fn seek_rails(&self, channel: &Arc<Channel>) {
        self.with_state(|state, now| state.seek_rail(channel, now));
    }

    /// Has the output of `channel` written soon, in case progress does not get to it first.
    pub(crate) fn write_soon(&self, channel: &Arc<Channel>) {
        let mut state = self.state.lock();
        state.held.push(Arc::downgrade(channel));
        let now = Instant::now();
        state.alarm.ring_by(now + HOLD_TIME, now);
    }

    fn run(&self) {
        self.with_state(|state, now| {
            let mut has_rung = false;
            let waited = self.events.wait(Some(Duration::ZERO), |token, _| {
                match Token::from(token) {
                    Token::Alarm => has_rung = true,
                    Token::Listener(key) => state.door.accept(key, now),
                    Token::Visitor(key) => state
                        .door
                        .hear(key)
                        .into_iter()
                        .for_each(|request| state.on_request(key, request, now)),
                    Token::Attempt(key) => state.dialer.on_ready(key, now),
                }
                state.conclude_errands(now);
            });
            if let Err(error) = waited {
                log::error!("{error}");
            }
            // Last, so that a process that was stopped sees its answers before its deadlines.
            if has_rung {
                state.on_alarm(now);
            }
        });
    }

    /// Acts on what `work` has finished, and sets the alarm for whatever comes next.
    fn with_state<R>(&self, work: impl FnOnce(&mut State, Instant) -> R) -> R {
        let state = &mut *self.state.lock();
        let now = Instant::now();
        let result = work(state, now);
        state.conclude_errands(now);
        if let Some(time) =
            [state.door.due(), state.dialer.due(), state.patrol.due()].into_iter().flatten().min()
        {
            state.alarm.ring_by(time, now);
        }
        result
    }
}

impl State {
    fn mailbox(&self, iface: u16) -> Option<&Mailbox> {
        let client = self.ifaces.iter().find(|client| client.number == iface && !client.is_closing);
        client.map(|client| &*client.mailbox)
    }

    fn post(&self, iface: u16, pair: Pair, news: News) {
        if let Some(mailbox) = self.mailbox(iface) {
            mailbox.post(pair, news);
        }
    }

    fn conclude_errands(&mut self, now: Instant) {
        while let Some((errand, outcome)) = self.dialer.next_finished() {
            self.on_outcome(errand, outcome, now);
        }
    }

    fn on_alarm(&mut self, now: Instant) {
        self.alarm.acknowledge();
        for channel in self.held.drain(..).filter_map(|channel| channel.upgrade()) {
            let mut output = channel.output.lock();
            output.is_scheduled = false;
            if output.is_held {
                output.drain();
            }
        }
        self.door.on_time(now);
        self.dialer.on_time(now);
        self.conclude_errands(now);
        for (channel, finding) in self.patrol.on_time(&self.settings, now) {
            match finding {
                Finding::Broken => self.mend(&channel, now),
                Finding::Forsaken => {
                    self.give_up(&channel, &error!(TIMED_OUT, "the peer has not come back"))
                }
            }
        }
    }
}
