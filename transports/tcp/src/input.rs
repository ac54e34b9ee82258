//! Reads a channel, and hands what it finds to the user.

use std::ops::Range;
use std::sync::Arc;

use ucs::{Error, error};
use uct::{Events, Handler};

use crate::channel::{Bundle, Channel, Strand};
use crate::resume::{Catchup, RECEIPT_EVERY};
use crate::spares::Spares;
use crate::wire::frame::MAX_MESSAGE;
use crate::wire::{Decoder, Hop, Item};

const BUFFER_SIZE: usize = 2 * MAX_MESSAGE;
const READS_PER_TURN: usize = 4;
/// A payload this long is worth a system call of its own, to save copying it.
const BULK: usize = 16 << 10;
/// Near such payloads, a read stops this far in, so that little of one lands in our buffer.
const PEEK_SIZE: usize = 512;
/// How many reads stay short after one: a few small messages often stand between two.
const PEEKS_AFTER_BULK: u8 = 4;

/// The buffers that all links of an iface read into.
#[derive(Default)]
pub(crate) struct Buffers {
    /// Empty until the first read.
    room: PageAligned,
    stashes: Spares<Vec<u64>>,
}

/// [`BUFFER_SIZE`] bytes that start a page. Where `malloc` would put them, the kernel can be slow
/// to fill them: see [`crate::wire::frame::LONG_FRONT`].
#[derive(Default)]
struct PageAligned {
    storage: Vec<u8>,
    start: usize,
}

impl PageAligned {
    const PAGE: usize = 4096;

    #[cold]
    fn new() -> Self {
        let storage = vec![0u8; BUFFER_SIZE + Self::PAGE];
        Self { start: storage.as_ptr().addr().wrapping_neg() % Self::PAGE, storage }
    }

    #[inline]
    fn bytes(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..]
    }
}

/// What one turn of reading came to.
#[derive(Default)]
pub(crate) struct Intake {
    pub bytes: usize,
    pub events: u32,
    /// Any of the below has happened.
    pub is_eventful: bool,
    pub heard_idle: bool,
    pub heard_bye: bool,
    pub heard_end: bool,
    pub receipt: Option<u64>,
}

impl Intake {
    #[cold]
    fn note(&mut self, control: &Item<'_>) {
        self.is_eventful = true;
        self.heard_idle |= *control == Item::Idle;
        self.heard_bye |= *control == Item::Bye;
        self.heard_end |= *control == Item::End;
        if let Item::Receipt(position) = control {
            self.receipt = Some(*position);
        }
    }
}

/// Why there is no more input.
pub(crate) enum Stop {
    /// The socket has ended. Another may replace it.
    Lost(Error),
    /// What came cannot be the stream.
    Garbled(Error),
}

type Result<T> = std::result::Result<T, Stop>;

/// Everything that a turn of reading works with.
pub(crate) struct Turn<'a, 'e> {
    pub channel: &'a Channel,
    pub buffers: &'a mut Buffers,
    pub events: &'a Events<'e>,
    pub intake: &'a mut Intake,
}

#[derive(Default)]
pub(crate) struct Input {
    decoder: Decoder,
    peeks_left: u8,
    /// Where the stream is. `None` while it waits to be resumed.
    strand: Option<Arc<Strand>>,
    epoch: u32,
    rail: u8,
    /// For each rail, what was read past the hop that left it.
    read_ahead: Vec<Vec<u8>>,
    catchup: Option<Box<Catchup>>,
    /// The position in our latest receipt.
    receipted: u64,
}

impl Input {
    pub(crate) fn strand(&self) -> Option<&Arc<Strand>> {
        self.strand.as_ref()
    }

    pub(crate) fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Reads the first socket of the bundle's epoch from its start.
    pub(crate) fn start_on(&mut self, bundle: &Bundle) {
        (self.strand, self.epoch, self.rail) =
            (Some(bundle.first().clone()), bundle.epochs.current(), 0);
        self.read_ahead.clear();
        self.decoder.rewind();
        self.catchup = (self.epoch > 0).then(|| Box::new(Catchup::to(self.decoder.position())));
    }

