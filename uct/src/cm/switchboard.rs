//! The doors and channels of one manager, each under the key that is its token in the event set.

use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ucs::system::Origin;
use ucs::{EventSet, Interest, Key, Lent, Result, Slab, Timer};

use super::link::Link;
use super::{Door, Event, Limits, Request};

pub(super) type Shared = Rc<Lent<Switchboard>>;

/// No slab key is zero.
const TIMER: u64 = 0;
/// How often strangers, paused listeners and clients that dial are looked at, while there are any.
const SWEEP_PERIOD: Duration = Duration::from_millis(100);

enum Entry {
    Door { socket: Box<dyn Door>, cookie: u64, paused: bool },
    Stranger { link: Link, door: Key, since: Instant },
    Connection(Link),
}

impl AsFd for Entry {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Door { socket, .. } => socket.as_fd(),
            Self::Stranger { link, .. } | Self::Connection(link) => link.as_fd(),
        }
    }
}

pub(super) struct Switchboard {
    events: Rc<EventSet>,
    origin: Origin,
    limits: Limits,
    entries: Slab<Entry>,
    strangers: usize,
    timer: Timer,
    sweep_is_due: bool,
    /// Whether the last attempt to accept failed, and so has been reported.
    is_starved: bool,
}

impl Switchboard {
    pub(super) fn new(events: Rc<EventSet>, limits: Limits) -> Result<Self> {
        let timer = Timer::new()?;
        events.add(timer.as_fd(), TIMER, Interest::READ)?;
        let (origin, entries) = (Origin::here(), Slab::new());
        Ok(Self {
            events,
            origin,
            limits,
            entries,
            strangers: 0,
            timer,
            sweep_is_due: false,
            is_starved: false,
        })
    }

    fn add(&mut self, entry: Entry, interest: Interest) -> Result<Key> {
        self.events.add(entry.as_fd(), self.entries.vacant_key().to_bits(), interest)?;
        self.strangers += usize::from(matches!(entry, Entry::Stranger { .. }));
        Ok(self.entries.insert(entry))
    }

    pub(super) fn add_door(&mut self, socket: Box<dyn Door>, cookie: u64) -> Result<Key> {
        self.add(Entry::Door { socket, cookie, paused: false }, Interest::READ)
    }

    pub(super) fn add_connection(&mut self, link: Link) -> Result<Key> {
        let interest = link.interest().unwrap_or(Interest::READ);
        if link.has_another_way() {
            self.sweep_soon()?;
        }
        self.add(Entry::Connection(link), interest)
    }

    pub(super) fn connection(&mut self, key: Key) -> &mut Link {
        match self.entries.get_mut(key) {
            Some(Entry::Connection(link)) => link,
            _ => unreachable!("only its handle removes a connection"),
        }
    }

