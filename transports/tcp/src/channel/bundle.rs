//! The sockets of a channel, as one place to write bytes.
//!
//! The first socket carries both directions. A rail carries only what its dialer sends. At any
//! time a stream is in one of them, and a hop frame leads the reader to the next. The kernel sends
//! from all of them at once, and yet the bytes are read in order, straight into their place.

use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use ucs::{Error, Result, Status};

use super::Strand;
use crate::resume::{Epochs, MIN_WINDOW, Replay};
use crate::settings::{Keepalive, Settings};
use crate::socket;
use crate::wire::Session;
use crate::wire::frame::{self, WORD};

/// About what one rail gets before the next has its turn. It fits a socket's buffers, so that one
/// rail fills while the receiver reads another.
pub(crate) const STRIPE: usize = 256 << 10;

#[derive(Debug)]
pub(crate) enum Health {
    Working,
    /// A resumable channel waits for a new socket.
    Broken(Error),
    Failed(Error),
}

/// A hop frame that the kernel has not taken whole.
struct Hop {
    rail: u8,
    sent: usize,
}

struct Resumable {
    replay: Replay,
    window: usize,
    keepalive: Keepalive,
    /// How much of the stream has left this host.
    departed: u64,
    /// A socket that becomes writable when its last bytes have.
    lagging: Option<Arc<Strand>>,
}

pub(crate) struct Bundle {
    pub epochs: Epochs,
    health: Health,
    /// The first socket, and our rails by their numbers.
    outbound: Vec<Arc<Strand>>,
    /// The peer's rails, with their numbers.
    inbound: Vec<(u8, Arc<Strand>)>,
    current: usize,
    hop: Option<Hop>,
    /// The bytes of large frames since the last choice of a rail.
    striped: usize,
    has_sought_rails: bool,
    resumable: Option<Box<Resumable>>,
    /// How many bytes of the stream the kernel has taken, ever.
    written: u64,
}

impl Bundle {
    pub(super) fn new(first: Strand, session: Session) -> Self {
        Self {
            epochs: Epochs::new(session.is_odd()),
            health: Health::Working,
            outbound: vec![Arc::new(first)],
            inbound: Vec::new(),
            current: 0,
            hop: None,
            striped: 0,
            has_sought_rails: false,
            resumable: None,
            written: 0,
        }
    }

    #[inline]
    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    /// How much of a resumable stream would arrive if this process exited now. What the kernel has
    /// yet to send would not: the peer's next receipt makes it reset the connection.
    ///
    /// If there is nothing more to write, this also finds the [`Self::lagging`] socket.
    pub(crate) fn departed(&mut self, is_idle: bool) -> u64 {
        let is_current = self.is_working() && self.is_caught_up();
        let Some(resumable) = self.resumable.as_deref_mut() else { return self.written };
        let unsent = self.outbound.iter().find(|strand| socket::unsent(&strand.socket) > 0);
        let known = if is_current && unsent.is_none() {
            self.written
        } else {
            resumable.replay.confirmed()
        };
        resumable.departed = resumable.departed.max(known);
        let lagging = unsent.filter(|_| is_idle && is_current);
        if lagging.map(Arc::as_ptr) != resumable.lagging.as_ref().map(Arc::as_ptr) {
            resumable.lagging.iter().for_each(|old| socket::wake_when_sent(&old.socket, false));
            lagging.iter().for_each(|new| socket::wake_when_sent(&new.socket, true));
            resumable.lagging = lagging.cloned();
        }
        resumable.departed
    }

    pub(crate) fn lagging(&self) -> Option<&Arc<Strand>> {
        self.resumable.as_ref()?.lagging.as_ref()
    }

    pub(crate) fn health(&self) -> &Health {
        &self.health
    }

    #[inline]
    pub(crate) fn is_working(&self) -> bool {
        matches!(self.health, Health::Working)
    }

    pub(crate) fn is_resumable(&self) -> bool {
        self.resumable.is_some()
    }

    /// Whether new bytes are the next to be written.
    #[inline]
    pub(crate) fn is_caught_up(&self) -> bool {
        self.hop.is_none() && self.resumable.as_ref().is_none_or(|one| one.replay.is_caught_up())
    }

    /// False while too much waits for a receipt. Only whole frames are refused, so that a receipt
    /// of our own never waits for one.
    pub(crate) fn takes_frames(&self) -> bool {
        self.is_working()
            && self.resumable.as_ref().is_none_or(|one| one.replay.length() < one.window)
    }

    pub(crate) fn first(&self) -> &Arc<Strand> {
        &self.outbound[0]
    }

    /// Where the next bytes go.
    pub(crate) fn current(&self) -> &Arc<Strand> {
        &self.outbound[self.current]
    }

    pub(crate) fn outbound(&self) -> &[Arc<Strand>] {
        &self.outbound
    }

    pub(crate) fn strands(&self) -> impl Iterator<Item = &Arc<Strand>> {
        self.outbound.iter().chain(self.inbound.iter().map(|(_, strand)| strand))
    }

    /// Where the peer's hop to this rail leads.
    pub(crate) fn inbound(&self, rail: u8) -> Option<&Arc<Strand>> {
        let theirs = self.inbound.iter().find(|(number, _)| *number == rail);
        theirs.map(|(_, strand)| strand).or((rail == 0).then(|| self.first()))
    }

