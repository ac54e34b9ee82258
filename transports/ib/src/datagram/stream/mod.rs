//! Reliable, ordered messages between two ifaces, over packets that may be lost, repeated or late.
//!
//! The two directions are independent. Each opens with a hello, and needs no answer to start. Every
//! packet carries a receipt for the other direction. A receiver drops what comes out of order and
//! reports the gap, and the sender goes back to it. Silence alone only causes a probe, since it
//! usually means that the peer is computing.

mod incoming;
mod outgoing;
mod patience;
#[cfg(test)]
mod tests;

use std::time::Duration;

use ucs::BufferPool;

use self::incoming::Incoming;
pub use self::incoming::Taken;
use self::outgoing::Outgoing;
pub use self::patience::Timing;
use self::patience::{Patience, Verdict};
use crate::wire::{Head, Kind, Packet};

/// The longest message.
pub const MAX_MESSAGE: usize = 8192;
/// The packets that may be sent before the peer has named its window.
const FIRST_WINDOW: u32 = 32;
/// The most packets of one message, all of which follow once the first fits in the window.
const MAX_PARTS: u32 = MAX_MESSAGE.div_ceil(256 - Packet::HEADER) as u32;

/// How far `to` is ahead of `from`, among numbers that wrap around.
#[inline(always)]
fn ahead(to: u32, from: u32) -> i32 {
    to.wrapping_sub(from) as i32
}

/// Why a peer is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Silent,
    /// It answers probes, but gets none of our data.
    Deaf,
}

pub struct Stream {
    outgoing: Outgoing,
    incoming: Incoming,
    patience: Patience,
    /// A probe is to be sent.
    has_question: bool,
    /// Any packet would show that the peer exists.
    wants_sign_of_life: bool,
    /// A packet has come since the last check, and since the last probe.
    is_heard: bool,
    has_answered: bool,
    /// One came between the last two probes.
    is_answering: bool,
}

impl Stream {
    /// Packets carry up to `payload` bytes. The peer may send `window` that the user has not taken.
    pub fn new(first_sequence: u32, payload: usize, window: u16) -> Self {
        Self {
            outgoing: Outgoing::new(first_sequence, payload),
            incoming: Incoming::new(window),
            patience: Patience::default(),
            has_question: false,
            wants_sign_of_life: false,
            is_heard: false,
            has_answered: false,
            is_answering: false,
        }
    }

    /// Whether the hello has been pushed, which must come before all else.
    #[inline]
    pub fn has_greeted(&self) -> bool {
        self.outgoing.has_greeted()
    }

    /// Whether the peer may know of this stream.
    pub fn is_known(&self) -> bool {
        self.has_greeted() || self.incoming.is_open()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.outgoing.has_room()
    }

    #[inline]
    pub fn packets_for(&self, length: usize) -> u32 {
        self.outgoing.packets_for(length)
    }

    /// Queues a hello, or with [`Kind::End`] a message.
    #[inline]
    pub fn push(&mut self, kind: Kind, bytes: Vec<u8>) {
        self.outgoing.push(kind, bytes);
    }

    #[inline]
    pub fn has_output(&self) -> bool {
        self.outgoing.has_output() || self.has_question || self.incoming.is_receipt_due()
    }

    /// Takes the next packet to send.
    #[inline]
    pub fn next_packet(&mut self) -> Option<(Head, &[u8])> {
        let (kind, sequence, asks, payload) = if self.outgoing.has_output() {
            self.outgoing.next_packet()
        } else if std::mem::take(&mut self.has_question) {
            self.outgoing.probe()
        } else if self.incoming.is_receipt_due() {
            (Kind::Ack, 0, false, &[][..])
        } else {
            return None;
        };
        Some((Head { kind, sequence, asks, receipt: self.incoming.receipt() }, payload))
    }

    pub fn bye(&mut self) -> Head {
        Head { kind: Kind::Bye, sequence: 0, asks: false, receipt: self.incoming.receipt() }
    }

    #[inline]
    pub fn receive(&mut self, head: &Head, payload: &[u8], pool: &BufferPool) -> Taken {
        (self.is_heard, self.has_answered, self.wants_sign_of_life) = (true, true, false);
        if head.receipt.is_some_and(|receipt| self.outgoing.confirm(receipt, pool)) {
            self.patience = Patience::default();
        } else if self.outgoing.is_delivered() {
            self.patience.hear();
        }
        self.incoming.accept(head, payload, pool)
    }

    /// The packets of a message that the user has not taken yet count against the window.
    pub fn hold(&mut self, packets: u32) {
        self.incoming.held += packets;
    }

    pub fn release(&mut self, packets: u32) {
        self.incoming.held -= packets;
    }

    /// Makes sure that the peer is heard from between this call and the next, or is probed.
    pub fn check(&mut self) {
        self.wants_sign_of_life |= !std::mem::take(&mut self.is_heard);
    }

    /// Sends a receipt now, if the peer is owed one.
    pub fn hurry_receipt(&mut self) {
        self.incoming.hurry();
    }

    pub fn is_delivered(&self) -> bool {
        self.outgoing.is_delivered()
    }

    #[inline]
    pub fn needs_ticks(&self) -> bool {
        self.awaits_answer() || self.incoming.owes_receipt()
    }

    /// On a loss, what was not delivered is dropped, and sending starts again with a hello.
    pub fn tick(&mut self, now: Duration, timing: &Timing) -> Result<(), Loss> {
        self.incoming.tick();
        if !self.awaits_answer() {
            self.patience = Patience::default();
            return Ok(());
        }
        match self.patience.tick(now, timing) {
            Verdict::Wait => {}
            Verdict::Probe => {
                self.has_question = true;
                self.is_answering = std::mem::take(&mut self.has_answered);
            }
            Verdict::GiveUp => {
                self.outgoing.restart();
                self.patience = Patience::default();
                (self.has_question, self.wants_sign_of_life) = (false, false);
                return Err(if self.is_answering { Loss::Deaf } else { Loss::Silent });
            }
        }
        Ok(())
    }

    #[inline]
    fn awaits_answer(&self) -> bool {
        self.outgoing.awaits_receipt() || self.wants_sign_of_life
    }
}
