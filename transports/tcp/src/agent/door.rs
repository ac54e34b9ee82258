//! Connections from their first packet to the end of their handshake, in both directions.

use std::io::{self, ErrorKind, Read};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::Socket;
use ucs::{Error, EventSet, IntMap, Interest, Key, Result, Slab};

use super::{Mail, Target};
use crate::channel::Channel;
use crate::settings::Settings;
use crate::socket;
use crate::wire::{Handshake, Note, Pair, Secret, Step};

/// Accepted connections that have not proved themselves. Others wait in the kernel's backlog.
const MAX_UNPROVEN: usize = 128;
/// When all those places are taken, one that has said nothing valid for this long loses its own.
const GRACE: Duration = Duration::from_secs(1);
/// How long accepting rests when it has run out of places or of descriptors.
const REST: Duration = Duration::from_millis(50);
/// No slab key is this small.
const LISTENER_TOKEN: u64 = 1;

enum Role {
    Accepted,
    Dialed {
        pair: Pair,
        /// Sent once the socket is connected.
        hello: Option<Note>,
        /// Whether this connection is kept if it crosses the peer's.
        has_priority: bool,
    },
}

struct Attempt {
    socket: Socket,
    peer: SocketAddr,
    handshake: Handshake,
    role: Role,
    started: Instant,
}

impl Attempt {
    /// Goes on until the handshake needs more input, or a decision.
    fn advance(&mut self, events: &EventSet, key: Key) -> Result<Step> {
        if let Role::Dialed { hello, .. } = &mut self.role
            && let Some(hello) = hello.take()
        {
            // If connecting has failed, this says why.
            self.send(&hello)?;
            events.modify(self.socket.as_fd(), key.to_bits(), Interest::READ)?;
        }
        let count = socket::received((&self.socket).read(self.handshake.space()))
            .map_err(|error| Error::os("the handshake was cut short", error))?;
        match self.handshake.advance(count)? {
            Step::Send(note) => self.send(&note).map(|()| Step::Wait),
            step => Ok(step),
        }
    }

    fn send(&self, note: &Note) -> Result<()> {
        // The socket's buffer is empty, and larger than a note.
        match self.socket.send_with_flags(note, libc::MSG_NOSIGNAL) {
            Ok(count) if count == note.len() => Ok(()),
            result => Err(no_connection(result.err().unwrap_or(ErrorKind::WriteZero.into()))),
        }
    }
}

fn no_connection(cause: io::Error) -> Error {
    Error::os("no connection", cause)
}

pub(super) struct Door {
    listeners: Vec<Socket>,
    events: Arc<EventSet>,
    secret: Secret,
    settings: Settings,
    attempts: Slab<Attempt>,
    dials: IntMap<Pair, Key>,
    resting_until: Option<Instant>,
    has_warned: bool,
    results: Vec<Mail>,
}

impl Door {
    pub(super) fn new(
        listeners: Vec<Socket>,
        events: Arc<EventSet>,
        secret: Secret,
        settings: Settings,
    ) -> Result<Self> {
        for listener in &listeners {
            events.add(listener.as_fd(), LISTENER_TOKEN, Interest::READ)?;
        }
        Ok(Self {
            listeners,
            events,
            secret,
            settings,
            attempts: Slab::new(),
            dials: IntMap::default(),
            resting_until: None,
            has_warned: false,
            results: Vec::new(),
        })
    }

    pub(super) fn close(&mut self) {
        let attempts = std::mem::take(&mut self.attempts);
        // Closing is not enough while a forked child has the descriptors too.
        for socket in self.listeners.iter().chain(attempts.iter().map(|(_, one)| &one.socket)) {
            let _not_connected = socket.shutdown(Shutdown::Both);
        }
        self.listeners.clear();
    }

    pub(super) fn results(&mut self) -> impl Iterator<Item = Mail> {
        self.results.drain(..)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let oldest = self.attempts.iter().map(|(_, attempt)| attempt.started).min();
        let expiry = oldest.and_then(|started| started.checked_add(self.settings.connect_timeout));
        expiry.into_iter().chain(self.resting_until).min()
    }

    pub(super) fn dial(&mut self, pair: Pair, target: Target, now: Instant) {
        let (handshake, hello) = Handshake::dial(target.secret, ucs::random::bytes(), pair);
        let has_priority = self.secret < target.secret;
        let role = Role::Dialed { pair, hello: Some(hello), has_priority };
        let peer = target.socket;
        let started = socket::start_connecting(peer, &self.settings).map_err(no_connection);
        let attempt = started.map(|socket| Attempt { socket, peer, handshake, role, started: now });
        match attempt.and_then(|attempt| self.admit(attempt, Interest::WRITE)) {
            Ok(key) => drop(self.dials.insert(pair, key)),
            Err(error) => self.report_failure(pair, peer, error),
        }
    }

    pub(super) fn on_ready(&mut self, token: u64, now: Instant) {
        match token {
            LISTENER_TOKEN => self.accept(now),
            _ => self.advance(Key::from_bits(token)),
        }
    }

    pub(super) fn on_time(&mut self, now: Instant) {
        let timeout = self.settings.connect_timeout;
        self.expire(|attempt| now - attempt.started >= timeout, timeout);
        if self.resting_until.is_some_and(|end| end <= now) {
            self.rest_until(None);
        }
    }

