//! Feeds packets to the streams, and keeps what the user is not there to take.
#![allow(unsafe_code)] // Reads buffers that the device has filled.

use ucs::{Error, Key, error};

use super::Hub;
use crate::buffers;
use crate::datagram::stream::Taken;
use crate::seam::{Arrival, DatagramQueues, ROUTING_HEADER};
use crate::wire::{Kind, Packet};

/// A message in a buffer of the pool.
pub(in crate::datagram) struct Held {
    pub id: u8,
    pub bytes: Vec<u8>,
    /// The session whose window it takes up, and by how many packets.
    session: Key,
    packets: u32,
}

pub(super) enum Entry {
    Message(Held),
    Failure(Key),
}

/// What progress tells the user next. It goes back to [`Hub::finish`].
pub(in crate::datagram) enum Event {
    /// A packet with nothing for the user.
    Silent,
    /// A message in its receive buffer, which is valid until then.
    InPlace {
        id: u8,
        bytes: &'static [u8],
    },
    Held(Held),
    Failed {
        cookie: u64,
        error: Error,
    },
}

impl<Q: DatagramQueues> Hub<Q> {
    #[inline]
    pub fn next_event(&mut self) -> Option<Event> {
        match self.backlog.pop_front() {
            Some(Entry::Message(held)) => return Some(Event::Held(held)),
            Some(Entry::Failure(member)) => return Some(self.failure_of(member)),
            None => {}
        }
        let arrival = self.outlet.queues.poll_receive()?;
        let event = match self.accept(arrival) {
            Some((_, Taken::Whole(id), bytes)) => {
                self.lent.push(arrival.slot);
                return Some(Event::InPlace { id, bytes });
            }
            Some((session, Taken::Joined { id, bytes, .. }, _)) => {
                Event::Held(Held { id, bytes, session, packets: 0 })
            }
            _ => Event::Silent,
        };
        self.recycle(arrival.slot);
        Some(event)
    }

    #[inline]
    pub fn finish(&mut self, event: Event) {
        match event {
            Event::InPlace { .. } => {
                // SAFETY: the event was the last reference to any of them.
                self.lent.drain(..).for_each(|slot| unsafe { self.outlet.queues.recycle(slot) })
            }
            Event::Held(held) => {
                if let Some(session) = self.sessions.get_mut(held.session) {
                    session.stream.release(held.packets);
                    self.enlist(held.session);
                }
                self.pool.give(held.bytes);
            }
            Event::Silent | Event::Failed { .. } => {}
        }
    }

    /// Takes what has arrived, outside progress.
    pub fn gather(&mut self) {
        for _ in 0..self.outlet.buffers.receive.count {
            let Some(arrival) = self.outlet.queues.poll_receive() else { break };
            match self.accept(arrival) {
                Some((session, Taken::Whole(id), payload)) => {
                    let mut bytes = self.pool.take(payload.len()).unwrap_or_default();
                    bytes.extend_from_slice(payload);
                    self.hold(Held { id, bytes, session, packets: 1 });
                }
                Some((session, Taken::Joined { id, bytes, packets }, _)) => {
                    self.hold(Held { id, bytes, session, packets });
                }
                _ => {}
            }
            self.recycle(arrival.slot);
        }
    }

    pub fn discard_backlog(&mut self) {
        while let Some(entry) = self.backlog.pop_front() {
            if let Entry::Message(held) = entry {
                self.finish(Event::Held(held));
            }
        }
    }

    fn hold(&mut self, held: Held) {
        self.sessions
            .get_mut(held.session)
            .into_iter()
            .for_each(|one| one.stream.hold(held.packets));
        self.backlog.push_back(Entry::Message(held));
    }

    fn failure_of(&self, member: Key) -> Event {
        match self.members.get(member).map(|member| (member.cookie, &member.session)) {
            Some((cookie, Err(error))) => Event::Failed { cookie, error: error.clone() },
            _ => Event::Silent,
        }
    }

    /// Returns the session, what its stream made of the packet, and the payload, which is valid
    /// until the buffer is recycled.
    #[inline]
    fn accept(&mut self, arrival: Arrival) -> Option<(Key, Taken, &'static [u8])> {
        self.arrivals += 1;
        let span = self.outlet.buffers.receive.span(arrival.slot);
        // SAFETY: the buffer is ours until it is recycled.
        let bytes: &[u8] = unsafe { buffers::bytes(span, arrival.length as usize) };
        let packet = Packet::parse(bytes.get(ROUTING_HEADER..)?)?;
        let key = match self.by_token.get(&packet.token) {
            Some(&key) => key,
            None => self.welcome(&packet)?,
        };
        if packet.head.kind == Kind::Bye {
            self.end_session(key, &error!(NOT_CONNECTED, "the peer has closed its worker"));
            return None;
        }
        let stream = &mut self.sessions.get_mut(key)?.stream;
        let taken = stream.receive(&packet.head, packet.payload, &self.pool);
        if stream.has_room() {
            self.pressure.ease();
        }
        self.enlist(key);
        Some((key, taken, packet.payload))
    }

    /// Starts a session for a hello whose sender knows our address. Strangers get no answer.
    #[cold]
    fn welcome(&mut self, packet: &Packet<'_>) -> Option<Key> {
        let peer = self.address.parse_peer(packet.payload).ok()?;
        if packet.head.kind != Kind::Hello || self.address.token_with(&peer) != packet.token {
            return None;
        }
        self.session_with(&peer)
            .inspect_err(|error| log::info!("cannot answer a peer: {error}"))
            .ok()
    }

    /// The queue takes its buffers back in order.
    #[inline]
    fn recycle(&mut self, slot: u32) {
        if self.lent.is_empty() {
            // SAFETY: the callers have copied what they keep.
            unsafe { self.outlet.queues.recycle(slot) }
        } else {
            self.lent.push(slot);
        }
    }
}
