//! An endpoint: one side of a pair, with the lanes and queues that lead to the other.
//!
//! The n-th endpoint that a worker makes to a peer pairs with the n-th that the peer makes to it.
//! Until the peer's user does that, the peer's worker holds the other side, for replies. An
//! endpoint lives while its user or its peer holds it, or an operation is in flight on it.

mod close;
mod greeting;
mod health;
mod lanes;
mod outbox;
mod rails;

use std::cell::{Cell, OnceCell};
use std::rc::{Rc, Weak};

pub use close::CloseMode;
pub(crate) use greeting::{Greeting, Names};
pub use health::ErrorHandler;
pub(crate) use outbox::{Gate, Notice};
pub(crate) use rails::{CopyLane, MAX_RAILS, RailList};
use ucs::{Key, Lent, Result, bail};

use self::health::Health;
use self::lanes::Lanes;
use self::outbox::Outbox;
use self::rails::Rails;
use crate::connection::Line;
use crate::inspect::Tallies;
use crate::protocol::{Allowance, Assembly, Handover, OnNeed, PeerPool};
use crate::rma::RmaState;
use crate::stream::StreamState;
use crate::{Address, Worker};

#[derive(Default)]
pub struct EndpointParams {
    /// The user expects peers to fail: connect at once, watch this one even while asleep, and
    /// report its failure through the handler and not the log.
    pub expect_failure: bool,
    /// If its path fails, go on over another, where the transport has one.
    pub failover: bool,
    pub on_error: Option<ErrorHandler>,
    /// Endpoints to our own worker pair up with each other, instead of each with itself.
    pub no_loopback: bool,
    pub user_data: usize,
    pub name: Option<String>,
}

pub struct Endpoint {
    lanes: Lanes,
    worker: Rc<Worker>,
    pub(crate) tallies: Tallies,
    names: Names,
    this: Weak<Self>,
    /// Its place in the worker's table, and its cookie in transports' events.
    key: Key,
    peer: OnceCell<Address>,
    /// The user has it, from creating it or as the reply endpoint of a message.
    held: Cell<bool>,
    /// We have said hello, and not goodbye.
    announced: Cell<bool>,
    /// The peer has.
    peer_announced: Cell<bool>,
    outbox: Outbox,
    pub(crate) allowance: Allowance,
    pub(crate) handover: Handover,
    rails: Rails,
    health: Health,
    pub(crate) assembly: Cell<Assembly>,
    /// The peer's table of claims on split messages.
    pub(crate) peer_claims: OnNeed<uct::Region>,
    pub(crate) peer_pool: Cell<Option<Rc<PeerPool>>>,
    /// How many messages our devices are fetching or delivering.
    pub(crate) moving: Cell<u32>,
    pub(crate) rma: RmaState,
    pub(crate) stream: StreamState,
    pub(crate) line: OnceCell<Box<Line>>,
    has_logged_traffic: Cell<bool>,
    user_data: Cell<usize>,
    label: Lent<Option<String>>,
}

impl Worker {
    /// Never waits for the peer, and sends may follow at once.
    pub fn connect(&self, address: &Address, params: EndpointParams) -> Result<Rc<Endpoint>> {
        let names = self.next_names(address.worker_id(), params.no_loopback);
        let endpoint = match self.endpoint_from(names.peer) {
            Some(made_for_replies) => made_for_replies,
            None => self.new_endpoint(names),
        };
        endpoint.ask_for_failover(params.failover);
        if let Err(error) = endpoint.resolve(address).and_then(|()| endpoint.check_usable()) {
            endpoint.release_if_unused();
            return Err(error);
        }
        self.count_endpoint_to(address.worker_id());
        endpoint.hand_to_user(params, 0);
        Ok(endpoint)
    }

    /// One side of a pair that a connection manager makes, before the peer's address is known.
    /// Both sides give the same random `connection`. `ports` are those of our card. Sends wait for
    /// [`Endpoint::meet`].
    pub(crate) fn connect_later(
        &self,
        connection: u64,
        is_client: bool,
        ports: u64,
        params: EndpointParams,
    ) -> Result<Rc<Endpoint>> {
        let names = Names::connected(connection, is_client);
        if self.endpoint_from(names.peer).is_some() {
            bail!(ALREADY_EXISTS, "this worker has a connection {connection:016x} already");
        }
        let endpoint = self.new_endpoint(names);
        endpoint.ask_for_failover(params.failover);
        endpoint.hand_to_user(params, ports);
        Ok(endpoint)
    }

    /// An endpoint that has no other side, and takes no lane that needs pairing.
    pub(crate) fn new_courier(&self, peer: &Address) -> Result<Rc<Endpoint>> {
        let courier =
            self.new_endpoint(Names { own: 0, peer: ucs::random::u64(), connected: false });
        courier.release_if_unused();
        courier.serve_as_courier();
        courier.resolve(peer).map(|()| courier)
    }

