//! Tagged messages: sending, matching, probing and cancelling.

mod arrival;
mod backlog;
mod gap;
mod index;
mod lineup;
#[cfg(test)]
mod model;
mod posted;
mod queue;
mod unexpected;

use std::num::NonZeroU64;

pub(crate) use backlog::{MESSAGE_WEIGHT, OFFER_WEIGHT};
#[cfg(test)]
pub(crate) use model::seeded;
use ucs::{Key, Result, Status, error};
use uct::Sent;

use self::backlog::{Backlog, Held};
use self::posted::{Cancellable, Posted};
use crate::inspect::report::{MAX_LISTED, Waiting};
use crate::protocol::{Delivery, Envelope, Landing};
use crate::request::{Request, RequestHandle};
use crate::wire::{self, Head, Subject};
use crate::{Endpoint, Immediacy, Options, Outcome, Sink, Source, Started, TagInfo, Worker};

#[derive(Default)]
pub(crate) struct Matching {
    posted: Posted<(Sink, Request)>,
    backlog: Backlog,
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
        if self.only_posts(options) {
            return Ok(Started::Pending(self.post(tag, mask, sink, options)));
        }
        self.search_or_post(tag, mask, sink, *options)
    }

    /// Whether [`Self::tag_receive`] has nothing to do but [`Self::post`]: no message waits, and
    /// there is room.
    #[inline(always)]
    pub fn only_posts(&self, options: &Options) -> bool {
        options.immediacy != Immediacy::Required
            && self
                .matching
                .with(|matching| matching.backlog.is_empty() && !matching.posted.is_full())
            && self.has_request_for(options)
    }

    /// # Panics
    /// Perhaps, unless [`Self::only_posts`] has said that this will do.
    #[inline(always)]
    pub fn post(&self, tag: u64, mask: u64, sink: Sink, options: &Options) -> RequestHandle {
        let (request, handle) = self.start_pending(options);
        self.matching.with(
            #[inline(always)]
            |matching| matching.posted.post(tag, mask, (sink, request)),
        );
        handle
    }

    pub(crate) fn has_posted_receives(&self) -> bool {
        self.matching.with(|matching| !matching.posted.is_empty())
    }

    /// The bytes that unexpected messages take.
    pub(crate) fn unexpected_weight(&self) -> usize {
        self.backlog(|backlog| backlog.weight())
    }

    #[inline(always)]
    fn backlog<R>(&self, borrower: impl FnOnce(&mut Backlog) -> R) -> R {
        self.matching.with(
            #[inline(always)]
            |matching| borrower(&mut matching.backlog),
        )
    }

    #[inline(never)]
    fn search_or_post(&self, tag: u64, mask: u64, sink: Sink, options: Options) -> Result<Started> {
        self.reconsider_askers();
        let found = self.backlog(|backlog| backlog.find(tag, mask));
        if options.immediacy == Immediacy::Required
            && !found.is_some_and(|found| self.backlog(|backlog| backlog.is_whole(found)))
        {
            return Ok(Started::NOT_NOW);
        }
        let Some(found) = found else {
            self.matching.with(|matching| matching.posted.make_room())?;
            self.make_request_for(&options)?;
            return Ok(Started::Pending(self.post(tag, mask, sink, &options)));
        };
        self.start(&options, |request| {
            let (tag, held) = self.backlog(|backlog| backlog.remove(found));
            self.receive_held(tag, held, sink, request);
        })
    }

    /// How many receives and how many messages wait, and the oldest of each.
    pub(crate) fn list_matching(&self) -> (usize, usize, Vec<Waiting>) {
        self.matching.with(|Matching { posted, backlog }| {
            let receives = posted.iter().take(MAX_LISTED).map(|((mask, tag), (sink, _))| {
                let receive = Waiting::new("tagged receive", "a message that matches");
                receive.with_tag(tag).with_mask(mask).of_length(sink.length())
            });
            let listed = receives.chain(backlog.list().take(MAX_LISTED)).collect();
            (posted.len(), backlog.len(), listed)
        })
    }

    /// Looks for a message that has arrived. With `claim`, no receive but
    /// [`Self::receive_claimed`] can get it; without, the handle is good for nothing.
    pub fn tag_probe(&self, tag: u64, mask: u64, claim: bool) -> Option<(MessageHandle, TagInfo)> {
        let Some(found) = self.backlog(|backlog| backlog.find(tag, mask)) else {
            if !self.intake.probed_in_vain.replace(true) {
                self.reconsider_askers();
            }
            return None;
        };
        let info = self.backlog(|backlog| backlog.describe(found));
        let claimed = claim.then(|| self.backlog(|backlog| backlog.claim(found))).transpose();
        let claimed = claimed.map_err(|error| self.complain(error)).ok()?;
        // No key has a generation of zero, so 1 names nothing.
        Some((MessageHandle(NonZeroU64::new(claimed.map_or(1, Key::to_bits))?), info))
    }

    pub fn receive_claimed(
        &self,
        message: MessageHandle,
        sink: Sink,
        options: &Options,
    ) -> Result<Started> {
        let key = Key::from_bits(message.0.get());
        let is_whole = self.backlog(|backlog| backlog.is_claim_whole(key)).ok_or_else(|| {
            error!(INVALID_PARAM, "the message was not removed by a probe, or has been received")
        })?;
        if options.immediacy == Immediacy::Required && !is_whole {
            return Ok(Started::NOT_NOW);
        }
        self.reconsider_askers();
        self.start(options, |request| match self.backlog(|backlog| backlog.remove_claim(key)) {
            Ok((tag, held)) => self.receive_held(tag, held, sink, request),
            Err(status) => request.fail(status),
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
            Held::Offered { offer, .. } => {
                match self.backlog(|backlog| backlog.take_offer(offer)) {
                    Some(offered) => offered.accept(landing),
                    None => landing.fail(Status::CANCELED),
                }
            }
            _ => landing.fail(Status::NO_MEMORY),
        }
    }

    /// Returns whether the request was a receive that had not matched.
    pub(crate) fn cancel_posted(
        &self,
        handle: RequestHandle,
        ticket: impl FnOnce() -> u64,
    ) -> bool {
        let cancelled = self.matching.with(|matching| {
            matching.posted.cancel(ticket, |(_, request)| request.has_handle(handle))
        });
        let Some((sink, request)) = cancelled else { return false };
        drop(sink);
        request.complete(Outcome::of(Status::CANCELED));
        true
    }
}
