//! A link: one endpoint of a device's transport, which all our endpoints to one worker share.
//!
//! A queue pair takes round trips to set up and pins memory, so there is one for each pair of
//! devices, however many endpoints come and go. A paired link lasts until it fails or its worker
//! is destroyed, which spares the two sides a closing handshake.

mod courier;
mod pairing;
mod transfer;

use std::cell::{Cell, OnceCell};
use std::collections::VecDeque;
use std::rc::Rc;

use smallvec::SmallVec;
use ucs::{Error, IntMap, Key, Lent, Result, Slab, Status};
use uct::{Capabilities, IfaceAttr, Pending, Sent};

pub(crate) use self::courier::Letter;
use self::pairing::Pairing;
pub(crate) use self::transfer::{Access, Action, Then};
use self::transfer::{Stripe, Transfer};
use crate::address::Entry;
use crate::memory::Pinned;
use crate::worker::Port;
use crate::{Address, Endpoint, Worker};

/// Tells a link's cookie from an endpoint's, since no slab has that many entries.
const COOKIE_MARK: u64 = 1 << 31;

/// One of our ifaces and one of a peer's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    peer: u64,
    pub(crate) port: u8,
    pub(crate) peer_port: u8,
}

pub(crate) struct Link {
    /// First, so that it has let go of all memory before the registrations below end.
    ep: uct::Ep,
    worker: Rc<Worker>,
    key: Key,
    pub(crate) route: Route,
    /// Which of the peer's domains its keys must be of.
    pub(crate) peer_domain: u8,
    pairing: Cell<Pairing>,
    /// Carries our side of the pairing, while that lasts.
    courier: Cell<Option<Rc<Endpoint>>>,
    failure: OnceCell<Error>,
    /// A transfer could not start, and so no other is tried.
    shunned: Cell<bool>,
    /// The endpoints whose message lane this is.
    users: Lent<IntMap<Key, ()>>,
    queue: Pending<Stripe>,
    /// It is in the worker's `busy`.
    scheduled: Cell<bool>,
    /// Oldest first.
    waiters: Lent<VecDeque<Waiter>>,
    transferred: Cell<u64>,
}

/// What waits for a flush of the link.
enum Waiter {
    /// Keeps a loan's registration until the next of the others is served.
    Loan(#[expect(dead_code, reason = "only held")] Pinned),
    Lane(Key),
    Transfer(Key),
    Nobody,
}

#[derive(Default)]
pub(crate) struct Links {
    all: Lent<Slab<Rc<Link>>>,
    by_route: Lent<IntMap<Route, Key>>,
    /// Those with something that found no room.
    busy: Pending<Rc<Link>>,
    transfers: Lent<Slab<Transfer>>,
}

impl Links {
    pub(crate) fn are_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    pub(crate) fn transfer_count(&self) -> usize {
        self.transfers.with(|transfers| transfers.len())
    }

    /// Returns how much it finished.
    pub(crate) fn advance(&self) -> u32 {
        let mut count = 0;
        self.busy.dispatch(|link| {
            link.scheduled.set(false);
            count += link.advance();
            None
        });
        count
    }

    pub(crate) fn with_cookie(&self, cookie: u64) -> Option<Rc<Link>> {
        let key = (cookie & COOKIE_MARK != 0).then_some(Key::from_bits(cookie ^ COOKIE_MARK))?;
        self.at(key)
    }

    fn at(&self, key: Key) -> Option<Rc<Link>> {
        self.all.with(|all| all.get(key).cloned())
    }

    fn along(&self, route: Route) -> Option<Rc<Link>> {
        self.at(self.by_route.with(|by_route| by_route.get(&route).copied())?)
    }

    fn remove(&self, link: &Link) {
        self.by_route.with(|by_route| by_route.remove(&link.route));
        drop(self.all.with(|all| all.remove(link.key)));
    }

