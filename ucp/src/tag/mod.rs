//! Tagged messages: sending, matching, probing and cancelling.

#[cfg(test)]
mod model;
mod posted;
mod queue;
mod unexpected;

use std::num::NonZeroU64;

#[cfg(test)]
pub(crate) use model::seeded;
use ucs::{Key, Result, Slab, Status, error};
use uct::Sent;

use self::posted::{Cancellable, Posted};
use self::unexpected::Unexpected;
use crate::protocol::{Delivery, Envelope, Landing, Offered};
use crate::request::{Request, RequestHandle};
use crate::wire::{self, Head, Subject};
use crate::{Bytes, Endpoint, Immediacy, Options, Outcome, Sink, Source, Started, TagInfo, Worker};

const TINY: usize = 32;

/// A message that came before its receive.
enum Held {
    Tiny {
        length: u8,
        bytes: [u8; TINY],
    },
    Whole(Bytes),
    /// In the worker's `arrivals`, perhaps not all there yet.
    Fragmented {
        arrival: Key,
        length: usize,
    },
    Offered(Offered),
    /// Too large to hold. Its receive gets the error, so that nobody waits for it in vain.
    Lost {
        length: usize,
    },
}

impl Held {
    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Tiny { length, bytes } => Some(&bytes[..usize::from(*length)]),
            Self::Whole(bytes) => Some(bytes),
            _ => None,
        }
    }

    fn length(&self) -> usize {
        match self {
            Self::Tiny { length, .. } => usize::from(*length),
            Self::Whole(bytes) => bytes.len(),
            Self::Fragmented { length, .. } | Self::Lost { length } => *length,
            Self::Offered(offered) => offered.length(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Matching {
    posted: Posted<(Sink, Request)>,
    unexpected: Unexpected<Held>,
    /// Taken out of matching by a probe.
    claimed: Slab<(u64, Held)>,
}

impl Cancellable for (Sink, Request) {
    fn set_ticket(&self, ticket: u64) {
        self.1.set_ticket(ticket);
    }
}

/// Names a message that a probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageHandle(pub NonZeroU64);

impl Endpoint {
    #[inline(always)]
    pub fn tag_send(&self, tag: u64, source: Source, options: &Options) -> Result<Started> {
        match source.as_bytes().map_or(Sent::Full, |bytes| self.tag_send_short(tag, bytes)) {
            Sent::Done => self.worker().finished(options, Outcome::OK),
            Sent::Queued => self.wait_until_left(options),
            Sent::Full => self.tag_send_longer(tag, source, *options),
        }
    }

    /// The first step of [`Self::tag_send`], for a caller whose options take work to find. After
    /// `Queued` it calls [`Self::wait_until_left`], and after `Full` it starts again in full.
    #[inline(always)]
    pub fn tag_send_short(&self, tag: u64, bytes: &[u8]) -> Sent {
        self.send_short(wire::Tag::ID, tag, bytes)
    }

    #[inline(never)]
    fn tag_send_longer(&self, tag: u64, source: Source, options: Options) -> Result<Started> {
        self.send(Envelope::new(Subject::tag(tag), &[]), source, Delivery::Any, &options)
    }

    /// Completes only when the message has matched a receive.
    pub fn tag_send_sync(&self, tag: u64, source: Source, options: &Options) -> Result<Started> {
        self.send(Envelope::new(Subject::tag(tag), &[]), source, Delivery::Synchronous, options)
    }
}

impl Worker {
    /// Receives the oldest message whose tag equals `tag` in the bits of `mask`. One that is too
    /// long fills the buffer and ends with `MESSAGE_TRUNCATED`, its own tag and its own length.
    #[inline(always)]
    pub fn tag_receive(
        &self,
        tag: u64,
        mask: u64,
        sink: Sink,
        options: &Options,
    ) -> Result<Started> {
        if self.has_unexpected() || options.immediacy == Immediacy::Required {
            return self.search_or_post(tag, mask, sink, *options);
        }
        self.post(tag, mask, sink, options)
    }

    /// Whether any message waits for a receive. If none does, [`Self::tag_receive`] only posts.
    #[inline(always)]
    pub fn has_unexpected(&self) -> bool {
        self.matching.with(|matching| !matching.unexpected.is_empty())
    }

    #[inline(always)]
    fn post(&self, tag: u64, mask: u64, sink: Sink, options: &Options) -> Result<Started> {
        let (request, started) = self.start_pending(options)?;
        self.matching.with(
            #[inline(always)]
            |matching| matching.posted.post(tag, mask, (sink, request)),
        );
        Ok(started)
    }

    #[inline(never)]
    fn search_or_post(&self, tag: u64, mask: u64, sink: Sink, options: Options) -> Result<Started> {
        let Some(place) = self.matching.with(|matching| matching.unexpected.find(tag, mask)) else {
            return match options.immediacy {
                Immediacy::Required => Ok(Started::NOT_NOW),
                _ => self.post(tag, mask, sink, &options),
            };
        };
        let is_whole = |matching: &mut Matching| matching.unexpected.get(place).1.bytes().is_some();
        if options.immediacy == Immediacy::Required && !self.matching.with(is_whole) {
            return Ok(Started::NOT_NOW);
        }
        self.start(&options, |request| {
            let (tag, held) = self.matching.with(|matching| matching.unexpected.remove(place));
            self.receive_held(tag, held, sink, request);
        })
    }

    /// Looks for a message that has arrived. With `claim`, no receive but
    /// [`Self::receive_claimed`] can get it; without, the handle is good for nothing.
    pub fn tag_probe(&self, tag: u64, mask: u64, claim: bool) -> Option<(MessageHandle, TagInfo)> {
        self.matching.with(|Matching { unexpected, claimed, .. }| {
            let place = unexpected.find(tag, mask)?;
            let (sender_tag, held) = unexpected.get(place);
            let info = TagInfo { sender_tag: *sender_tag, length: held.length() };
            // No key has a generation of zero, so 1 names nothing.
            let bits = if claim { claimed.insert(unexpected.remove(place)).to_bits() } else { 1 };
            Some((MessageHandle(NonZeroU64::new(bits)?), info))
        })
    }

    pub fn receive_claimed(
        &self,
        message: MessageHandle,
        sink: Sink,
        options: &Options,
    ) -> Result<Started> {
        let key = Key::from_bits(message.0.get());
        let is_whole = self
            .matching
            .with(|matching| matching.claimed.get(key).map(|(_, held)| held.bytes().is_some()))
            .ok_or_else(|| {
                error!(
                    INVALID_PARAM,
                    "the message was not removed by a probe, or has been received"
                )
            })?;
        if options.immediacy == Immediacy::Required && !is_whole {
            return Ok(Started::NOT_NOW);
        }
        self.start(options, |request| {
            match self.matching.with(|matching| matching.claimed.remove(key)) {
                Some((tag, held)) => self.receive_held(tag, held, sink, request),
                None => request.fail(Status::INVALID_PARAM),
            }
        })
    }

    #[inline(always)]
    fn receive_held(&self, sender_tag: u64, held: Held, sink: Sink, request: Request) {
        match held.bytes() {
            Some(bytes) => Landing::all_at_once(sink, request, sender_tag, bytes),
            None => self.receive_unfinished(sender_tag, held, sink, request),
        }
    }

    #[inline(never)]
    fn receive_unfinished(&self, sender_tag: u64, held: Held, sink: Sink, request: Request) {
        let landing = Landing::new(sink, request, TagInfo { sender_tag, length: held.length() });
        match held {
            Held::Fragmented { arrival, .. } => self.redirect_arrival(arrival, landing),
            Held::Offered(offered) => offered.accept(landing),
            _ => landing.fail(Status::NO_MEMORY),
        }
    }

    pub(crate) fn cancel_receive(&self, handle: RequestHandle, ticket: impl FnOnce() -> u64) {
        let cancelled = self.matching.with(|matching| {
            matching.posted.cancel(ticket, |(_, request)| request.has_handle(handle))
        });
        if let Some((sink, request)) = cancelled {
            drop(sink);
            request.complete(Outcome::of(Status::CANCELED));
        }
    }

    #[inline(always)]
    pub(crate) fn on_tagged(&self, tag: u64, payload: &[u8]) {
        // A plain buffer runs no user code, so it is filled where it is queued.
        let filled = self.matching.with(
            #[inline(always)]
            |matching| {
                let fill = |(sink, _): &mut (Sink, Request)| {
                    payload.len() <= ucs::copy::INLINE && sink.fill_plain(payload)
                };
                matching.posted.take_oldest(tag, fill).map(|(plain, request)| {
                    std::mem::forget(plain);
                    request
                })
            },
        );
        let info = TagInfo { sender_tag: tag, length: payload.len() };
        match filled {
            Some(request) => request.complete(Outcome { status: Status::OK, info }),
            None => self.search_or_hold(tag, payload),
        }
    }

    #[inline(never)]
    fn search_or_hold(&self, tag: u64, payload: &[u8]) {
        if let Some((sink, request)) = self.matching.with(|matching| matching.posted.take(tag)) {
            return Landing::all_at_once(sink, request, tag, payload);
        }
        let mut bytes = [0; TINY];
        let held = if let Some(room) = bytes.get_mut(..payload.len()) {
            ucs::copy::bytes(room, payload);
            Held::Tiny { length: payload.len() as u8, bytes }
        } else {
            self.copy_of(payload).map_or_else(|error| lost(payload.len(), &error), Held::Whole)
        };
        self.hold(tag, held);
    }

    #[inline(always)]
    fn hold(&self, tag: u64, held: Held) {
        self.matching.with(|matching| matching.unexpected.push(tag, held));
    }

    fn take_posted(&self, sender_tag: u64, length: usize) -> Option<Landing> {
        let (sink, request) = self.matching.with(|matching| matching.posted.take(sender_tag))?;
        Some(Landing::new(sink, request, TagInfo { sender_tag, length }))
    }

    pub(crate) fn on_tagged_start(&self, from: &Endpoint, tag: u64, length: usize) {
        match self.take_posted(tag, length) {
            Some(landing) => from.assemble_into(landing),
            None => match from.assemble_aside(length) {
                Ok(arrival) => self.hold(tag, Held::Fragmented { arrival, length }),
                Err(error) => self.hold(tag, lost(length, &error)),
            },
        }
    }

    pub(crate) fn on_tagged_offer(&self, tag: u64, offered: Offered) {
        match self.take_posted(tag, offered.length()) {
            Some(landing) => offered.accept(landing),
            None => self.hold(tag, Held::Offered(offered)),
        }
    }
}

#[cold]
fn lost(length: usize, error: &ucs::Error) -> Held {
    log::error!(
        "cannot hold an unexpected message of {length} bytes, so its receive will fail: {error}"
    );
    Held::Lost { length }
}
