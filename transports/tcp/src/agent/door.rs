//! The listeners of a worker, and their connections until these have proved themselves.

use std::io::ErrorKind;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::Socket;
use ucs::{Error, EventSet, Interest, Key, Result, Slab};

use super::Token;
use super::caller::Caller;
use crate::settings::after;
use crate::socket;
use crate::wire::{Handshake, Request, Secret, Step};

/// Accepted connections that have not proved themselves. Others wait in the kernel's backlog.
const MAX_UNPROVEN: usize = 128;
/// When all those places are taken, one that has said nothing valid for this long loses its own.
const GRACE: Duration = Duration::from_secs(1);
/// How long accepting rests when it has run out of places or of descriptors.
const REST: Duration = Duration::from_millis(50);

struct Visitor {
    caller: Caller,
    arrived: Instant,
}

pub(super) struct Door {
    /// Each with the number of its iface.
    listeners: Slab<(u16, Socket)>,
    events: Arc<EventSet>,
    secret: Secret,
    time_limit: Duration,
    visitors: Slab<Visitor>,
    resting_until: Option<Instant>,
    has_warned: bool,
}

impl Door {
    pub(super) fn new(events: Arc<EventSet>, secret: Secret, time_limit: Duration) -> Self {
        let (listeners, visitors) = (Slab::new(), Slab::new());
        Self {
            listeners,
            events,
            secret,
            time_limit,
            visitors,
            resting_until: None,
            has_warned: false,
        }
    }

    pub(super) fn add_listener(&mut self, iface: u16, listener: Socket) -> Result<()> {
        let token = Token::Listener(self.listeners.vacant_key());
        self.events.add(listener.as_fd(), token.into(), Interest::READ)?;
        self.listeners.insert((iface, listener));
        Ok(())
    }

    /// The last iface to go takes the visitors with it.
    pub(super) fn remove_listeners(&mut self, iface: u16) {
        let own = self.listeners.iter().filter(|(_, (owner, _))| *owner == iface);
        for key in Vec::from_iter(own.map(|(key, _)| key)) {
            if let Some((_, listener)) = self.listeners.remove(key) {
                super::unwatch(&self.events, &listener);
                // Closing is not enough while a forked child has the descriptor too.
                let _not_connected = listener.shutdown(Shutdown::Both);
            }
        }
        if self.listeners.is_empty() {
            self.expel(|_| true);
        }
    }

    pub(super) fn due(&self) -> Option<Instant> {
        let oldest = self.visitors.iter().map(|(_, visitor)| visitor.arrived).min();
        let expiry = oldest.map(|arrived| after(arrived, self.time_limit));
        expiry.into_iter().chain(self.resting_until).min()
    }

    pub(super) fn on_time(&mut self, now: Instant) {
        let time_limit = self.time_limit;
        self.expel(|visitor| now - visitor.arrived >= time_limit);
        if self.resting_until.is_some_and(|end| end <= now) {
            self.rest_until(None);
        }
    }

    fn expel(&mut self, is_late: impl Fn(&Visitor) -> bool) {
        let late = self.visitors.iter().filter(|(_, visitor)| is_late(visitor));
        for key in Vec::from_iter(late.map(|(key, _)| key)) {
            self.turn_away(key, "it did not finish its handshake");
        }
    }

    fn is_crowded(&self) -> bool {
        self.visitors.len() >= MAX_UNPROVEN
    }

    pub(super) fn accept(&mut self, listener: Key, now: Instant) {
        if self.is_crowded() {
            self.expel(|visitor| {
                !visitor.caller.handshake.has_heard() && now - visitor.arrived >= GRACE
            });
        }
        if self.is_crowded() {
            return self.rest_until(Some(now + REST));
        }
        if let Err(error) = self.accept_from(listener, now) {
            if !std::mem::replace(&mut self.has_warned, true) {
                log::warn!("{error}");
            }
            // The listener stays readable, so trying again at once would spin.
            self.rest_until(Some(now + REST));
        }
    }

    fn accept_from(&mut self, listener: Key, now: Instant) -> Result<()> {
        const SHORTAGES: [i32; 4] = [libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::ENOBUFS];
        let Some((_, listener)) = self.listeners.get(listener) else { return Ok(()) };
        match socket::accept(listener) {
            Ok((socket, peer)) => {
                let token = Token::Visitor(self.visitors.vacant_key());
                self.events.add(socket.as_fd(), token.into(), Interest::READ)?;
                let handshake = Handshake::accept(self.secret, ucs::random::bytes());
                self.visitors
                    .insert(Visitor { caller: Caller { socket, peer, handshake }, arrived: now });
                Ok(())
            }
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied
                    || error.raw_os_error().is_some_and(|errno| SHORTAGES.contains(&errno)) =>
            {
                Err(Error::os("cannot accept a TCP connection", error))
            }
            // Nobody is there, or that one connection has failed already.
            Err(_) => Ok(()),
        }
    }

    fn rest_until(&mut self, end: Option<Instant>) {
        self.resting_until = end;
        let interest = if end.is_some() { Interest::empty() } else { Interest::READ };
        for (key, (_, listener)) in self.listeners.iter() {
            if let Err(error) =
                self.events.modify(listener.as_fd(), Token::Listener(key).into(), interest)
            {
                log::error!("{error}");
            }
        }
    }

    /// Returns what a visitor asks for, once it has proved itself. It then waits to be taken.
    pub(super) fn hear(&mut self, visitor: Key) -> Option<Request> {
        match self.visitors.get_mut(visitor)?.caller.advance() {
            Ok(Step::Asked(request)) => return Some(request),
            Ok(_) => {}
            Err(error) => self.turn_away(visitor, error.cause()),
        }
        None
    }

    pub(super) fn take(&mut self, visitor: Key) -> Option<Caller> {
        let was_crowded = self.is_crowded();
        let caller = self.visitors.remove(visitor)?.caller;
        super::unwatch(&self.events, &caller.socket);
        if was_crowded && self.resting_until.is_some() {
            self.rest_until(None);
        }
        Some(caller)
    }

    fn turn_away(&mut self, visitor: Key, why: &str) {
        if let Some(Caller { socket, peer, .. }) = self.take(visitor) {
            log::debug!("dropped a connection from {peer}: {why}");
            let _not_connected = socket.shutdown(Shutdown::Both);
        }
    }
}
