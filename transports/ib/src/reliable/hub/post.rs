//! Finds room for posts, and makes them.
#![allow(unsafe_code)] // Hands buffers and loans to the device.

use ucs::{Key, Result};
use uct::{Atomic, Loan, Sent};

use super::{Hub, Notice};
use crate::buffers;
use crate::reliable::channel::{Channel, Control, Phase};
use crate::reliable::lane::{Fetch, Mark, Purpose};
use crate::seam::{Data, Flags, ReliableQueues, Remote, Sender, Span, Work};
use crate::wire::{Label, Request};

impl<Q: ReliableQueues> Hub<Q> {
    /// The shortest way of sending. Returns false if the message must go another.
    #[inline(always)]
    pub fn send_through_gate(&mut self, key: Key, id: u8, header: u64, payload: &[u8]) -> bool {
        let Some(channel) = self.channels.get_mut(key) else { return false };
        let Some(lane) = channel.lane.as_deref_mut() else { return false };
        let Some(gate) = lane.gate.checked_sub(1) else { return false };
        lane.gate = gate;
        let label = Label::Message(id).emit();
        match lane.sender.send_short(&channel.route, label, header, payload, Flags::empty()) {
            Ok(()) => true,
            Err(error) => {
                self.fail(key, error);
                false
            }
        }
    }

    /// A short message that fits inline.
    pub fn send_short(&mut self, key: Key, id: u8, header: u64, payload: &[u8]) -> Sent {
        if !self.admit(key, Purpose::Message, false) {
            return Sent::Full;
        }
        let label = Label::message(id, self.spend_credit(key)).emit();
        self.commit(key, Mark::new(Purpose::Message, None), |sender, route, flags| {
            sender.send_short(route, label, header, payload, flags)
        })
    }

    /// Promises the room for a message, and lends a buffer to pack it in.
    #[inline]
    pub fn start_packing(&mut self, key: Key) -> Option<(u32, Span)> {
        if !self.admit(key, Purpose::Message, true) {
            return None;
        }
        self.channels.get_mut(key)?.is_packing = true;
        self.spare.pop().map(|slot| (slot, self.buffers.send.span(slot)))
    }

    #[inline]
    pub fn finish_packing(&mut self, key: Key, id: u8, slot: u32, packed: &[u8]) -> Sent {
        if let Some(channel) = self.channels.get_mut(key) {
            channel.is_packing = false;
        }
        let (data, buffer) = if packed.len() <= self.inline {
            self.spare.push(slot);
            (Data::Inline(packed), None)
        } else {
            (Data::Registered(self.start_of(slot, packed.len())), Some(slot))
        };
        let work = Work::Send { label: Label::message(id, self.spend_credit(key)).emit(), data };
        self.post(key, Mark::new(Purpose::Message, buffer), work)
    }

    /// A message whose payload, which is not empty, stays in the user's registered memory.
    pub fn send_lent(&mut self, key: Key, id: u8, header: &[u8], payload: Span) -> Sent {
        let needs_buffer = !header.is_empty();
        if !self.admit(key, Purpose::LentMessage, needs_buffer) {
            return Sent::Full;
        }
        let label =
            Label::Lent { id, header: header.len() as u8, asks: self.spend_credit(key) }.emit();
        let buffer = self.spare.pop_if(|_| needs_buffer);
        let work = match buffer {
            Some(slot) => Work::Gather { label, header: self.fill(slot, header), payload },
            None => Work::Send { label, data: Data::Registered(payload) },
        };
        let _ = self.post(key, Mark::new(Purpose::LentMessage, buffer), work);
        Sent::Queued
    }

    /// Of bytes that are copied at once: no more than a buffer holds.
    pub fn put_copy(&mut self, key: Key, bytes: &[u8], to: Remote) -> Sent {
        let needs_buffer = bytes.len() > self.inline;
        if !self.admit(key, Purpose::Transfer, needs_buffer) {
            return Sent::Full;
        }
        let buffer = if needs_buffer { self.spare.pop() } else { None };
        let data =
            buffer.map_or(Data::Inline(bytes), |slot| Data::Registered(self.fill(slot, bytes)));
        self.post(key, Mark::new(Purpose::Transfer, buffer), Work::Write { data, to })
    }

