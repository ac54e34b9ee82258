//! A worker: a set of open ifaces, and the state of every operation that goes through them.

mod dispatch;
mod lock;
mod ports;
mod progress;
mod vigil;
mod wakeup;

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use ucs::{BufferPool, IntMap, Key, Lent, Result, Slab, error};
use uct::{Capabilities, Pending};

use self::lock::Door;
pub use self::lock::{Entry, Lock};
pub(crate) use self::ports::Port;
use self::ports::{Opened, address_of, smallest_message};
use self::vigil::Vigil;
use self::wakeup::Wakeup;
use crate::connection::Switchboard;
use crate::context::Unavailable;
use crate::device::Devices;
use crate::inspect::{Listing, WorkerCounters};
use crate::link::Links;
use crate::protocol::{Arrival, Intake, OpenOffer, Plan, Receipts, Receive, Withdrawn};
use crate::request::{Request, RequestPool};
use crate::tag::Matching;
use crate::{Address, AmHandler, Bytes, Context, Endpoint, Features, Outcome};

#[derive(Clone, Default)]
pub struct WorkerParams {
    /// Several threads will call the worker at once, each under [`Worker::lock`].
    pub shared: bool,
    pub name: Option<String>,
}

pub struct Worker {
    /// First, so that no visitor is left when the rest goes.
    listing: Cell<Option<Listing>>,
    door: Door,
    pub(crate) counters: WorkerCounters,
    pub(crate) matching: Lent<Matching>,
    pub(crate) requests: RequestPool,
    progressing: Cell<bool>,
    /// Some list below may hold work for progress.
    has_chores: Cell<bool>,
    vigil: Vigil,

    pub(crate) devices: Option<Rc<Devices>>,
    ports: Vec<Port>,
    has_rails: bool,
    pub(crate) links: Links,
    unopened: Vec<Unavailable>,
    pub(crate) switchboard: Switchboard,
    buffers: Rc<BufferPool>,

    /// Every endpoint, by its cookie.
    pub(crate) endpoints: Lent<Slab<Weak<Endpoint>>>,
    /// The endpoints that a user or a peer holds, by the name of their other side.
    pub(crate) by_peer_name: Lent<IntMap<u64, Rc<Endpoint>>>,
    /// How many endpoints the user has made to each worker.
    pub(crate) endpoints_made: Lent<IntMap<u64, u64>>,
    /// Endpoints with queued work.
    scheduled: Pending<Rc<Endpoint>>,
    /// Endpoints that wait for their lane to flush.
    pub(crate) draining: Lent<IntMap<Key, Rc<Endpoint>>>,
    /// Endpoints that wait for their peer to confirm a flush.
    pub(crate) probing: Lent<IntMap<Key, Rc<Endpoint>>>,
    /// Endpoints that a flush of the worker has to look at.
    pub(crate) unsettled: Lent<IntMap<Key, ()>>,
    /// Room for a flush's list of them, kept so that it allocates nothing.
    pub(crate) flushing: Cell<Vec<Rc<Endpoint>>>,
    /// Requests that are over, and that the next turn completes.
    postponed: Pending<(Request, Outcome)>,
    /// Endpoints whose peer has gone.
    pub(crate) doomed: Pending<Rc<Endpoint>>,
    /// Endpoints with stream data that no poll has reported.
    pub(crate) readable: Lent<VecDeque<Key>>,

    /// In these two, `None` keeps the place of something that is being worked on.
    pub(crate) offers: Lent<Slab<Option<OpenOffer>>>,
    pub(crate) receives: Lent<Slab<Option<Receive>>>,
    pub(crate) receipts: Receipts,
    /// The receives that we could finish without their senders.
    pub(crate) watched: Lent<VecDeque<Key>>,
    pub(crate) withdrawn: Withdrawn,
    pub(crate) arrivals: Lent<Slab<Arrival>>,
    pub(crate) intake: Intake,
    pub(crate) am_handlers: Lent<Vec<Option<AmHandler>>>,
    /// Counts fences.
    pub(crate) epoch: Cell<u64>,

    attachment: OnceCell<Box<dyn Any>>,
    wakeup: Option<Wakeup>,
    context: Arc<Context>,
    this: Weak<Self>,
    id: u64,
    name: String,
    packed_address: Vec<u8>,
}

