//! A tagged message arrives: it fills the oldest receive that matches, or is held.

use std::rc::Rc;

use ucs::{Error, Result, Status};

use super::backlog::{Backlog, Held};
use crate::protocol::{Landing, Offered};
use crate::request::Request;
use crate::{Endpoint, Outcome, Sink, TagInfo, Worker, wire};

impl Worker {
    #[inline(always)]
    pub(crate) fn on_tagged(&self, tag: u64, payload: &[u8]) {
        self.counters.tagged.count(payload.len());
        if payload.len() > ucs::copy::INLINE {
            return self.search_or_hold(tag, payload);
        }
        let oldest = self.matching.with(
            #[inline(always)]
            |matching| {
                let suits = |(sink, _): &(Sink, Request)| sink.is_plain_for(payload);
                matching.posted.take_oldest(tag, suits)
            },
        );
        let Some((mut plain, request)) = oldest else { return self.search_or_hold(tag, payload) };
        plain.fill_plain(payload);
        // It owns nothing, and a drop would be the only call on this path.
        std::mem::forget(plain);
        let info = TagInfo { sender_tag: tag, length: payload.len() };
        request.complete(Outcome { status: Status::OK, info });
    }

    #[cold]
    #[inline(never)]
    fn search_or_hold(&self, tag: u64, payload: &[u8]) {
        if let Some((sink, request)) = self.matching.with(|matching| matching.posted.take(tag)) {
            return Landing::all_at_once(sink, request, tag, payload);
        }
        if self.admit(tag) {
            let held = Held::tiny(payload).unwrap_or_else(|| {
                let copy = self.copy_of(payload);
                copy.map_or_else(|error| self.lose(payload.len(), error), Held::Whole)
            });
            self.backlog(|backlog| backlog.push(tag, held));
        }
    }

    pub(crate) fn on_tagged_start(&self, from: &Endpoint, tag: u64, length: usize) {
        if let Some(landing) = self.take_posted(tag, length) {
            from.assemble_into(landing);
        } else if self.admit(tag) {
            let held = match from.assemble_aside(length) {
                Ok(arrival) => Held::Fragmented { arrival, length },
                Err(error) => self.lose(length, error),
            };
            self.backlog(|backlog| backlog.push(tag, held));
        }
    }

    pub(crate) fn on_tagged_offer(&self, tag: u64, offered: Offered) {
        if let Some(landing) = self.take_posted(tag, offered.length()) {
            return offered.accept(landing);
        }
        self.hold_offer(tag, offered);
    }

    pub(crate) fn on_enclosed(&self, head: wire::Enclosed, payload: &[u8]) -> Result<()> {
        let Some(from) = self.sender(head.from) else { return Ok(()) };
        let length = head.length as usize;
        self.counters.tagged.count(length);
        match self.matching.with(|matching| matching.posted.take(head.tag)) {
            Some((sink, request)) if payload.len() == length => {
                let outcome = Landing::write_whole(sink, head.tag, payload);
                from.release_offer(head.offer, (request, outcome));
            }
            Some((sink, request)) => {
                let landing = Landing::new(sink, request, TagInfo { sender_tag: head.tag, length });
                from.land_enclosed(head.offer, length, payload, landing);
            }
            None => {
                let offered = Offered::enclosed(Rc::clone(&from), &head, payload);
                self.hold_offer(
                    head.tag,
                    offered.inspect_err(|error| from.refuse_offer(head.offer, error.status()))?,
                );
            }
        }
        Ok(())
    }

    fn hold_offer(&self, tag: u64, offered: Offered) {
        if self.admit(tag) {
            let lost = match self.backlog(Backlog::make_room_for_offer) {
                Ok(()) => return self.backlog(|backlog| backlog.push_offer(tag, offered)),
                Err(error) => self.lose(offered.length(), error),
            };
            self.backlog(|backlog| backlog.push(tag, lost));
        }
        offered.decline(Status::NO_MEMORY);
    }

    /// An offer that has matched, or that a probe has claimed, goes on as if nothing had been said.
    pub(crate) fn on_withdraw(&self, wire::Withdraw { from, offer }: wire::Withdraw) {
        let withdrawn = self.backlog(|backlog| backlog.withdraw(|held| held.is(from, offer)));
        withdrawn.into_iter().for_each(|offered| offered.decline(Status::CANCELED));
    }

    fn take_posted(&self, sender_tag: u64, length: usize) -> Option<Landing> {
        self.counters.tagged.count(length);
        let (sink, request) = self.matching.with(|matching| matching.posted.take(sender_tag))?;
        Some(Landing::new(sink, request, TagInfo { sender_tag, length }))
    }

    #[inline(always)]
    fn admit(&self, tag: u64) -> bool {
        self.counters.unexpected.add(1);
        match self.backlog(|backlog| backlog.admit(tag)) {
            Ok(()) => return true,
            Err(Some(error)) => self.complain(error),
            Err(None) => {}
        }
        false
    }

    #[cold]
    fn lose(&self, length: usize, error: Error) -> Held {
        self.complain(error);
        Held::Lost { length }
    }

    #[cold]
    pub(super) fn complain(&self, error: Error) {
        if self.backlog(Backlog::may_complain) {
            log::error!(
                "cannot hold more unexpected messages, so their receives will fail: {error}, or \
                 make senders wait with UCX_MAX_UNEXPECTED"
            );
        }
    }
}