    fn expire(&mut self, is_late: impl Fn(&Attempt) -> bool, limit: Duration) {
        let late = self.attempts.iter().filter(|(_, attempt)| is_late(attempt));
        for key in late.map(|(key, _)| key).collect::<Vec<_>>() {
            let error = ucs::error!(TIMED_OUT, "no answer within {limit:?}")
                .with_remedy("check routes and firewalls, or raise UCX_TCP_CONN_TIMEOUT");
            self.abandon(key, error);
        }
    }

    fn is_crowded(&self) -> bool {
        self.attempts.len() - self.dials.len() >= MAX_UNPROVEN
    }

    fn accept(&mut self, now: Instant) {
        if self.is_crowded() {
            let is_mute = |attempt: &Attempt| {
                matches!(attempt.role, Role::Accepted) && !attempt.handshake.has_answered()
            };
            self.expire(|attempt| is_mute(attempt) && now - attempt.started >= GRACE, GRACE);
        }
        for index in 0..self.listeners.len() {
            if self.is_crowded() {
                return self.rest_until(Some(now + REST));
            }
            if let Err(error) = self.accept_from(index, now) {
                if !std::mem::replace(&mut self.has_warned, true) {
                    log::warn!("{error}");
                }
                // The listener stays readable, so trying again at once would spin.
                return self.rest_until(Some(now + REST));
            }
        }
    }

    fn accept_from(&mut self, listener: usize, now: Instant) -> Result<()> {
        const SHORTAGES: [i32; 4] = [libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::ENOBUFS];
        match socket::accept(&self.listeners[listener]) {
            Ok((socket, peer)) => {
                let handshake = Handshake::accept(self.secret, ucs::random::bytes());
                let attempt =
                    Attempt { socket, peer, handshake, role: Role::Accepted, started: now };
                self.admit(attempt, Interest::READ).map(|key| self.advance(key))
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
        for listener in &self.listeners {
            if let Err(error) = self.events.modify(listener.as_fd(), LISTENER_TOKEN, interest) {
                log::error!("{error}");
            }
        }
    }

    fn admit(&mut self, attempt: Attempt, interest: Interest) -> Result<Key> {
        self.events.add(attempt.socket.as_fd(), self.attempts.vacant_key().to_bits(), interest)?;
        Ok(self.attempts.insert(attempt))
    }

    fn advance(&mut self, key: Key) {
        let Some(attempt) = self.attempts.get_mut(key) else { return };
        match (attempt.advance(&self.events, key), &attempt.role) {
            (Ok(Step::Proven { pair, welcome }), _) => self.welcome(key, pair, &welcome),
            (Ok(Step::Welcomed), &Role::Dialed { pair, .. }) => self.establish(key, pair),
            (Ok(_), _) => {}
            (Err(error), _) => self.abandon(key, error),
        }
    }

    /// Takes a proven connection, unless our own to the same peer is the one to keep.
    fn welcome(&mut self, key: Key, pair: Pair, welcome: &Note) {
        let is_from_ourselves = pair == Pair::of(self.secret, self.secret);
        let crossed = self.dials.get(&pair).copied().filter(|_| !is_from_ourselves);
        // Until we have sent our proof, the peer cannot have taken ours, and may be out of our
        // reach. After that it will take ours, and then close the one that we leave unanswered.
        if crossed.and_then(|ours| self.attempts.get(ours)).is_some_and(|ours| {
            matches!(ours.role, Role::Dialed { has_priority: true, .. })
                && ours.handshake.has_answered()
        }) {
            return;
        }
        if let Some(Err(error)) = self.attempts.get(key).map(|attempt| attempt.send(welcome)) {
            return self.abandon(key, error);
        }
        if let Some(ours) = crossed.and_then(|ours| self.remove(ours)) {
            let _not_connected = ours.socket.shutdown(Shutdown::Both);
        }
        self.establish(key, pair);
    }

    fn establish(&mut self, key: Key, pair: Pair) {
        if let Some(Attempt { socket, peer, role, .. }) = self.remove(key) {
            let we_dialed = matches!(role, Role::Dialed { .. });
            let outcome = Ok(Arc::new(Channel::new(socket, peer)));
            self.results.push(Mail { pair, we_dialed, outcome });
        }
    }

    fn abandon(&mut self, key: Key, error: Error) {
        match self.remove(key) {
            Some(Attempt { role: Role::Dialed { pair, .. }, peer, .. }) => {
                self.report_failure(pair, peer, error);
            }
            Some(Attempt { peer, .. }) => log::debug!("dropped a connection from {peer}: {error}"),
            None => {}
        }
    }

    fn report_failure(&mut self, pair: Pair, peer: SocketAddr, error: Error) {
        let outcome = Err(error.context(format_args!("cannot reach {peer}")));
        self.results.push(Mail { pair, we_dialed: true, outcome });
    }

    fn remove(&mut self, key: Key) -> Option<Attempt> {
        let was_crowded = self.is_crowded();
        let attempt = self.attempts.remove(key)?;
        if let Err(error) = self.events.remove(attempt.socket.as_fd()) {
            log::debug!("{error}");
        }
        match attempt.role {
            Role::Dialed { pair, .. } => drop(self.dials.remove(&pair)),
            Role::Accepted if was_crowded && self.resting_until.is_some() => self.rest_until(None),
            Role::Accepted => {}
        }
        Some(attempt)
    }
}