    /// Fails the links whose peers have gone, and closes those that nobody on either side needs.
    pub(crate) fn check(&self) {
        let keys: SmallVec<[Key; 16]> = self.all.with(|all| all.keys().collect());
        for link in keys.into_iter().filter_map(|key| self.at(key)) {
            let is_unused =
                Rc::strong_count(&link) == 2 && link.waiters.with(|waiters| waiters.is_empty());
            if matches!(link.pairing.get(), Pairing::Joined { .. }) {
                // A peer that is slow to pair would look dead. The courier watches it until then.
            } else if let Err(error) = link.ep.check() {
                link.fail(error);
            } else if is_unused && !link.attr().capabilities.contains(Capabilities::PAIRED) {
                self.remove(&link);
            }
        }
    }

    /// Drops everything, and runs no callback. The endpoints have let go of their links.
    pub(crate) fn discard(&self) {
        let transfers = self.transfers.with(std::mem::take);
        drop((self.busy.purge(), self.all.with(std::mem::take), transfers));
    }
}

impl Worker {
    /// The link from `port` to this `entry` of the peer's address. It may have yet to pair.
    pub(crate) fn link_to(
        &self,
        peer: &Address,
        port: usize,
        entry: &Entry<'_>,
    ) -> Result<Rc<Link>> {
        let route = Route { peer: peer.worker_id(), port: port as u8, peer_port: entry.number };
        if let Some(link) = self.links.along(route) {
            return Ok(link);
        }
        let link = self.open_link(peer, route, entry)?;
        if !link.is_ready() {
            link.ask_to_pair();
        }
        Ok(link)
    }

    fn open_link(&self, peer: &Address, route: Route, entry: &Entry<'_>) -> Result<Rc<Link>> {
        let iface = &self.port(route.port.into()).iface;
        let must_pair = iface.attr().capabilities.contains(Capabilities::PAIRED);
        // Before the key is chosen, since a courier may open a link of its own.
        let courier = must_pair.then(|| self.courier_to(peer)).transpose()?;
        let key = self.links.all.with(|all| all.vacant_key());
        let ep = iface.connect(entry.bytes, key.to_bits() | COOKIE_MARK)?;
        courier.as_ref().inspect(|courier| courier::serve(courier, key));
        let link = Rc::new(Link {
            ep,
            worker: self.share(),
            key,
            route,
            peer_domain: entry.domain,
            pairing: Cell::new(if must_pair { Pairing::Unpaired } else { Pairing::NEEDLESS }),
            courier: Cell::new(courier),
            failure: OnceCell::new(),
            shunned: Cell::new(false),
            users: Lent::default(),
            queue: Pending::default(),
            scheduled: Cell::new(false),
            waiters: Lent::default(),
            transferred: Cell::new(0),
        });
        self.links.all.with(|all| all.insert(Rc::clone(&link)));
        self.links.by_route.with(|by_route| by_route.insert(route, key));
        Ok(link)
    }
}

impl Link {
    pub(crate) fn port(&self) -> &Port {
        self.worker.port(self.route.port.into())
    }