    /// Returns how many bytes the kernel took.
    #[inline]
    pub(super) fn write(&mut self, parts: [&[u8]; 4]) -> usize {
        if !self.is_working() {
            return 0;
        }
        let result = match self.hop.is_none() && self.resumable.is_none() {
            true => self.current().write(parts),
            false => self.catch_up_and_write(parts),
        };
        let taken = result.unwrap_or_else(|error| {
            self.lose(error);
            0
        });
        self.written += taken as u64;
        taken
    }

    #[inline(never)]
    fn catch_up_and_write(&mut self, parts: [&[u8]; 4]) -> Result<usize> {
        if let Some(Hop { rail, sent }) = &mut self.hop {
            *sent +=
                self.outbound[self.current].write([&frame::hop(*rail)[*sent..], &[], &[], &[]])?;
            if *sent < WORD {
                return Ok(0);
            }
            (self.current, self.hop) = ((*rail).into(), None);
        }
        let strand = &self.outbound[self.current];
        let Some(Resumable { replay, .. }) = self.resumable.as_deref_mut() else {
            return strand.write(parts);
        };
        let [preamble, older, newer] = replay.backlog();
        replay.advance(strand.write([preamble, older, newer, &[]])?);
        if !replay.is_caught_up() {
            return Ok(0);
        }
        let taken = strand.write(parts)?;
        parts.iter().fold(taken, |left, part| {
            replay.record(&part[..left.min(part.len())]);
            left.saturating_sub(part.len())
        });
        Ok(taken)
    }

    /// Chooses the rail for a large frame that comes next. Returns true, once in each epoch, when
    /// there have been enough such frames to be worth dialing rails for.
    pub(crate) fn stripe(&mut self, length: usize) -> bool {
        let count = self.outbound.len();
        if count > 1 && self.striped >= STRIPE / 2 {
            // The shortest queue wins, so a slower rail gets less. Equals take turns.
            let queued =
                |&rail: &usize| socket::unacknowledged(&self.outbound[rail].socket) / (STRIPE / 4);
            let best = (1..=count).map(|step| (self.current + step) % count).min_by_key(queued);
            self.hop = best
                .filter(|&rail| rail != self.current)
                .map(|rail| Hop { rail: rail as u8, sent: 0 });
            self.striped = 0;
        }
        self.striped = self.striped.saturating_add(length);
        self.striped >= STRIPE && !std::mem::replace(&mut self.has_sought_rails, true)
    }

    pub(crate) fn add_outbound(&mut self, strand: Strand) {
        self.outbound.push(self.prepare(strand));
    }

    pub(crate) fn add_inbound(&mut self, rail: u8, strand: Strand) -> Arc<Strand> {
        let strand = self.prepare(strand);
        // Its dialer gave the earlier one up before using it.
        self.inbound.retain(|(number, _)| *number != rail);
        self.inbound.push((rail, strand.clone()));
        strand
    }

    fn prepare(&self, strand: Strand) -> Arc<Strand> {
        self.watch_briskly(&strand);
        Arc::new(strand)
    }

    fn watch_briskly(&self, strand: &Strand) {
        if let Some(resumable) = &self.resumable {
            let _noticed_later = socket::keep_alive(&strand.socket, resumable.keepalive);
        }
    }

    /// Keeps what is written from now on. Returns false if it did so already.
    pub(crate) fn make_resumable(&mut self, settings: &Settings) -> bool {
        if self.is_resumable() {
            return false;
        }
        self.resumable = Some(Box::new(Resumable {
            replay: Replay::starting_at(self.written),
            window: settings.failover_window.0.max(MIN_WINDOW),
            keepalive: settings.brisk_keepalive(),
            departed: self.written,
            lagging: None,
        }));
        self.strands().for_each(|strand| self.watch_briskly(strand));
        true
    }

    pub(crate) fn replay(&mut self) -> Option<&mut Replay> {
        self.resumable.as_mut().map(|resumable| &mut resumable.replay)
    }

    /// Replaces all sockets, unless the epoch is an old one. Returns whether it did.
    pub(crate) fn resume(&mut self, epoch: u32, strand: Strand) -> bool {
        if matches!(self.health, Health::Failed(_)) || !self.epochs.adopt(epoch) {
            return false;
        }
        for old in self.strands() {
            // Or the kernel would go on sending down a dead path for minutes.
            let _only_wasteful = old.socket.set_linger(Some(Duration::ZERO));
            old.shut_down(Shutdown::Both);
        }
        (self.outbound, self.inbound) = (vec![self.prepare(strand)], Vec::new());
        (self.current, self.hop, self.striped, self.has_sought_rails) = (0, None, 0, false);
        self.replay().into_iter().for_each(Replay::rewind);
        self.health = Health::Working;
        true
    }

    /// One of the sockets is of no more use. The reader gets the remaining input, and then an end.
    #[cold]
    pub(crate) fn lose(&mut self, error: Error) {
        if !self.is_working() {
            return;
        }
        // A peer that has gone may still have its last words on the way down its rails.
        match error.status() {
            Status::CONNECTION_RESET => {
                self.outbound.iter().for_each(|ours| ours.shut_down(Shutdown::Both))
            }
            _ => self.strands().for_each(|strand| strand.shut_down(Shutdown::Both)),
        }
        self.health =
            if self.is_resumable() { Health::Broken(error) } else { Health::Failed(error) };
    }

    /// Ends the channel for good. Returns the first reason that it was given.
    #[cold]
    pub(crate) fn fail(&mut self, error: Error) -> Error {
        self.strands().for_each(|strand| strand.shut_down(Shutdown::Both));
        if let Health::Failed(earlier) = &self.health {
            return earlier.clone();
        }
        self.health = Health::Failed(error.clone());
        error
    }
}