    pub(crate) fn pause(&mut self) {
        self.strand = None;
    }

    /// The position to confirm, if enough has been read since the last time.
    pub(crate) fn take_receipt(&mut self) -> Option<u64> {
        let position = self.decoder.position();
        (position - self.receipted >= RECEIPT_EVERY).then(|| {
            self.receipted = position;
            position
        })
    }

    /// Delivers a bounded amount of input.
    #[inline]
    pub(crate) fn read(&mut self, turn: &mut Turn<'_, '_>) -> Result<()> {
        if turn.buffers.room.storage.is_empty() {
            turn.buffers.room = PageAligned::new();
        }
        for _ in 0..READS_PER_TURN {
            let may_have_more = if self.catchup.is_some() {
                self.catch_up(turn)?
            } else if let Some(may_have_more) = self.read_in_place(turn)? {
                may_have_more
            } else {
                self.read_buffered(turn)?
            };
            if !may_have_more {
                break;
            }
        }
        Ok(())
    }

    #[cold]
    fn catch_up(&mut self, turn: &mut Turn<'_, '_>) -> Result<bool> {
        let (Some(strand), Some(catchup)) = (&self.strand, &mut self.catchup) else {
            return Ok(false);
        };
        let space =
            &mut turn.buffers.room.bytes()[..catchup.wanted().min(BUFFER_SIZE as u64) as usize];
        let count = strand.read(space).map_err(Stop::Lost)?;
        catchup.take(&space[..count]).map_err(|error| garbled(strand, error))?;
        self.catchup.take_if(|catchup| catchup.wanted() == 0);
        turn.intake.bytes += count;
        turn.intake.events += u32::from(count > 0);
        Ok(count > 0)
    }

    #[inline]
    fn read_buffered(&mut self, turn: &mut Turn<'_, '_>) -> Result<bool> {
        let Some(strand) = &self.strand else { return Ok(false) };
        let is_peek = self.peeks_left > 0 && self.decoder.payload().is_none();
        let space = self.decoder.phase()..if is_peek { PEEK_SIZE } else { BUFFER_SIZE };
        let count =
            strand.read(&mut turn.buffers.room.bytes()[space.clone()]).map_err(Stop::Lost)?;
        if count == 0 {
            return Ok(false);
        }
        let is_full = count == space.len();
        self.peeks_left = if is_full { 0 } else { self.peeks_left.saturating_sub(1) };
        Ok(self.deliver(count, turn)? || is_full)
    }

    /// `None` unless a payload is due, and the user has a place for it.
    #[inline]
    fn read_in_place(&mut self, turn: &mut Turn<'_, '_>) -> Result<Option<bool>> {
        let (Some(payload), Some(strand)) = (self.decoder.payload(), &self.strand) else {
            return Ok(None);
        };
        let (mut placed, mut beyond, mut outcome) = (0, 0, None);
        turn.events.place(payload.id, payload.message, payload.offset, &mut |place| {
            let missing = payload.missing - placed;
            let length = place.len().min(missing);
            if length == 0 || matches!(outcome, Some(Err(_))) {
                return 0;
            }
            // The same call fetches the start of the next frame.
            let peek = if length == missing { PEEK_SIZE } else { 0 };
            let result = strand
                .read_vectored([&mut place[..length], &mut turn.buffers.room.bytes()[..peek]]);
            let count = *result.as_ref().unwrap_or(&0);
            outcome = Some(result.map(|_| count == length + peek));
            placed += count.min(length);
            beyond = count.saturating_sub(length);
            count.min(length)
        });
        // Even before an error: the user has these bytes, and must not get them again.
        let mut has_hopped = false;
        if placed > 0 {
            turn.intake.bytes += placed;
            turn.intake.events += 1;
            self.decoder.skip(placed);
            has_hopped = self.deliver(beyond, turn)?;
        }
        Ok(outcome
            .transpose()
            .map_err(Stop::Lost)?
            .map(|may_have_more| may_have_more || has_hopped))
    }