impl Worker {
    pub fn new(context: &Arc<Context>, params: WorkerParams) -> Result<Rc<Self>> {
        let id = ucs::random::u64();
        let Opened { ports, staging, unopened } = ports::open(context, id)?;
        let name = params
            .name
            .unwrap_or_else(|| format!("{}:{}", ucs::system::host_name(), std::process::id()));
        let packed_address = address_of(context, id, &name, &ports, false).pack()?;
        if packed_address.len() + Plan::HEAD_ROOM + usize::from(u8::MAX) > smallest_message(&ports)
        {
            return Err(error!(
                EXCEEDS_LIMIT,
                "{} devices make too long a worker address",
                ports.len()
            )
            .with_remedy("choose fewer with UCX_NET_DEVICES"));
        }
        let wakeup = context
            .features()
            .contains(Features::WAKEUP)
            .then(|| Wakeup::new(&ports))
            .transpose()?;
        let worker = Rc::new_cyclic(|this| Self {
            listing: Cell::default(),
            door: Door::new(params.shared),
            counters: WorkerCounters::default(),
            matching: Lent::default(),
            requests: RequestPool::new(context.request),
            progressing: Cell::new(false),
            has_chores: Cell::new(false),
            vigil: Vigil::default(),

            devices: Devices::new(staging),
            has_rails: ports.iter().any(|port| port.can(Capabilities::TRANSFERS)),
            links: Links::default(),
            ports,
            unopened,
            switchboard: Switchboard::default(),
            buffers: Rc::default(),
            endpoints: Lent::default(),
            by_peer_name: Lent::default(),
            endpoints_made: Lent::default(),
            scheduled: Pending::default(),
            draining: Lent::default(),
            probing: Lent::default(),
            unsettled: Lent::default(),
            flushing: Cell::default(),
            postponed: Pending::default(),
            doomed: Pending::default(),
            readable: Lent::default(),
            offers: Lent::default(),
            receives: Lent::default(),
            receipts: Receipts::default(),
            watched: Lent::default(),
            withdrawn: Withdrawn::default(),
            arrivals: Lent::default(),
            intake: Intake::default(),
            am_handlers: Lent::default(),
            epoch: Cell::new(0),
            attachment: OnceCell::new(),
            wakeup,
            context: Arc::clone(context),
            this: this.clone(),
            id,
            name,
            packed_address,
        });
        worker.listing.set(context.settings.inspectable.then(|| Listing::new(&worker)));
        Ok(worker)
    }

    /// Closes every endpoint, and drops every unfinished operation without running its callback.
    /// After this no buffer is touched, and the worker is freed with its last owner.
    pub fn destroy(&self) {
        drop(self.listing.take());
        self.progressing.set(true);
        self.switchboard.close_listeners();
        self.all_endpoints().iter().for_each(|endpoint| endpoint.discard());
        self.vigil.discard();
        self.intake.discard();
        self.links.discard();
        self.receipts.discard();
        drop((self.scheduled.purge(), self.doomed.purge()));
        drop((self.draining.with(std::mem::take), self.probing.with(std::mem::take)));
        drop((self.offers.with(std::mem::take), self.receives.with(std::mem::take)));
        drop((self.matching.with(std::mem::take), self.arrivals.with(std::mem::take)));
        drop((self.am_handlers.with(std::mem::take), self.by_peer_name.with(std::mem::take)));
    }

    /// Excludes other threads. The thread that has it may take it again.
    #[inline(always)]
    pub fn lock(&self) -> Lock<'_> {
        self.door.lock()
    }

    /// As [`Self::lock`], where that takes no wait and no atomic instruction.
    #[inline(always)]
    pub fn try_enter(&self) -> Option<Entry<'_>> {
        self.door.try_enter()
    }

    pub(crate) fn door(&self) -> &Door {
        &self.door
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.door.is_shared()
    }

    #[inline]
    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Random, and in the address too.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn address(&self, network_only: bool) -> Address {
        address_of(&self.context, self.id, &self.name, &self.ports, network_only)
    }

    /// The longest header that an active message may have, on any lane.
    pub fn max_am_header(&self) -> usize {
        smallest_message(&self.ports) - 2 * Plan::HEAD_ROOM
    }

    /// An empty vector from the worker's pool.
    #[inline]
    pub fn buffer(&self, capacity: usize) -> Result<Bytes> {
        Bytes::with_capacity(&self.buffers, capacity)
    }

    #[inline]
    pub fn copy_of(&self, bytes: &[u8]) -> Result<Bytes> {
        let mut copy = self.buffer(bytes.len())?;
        copy.extend_from_slice(bytes);
        Ok(copy)
    }

    /// What the face that made this worker keeps with it: always of one type.
    pub fn attachment<T: Default + 'static>(&self) -> &T {
        let attached = self.attachment.get_or_init(|| Box::new(T::default()));
        attached.downcast_ref().expect("a worker has one face")
    }

    /// Another owner of this worker.
    pub fn share(&self) -> Rc<Self> {
        self.this.upgrade().expect("a worker in use has an owner")
    }

    pub(crate) fn packed_address(&self) -> &[u8] {
        &self.packed_address
    }

    /// Why this worker lacks transports that could have reached `peer`.
    pub(crate) fn missing_ways_to(&self, peer: &Address) -> Vec<String> {
        let peer_has = |name: &str| peer.entries().any(|entry| entry.name == name);
        let postponed = self.context.ask_postponed(peer_has);
        let all = self.context.unavailable.iter().chain(&postponed).chain(&self.unopened);
        all.filter(|one| one.explains(peer_has)).map(|one| one.error.to_string()).collect()
    }

    #[inline]
    pub(crate) fn has_rails(&self) -> bool {
        self.has_rails
    }

    pub(crate) fn ports(&self) -> &[Port] {
        &self.ports
    }

    #[inline]
    pub(crate) fn port(&self, index: usize) -> &Port {
        &self.ports[index]
    }
}