    fn new_endpoint(&self, names: Names) -> Rc<Endpoint> {
        let endpoint = Rc::new_cyclic(|this| Endpoint {
            lanes: Lanes::default(),
            worker: self.share(),
            tallies: Tallies::default(),
            names,
            this: this.clone(),
            key: self.endpoints.with(|endpoints| endpoints.insert(this.clone())),
            peer: OnceCell::new(),
            held: Cell::new(false),
            announced: Cell::new(false),
            peer_announced: Cell::new(false),
            outbox: Outbox::default(),
            allowance: Allowance::default(),
            handover: Handover::default(),
            health: Health::default(),
            assembly: Cell::default(),
            peer_claims: OnceCell::new(),
            peer_pool: Cell::default(),
            rails: Rails::default(),
            moving: Cell::new(0),
            rma: RmaState::default(),
            stream: StreamState::default(),
            line: OnceCell::new(),
            has_logged_traffic: Cell::new(false),
            user_data: Cell::new(0),
            label: Lent::default(),
        });
        endpoint.register();
        endpoint
    }

    /// The endpoint that the peer endpoint of this name is paired with.
    pub(crate) fn endpoint_from(&self, name: u64) -> Option<Rc<Endpoint>> {
        self.by_peer_name.with(|known| known.get(&name).cloned())
    }

    pub(crate) fn endpoint_at(&self, key: Key) -> Option<Rc<Endpoint>> {
        self.endpoints.with(|endpoints| endpoints.get(key)?.upgrade())
    }

    pub(crate) fn all_endpoints(&self) -> Vec<Rc<Endpoint>> {
        self.endpoints
            .with(|endpoints| endpoints.iter().filter_map(|(_, one)| one.upgrade()).collect())
    }
}

impl Endpoint {
    #[inline]
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// Another owner of this endpoint.
    pub fn share(&self) -> Rc<Self> {
        self.this.upgrade().expect("an endpoint in use has an owner")
    }

    pub fn user_data(&self) -> usize {
        self.user_data.get()
    }

    pub fn set_user_data(&self, user_data: usize) {
        self.user_data.set(user_data);
    }

    /// The name that its user gave it, or one made up.
    pub fn label(&self) -> String {
        self.label
            .with(|label| label.clone())
            .unwrap_or_else(|| format!("ep-{:016x}", self.names.own))
    }

    /// The id of the peer's worker, once that is known.
    pub(crate) fn peer_id(&self) -> Option<u64> {
        self.peer.get().map(Address::worker_id)
    }

    #[inline]
    pub(crate) fn name(&self) -> u64 {
        self.names.own
    }

    pub(crate) fn peer_name(&self) -> u64 {
        self.names.peer
    }

    /// The most that the peer's worker will hold for its user, if it has a limit.
    #[inline]
    pub(crate) fn peer_limit(&self) -> Option<usize> {
        self.peer.get()?.limit()
    }

    pub(crate) fn key(&self) -> Key {
        self.key
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    pub(crate) fn is_held(&self) -> bool {
        self.held.get()
    }

    pub(crate) fn peer_address(&self) -> Option<&Address> {
        self.peer.get()
    }

    fn hand_to_user(&self, params: EndpointParams, ports: u64) {
        self.hold();
        self.user_data.set(params.user_data);
        self.label.with(|label| *label = params.name);
        self.set_error_handler(params.on_error);
        if params.expect_failure || self.names.connected {
            self.expect_failure();
            self.announce(ports);
        }
    }

    /// Keeps the endpoint until its user closes it.
    pub(crate) fn hold(&self) {
        if !self.held.replace(true) {
            self.register();
        }
    }

    fn register(&self) {
        let replaced =
            self.worker.by_peer_name.with(|known| known.insert(self.names.peer, self.share()));
        drop(replaced);
    }

    /// The caller must own a share, since this may drop the worker's.
    fn release_if_unused(&self) {
        // Unread stream data waits for the user to make this side of the pair.
        if self.held.get() || self.peer_announced.get() || self.has_unread_stream() {
            return;
        }
        self.worker.by_peer_name.with(|known| {
            if known.get(&self.names.peer).is_some_and(|registered| registered.is(self)) {
                known.remove(&self.names.peer);
            }
        });
    }

    fn log_traffic(&self) {
        if let (bytes @ 1.., Some(peer), Some(port)) =
            (self.tallies.sent_bytes(), self.peer_id(), self.port())
            && !self.has_logged_traffic.replace(true)
        {
            let resource = self.worker.port(port).iface.resource();
            log::info!("endpoint to {peer:016x} over {resource} sent {bytes} bytes");
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.log_traffic();
        self.worker.counters.retired.add(&self.tallies);
        self.worker.endpoints.with(|endpoints| endpoints.remove(self.key));
        self.worker.forget_unsettled(self.key);
    }
}
