//! How a stream goes on over a new connection. Nothing here does I/O or reads a clock.
//!
//! Each side keeps what it has written until a receipt covers it. When a connection breaks, either
//! side dials another, and [`Epochs`] settles which one counts if both do. On that connection each
//! first says where its [`Replay`] starts, and then sends all of it. The reader's [`Catchup`] drops
//! what it has seen before.
//!
//! So a writer needs nothing from its own reader to go on, and the background thread can mend a
//! channel while its user computes.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use ucs::{Result, bail};

const POSITION: usize = size_of::<u64>();

/// A reader sends a receipt when it has read this much since the last.
pub(crate) const RECEIPT_EVERY: u64 = 64 << 10;
/// A writer with less room would stop too often to wait for one.
pub(crate) const MIN_WINDOW: usize = 4 * RECEIPT_EVERY as usize;

/// Numbers the connections of a channel. Both sides end up on the highest that they have met.
#[derive(Debug)]
pub(crate) struct Epochs {
    current: u32,
    highest: u32,
    /// The two sides never propose the same number.
    is_odd: bool,
}

impl Epochs {
    pub(crate) fn new(is_odd: bool) -> Self {
        Self { current: 0, highest: 0, is_odd }
    }

    pub(crate) fn current(&self) -> u32 {
        self.current
    }

    /// The number for a connection that we dial.
    pub(crate) fn propose(&mut self) -> u32 {
        let step = if (self.highest % 2 == 1) == self.is_odd { 2 } else { 1 };
        self.highest = self.highest.saturating_add(step);
        self.highest
    }

    pub(crate) fn is_newer(&self, epoch: u32) -> bool {
        epoch > self.current
    }

    /// Returns whether the connection with this number replaces the current one.
    pub(crate) fn adopt(&mut self, epoch: u32) -> bool {
        self.highest = self.highest.max(epoch);
        let is_newer = self.is_newer(epoch);
        self.current = self.current.max(epoch);
        is_newer
    }
}

/// The end of a stream, from the last receipt on.
#[derive(Debug, Default)]
pub(crate) struct Replay {
    start: u64,
    bytes: VecDeque<u8>,
    /// How many of the bytes the current connection has been given.
    sent: usize,
    confirmed: u64,
    /// What the connection is still to be told of `start`, before any of the bytes.
    preamble: VecDeque<u8>,
}

impl Replay {
    pub(crate) fn starting_at(start: u64) -> Self {
        Self { start, ..Self::default() }
    }

    pub(crate) fn length(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn confirmed(&self) -> u64 {
        self.confirmed
    }

    pub(crate) fn is_caught_up(&self) -> bool {
        self.preamble.is_empty() && self.sent == self.bytes.len()
    }

    /// Keeps new bytes, which a connection that had caught up has taken.
    pub(crate) fn record(&mut self, bytes: &[u8]) {
        debug_assert!(self.is_caught_up());
        self.bytes.extend(bytes);
        self.sent = self.bytes.len();
    }

    /// The peer has read up to `position`.
    pub(crate) fn confirm(&mut self, position: u64) -> Result<()> {
        let end = self.start + self.bytes.len() as u64;
        if position > end {
            bail!(IO_ERROR, "the peer confirms {position} bytes, of only {end} that were sent");
        }
        self.confirmed = self.confirmed.max(position);
        self.advance(0);
        Ok(())
    }

    /// Starts again, for a new connection.
    pub(crate) fn rewind(&mut self) {
        self.sent = self.bytes.len();
        self.preamble.clear();
        self.advance(0);
        (self.sent, self.preamble) = (0, self.start.to_le_bytes().into());
    }

    /// What the connection must be given before any new bytes.
    pub(crate) fn backlog(&self) -> [&[u8]; 3] {
        let (older, newer) = self.bytes.as_slices();
        let of_older = self.sent.min(older.len());
        [self.preamble.as_slices().0, &older[of_older..], &newer[self.sent - of_older..]]
    }

    /// The connection has taken `count` bytes of the backlog.
    pub(crate) fn advance(&mut self, count: usize) {
        let of_preamble = count.min(self.preamble.len());
        self.preamble.drain(..of_preamble);
        self.sent += count - of_preamble;
        // The reader counts on every byte after the announced start, even one that it has.
        let spent = self.confirmed.saturating_sub(self.start).min(self.sent as u64);
        self.bytes.drain(..spent as usize);
        (self.start, self.sent) = (self.start + spent, self.sent - spent as usize);
    }

    /// Gives back the memory that a burst left behind.
    pub(crate) fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
    }
}

/// Reads a new connection up to where the stream has not been seen before.
#[derive(Debug)]
pub(crate) struct Catchup {
    position: u64,
    preamble: Vec<u8>,
    repeated: u64,
}

impl Catchup {
    pub(crate) fn to(position: u64) -> Self {
        Self { position, preamble: Vec::new(), repeated: 0 }
    }

    /// The most that the next read may bring. Zero when the new bytes are next.
    pub(crate) fn wanted(&self) -> u64 {
        (POSITION - self.preamble.len()) as u64 + self.repeated
    }

    pub(crate) fn take(&mut self, bytes: &[u8]) -> Result<()> {
        if self.preamble.len() == POSITION {
            self.repeated -= bytes.len() as u64;
            return Ok(());
        }
        self.preamble.extend(bytes);
        if let Some(start) = self.preamble.first_chunk().copied().map(u64::from_le_bytes) {
            let Some(repeated) = self.position.checked_sub(start) else {
                let lost = start - self.position;
                bail!(CONNECTION_RESET, "{lost} bytes were lost before failover had been agreed");
            };
            self.repeated = repeated;
        }
        Ok(())
    }
}
