//! Tells a receiver that does not read from one whose host has gone.
//!
//! While its window is closed, the kernel sends no keepalive, and its probes of the window grow up
//! to two minutes apart. So an idle connection to the peer's listener is kept beside the stalled
//! one. The peer's kernel answers for that, even if the peer is stopped.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use socket2::Socket;

use crate::channel::Strand;
use crate::settings::{Keepalive, Settings};
use crate::socket::{self, Vitals};
use crate::wire::Address;

#[derive(Default)]
pub(super) struct Sentinel {
    /// With the time at which it was dialed.
    post: Option<(Socket, Instant)>,
    /// A sentinel that has never been answered proves nothing: a firewall may keep it out.
    answered: Option<Instant>,
}

impl Sentinel {
    /// For how long the host at the end of `strand` is known to have been silent.
    pub(super) fn silence(
        &mut self,
        (strand, peer): (&Strand, &Address),
        (keepalive, settings): (Keepalive, &Settings),
        now: Instant,
    ) -> Duration {
        self.post = self.post.take().filter(|(socket, dialed)| self.hear(socket, *dialed, now));
        // A peer that runs soon drops a sentinel, and has few places for those that it has not.
        let is_due = self.answered.is_none_or(|answered| now - answered >= keepalive.idle);
        if self.post.is_none() && is_due {
            let spot = peer.spots.iter().find(|spot| spot.socket.ip() == strand.peer.ip());
            let socket = spot.and_then(|spot| {
                let mut listener: SocketAddr = strand.socket.peer_addr().ok()?.as_socket()?;
                listener.set_port(spot.socket.port());
                let socket = socket::start_connecting(listener, None, settings);
                socket.inspect_err(|error| self.excuse(error.kind())).ok()
            });
            self.post = socket
                .filter(|socket| socket::keep_alive(socket, keepalive).is_ok())
                .zip(Some(now));
        }
        self.answered.map_or(Duration::ZERO, |answered| now - answered)
    }

    /// Running out of descriptors or ports says nothing about the peer.
    fn excuse(&mut self, failure: ErrorKind) {
        if !matches!(failure, ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable) {
            self.answered = None;
        }
    }

    /// Returns whether the socket can tell more later.
    fn hear(&mut self, socket: &Socket, dialed: Instant, now: Instant) -> bool {
        let vitals = Vitals::of(socket);
        if vitals.is_connecting() {
            return true;
        }
        let answered = match socket.take_error().ok().flatten().map(|error| error.kind()) {
            None => now.checked_sub(vitals.silence()),
            Some(
                ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe,
            ) => Some(dialed),
            Some(_) => None,
        };
        self.answered = self.answered.max(answered);
        !vitals.is_dead() && !vitals.peer_has_closed()
    }
}