    /// Decodes `count` bytes that were read into the buffer at the decoder's phase. Returns whether
    /// the stream has hopped to another rail.
    #[inline]
    fn deliver(&mut self, mut count: usize, turn: &mut Turn<'_, '_>) -> Result<bool> {
        if let Some(stash) = self.decoder.idle_stash().filter(|stash| stash.is_empty()) {
            *stash = turn.buffers.stashes.take();
        }
        turn.intake.bytes += count;
        let mut has_hopped = false;
        while let Some((rail, unused)) = self.decode(count, turn)? {
            count = self.hop(rail, unused, turn)?;
            has_hopped = true;
        }
        if self.decoder.payload().is_some_and(|payload| payload.missing >= BULK) {
            self.peeks_left = PEEKS_AFTER_BULK;
        }
        if let Some(stash) = self.decoder.idle_stash().filter(|stash| !stash.is_empty()) {
            turn.buffers.stashes.give(std::mem::take(stash));
        }
        Ok(has_hopped)
    }

    /// Stops at a hop, and returns its rail and the part of the buffer that follows it.
    #[inline]
    fn decode(
        &mut self,
        count: usize,
        turn: &mut Turn<'_, '_>,
    ) -> Result<Option<(u8, Range<usize>)>> {
        let (start, Turn { buffers, events, intake, .. }) = (self.decoder.phase(), turn);
        let decoded =
            self.decoder.feed(&buffers.room.bytes()[start..][..count], |item| match item {
                Item::Message { id, bytes } => {
                    intake.events += 1;
                    events.message(id, bytes);
                }
                Item::Piece { payload, bytes } => {
                    if payload.missing >= BULK {
                        self.peeks_left = PEEKS_AFTER_BULK;
                    }
                    intake.events += 1;
                    events.piece(payload.id, payload.message, payload.offset, bytes);
                }
                control => intake.note(&control),
            });
        let end = start + count;
        match (decoded, &self.strand) {
            (Ok(hop), _) => Ok(hop.map(|Hop { rail, rest }| (rail, end - rest.len()..end))),
            (Err(error), Some(strand)) => Err(garbled(strand, error)),
            (Err(error), None) => Err(Stop::Garbled(error)),
        }
    }

    /// Keeps the `unused` part of the buffer for the rail that is left. Returns how much it has put
    /// there instead, from when the new rail was last left.
    fn hop(&mut self, rail: u8, unused: Range<usize>, turn: &mut Turn<'_, '_>) -> Result<usize> {
        turn.intake.is_eventful = true;
        self.strand = Some(turn.channel.with_bundle(|bundle| match bundle.inbound(rail) {
            _ if bundle.epochs.current() != self.epoch => {
                Err(Stop::Lost(error!(CONNECTION_RESET, "the rail has been replaced")))
            }
            Some(strand) => Ok(strand.clone()),
            None => Err(garbled(
                bundle.first(),
                error!(IO_ERROR, "the peer named rail {rail}, which it has not made"),
            )),
        })?);
        let (from, to) = (usize::from(std::mem::replace(&mut self.rail, rail)), usize::from(rail));
        self.read_ahead.resize_with(self.read_ahead.len().max(from.max(to) + 1), Vec::new);
        let buffer = turn.buffers.room.bytes();
        self.read_ahead[from].extend(&buffer[unused]);
        let ahead = &mut self.read_ahead[to];
        let count = ahead.len();
        buffer[..count].copy_from_slice(ahead);
        ahead.clear();
        ahead.shrink_to(PEEK_SIZE);
        // A large frame is next.
        self.peeks_left = PEEKS_AFTER_BULK;
        Ok(count)
    }
}

#[cold]
fn garbled(strand: &Strand, error: Error) -> Stop {
    Stop::Garbled(error.context(format_args!("the connection to {}", strand.peer)))
}
