//! Reads a socket, and hands what it finds to the user.

use std::io::{IoSliceMut, Read};

use ucs::Result;
use uct::{Events, Handler};
use zerocopy::IntoBytes;

use crate::channel::Channel;
use crate::socket::received;
use crate::spares::Spares;
use crate::wire::frame::{MAX_MESSAGE, WORD};
use crate::wire::{Decoder, Item};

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
    words: Vec<u64>,
    stashes: Spares<Vec<u64>>,
}

/// What one turn of reading came to.
#[derive(Default)]
pub(crate) struct Intake {
    pub bytes: usize,
    pub events: u32,
    pub heard_idle: bool,
    pub heard_bye: bool,
}

#[derive(Default)]
pub(crate) struct Input {
    decoder: Decoder,
    peeks_left: u8,
}

impl Input {
    /// Delivers a bounded amount of input. After an error there is no more.
    #[inline]
    pub(crate) fn read(
        &mut self,
        channel: &Channel,
        buffers: &mut Buffers,
        events: &Events<'_>,
        intake: &mut Intake,
    ) -> Result<()> {
        if buffers.words.is_empty() {
            buffers.words = vec![0; BUFFER_SIZE / WORD];
        }
        for _ in 0..READS_PER_TURN {
            let may_have_more = match self.read_in_place(channel, buffers, events, intake)? {
                Some(may_have_more) => may_have_more,
                None => self.read_buffered(channel, buffers, events, intake)?,
            };
            if !may_have_more {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn read_buffered(
        &mut self,
        channel: &Channel,
        buffers: &mut Buffers,
        events: &Events<'_>,
        intake: &mut Intake,
    ) -> Result<bool> {
        let is_peek = self.peeks_left > 0 && self.decoder.payload().is_none();
        let space = self.decoder.phase()..if is_peek { PEEK_SIZE } else { BUFFER_SIZE };
        let result = (&channel.socket).read(&mut buffers.words.as_mut_bytes()[space.clone()]);
        let count = received(result).map_err(|error| channel.lost(error))?;
        if count == 0 {
            return Ok(false);
        }
        let is_full = count == space.len();
        self.peeks_left = if is_full { 0 } else { self.peeks_left.saturating_sub(1) };
        self.deliver(count, channel, buffers, events, intake)?;
        Ok(is_full)
    }

    /// `None` unless a payload is due, and the user has a place for it.
    #[inline]
    fn read_in_place(
        &mut self,
        channel: &Channel,
        buffers: &mut Buffers,
        events: &Events<'_>,
        intake: &mut Intake,
    ) -> Result<Option<bool>> {
        let Some(payload) = self.decoder.payload() else { return Ok(None) };
        let (mut placed, mut beyond, mut outcome) = (0, 0, None);
        events.place(payload.id, payload.message, payload.offset, &mut |place| {
            let missing = payload.missing - placed;
            let length = place.len().min(missing);
            if length == 0 || matches!(outcome, Some(Err(_))) {
                return 0;
            }
            // The same call fetches the start of the next frame.
            let peek = if length == missing { PEEK_SIZE } else { 0 };
            let parts = [&mut place[..length], &mut buffers.words.as_mut_bytes()[..peek]];
            let result = received((&channel.socket).read_vectored(&mut parts.map(IoSliceMut::new)));
            let count = *result.as_ref().unwrap_or(&0);
            outcome = Some(result.map(|_| count == length + peek));
            placed += count.min(length);
            beyond = count.saturating_sub(length);
            count.min(length)
        });
        let may_have_more = outcome.transpose().map_err(|error| channel.lost(error))?;
        if placed > 0 {
            intake.bytes += placed;
            intake.events += 1;
            self.decoder.skip(placed);
            self.deliver(beyond, channel, buffers, events, intake)?;
        }
        Ok(may_have_more)
    }

    /// Decodes `count` bytes that were read into the buffer at the decoder's phase.
    #[inline]
    fn deliver(
        &mut self,
        count: usize,
        channel: &Channel,
        buffers: &Buffers,
        events: &Events<'_>,
        intake: &mut Intake,
    ) -> Result<()> {
        let bytes = &buffers.words.as_bytes()[self.decoder.phase()..][..count];
        if let Some(stash) = self.decoder.idle_stash().filter(|stash| stash.is_empty()) {
            *stash = buffers.stashes.take();
        }
        intake.bytes += count;
        let decoded = self.decoder.feed(bytes, |item| match item {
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
            Item::Idle => intake.heard_idle = true,
            Item::Bye => intake.heard_bye = true,
        });
        if self.decoder.payload().is_some_and(|payload| payload.missing >= BULK) {
            self.peeks_left = PEEKS_AFTER_BULK;
        }
        if let Some(stash) = self.decoder.idle_stash().filter(|stash| !stash.is_empty()) {
            buffers.stashes.give(std::mem::take(stash));
        }
        decoded.map_err(|error| error.context(format_args!("the connection to {}", channel.peer)))
    }
}
