//! Accesses that a device carries out over a rail, with no help from the target's worker.

use std::cell::Cell;
use std::rc::Rc;

use ucs::{Lent, MemoryType, Result, Status, error};
use uct::{Atomic, Sent};

use super::Barrier;
use crate::endpoint::RailList;
use crate::inspect::Way;
use crate::link::{Access, Action, Link, Then};
use crate::protocol::{Protocol, Work};
use crate::request::Request;
use crate::{Endpoint, Immediacy, Options, Outcome, RemoteKey, Sink, Source, Started};

/// An endpoint's writes and reads over rails, numbered from 1.
#[derive(Default)]
pub(super) struct Direct {
    started: Cell<u64>,
    /// All up to this one are complete at the target.
    finished: Cell<u64>,
    /// A flush of the rails has been asked for that covers all up to this one.
    asked: Cell<u64>,
    /// The rails of the unfinished ones.
    rails: Lent<Vec<Rc<Link>>>,
    /// The worker's fence count at the newest.
    last_epoch: Cell<u64>,
}

impl Direct {
    #[inline]
    pub(super) fn is_outstanding(&self) -> bool {
        self.started.get() != self.finished.get()
    }

    fn finish_up_to(&self, serial: u64) {
        self.finished.update(|finished| finished.max(serial));
        if !self.is_outstanding() {
            self.discard();
        }
    }

    pub(super) fn discard(&self) {
        self.rails.with(Vec::clear);
    }
}

/// The buffer that an access uses until it ends.
pub(super) enum Buffer {
    Source(Source),
    Sink(Option<Sink>),
}

/// An access that has been taken to its rail, and the rail's answer.
pub(super) struct Begun {
    rail: Rc<Link>,
    access: Access,
    sent: Sent,
}

/// An access that its user waits for, or else a flush of the rails.
pub(crate) struct Accessed {
    endpoint: Rc<Endpoint>,
    serial: u64,
    user: Option<(Buffer, Request)>,
}

impl Accessed {
    pub(crate) fn end(self, result: Result<()>) {
        let Self { endpoint, serial, user } = self;
        let status = result.as_ref().map_or_else(ucs::Error::status, |()| Status::OK);
        match result {
            // Writes that were reported complete may be lost, and cannot be repeated.
            Err(error) => endpoint.doom(error),
            Ok(()) if user.is_some() => endpoint.end_transfer(serial),
            Ok(()) => endpoint.rma.direct.finish_up_to(serial),
        }
        if let Some((buffer, request)) = user {
            drop(buffer);
            request.complete(Outcome::of(status));
        }
    }
}

impl Endpoint {
    /// Counts an access over this rail, and returns its number.
    fn begin_transfer(&self, rail: &Rc<Link>) -> u64 {
        let direct = &self.rma.direct;
        if !self.rma.is_outstanding() {
            self.rma.first_epoch.set(self.worker().epoch.get());
        }
        direct.rails.with(|used| {
            if !used.iter().any(|known| Rc::ptr_eq(known, rail)) {
                used.push(Rc::clone(rail));
            }
        });
        self.mark_unsettled();
        direct.started.update(|started| started + 1);
        direct.started.get()
    }

    /// An access has ended with a flush of its rail. That covers the earlier ones if they had no other.
    fn end_transfer(&self, serial: u64) {
        let direct = &self.rma.direct;
        if direct.rails.with(|used| used.len() == 1) || direct.finished.get() + 1 == serial {
            direct.finish_up_to(serial);
        }
    }

    /// Has the rails flushed, and returns what to ask [`Self::has_finished`] about.
    pub(crate) fn flush_rails(&self) -> u64 {
        let direct = &self.rma.direct;
        let serial = direct.started.get();
        if direct.is_outstanding() && direct.asked.replace(serial) != serial {
            let rails = self.rails_with_accesses();
            let flushed = Accessed { endpoint: self.share(), serial, user: None };
            let stripes = rails.into_iter().map(|rail| (rail, None));
            self.worker().transfer(stripes, Then::Accessed(flushed));
        }
        serial
    }

    pub(crate) fn has_finished(&self, serial: u64) -> bool {
        self.rma.direct.finished.get() >= serial
    }

    pub(crate) fn rails_with_accesses(&self) -> RailList {
        self.rma.direct.rails.with(|used| used.iter().cloned().collect())
    }

    /// Whether an access may go over `rail` now. A fence holds it back, unless all that it must
    /// follow went over that rail too, which then keeps the order.
    fn may_take(&self, rail: &Rc<Link>) -> bool {
        let is_all = |used: &mut Vec<Rc<Link>>| used.iter().all(|one| Rc::ptr_eq(one, rail));
        self.may_overtake() || !self.rma.awaits_target() && self.rma.direct.rails.with(is_all)
    }

    /// Takes `action` to the best rail for the key's memory. `None` leaves it to another way.
    #[inline]
    pub(super) fn begin_over(
        &self,
        action: Action,
        address: u64,
        key: &RemoteKey,
        options: &Options,
    ) -> Option<Begun> {
        let at_once = options.immediacy == Immediacy::Required;
        self.worker().has_rails().then(|| self.find_rail(action, address, key, at_once))?
    }