    fn take(&mut self, key: Key) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        self.strangers -= usize::from(matches!(entry, Entry::Stranger { .. }));
        // A forked child shares the set with its parent. An ended connection has left it already.
        if self.origin.is_here() {
            let _ = self.events.remove(entry.as_fd());
        }
        Some(entry)
    }

    pub(super) fn close_connection(&mut self, key: Key) {
        self.take(key);
    }

    pub(super) fn close_door(&mut self, key: Key) {
        self.take(key);
        self.dismiss_strangers(|door, _| door == key);
    }

    fn dismiss_strangers(&mut self, unwanted: impl Fn(Key, Duration) -> bool) {
        for key in Vec::from_iter(self.entries.keys()) {
            if let Some(Entry::Stranger { door, since, .. }) = self.entries.get(key)
                && unwanted(*door, since.elapsed())
            {
                self.take(key);
            }
        }
    }

    /// Serves the descriptor with this token, as far as one event.
    pub(super) fn step(shared: &Shared, token: u64) -> Option<Event> {
        let key = Key::from_bits(token);
        let outcome = shared.with(|board| match board.entries.get(key) {
            Some(Entry::Door { .. }) => board.admit(key).map(|()| None),
            Some(Entry::Stranger { .. }) => Ok(board.hear(key, shared)),
            Some(Entry::Connection(_)) => Ok(board.converse(key, Link::step)),
            None if token == TIMER => board.sweep().map(|()| None),
            None => Ok(None),
        });
        outcome.inspect_err(|error| log::warn!("{error}")).ok()?
    }

    fn admit(&mut self, door: Key) -> Result<()> {
        let Some(Entry::Door { socket, cookie, .. }) = self.entries.get_mut(door) else {
            return Ok(());
        };
        if self.strangers >= self.limits.strangers {
            return self.set_paused(door, true);
        }
        match socket.accept() {
            Ok(Some(channel)) => {
                self.is_starved = false;
                let link = Link::incoming(channel, *cookie);
                self.add(Entry::Stranger { link, door, since: Instant::now() }, Interest::READ)?;
                self.sweep_soon()
            }
            Ok(None) => Ok(()),
            // The client stays in the backlog, so trying again at once would spin.
            Err(error) => {
                self.set_paused(door, true)?;
                let is_news = !std::mem::replace(&mut self.is_starved, true);
                if is_news { Err(error) } else { Ok(()) }
            }
        }
    }

    fn set_paused(&mut self, door: Key, pause: bool) -> Result<()> {
        if let Some(Entry::Door { socket, paused, .. }) = self.entries.get_mut(door) {
            let interest = if pause { Interest::empty() } else { Interest::READ };
            self.events.modify(socket.as_fd(), door.to_bits(), interest)?;
            *paused = pause;
        }
        self.sweep_soon()
    }

    fn hear(&mut self, key: Key, shared: &Shared) -> Option<Event> {
        let Entry::Stranger { link, .. } = self.entries.get_mut(key)? else { return None };
        let heard = link.receive_request().transpose()?;
        let Entry::Stranger { link, .. } = self.take(key)? else { return None };
        // Port scanners and health checks are no fault of ours.
        let data =
            heard.inspect_err(|why| log::debug!("refused {}: {why}", link.ends().remote)).ok()?;
        let cookie = link.cookie;
        Some(Event::Request { cookie, request: Request::new(shared.clone(), link, data) })
    }

    fn converse(
        &mut self,
        key: Key,
        act: impl FnOnce(&mut Link) -> Option<Event>,
    ) -> Option<Event> {
        let Entry::Connection(link) = self.entries.get_mut(key)? else { return None };
        // A client that moves on to another carrier gets another descriptor.
        _ = self.events.remove(link.as_fd());
        let event = act(link);
        let watch = |interest| self.events.add(link.as_fd(), key.to_bits(), interest);
        let watched = link.interest().map_or(Ok(()), watch);
        event.or_else(|| watched.err().map(|error| Event::Failed { cookie: link.cookie, error }))
    }

    fn sweep_soon(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.sweep_is_due, true) {
            return Ok(());
        }
        self.timer.set(SWEEP_PERIOD)
    }

    fn sweep(&mut self) -> Result<()> {
        self.sweep_is_due = false;
        self.timer.unset()?;
        let is_paused =
            |(_, entry): &(Key, &Entry)| matches!(entry, Entry::Door { paused: true, .. });
        let paused = Vec::from_iter(self.entries.iter().filter(is_paused).map(|(key, _)| key));
        let Limits { patience, crowded_patience, .. } = self.limits;
        let patience = if paused.is_empty() { patience } else { crowded_patience };
        self.dismiss_strangers(|_, waited| waited > patience);
        paused.into_iter().try_for_each(|door| self.set_paused(door, false))?;
        let is_dialing = self.hurry_clients();
        if self.strangers > 0 || is_dialing { self.sweep_soon() } else { Ok(()) }
    }

    /// Returns whether any client has another carrier to try.
    fn hurry_clients(&mut self) -> bool {
        let can_move =
            |entry: &Entry| matches!(entry, Entry::Connection(link) if link.has_another_way());
        let clients = self.entries.iter().filter(|(_, entry)| can_move(entry));
        let (clients, patience) =
            (Vec::from_iter(clients.map(|(key, _)| key)), self.limits.dialing_patience);
        for &key in &clients {
            let hurry = |link: &mut Link| {
                link.hurry(patience);
                None
            };
            if let Some(Event::Failed { error, .. }) = self.converse(key, hurry) {
                log::warn!("{error}");
            }
        }
        !clients.is_empty()
    }
}