    pub(crate) fn attr(&self) -> &IfaceAttr {
        self.port().iface.attr()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.pairing.get().is_ready()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub(crate) fn takes_transfers(&self) -> bool {
        self.is_ready() && !self.has_failed() && !self.shunned.get()
    }

    /// The caller goes another way. Unless only its key was at fault, so does everyone after it.
    #[cold]
    pub(crate) fn shun(&self, error: &Error) {
        if error.status() != Status::INVALID_PARAM && !self.shunned.replace(true) {
            log::info!("{self} stops making transfers: {error}");
            self.worker.counters.fall_back("messages in place of a device's transfers", error);
        }
    }

    /// Asks for a turn if something waits for room.
    fn review(self: &Rc<Self>) {
        // A callback may add to a failed link's queue while that is being ended.
        let is_left_over = self.has_failed() && !self.queue.is_empty();
        let can_go_on =
            self.is_ready() && !self.queue.is_empty() || self.pairing.get().owes_probe();
        if is_left_over {
            self.worker.stay_awake();
        }
        if (is_left_over || can_go_on && !self.has_failed()) && !self.scheduled.replace(true) {
            self.worker.links.busy.push(Rc::clone(self));
            self.worker.expect_chores();
        }
    }

    fn advance(self: &Rc<Self>) -> u32 {
        self.send_probe();
        let count = match self.is_ready() || self.has_failed() {
            true => self.queue.dispatch(|stripe| self.run(stripe)),
            false => 0,
        };
        self.review();
        count
    }

    /// A failed link's flush is never complete.
    fn flush(&self, waiter: Waiter) -> Sent {
        let sent = if self.has_failed() { Sent::Queued } else { self.ep.flush() };
        self.waiters.with(|waiters| match sent {
            Sent::Done => waiters.clear(),
            _ => waiters.push_back(waiter),
        });
        sent
    }

    fn hold(&self, registration: Pinned) {
        self.waiters.with(|waiters| waiters.push_back(Waiter::Loan(registration)));
    }

    pub(crate) fn holds_loans(&self) -> bool {
        self.waiters.with(|waiters| waiters.iter().any(|one| matches!(one, Waiter::Loan(_))))
    }

    pub(crate) fn on_flushed(&self) {
        let is_flush = |waiter: &Waiter| !matches!(waiter, Waiter::Loan(_));
        match self.waiters.with(|all| std::iter::from_fn(|| all.pop_front()).find(is_flush)) {
            Some(Waiter::Lane(key)) => {
                self.worker.endpoint_at(key).inspect(|endpoint| endpoint.on_lane_flushed());
            }
            Some(Waiter::Transfer(key)) => self.worker.end_stripe(key, Ok(())),
            _ => {}
        }
    }

    fn users(&self) -> impl Iterator<Item = Rc<Endpoint>> {
        let keys = self.users.with(|users| Vec::from_iter(users.keys().copied()));
        keys.into_iter().filter_map(|key| self.worker.endpoint_at(key))
    }

    /// Ends its transfers with the error, and tells the endpoints whose messages it carries.
    pub(crate) fn fail(self: &Rc<Self>, error: Error) {
        if self.has_failed() {
            return;
        }
        let error = self.failure.get_or_init(|| error);
        log::debug!("{self} has failed: {error}");
        self.worker.links.remove(self);
        self.give_up_pairing(error);
        self.users().for_each(|user| user.on_link_failed(self, error.clone()));
        for waiter in self.waiters.with(std::mem::take) {
            if let Waiter::Transfer(key) = waiter {
                self.worker.end_stripe(key, Err(error.clone()));
            }
        }
        self.advance();
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "link to {:016x} over {}", self.route.peer, self.port().iface.resource())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let bytes @ 1.. = self.transferred.get() {
            log::info!("{self} transferred {bytes} bytes");
        }
    }
}

/// An endpoint's use of a link as its message lane.
pub(crate) struct Seat {
    link: Rc<Link>,
    user: Key,
}

impl Seat {
    pub(crate) fn new(link: Rc<Link>, user: Key) -> Self {
        link.users.with(|users| users.insert(user, ()));
        Self { link, user }
    }

    pub(crate) fn link(&self) -> &Rc<Link> {
        &self.link
    }

    /// What to send on, once the link has paired.
    pub(crate) fn ep(&self) -> Option<uct::Ep> {
        self.link.is_ready().then(|| self.link.ep.clone())
    }

    /// After `Queued`, the user hears of it as of a flush of a lane of its own.
    pub(crate) fn flush(&self) -> Sent {
        if self.link.is_ready() { self.link.flush(Waiter::Lane(self.user)) } else { Sent::Done }
    }

    /// Keeps a loan's registration until the next flush is complete.
    pub(crate) fn hold(&self, registration: Pinned) {
        self.link.hold(registration);
    }

    /// The user hears of none of its flushes so far.
    pub(crate) fn forget_flushes(&self) {
        self.link.waiters.with(|waiters| {
            let is_ours = |one: &&mut Waiter| matches!(one, Waiter::Lane(key) if *key == self.user);
            waiters.iter_mut().filter(is_ours).for_each(|ours| *ours = Waiter::Nobody);
        });
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.forget_flushes();
        self.link.users.with(|users| users.remove(&self.user));
    }
}
