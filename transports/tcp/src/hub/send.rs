//! From a send to the kernel: at once if possible, and otherwise through the link's output.

use std::sync::Arc;
use std::time::Instant;

use ucs::Key;
use uct::{Loan, Sent};
use zerocopy::IntoBytes;

use super::Hub;
use crate::channel::{Channel, MAX_COPIED, Output};
use crate::link::{Flush, Ledger, Link, Stage};
use crate::wire::frame::{Header, Kind, LONG_FRONT, MAX_PADDING, WORD};

/// No frame is accepted while this many bytes wait, and a burst is written when it reaches them.
const OUTPUT_LIMIT: usize = 64 << 10;
/// A shorter frame stays on the rail that the stream is in.
const MIN_STRIPED_FRAME: usize = 16 << 10;
/// An output buffer grows past this only for the copy of a loan.
const MAX_SPARE_OUTPUT: usize = 256 << 10;

impl Hub {
    /// Sends the message that `pack` writes, and then `payload`.
    #[inline]
    pub(crate) fn send(
        &self,
        (link, member): (&Link, Key),
        id: u8,
        capacity: usize,
        pack: impl FnOnce(&mut [u8]) -> usize,
        payload: Option<Loan>,
    ) -> Sent {
        if !self.has_room(link) {
            return self.refuse(link);
        }
        let mut words = self.frames.take();
        let needed = (LONG_FRONT.max(WORD + capacity) + MAX_PADDING).div_ceil(WORD);
        if words.len() < needed {
            words.resize(needed, 0);
        }
        let frame = words.as_mut_bytes();
        link.is_packing.set(true);
        let length = pack(&mut frame[WORD..][..capacity]).min(capacity);
        link.is_packing.set(false);

        let header = Header::message(id, length, payload.map_or(0, |loan| loan.length()));
        frame[..WORD].copy_from_slice(&header.emit());
        // The buffer last held a message to some other peer.
        match payload {
            None => frame[WORD + length..][..MAX_PADDING].fill(0),
            Some(_) => frame[WORD + length..header.front()].fill(0),
        }
        let front = &frame[..header.front()];
        let sent = link.if_open(|channel| {
            link.ledger.with(|ledger| {
                if payload.is_some() {
                    ledger.lender = Some(member);
                }
                self.submit(link, ledger, channel, front, payload)
            })
        });
        self.frames.give(words);
        // Progress from inside `pack` may have found the link dead, and has said so.
        sent.unwrap_or(Sent::Queued)
    }

    #[inline]
    pub(crate) fn flush(&self, link: &Link, key: Key) -> Sent {
        link.ledger.with(|ledger| {
            let Some(member) = ledger.members.get_mut(key) else { return Sent::Queued };
            if ledger.written == ledger.accepted && member.queued_flushes == 0 {
                return Sent::Done;
            }
            // Whatever completes the bytes or the flush before this one also completes this one.
            member.queued_flushes += 1;
            ledger.flushes.push_back(Flush { position: ledger.accepted, member: key });
            Sent::Queued
        })
    }

    /// The link has no endpoint, and so no loan: the frame always has room.
    pub(super) fn send_control(&self, link: &Link, kind: Kind) {
        let frame = Header::control(kind).emit();
        link.if_open(|channel| {
            link.ledger.with(|ledger| self.submit(link, ledger, channel, &frame, None))
        });
    }

    #[inline]
    pub(super) fn has_room(&self, link: &Link) -> bool {
        let has_room = |channel: &Arc<Channel>| {
            link.ledger.with(|ledger| !ledger.is_blocked) && !link.is_resumable.get() || {
                let output = channel.output.lock();
                !output.has_loan()
                    && output.copied.len() < OUTPUT_LIMIT
                    && output.bundle.takes_frames()
            }
        };
        !link.is_packing.get() && link.if_open(has_room) == Some(true)
    }

    #[cold]
    fn refuse(&self, link: &Link) -> Sent {
        link.ledger.with(|ledger| {
            ledger.has_refused = true;
            if link.is_packing.get() {
                self.visit_later(link, ledger);
            }
        });
        if let (true, Some(peer)) = (link.is_unused(), link.peer.get()) {
            link.stage.replace(Stage::Dialing);
            self.agent.dial(self.setup.identity, link.pair, peer.clone(), link.is_resumable.get());
        }
        Sent::Full
    }

    #[inline]
    pub(super) fn submit(
        &self,
        link: &Link,
        ledger: &mut Ledger,
        channel: &Arc<Channel>,
        front: &[u8],
        payload: Option<Loan>,
    ) -> Sent {
        let length = front.len() + payload.map_or(0, |loan| loan.length());
        ledger.accepted += length as u64;
        let turn = self.polling.with(|polling| {
            polling.expect_input();
            polling.turn
        });
        let mut output = channel.output.lock();
        if output.copied.capacity() == 0 {
            output.copied = self.outputs.take();
        }
        if ledger.is_blocked {
            output.push(front, payload);
        } else if self.setup.coalesces
            && length <= MAX_COPIED
            && output.copied.len() + length < OUTPUT_LIMIT
            && (!output.is_empty() || ledger.burst.may_hold(turn, Instant::now))
        {
            output.push(front, payload);
            output.is_held = true;
            let was_scheduled = std::mem::replace(&mut output.is_scheduled, true);
            drop(output);
            self.visit_later(link, ledger);
            if !was_scheduled {
                self.agent.write_soon(channel);
            }
        } else {
            let is_striped = length >= MIN_STRIPED_FRAME && self.setup.stripes && output.is_empty();
            let wants_rails = is_striped && output.bundle.stripe(length);
            output.send(front, payload);
            self.after_writing(link, ledger, &mut output);
            drop(output);
            if wants_rails {
                self.agent.seek_rails(channel);
            }
            if ledger.has_complete_flush() {
                self.visit_later(link, ledger);
            }
        }
        if ledger.written == ledger.accepted { Sent::Done } else { Sent::Queued }
    }

    /// Writes what waits. Returns whether the kernel has more than when we last looked.
    pub(super) fn write(&self, link: &Link) -> bool {
        let write = |channel: &Arc<Channel>| {
            link.ledger.with(|ledger| {
                let (before, mut output) = (ledger.written, channel.output.lock());
                output.drain();
                self.after_writing(link, ledger, &mut output);
                ledger.written != before
            })
        };
        link.if_open(write) == Some(true)
    }

    #[inline]
    fn after_writing(&self, link: &Link, ledger: &mut Ledger, output: &mut Output) {
        let is_idle = output.is_empty();
        if output.bundle.is_resumable() {
            ledger.written = output.bundle.departed(is_idle);
            self.watch_output(link, ledger, output);
        } else {
            ledger.written = output.bundle.written();
            if ledger.is_blocked || !is_idle {
                self.watch_output(link, ledger, output);
            }
        }
        if output.is_empty() {
            let spare = std::mem::take(&mut output.copied);
            if (1..=MAX_SPARE_OUTPUT).contains(&spare.capacity()) {
                self.outputs.give(spare);
            }
        }
    }

    #[inline]
    pub(super) fn visit_later(&self, link: &Link, ledger: &mut Ledger) {
        if self.open_links.get() > 0 && !std::mem::replace(&mut ledger.is_listed, true) {
            self.to_visit.with(|keys| keys.push_back(link.key));
        }
    }
}
