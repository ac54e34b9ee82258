//! The side that makes an offer, and moves the data that the receiver asks for.

use std::rc::Rc;

use ucs::growth::Room;
use ucs::{Key, MemoryType, Status};
use uct::{Loan, Sent};
use zerocopy::IntoBytes;

use super::grant::Grants;
use super::split::Help;
use super::staging::Staging;
use crate::context::RendezvousScheme;
use crate::inspect::Way;
use crate::inspect::report::Waiting;
use crate::protocol::message::Message;
use crate::protocol::{Delivery, Fragments, Plan, Protocol, Scheme, Step, Work};
use crate::request::Request;
use crate::wire::{self, Frame, Head, Offer};
use crate::{Endpoint, Outcome, Source, Worker};

/// Below this, two copies through shared memory beat one between devices, for which two processes
/// on one GPU take turns of over 100 µs.
const STAGED_BELOW: usize = 128 << 10;

/// A message that has been offered.
pub(crate) struct OpenOffer {
    pub(crate) endpoint: Rc<Endpoint>,
    subject: wire::Subject,
    staging: Option<Box<Staging>>,
    fragments: Fragments,
    /// Any lets the receiver read the message, and so makes us wait for its release.
    grants: Grants,
    request: Request,
}

impl OpenOffer {
    pub(crate) fn describe(&self) -> Waiting {
        Waiting::send(self.subject, self.fragments.length(), super::MATCH)
            .with_peer_of(&self.endpoint)
    }

    pub(crate) fn is_for(&self, handle: crate::RequestHandle) -> bool {
        self.request.has_handle(handle)
    }

    pub(super) fn loan(&self) -> Option<Loan> {
        self.fragments.loan()
    }

    /// Ends the use of the buffer.
    pub(super) fn into_request(self) -> Request {
        drop((self.grants, self.fragments));
        self.request
    }

    fn complete(self, status: Status) {
        let Self { endpoint, staging, fragments, grants, request, .. } = self;
        drop(grants);
        let Some(staging) = staging else { return fragments.complete(&endpoint, request, status) };
        staging.end(&endpoint, status);
        drop(fragments);
        endpoint.complete_after(Sent::Queued, request, Outcome::of(status));
    }

    fn push(&mut self, accept: &wire::Accept) -> Step {
        let Self { endpoint, staging, fragments, grants, .. } = self;
        if let Some((devices, message)) = fragments.source().devices().zip(fragments.loan()) {
            let mapped = || grants.pool.clone().filter(|_| accept.mapped != 0);
            let staging = staging.get_or_insert_with(|| Staging::new(devices, message, mapped()));
            return staging.pump(endpoint, accept);
        }
        let receive = accept.receive;
        fragments.pump(endpoint, &[], |later| {
            Frame::new(wire::Data { receive, offset: later.unwrap_or(0) as u64 })
        })
    }
}

/// Each way in which the peer could read the message.
fn grant(source: &Source, endpoint: &Endpoint) -> Grants {
    let mut grants = Grants::default();
    let Some(message) = source.loan().filter(|message| message.length() > 0) else { return grants };
    if let Some((devices, domain)) = source.devices().zip(endpoint.shared_domain()) {
        grants.pool = devices.pool(Some(domain));
    }
    let scheme = endpoint.worker().context().settings.rndv_scheme;
    let is_better_staged = grants.pool.is_some() && message.length() < STAGED_BELOW;
    if matches!(scheme, RendezvousScheme::Read | RendezvousScheme::Split)
        || scheme == RendezvousScheme::Auto && !is_better_staged
    {
        if message.memory() == MemoryType::Host {
            grants.add_copy_lane(endpoint, message);
        }
        grants.add_rails(endpoint, message);
    }
    grants
}

pub(crate) fn offer(message: Message, endpoint: &Endpoint, plan: &Plan) -> Option<Work> {
    let length = message.source.length();
    // A small synchronous send needs the answer, but no second trip for its data.
    if message.delivery == Delivery::Synchronous
        && message.subject.is_tag()
        && message.fits_one_message(plan)
        && plan.scattered.choose(length) != Scheme::Rendezvous
    {
        return super::enclosed::send(message, endpoint);
    }
    let offers = &endpoint.worker().offers;
    if let Err(error) = offers.with(|offers| offers.make_room(1)) {
        endpoint.abort_for(&error, message.into());
        return None;
    }
    let grants = grant(&message.source, endpoint);
    let key = offers.with(|offers| offers.insert(None));
    let (subject, whole) = (message.subject, message.source.loan());
    let head = Offer {
        from: endpoint.name(),
        length: length as u64,
        subject,
        offer: key.to_bits(),
        address: whole.filter(|_| !grants.is_empty()).map_or(0, |whole| whole.address() as u64),
        memory: whole.map_or(MemoryType::Host, |whole| whole.memory()) as u64,
    };
    let (room, fill) = (grants.packed_length(), |room: &mut [u8]| grants.pack(room));
    let sent = endpoint.transmit(Offer::ID, head.as_bytes(), message.header(), room, fill);
    if sent == Sent::Full {
        offers.with(|offers| offers.remove(key));
        return Some(message.into());
    }
    message.request.set_ticket(key.to_bits());
    endpoint.tallies.count(Way::Rendezvous, length);
    let open = OpenOffer {
        endpoint: endpoint.share(),
        fragments: Fragments::new(message.source),
        subject,
        staging: None,
        grants,
        request: message.request,
    };
    endpoint.worker().put_back_offer(key, open);
    None
}

