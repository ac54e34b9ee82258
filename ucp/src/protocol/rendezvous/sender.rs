use std::rc::Rc;

use ucs::growth::Room;
use ucs::{Key, Status};
use uct::{Region, Sent};
use zerocopy::IntoBytes;

use super::split::Help;
use crate::context::RendezvousScheme;
use crate::protocol::message::Message;
use crate::protocol::{Delivery, Fragments, Plan, Protocol, Step, Work};
use crate::request::Request;
use crate::wire::{self, Frame, Head, Offer};
use crate::{Endpoint, Worker};

/// A message that has been offered.
pub(crate) struct OpenOffer {
    pub(crate) endpoint: Rc<Endpoint>,
    fragments: Fragments,
    /// Lets the receiver read the message, and so makes us wait for its release.
    registration: Option<Region>,
    request: Request,
}

impl OpenOffer {
    pub(crate) fn is_for(&self, handle: crate::RequestHandle) -> bool {
        self.request.has_handle(handle)
    }

    fn complete(self, status: Status) {
        drop(self.registration);
        self.fragments.complete(&self.endpoint, self.request, status);
    }
}

/// The registration that lets the peer read the message, and our number for the iface it is for.
fn register(message: &Message, endpoint: &Endpoint) -> Option<(Region, u32)> {
    let may_read = endpoint.worker().context().settings.rndv_scheme != RendezvousScheme::Push;
    let window = message.source.window().filter(|window| may_read && window.length() > 0)?;
    let lane = endpoint.copy_lane()?;
    let domain = endpoint.worker().port(lane.port).iface.domain();
    let registered = domain.register(&window).inspect_err(|error| log::debug!("{error}"));
    Some((registered.ok()?, lane.port as u32))
}

pub(crate) fn offer(mut message: Message, endpoint: &Endpoint, plan: &Plan) -> Option<Work> {
    let offers = &endpoint.worker().offers;
    if let Err(error) = offers.with(|offers| offers.make_room(1)) {
        endpoint.abort_for(&error, message.into());
        return None;
    }
    let length = message.source.length();
    // A small synchronous send needs the answer, but no second trip for its data.
    let enclose = message.delivery == Delivery::Synchronous
        && message.fits_one_message(plan)
        && plan.scattered.choose(length) != crate::protocol::Scheme::Rendezvous;
    let registered = if enclose { None } else { register(&message, endpoint) };
    let (tail, tail_length) = match &registered {
        Some((region, _)) => (Offer::KEY_FOLLOWS, region.key().as_bytes().len()),
        None if enclose => (Offer::PAYLOAD_FOLLOWS, length),
        None => (Offer::NO_TAIL, 0),
    };
    let key = offers.with(|offers| offers.insert(None));
    let head = Offer {
        from: endpoint.name(),
        length: length as u64,
        subject: message.subject,
        offer: key.to_bits(),
        address: registered.as_ref().map_or(0, |(region, _)| region.info().owner_address),
        port: registered.as_ref().map_or(0, |(_, port)| *port),
        tail,
    };
    let header = message.header.as_ref().map_or(&[][..], |header| header);
    let sent =
        endpoint.transmit(
            Offer::ID,
            head.as_bytes(),
            header,
            tail_length,
            |room| match &registered {
                Some((region, _)) => {
                    room.copy_from_slice(region.key().as_bytes());
                    room.len()
                }
                None => message.source.read_fully(0, room),
            },
        );
    if sent == Sent::Full {
        offers.with(|offers| offers.remove(key));
        return Some(message.into());
    }
    message.request.set_ticket(key.to_bits());
    let open = OpenOffer {
        endpoint: endpoint.share(),
        fragments: Fragments::new(message.source),
        registration: registered.map(|(region, _)| region),
        request: message.request,
    };
    endpoint.worker().put_back_offer(key, open);
    None
}

impl Worker {
    /// An offer leaves its place while it is pushed, because packing runs user code.
    fn take_offer(&self, key: Key) -> Option<OpenOffer> {
        self.offers.with(|offers| offers.get_mut(key)?.take())
    }

    fn put_back_offer(&self, key: Key, offer: OpenOffer) {
        self.offers.with(|offers| offers.get_mut(key).map(|place| *place = Some(offer)));
    }

    pub(crate) fn on_accept(&self, wire::Accept { offer, receive, length }: wire::Accept) {
        let offer = Key::from_bits(offer);
        // An offer that is gone was aborted, and the goodbye that says so is on its way.
        let endpoint = self.offers.with(|offers| {
            let open = offers.get_mut(offer)?.as_mut()?;
            open.fragments.stop_at(length as usize);
            Some(Rc::clone(&open.endpoint))
        });
        endpoint.inspect(|endpoint| endpoint.submit_reply(Push { offer, receive }));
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

    pub(crate) fn close_offer(&self, key: Key, status: Status) {
        if let Some(offer) = self.take_offer(key) {
            self.offers.with(|offers| offers.remove(key));
            offer.complete(status);
        }
    }

    pub(crate) fn offers_of(&self, endpoint: &Endpoint) -> Vec<Key> {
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
        keys.iter().for_each(|key| self.close_offer(*key, status));
        !keys.is_empty()
    }
}

/// Sends an accepted offer's data, unless the offer is released first.
pub(crate) struct Push {
    offer: Key,
    receive: u64,
}

impl Protocol for Push {
    fn advance(self, endpoint: &Endpoint) -> Option<Work> {
        let (worker, receive) = (endpoint.worker(), self.receive);
        let mut offer = worker.take_offer(self.offer)?;
        let head = |later: Option<usize>| {
            Frame::new(wire::Data { receive, offset: later.unwrap_or(0) as u64 })
        };
        let step = offer.fragments.pump(endpoint, &[], head);
        let awaits_release = offer.registration.is_some();
        worker.put_back_offer(self.offer, offer);
        match step {
            Step::Unfinished => return Some(self.into()),
            Step::Finished if awaits_release => {}
            Step::Finished => worker.close_offer(self.offer, Status::OK),
            Step::Failed(status) => {
                endpoint.notify(wire::Refuse { receive, status: status.into() });
                worker.close_offer(self.offer, status);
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
