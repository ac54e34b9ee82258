//! How the two sides of a pair find each other, with no round trip.
//!
//! Each side works out both names by itself. Before a side first uses its name it says hello, on
//! the ordered lane, with the address that replies need.

use ucs::{Result, Status};
use uct::Sent;
use zerocopy::IntoBytes;

use super::Endpoint;
use crate::protocol::{Protocol, Work};
use crate::wire::{self, Frame, Head};
use crate::{Address, Worker};

#[derive(Clone, Copy)]
pub(crate) struct Names {
    pub(super) own: u64,
    pub(super) peer: u64,
    /// Made through a listener: closing one side is an error on the other.
    pub(super) connected: bool,
}

impl Names {
    pub(super) fn connected(connection: u64, is_client: bool) -> Self {
        let own = connection ^ u64::from(is_client);
        Self { own, peer: own ^ 1, connected: true }
    }
}

/// Worker ids are random, so names are too.
fn name(from_worker: u64, to_worker: u64, serial: u64) -> u64 {
    from_worker.wrapping_add(to_worker.wrapping_mul(0x9e37_79b9_7f4a_7c15)).wrapping_add(serial)
}

impl Worker {
    pub(super) fn next_names(&self, peer_id: u64, no_loopback: bool) -> Names {
        let serial = self.endpoints_made.with(|made| made.get(&peer_id).copied().unwrap_or(0));
        let peer_serial = serial ^ u64::from(no_loopback && peer_id == self.id());
        Names {
            own: name(self.id(), peer_id, serial),
            peer: name(peer_id, self.id(), peer_serial),
            connected: false,
        }
    }

    pub(super) fn count_endpoint_to(&self, peer_id: u64) {
        self.endpoints_made.with(|made| *made.entry(peer_id).or_default() += 1);
    }

    pub(crate) fn on_hello(&self, hello: wire::Hello, address: &[u8]) -> Result<()> {
        let address = Address::parse(address)?;
        let names = Names { own: hello.to, peer: hello.from, connected: hello.connected != 0 };
        let endpoint = match self.endpoint_from(names.peer) {
            Some(endpoint) => endpoint,
            // Our side has been closed, and tells the peer so by its goodbye or by hanging up.
            None if names.connected => return Ok(()),
            None => self.new_endpoint(names),
        };
        endpoint.peer_announced.set(true);
        endpoint.note_goodbye(false);
        if let Err(error) = endpoint.meet(&address, hello.ports) {
            // What the peer sends still arrives. Only what needs an answer fails.
            endpoint.fail(error);
        }
        Ok(())
    }

    pub(crate) fn on_goodbye(&self, goodbye: wire::Goodbye) {
        let Some(endpoint) = self.endpoint_from(goodbye.from) else { return };
        endpoint.peer_announced.set(false);
        endpoint.note_goodbye(true);
        if endpoint.names.connected {
            endpoint.fail(ucs::error!(CONNECTION_RESET, "the peer closed the connection"));
        } else if goodbye.aborted != 0 {
            endpoint.void_peer_sends(|_| true);
        }
        endpoint.release_if_unused();
    }
}

impl Endpoint {
    /// To be called before anything is submitted to the ordered queue.
    #[inline]
    pub(crate) fn begin_sending(&self) -> Result<()> {
        self.check_usable()?;
        self.make_room_to_submit()?;
        self.announce(0);
        Ok(())
    }

    /// `ports` has a bit for each of our ifaces that the peer is known to reach.
    pub(super) fn announce(&self, ports: u64) {
        if !self.announced.replace(true) {
            self.submit(Greeting::Hello { ports });
        }
    }

    fn must_delay_goodbye(&self, aborted: bool) -> bool {
        let connected = self.names.connected;
        // It would end the connection before the peer could take or finish those messages.
        let owes_more = || {
            let [answers, ..] = self.queue_depths();
            answers > 0 || self.worker.has_offers_of(self) || self.worker.awaits_delivery_from(self)
        };
        // The peer takes its buffers back on hearing it, and a device may still be using them.
        let is_busy = || self.moving.get() > 0 || !self.has_finished(self.flush_rails());
        connected && owes_more() || (aborted || connected) && is_busy()
    }

    pub(super) fn say_goodbye(&self, aborted: bool) {
        // A connected peer waits for one, whether or not it has heard from us.
        if self.announced.replace(false) || self.names.connected {
            self.submit(Greeting::Goodbye { aborted });
        }
    }

    /// As its worker is destroyed, tells a peer that knows us that this is no accident. It gets
    /// one try, and only if it overtakes nothing but another goodbye.
    pub(super) fn say_farewell(&self) {
        let is_known = self.announced.get() || self.peer_announced.get();
        let is_next = is_known && self.has_sent_everything() || self.owes_only_goodbye();
        let is_other_worker = self.peer_id().is_some_and(|peer| peer != self.worker.id());
        if is_next && is_other_worker && !self.is_doomed() && self.worker.is_in_own_process() {
            let goodbye = wire::Goodbye { from: self.names.own, aborted: 0 };
            if self.transmit_frame(&Frame::new(goodbye)) == Sent::Queued {
                _ = self.flush_lane();
            }
        }
    }
}

pub(crate) enum Greeting {
    Hello { ports: u64 },
    Goodbye { aborted: bool },
}

impl Protocol for Greeting {
    fn advance(self, endpoint: &Endpoint) -> Option<Work> {
        let Names { own: from, peer: to, connected } = endpoint.names;
        let sent = match self {
            Self::Hello { ports } => {
                let head = wire::Hello { from, to, connected: connected.into(), ports };
                let address = endpoint.worker().packed_address();
                endpoint.transmit_bytes(wire::Hello::ID, head.as_bytes(), address)
            }
            Self::Goodbye { aborted } if endpoint.must_delay_goodbye(aborted) => Sent::Full,
            Self::Goodbye { aborted } => endpoint
                .transmit_frame(&Frame::new(wire::Goodbye { from, aborted: aborted.into() })),
        };
        if sent != Sent::Full && matches!(self, Self::Hello { .. }) {
            endpoint.log_choice();
        }
        (sent == Sent::Full).then(|| self.into())
    }

    fn abort(self, _: Status) {}
}