impl Worker {
    /// An offer leaves its place while it is pushed, because packing runs user code.
    pub(super) fn take_offer(&self, key: Key) -> Option<OpenOffer> {
        self.offers.with(|offers| offers.get_mut(key)?.take())
    }

    pub(super) fn put_back_offer(&self, key: Key, offer: OpenOffer) {
        self.offers.with(|offers| offers.get_mut(key).map(|place| *place = Some(offer)));
    }

    pub(crate) fn on_accept(&self, accept: wire::Accept) {
        let offer = Key::from_bits(accept.offer);
        // An offer that is gone was aborted, and the goodbye that says so is on its way.
        let endpoint = self.offers.with(|offers| {
            let open = offers.get_mut(offer)?.as_mut()?;
            open.fragments.stop_at(accept.length as usize);
            Some(Rc::clone(&open.endpoint))
        });
        endpoint.inspect(|endpoint| endpoint.submit_reply(Push(accept)));
    }

    pub(crate) fn on_taken(&self, wire::Taken { offer }: wire::Taken) {
        self.offers.with(|offers| {
            offers
                .get_mut(Key::from_bits(offer))?
                .as_mut()?
                .staging
                .as_mut()
                .map(|staging| staging.take_back_oldest())
        });
    }

    pub(crate) fn on_invite(&self, invite: &wire::Invite, keys: &[u8]) {
        let offer = Key::from_bits(invite.accept.offer);
        let endpoint =
            self.offers.with(|offers| Some(Rc::clone(&offers.get(offer)?.as_ref()?.endpoint)));
        if let Some(endpoint) = endpoint
            && let Some(help) = Help::new(&endpoint, invite, keys)
        {
            endpoint.submit_reply(Assist { offer, help });
        }
    }

    #[inline]
    pub(crate) fn on_release(&self, wire::Release { offer, status }: wire::Release) {
        if !self.receipts.release(offer, status.into()) {
            self.close_offer(Key::from_bits(offer), status.into());
        }
    }

    pub(super) fn close_offer(&self, key: Key, status: Status) {
        if let Some(offer) = self.take_offer(key) {
            self.offers.with(|offers| offers.remove(key));
            offer.complete(status);
        } else {
            self.withdrawn.release(key);
        }
    }

    /// Enclosed sends count too, here and below.
    pub(crate) fn offer_count(&self) -> usize {
        self.offers.with(|offers| offers.len()) + self.receipts.len()
    }

    pub(crate) fn has_offers_of(&self, endpoint: &Endpoint) -> bool {
        !self.offers_of(endpoint).is_empty() || !self.receipts.keys_of(endpoint).is_empty()
    }

    fn offers_of(&self, endpoint: &Endpoint) -> Vec<Key> {
        let is_its = |offer: &Option<OpenOffer>| {
            offer.as_ref().is_some_and(|offer| offer.endpoint.is(endpoint))
        };
        self.offers.with(|offers| {
            offers.iter().filter(|(_, offer)| is_its(offer)).map(|(key, _)| key).collect()
        })
    }

    /// Fails an endpoint's offers, and says whether there were any.
    pub(crate) fn fail_offers(&self, endpoint: &Endpoint, status: Status) -> bool {
        let keys = self.offers_of(endpoint);
        for &key in &keys {
            let pinned =
                self.offers.with(|offers| offers.get_mut(key)?.as_mut()?.grants.take_pinned());
            self.close_offer(key, status);
            if let Some(pinned) = pinned.filter(|_| endpoint.failure().is_none()) {
                self.withdrawn.keep(key, pinned);
            }
        }
        self.receipts.fail(endpoint, status) || !keys.is_empty()
    }
}

/// Sends an accepted offer's data, unless the offer is released first.
pub(crate) struct Push(wire::Accept);

impl Protocol for Push {
    fn advance(self, endpoint: &Endpoint) -> Option<Work> {
        let (worker, key, receive) =
            (endpoint.worker(), Key::from_bits(self.0.offer), self.0.receive);
        let mut offer = worker.take_offer(key)?;
        let step = offer.push(&self.0);
        let awaits_release = !offer.grants.is_empty();
        worker.put_back_offer(key, offer);
        match step {
            Step::Unfinished => return Some(self.into()),
            Step::Finished if awaits_release => {}
            Step::Finished => worker.close_offer(key, Status::OK),
            Step::Failed(status) => {
                endpoint.notify(wire::Refuse { receive, status: status.into() });
                worker.close_offer(key, status);
            }
        }
        None
    }

    /// The request is the offer's, and fails with it.
    fn abort(self, _: Status) {}
}

/// Writes our half of a split message, a claim in each turn.
pub(crate) struct Assist {
    offer: Key,
    help: Help,
}

impl Protocol for Assist {
    fn advance(self, endpoint: &Endpoint) -> Option<Work> {
        let worker = endpoint.worker();
        let more = worker.offers.with(|offers| {
            let offer = offers.get(self.offer).and_then(Option::as_ref);
            offer.is_some_and(|offer| self.help.take_turn(endpoint, &offer.fragments))
        });
        more.then(|| {
            worker.stay_awake();
            self.into()
        })
    }

    fn abort(self, _: Status) {}
}
