//! Takes the user's messages, and sends the streams' packets.

use ucs::Key;
use uct::Sent;

use super::Hub;
use crate::seam::DatagramQueues;
use crate::wire::{Kind, Packet};

impl<Q: DatagramQueues> Hub<Q> {
    #[inline]
    pub fn send_short(&mut self, member: Key, id: u8, header: u64, payload: &[u8]) -> Sent {
        let Some((key, mut bytes)) = self.admit(member, size_of::<u64>() + payload.len()) else {
            return Sent::Full;
        };
        bytes.extend_from_slice(&header.to_ne_bytes());
        bytes.extend_from_slice(payload);
        self.send(key, id, bytes)
    }

    /// Promises the room for a message. Returns its session, and an empty buffer for it.
    #[inline]
    pub fn start_packing(&mut self, member: Key, capacity: usize) -> Option<(Key, Vec<u8>)> {
        let (key, buffer) = self.admit(member, capacity)?;
        self.sessions.get_mut(key)?.is_packing = true;
        Some((key, buffer))
    }

    /// `Queued` if the peer has left while the message was packed.
    #[inline]
    pub fn send(&mut self, key: Key, id: u8, bytes: Vec<u8>) -> Sent {
        self.greet(key);
        let Some(session) = self.sessions.get_mut(key) else { return Sent::Queued };
        session.is_packing = false;
        session.stream.push(Kind::End(id), bytes);
        self.transmit(key);
        Sent::Done
    }

    #[inline]
    fn admit(&mut self, member: Key, length: usize) -> Option<(Key, Vec<u8>)> {
        let key = *self.members.get(member)?.session.as_ref().ok()?;
        let session = self.sessions.get(key)?;
        let has_room = !session.is_packing
            && session.stream.has_room()
            && self.outlet.has_room(session.stream.packets_for(length));
        self.pressure.admits(has_room).then_some(())?;
        self.pool.take(length).ok().map(|buffer| (key, buffer))
    }

    #[inline]
    pub(super) fn greet(&mut self, key: Key) {
        if let Some(session) = self.sessions.get_mut(key).filter(|one| !one.stream.has_greeted()) {
            session.stream.push(Kind::Hello, self.address.emit());
        }
    }

    /// Sends what the session has to send, as far as there is room.
    #[inline]
    pub(super) fn transmit(&mut self, key: Key) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        while session.stream.has_output()
            && self.outlet.has_room(1)
            && let Some((head, payload)) = session.stream.next_packet()
        {
            self.outlet.send(&session.route, &Packet { token: session.token, head, payload });
        }
        self.outlet.ring();
        self.enlist(key);
    }

    /// Puts the session in the lists that its stream now belongs in.
    #[inline]
    pub(super) fn enlist(&mut self, key: Key) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        if !session.is_ready && session.stream.has_output() {
            session.is_ready = true;
            self.ready.push_back(key);
        }
        if !session.is_watched && session.stream.needs_ticks() {
            session.is_watched = true;
            self.watched.push(key);
        }
    }

    #[inline]
    pub fn transmit_ready(&mut self) {
        for _ in 0..self.ready.len() {
            let Some(key) = self.ready.pop_front_if(|_| self.outlet.has_room(1)) else { break };
            if let Some(session) = self.sessions.get_mut(key) {
                session.is_ready = false;
                self.transmit(key);
            }
        }
    }

    /// Sends every receipt that is owed, since nothing may go that way for a long time.
    pub fn send_receipts(&mut self) {
        for index in 0..self.watched.len() {
            let key = self.watched[index];
            self.sessions
                .get_mut(key)
                .into_iter()
                .for_each(|session| session.stream.hurry_receipt());
            self.enlist(key);
        }
        self.transmit_ready();
    }

    /// Tells each peer that this iface is closed. Returns whether all of that has left.
    pub fn say_goodbye(&mut self) -> bool {
        let closed = ucs::error!(CANCELED, "the iface is closed");
        for key in self.sessions.keys().collect::<Vec<_>>() {
            if let Some(session) = self.sessions.get_mut(key).filter(|one| one.stream.is_known()) {
                if !self.outlet.has_room(1) {
                    return false;
                }
                let bye = Packet { token: session.token, head: session.stream.bye(), payload: &[] };
                self.outlet.send(&session.route, &bye);
            }
            self.end_session(key, &closed);
        }
        self.outlet.reap();
        !self.outlet.awaits_completion()
    }
}
