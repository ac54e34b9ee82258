//! The endpoint that spends its windows, and asks for more.

use std::cell::Cell;

use ucs::{Key, Status};
use uct::{Pending, Sent};

use super::{Kind, Need};
use crate::endpoint::Greeting;
use crate::inspect::report::Waiting;
use crate::protocol::message::Message;
use crate::protocol::{Delivery, Plan, Protocol, Scheme, Work};
use crate::stream::StreamSend;
use crate::tag::{MESSAGE_WEIGHT, OFFER_WEIGHT};
use crate::{Endpoint, RequestHandle, Worker, wire};

/// Each sender may pass the limit by about this much, and makes one round trip for half of it.
fn window(limit: usize) -> usize {
    (limit / 16).clamp(4 << 10, 1 << 20)
}

/// What an endpoint may still send to a worker that has a limit.
#[derive(Default)]
pub(crate) struct Allowance {
    /// By [`Kind`].
    accounts: [Account; 2],
    /// How many tagged messages may go as offers although the window is spent.
    offers: Cell<u32>,
    /// How much of the ordered queue reaches to its last work that is no tagged message.
    in_the_way: Cell<usize>,
    /// Stream sends wait here, where they hold nothing else up.
    parked: Pending<StreamSend>,
}

#[derive(Default)]
struct Account {
    spent: Cell<usize>,
    asked: Cell<Option<Need>>,
}

impl Allowance {
    fn account(&self, kind: Kind) -> &Account {
        &self.accounts[kind as usize]
    }

    /// `work` joins the ordered queue, behind `queued` others.
    #[inline]
    pub(crate) fn note_queued(&self, work: &Work, queued: usize) {
        if !matches!(work, Work::Message(message) if message.subject.is_tag()) {
            self.in_the_way.set(queued + 1);
        } else if queued == 0 {
            self.in_the_way.set(0);
        }
    }

    #[inline]
    pub(crate) fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub(crate) fn unpark(&self, handle: RequestHandle) -> Option<StreamSend> {
        self.parked.take_one(|send| send.is_unsent(handle))
    }

    pub(crate) fn unpark_all(&self) -> impl Iterator<Item = Work> {
        self.parked.purge().into_iter().map(Work::from)
    }
}

impl Endpoint {
    pub(crate) fn list_parked(&self, list: &mut dyn FnMut(Waiting)) {
        self.allowance.parked.for_each(|send| send.describe().into_iter().for_each(&mut *list));
    }

    /// Stands in for [`Protocol::advance`] on the ordered queue, if the peer has a limit.
    #[inline(never)]
    pub(crate) fn advance_within(&self, limit: usize, work: Work) -> Option<Work> {
        let rest = match work {
            Work::Message(message) if message.subject.is_tag() => self.send_tagged(limit, message),
            Work::Stream(send) => self.park(send),
            _ if self.allowance.has_parked() && follows_stream(&work) => Some(work),
            _ => work.advance(self),
        };
        if rest.is_none() {
            self.allowance.in_the_way.update(|ahead| ahead.saturating_sub(1));
        }
        rest
    }

    fn send_tagged(&self, limit: usize, mut message: Message) -> Option<Work> {
        let Some(plan) = self.plan() else { return Some(message.into()) };
        let Allowance { offers, in_the_way, .. } = &self.allowance;
        let is_spent = self.left(Kind::Tagged, limit) == 0;
        if is_spent && offers.get() == 0 {
            self.ask(Kind::Tagged, if in_the_way.get() > 0 { Need::Urgent } else { Need::Stalled });
            return Some(message.into());
        }
        if is_spent || message.source.length() > limit {
            message.delivery = Delivery::Rendezvous;
        }
        let weight = weight(&message, plan);
        let rest = message.advance(self);
        if !matches!(rest, Some(Work::Message(_))) {
            offers.update(|offers| offers.saturating_sub(1));
            self.spend(Kind::Tagged, limit, weight);
        }
        rest
    }

    fn park(&self, send: StreamSend) -> Option<Work> {
        if self.allowance.has_parked() {
            // If those are being run, nothing else says that this one has not been tried.
            self.worker().stay_awake();
        }
        match self.allowance.parked.make_room(1) {
            Ok(()) => self.allowance.parked.push(send),
            Err(error) => self.abort_for(&error, send.into()),
        }
        self.advance_parked();
        None
    }