    /// A read or a write of the user's registered memory.
    pub fn lend(&mut self, key: Key, work: Work<'_>) -> Sent {
        if !self.admit(key, Purpose::Loan, false) {
            return Sent::Full;
        }
        let _ = self.post(key, Mark::new(Purpose::Loan, None), work);
        Sent::Queued
    }

    /// Reads into a buffer, which is copied to the loan on completion.
    pub fn get_copy(&mut self, key: Key, into: Loan, from: Remote) -> Sent {
        self.fetch(key, into.length(), Some(Fetch::Bytes(into)), |into| Work::Read { into, from })
    }

    pub fn atomic(&mut self, key: Key, atomic: Atomic, at: Remote, old: Option<Loan>) -> Sent {
        let work = |old| Work::Atomic { atomic, old, at };
        self.fetch(key, atomic.width.bytes(), old.map(Fetch::Number), work)
    }

    fn fetch(
        &mut self,
        key: Key,
        length: usize,
        fetch: Option<Fetch>,
        work: impl FnOnce(Span) -> Work<'static>,
    ) -> Sent {
        let admitted = self.admit(key, Purpose::Transfer, true);
        let Some(slot) = self.spare.pop_if(|_| admitted) else { return Sent::Full };
        let mut mark = Mark::new(Purpose::Transfer, Some(slot));
        mark.fetch = fetch;
        let sent = self.post(key, mark, work(self.start_of(slot, length)));
        if fetch.is_some() { Sent::Queued } else { sent }
    }

    /// Messages that were copied need no flush: the device delivers them by itself.
    pub fn flush(&mut self, key: Key) -> Sent {
        let Some(channel) = self.channels.get_mut(key) else { return Sent::Queued };
        if let Phase::Failed(_) = channel.phase {
            return Sent::Queued;
        }
        if !channel.lane.as_mut().is_some_and(|lane| lane.attach_flush()) {
            if channel.flushes == 0 {
                return Sent::Done;
            }
            self.notices.push_back(Notice::Flushed(key));
        }
        channel.flushes += 1;
        Sent::Queued
    }

    /// Writes are in order anyway. Only a read or an atomic can be overtaken.
    pub fn fence(&mut self, key: Key) {
        if let Some(channel) = self.channels.get_mut(key) {
            channel.is_fenced |= channel.close_gate().is_some_and(|lane| lane.has_transfers());
        }
    }

    /// Posts the channel's debts, and lists it for later if some find no room.
    pub fn pay(&mut self, key: Key) {
        while self.channels.get(key).is_some_and(|channel| !channel.debts.is_empty()) {
            let has_room = self.has_room(key);
            let Some(channel) = self.channels.get_mut(key) else { return };
            let Some(control) = has_room.then(|| channel.debts.take()).flatten() else {
                if !std::mem::replace(&mut channel.is_in_debtors, true) {
                    self.debtors.push_back(key);
                }
                return;
            };
            let mut request = std::mem::take(&mut self.request);
            let body = match control {
                Control::Send(label) if Q::SHARED => {
                    let asker = if label == Label::Ask { key.to_bits() } else { channel.cookie };
                    Request::set_channel(&mut request, asker);
                    &request[..]
                }
                _ => &[],
            };
            let data = Data::Inline(body);
            let work = match control {
                Control::Send(label) => Work::Send { label: label.emit(), data },
                Control::Probe => Work::Write { data, to: Remote::default() },
            };
            // SAFETY: the post has no span.
            let _ = self.record(
                key,
                Mark::new(Purpose::Control, None),
                |sender, route, flags| unsafe { sender.post(route, work, flags) },
            );
            self.request = request;
        }
    }

    #[inline]
    fn start_of(&self, slot: u32, length: usize) -> Span {
        let span = self.buffers.send.span(slot);
        assert!(length <= span.length as usize, "a send or a transfer is over the iface's limit");
        Span { length: length as u32, ..span }
    }

