use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ucs::Result;
use uct::transport::Watch;
use uct::{Capabilities, ConnectParams, Events, Handler, IfaceAttr, IfaceParams};

use super::ep::Ep;
use super::hub::{Event, Hub};
use super::keeper::Keeper;
use super::stream::MAX_MESSAGE;
use crate::baton::Owner;
use crate::buffers::Shape;
use crate::linger::{self, AtExit};
use crate::memlock::Scale;
use crate::seam::{DatagramQueues, ROUTING_HEADER};
use crate::site::{Protocol, Site};
use crate::wire::Packet;

const EVENTS_AT_ONCE: u32 = 16;
/// With fewer receive buffers than this, packets are kept small, so that more of them fit.
const FEW_BUFFERS: u32 = 64;
const SMALL_PACKET: u32 = 1024;
/// What acknowledging in software adds, and about what one core copies in and out of packets.
const LATENCY: f64 = 250e-9;
const BANDWIDTH: f64 = 5e9;
/// An unused iface dozes after this many ticks without a packet.
const QUIET_TICKS: u32 = 16;

pub struct Iface<Q: DatagramQueues> {
    watches: Vec<Watch>,
    _at_exit: AtExit,
    hub: Owner<Hub<Q>>,
    keeper: Arc<Keeper>,
    /// The count of arrivals at the last tick, and for how many ticks it has been that.
    quiet: Cell<(u64, u32)>,
    attr: IfaceAttr,
}

impl<Q: DatagramQueues> Protocol for Iface<Q> {
    type Device = Q::Device;

    fn shapes(site: &Site<Q::Device>, scale: Scale) -> [Shape; 2] {
        let (settings, mtu) = (&site.settings, u32::from(site.fabric.port().place.mtu));
        let count = site.depth(settings.receive_depth.0, scale, 16);
        let packet = if count < FEW_BUFFERS { mtu.min(SMALL_PACKET) } else { mtu };
        [
            Shape { size: (packet + ROUTING_HEADER as u32).next_multiple_of(64), count },
            Shape { size: packet, count: site.depth(settings.send_depth.0, scale, 8) },
        ]
    }

    fn open(site: &Site<Q::Device>, params: &IfaceParams, scale: Scale) -> Result<Self> {
        let hub = Hub::<Q>::open(site, Self::shapes(site, scale))?;
        let bell = hub.outlet.queues.bell().expect("the plan asks for a bell");
        let payload = usize::from(hub.address.place.mtu) - Packet::HEADER;
        let mut attr = IfaceAttr {
            max_short: payload - size_of::<u64>(),
            max_packed: MAX_MESSAGE / payload * payload,
            ..IfaceAttr::new(Capabilities::MESSAGES, site.cost::<Q>(LATENCY))
        };
        attr.cost.bandwidth = attr.cost.bandwidth.min(BANDWIDTH);
        let hub = Owner::new(hub);
        let (keeper, watches) = Keeper::start(hub.visitor(), bell, &site.settings, params.wakeup)?;
        let at_exit = AtExit::new(site.settings.close_timeout, hub.visitor(), Hub::is_delivered);
        Ok(Self { watches, _at_exit: at_exit, hub, keeper, quiet: Cell::default(), attr })
    }
}

impl<Q: DatagramQueues> Iface<Q> {
    #[cold]
    fn after_tick(&self, hub: &mut Hub<Q>) {
        self.keeper.has_user_ticked.store(true, Relaxed);
        let (arrivals, ticks) = self.quiet.get();
        let ticks = if arrivals == hub.arrivals { ticks + 1 } else { 0 };
        self.quiet.set((hub.arrivals, ticks % QUIET_TICKS));
        if ticks == QUIET_TICKS {
            self.keeper.try_to_doze(hub);
        }
    }
}

impl<Q: DatagramQueues> uct::transport::Iface for Iface<Q> {
    type Ep = Ep<Q>;

    fn attr(&self) -> IfaceAttr {
        self.attr
    }

    fn address(&self) -> Vec<u8> {
        self.hub.with(|hub| hub.address.emit())
    }

    fn affinity(&self, address: &[u8]) -> u8 {
        self.hub.with(|hub| hub.fabric.affinity_of(&hub.address, address))
    }

    fn connect(&self, address: &[u8], params: ConnectParams) -> Result<Ep<Q>> {
        let member = self.hub.with(|hub| {
            // Inside the loan, so that no visit can be stopping the timer meanwhile.
            self.keeper.rouse();
            hub.connect(&hub.address.parse_peer(address)?, params.cookie)
        })?;
        Ok(Ep { hub: self.hub.clone(), member })
    }

    fn attention(&self) -> &AtomicU32 {
        &self.keeper.attention
    }

    fn progress(&self, events: &Events<'_>) -> u32 {
        let (mut count, mut finished) = (0, None);
        while let Some(event) = self.hub.with(|hub| {
            finished.take().into_iter().for_each(|event| hub.finish(event));
            let event = if count < EVENTS_AT_ONCE { hub.next_event() } else { None };
            if event.is_none() && hub.end_turn(count == 0) {
                self.after_tick(hub);
            }
            event
        }) {
            match &event {
                Event::InPlace { id, bytes } => events.message(*id, bytes),
                Event::Held(held) => events.message(held.id, &held.bytes),
                Event::Failed { cookie, error } => events.failed(*cookie, error.clone()),
                Event::Silent => {}
            }
            (count, finished) = (count + 1, Some(event));
        }
        count
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.keeper.event_fd()
    }

    fn arm(&self) -> bool {
        self.keeper.silence() && self.hub.with(Hub::arm)
    }
}

impl<Q: DatagramQueues> Drop for Iface<Q> {
    fn drop(&mut self) {
        self.watches.clear();
        if !self.hub.is_here() {
            return;
        }
        let timeout = self.hub.with(|hub| hub.close_timeout);
        let is_delivered = |hub: &mut Hub<Q>| {
            hub.discard_backlog();
            hub.is_delivered()
        };
        linger::for_delivery(timeout, || self.hub.with(is_delivered));
        linger::until(timeout.min(linger::COURTESY), || self.hub.with(Hub::say_goodbye));
    }
}