    /// Returns how many stream sends it finished.
    pub(crate) fn advance_parked(&self) -> u32 {
        let Some(limit) = self.peer_limit() else { return 0 };
        self.allowance.parked.dispatch(|mut send| {
            let left = self.left(Kind::Stream, limit);
            if left == 0 {
                return Some(send);
            }
            let (sent, ended) = send.send_up_to(self, left);
            self.spend(Kind::Stream, limit, sent);
            match ended.or(self.failure()) {
                Some(status) => send.end(self, status),
                None => return Some(send),
            }
            None
        })
    }

    /// Lets `send` bypass the queues with a tagged message, if the window has room for it.
    #[inline(never)]
    pub(crate) fn send_tagged_within(
        &self,
        limit: usize,
        length: usize,
        send: &dyn Fn() -> Sent,
    ) -> Sent {
        if length > limit {
            return Sent::Full;
        }
        self.send_within(Kind::Tagged, limit, MESSAGE_WEIGHT + length, send)
    }

    /// The same for stream data.
    pub(crate) fn send_stream_within(
        &self,
        limit: usize,
        length: usize,
        send: &dyn Fn() -> Sent,
    ) -> Sent {
        if self.allowance.has_parked() {
            return Sent::Full;
        }
        self.send_within(Kind::Stream, limit, length, send)
    }

    fn send_within(
        &self,
        kind: Kind,
        limit: usize,
        weight: usize,
        send: &dyn Fn() -> Sent,
    ) -> Sent {
        let sent = if self.left(kind, limit) > 0 { send() } else { Sent::Full };
        if sent != Sent::Full {
            self.spend(kind, limit, weight);
        }
        sent
    }

    fn left(&self, kind: Kind, limit: usize) -> usize {
        window(limit).saturating_sub(self.allowance.account(kind).spent.get())
    }

    fn spend(&self, kind: Kind, limit: usize, weight: usize) {
        self.allowance.account(kind).spent.update(|spent| spent.saturating_add(weight));
        if self.left(kind, limit) <= window(limit) / 2 {
            self.ask(kind, Need::Soon);
        }
    }

    fn ask(&self, kind: Kind, need: Need) {
        let asked = &self.allowance.account(kind).asked;
        if asked.get() < Some(need) {
            asked.set(Some(need));
            let (from, asker) = (self.name(), self.key().to_bits());
            self.notify(wire::AskCredit { from, asker, kind: kind as u32, need: need as u32 });
        }
    }

    /// Ends work that there is no memory to queue.
    #[cold]
    pub(crate) fn abort_for(&self, error: &ucs::Error, work: Work) {
        log::error!("endpoint {}: {error}", self.label());
        work.abort(Status::NO_MEMORY);
    }
}

/// Whether it stands for all that was sent before it, parked or not.
fn follows_stream(work: &Work) -> bool {
    match work {
        Work::Barrier(barrier) => barrier.is_flush(),
        other => matches!(other, Work::Greeting(Greeting::Goodbye { .. })),
    }
}

/// What the receiver would hold for it.
fn weight(message: &Message, plan: &Plan) -> usize {
    let length = message.source.length();
    match message.choose(plan) {
        Scheme::Rendezvous if message.delivery != Delivery::Synchronous => OFFER_WEIGHT,
        Scheme::Rendezvous => OFFER_WEIGHT + length.min(plan.attr.max_packed),
        _ => MESSAGE_WEIGHT + length,
    }
}

impl Worker {
    pub(crate) fn on_credit(&self, wire::Credit { asker, kind, offers }: wire::Credit) {
        let Some(endpoint) = self.endpoint_at(Key::from_bits(asker)) else { return };
        let kind = Kind::from_wire(kind);
        let account = endpoint.allowance.account(kind);
        if kind == Kind::Tagged {
            endpoint.allowance.offers.set(offers);
        }
        // After offers the peer still owes us a window.
        account.asked.set((offers != 0).then_some(Need::Soon));
        if offers == 0 {
            account.spent.set(0);
        }
        endpoint.advance();
    }
}