    /// Copies to a buffer that has just been taken from the spare ones.
    #[inline]
    fn fill(&self, slot: u32, bytes: &[u8]) -> Span {
        let span = self.start_of(slot, bytes.len());
        // SAFETY: nothing else uses the buffer.
        unsafe { buffers::bytes(span, bytes.len()) }.copy_from_slice(bytes);
        span
    }

    /// Whether the user can make a post now.
    #[inline]
    fn admit(&mut self, key: Key, purpose: Purpose, needs_buffer: bool) -> bool {
        let is_allowed = self.channels.get_mut(key).is_some_and(|channel| {
            channel.close_gate();
            channel.is_open() && !(purpose.is_message() && channel.credits.is_empty())
        });
        let has_room = is_allowed && !(needs_buffer && self.spare.is_empty()) && self.has_room(key);
        self.pressure.admits(has_room)
    }

    /// For a message that has been admitted. Returns whether it is to ask for a grant. Where
    /// senders are shared an ask needs a body, and so is a send of its own.
    #[inline]
    fn spend_credit(&mut self, key: Key) -> bool {
        let channel = self.channels.get_mut(key).filter(|channel| channel.lane.is_some());
        channel.is_some_and(|channel| {
            let is_due = channel.credits.spend(1);
            channel.debts.asks += u32::from(is_due && Q::SHARED);
            is_due && !Q::SHARED
        })
    }

    #[inline]
    fn has_room(&mut self, key: Key) -> bool {
        self.outstanding < self.plan.send_completions / 2
            && self.claim_lane(key)
            && self.channels.get_mut(key).is_some_and(|channel| {
                !channel.is_packing && channel.close_gate().is_some_and(|lane| lane.has_room())
            })
    }

    #[inline]
    fn post(&mut self, key: Key, mark: Mark, work: Work<'_>) -> Sent {
        // SAFETY: a buffer stays with the mark, and a loan lasts until a flush or the channel's end.
        self.commit(key, mark, |sender, route, flags| unsafe { sender.post(route, work, flags) })
    }

    /// Makes a post of the user's that has been admitted, and what follows from it.
    #[inline]
    fn commit(&mut self, key: Key, mark: Mark, post: impl Post<Q>) -> Sent {
        let sent = self.record(key, mark, post);
        let Some(channel) = self.channels.get_mut(key) else { return sent };
        if !channel.debts.is_empty() {
            self.pay(key);
        } else if let (Phase::Open, Some(lane)) = (&channel.phase, &mut channel.lane) {
            lane.open_gate(channel.credits.quietly());
        }
        sent
    }

    /// `Queued` if the channel has failed, and the post will never leave.
    #[inline]
    fn record(&mut self, key: Key, mark: Mark, post: impl Post<Q>) -> Sent {
        let Some(Channel { lane: Some(lane), route, is_fenced, .. }) = self.channels.get_mut(key)
        else {
            self.spare.extend(mark.buffer);
            return Sent::Queued;
        };
        let mut flags = Flags::empty();
        if mark.purpose != Purpose::Control {
            flags.set(Flags::FENCE, std::mem::take(is_fenced));
        }
        // Idle lanes may keep half of the buffers. The rest are sure to come back.
        let has_plenty = self.spare.len() > self.buffers.send.count as usize / 2;
        let covered = lane.count(mark, has_plenty);
        self.outstanding += covered;
        flags.set(Flags::SIGNAL, covered != 0);
        match post(&mut lane.sender, route, flags) {
            Ok(()) => Sent::Done,
            Err(error) => {
                self.fail(key, error);
                Sent::Queued
            }
        }
    }
}

/// The call to a sender that makes one post.
trait Post<Q: ReliableQueues>: FnOnce(&mut Q::Sender, &Q::Route, Flags) -> Result<()> {}

impl<Q: ReliableQueues, F> Post<Q> for F where
    F: FnOnce(&mut Q::Sender, &Q::Route, Flags) -> Result<()>
{
}