    /// What has to be over `at_once` can only be what a rail copies inside the call.
    fn find_rail(
        &self,
        action: Action,
        address: u64,
        key: &RemoteKey,
        at_once: bool,
    ) -> Option<Begun> {
        self.rails(key.memory_type()).into_iter().find_map(|rail| {
            let attr = rail.attr();
            let can = match action {
                Action::Atomic(atomic, old) => {
                    attr.coherent_atomics && attr.can_apply(&atomic) && !(at_once && old.is_some())
                }
                Action::Put(from) if at_once => {
                    [from.memory(), key.memory_type()] == [MemoryType::Host; 2]
                        && from.length() <= attr.max_unregistered
                }
                _ => !at_once,
            };
            let key =
                key.for_peer_domain(rail.peer_domain).filter(|_| can && self.may_take(&rail))?;
            let access = rail.prepare(action, address, key)?;
            self.begin_on(rail, access).ok()
        })
    }

    fn begin_on(&self, rail: Rc<Link>, mut access: Access) -> Result<Begun> {
        let (direct, epoch) = (&self.rma.direct, self.worker().epoch.get());
        access.fenced = direct.last_epoch.get() != epoch && direct.is_outstanding();
        let sent = rail.start_at_once(&mut access).inspect_err(|error| rail.shun(error))?;
        Ok(Begun { rail, access, sent })
    }

    /// Counts an access, queues it if it found no room, and keeps its `buffer` until it is over.
    pub(super) fn conclude_over(
        &self,
        begun: Begun,
        buffer: Buffer,
        options: &Options,
    ) -> Result<Started> {
        let Begun { rail, access, sent } = begun;
        if sent == Sent::Full && options.immediacy == Immediacy::Required {
            return Ok(Started::NOT_NOW);
        }
        self.rma.direct.last_epoch.set(self.worker().epoch.get());
        match &buffer {
            Buffer::Source(source) => self.tallies.count(Way::PutByDevice, source.length()),
            Buffer::Sink(sink) => {
                self.tallies.count(Way::ReadByDevice, sink.as_ref().map_or(0, Sink::length))
            }
        }
        let serial = self.begin_transfer(&rail);
        if sent == Sent::Done || options.immediacy == Immediacy::Required {
            drop(buffer);
            return self.worker().finished(options, Outcome::OK);
        }
        self.worker().start(options, |request| {
            let user = Accessed { endpoint: self.share(), serial, user: Some((buffer, request)) };
            let stripe = (rail, (sent == Sent::Full).then_some(access));
            self.worker().transfer([stripe], Then::Accessed(user));
        })
    }

    /// An atomic on memory whose owner has all of them made by the device of this `domain`.
    pub(super) fn atomic_by_device(
        &self,
        (atomic, address): (Atomic, u64),
        (key, domain): (&RemoteKey, u8),
        mut result: Option<Sink>,
        options: &Options,
    ) -> Result<Started> {
        let action = Action::Atomic(atomic, result.as_ref().and_then(Sink::loan));
        let on_host = result.as_mut().is_none_or(|result| result.as_bytes().is_some());
        let prepared = (self.rail_where(|_, _, peer_domain| peer_domain == domain))
            .filter(|rail| on_host && rail.attr().can_apply(&atomic))
            .and_then(|rail| {
                Some((rail.prepare(action, address, key.for_peer_domain(domain)?)?, rail))
            });
        let (access, rail) = prepared.ok_or_else(|| {
            let (op, bytes) = (atomic.op, atomic.width.bytes());
            error!(UNSUPPORTED, "the target's device must make all atomics, and cannot make this {op:?} of {bytes} bytes for us")
                .with_remedy("set UCX_ATOMIC_MODE=cpu at the target")
        })?;
        if options.immediacy == Immediacy::Required && (result.is_some() || !self.may_take(&rail)) {
            return Ok(Started::NOT_NOW);
        }
        if self.may_take(&rail) {
            return self.conclude_over(self.begin_on(rail, access)?, Buffer::Sink(result), options);
        }
        let writes = self.rma.writes.get();
        self.submit(Barrier::confirming(writes));
        self.worker().start(options, |request| {
            self.rma.reads_queued.update(|reads| reads + 1);
            self.submit(LateAtomic(Box::new(Late { rail, access, result, request, writes })));
        })
    }
}

/// A device's atomic that a fence has put behind accesses which went other ways.
pub(crate) struct LateAtomic(Box<Late>);

struct Late {
    rail: Rc<Link>,
    access: Access,
    result: Option<Sink>,
    request: Request,
    /// How many emulated writes came before it.
    writes: u64,
}

impl Protocol for LateAtomic {
    fn advance(self, endpoint: &Endpoint) -> Option<Work> {
        if endpoint.rma.confirmed.get() < self.0.writes {
            return Some(self.into());
        }
        let Late { rail, access, result, request, .. } = *self.0;
        let serial = endpoint.begin_transfer(&rail);
        endpoint.rma.reads_queued.update(|reads| reads.saturating_sub(1));
        let user = Some((Buffer::Sink(result), request));
        let accessed = Accessed { endpoint: endpoint.share(), serial, user };
        endpoint.worker().transfer([(rail, Some(access))], Then::Accessed(accessed));
        None
    }

    fn abort(self, status: Status) {
        drop(self.0.result);
        self.0.request.fail(status);
    }
}
