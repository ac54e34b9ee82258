#![allow(unsafe_code)] // Lends receive buffers to the handler.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ucs::Result;
use uct::{Capabilities, ConnectParams, Events, Handler, IfaceAttr, IfaceParams};

use super::ep::{Ep, LENT_HEADER};
use super::hub::Hub;
use crate::baton::Owner;
use crate::buffers::{self, Shape};
use crate::linger::{self, AtExit};
use crate::memlock::Scale;
use crate::seam::{Bell, Device, Grid, ReliableQueues};
use crate::site::{Protocol, Site};
use crate::wire::Label;

const ARRIVALS_AT_ONCE: u32 = 16;
/// The least that the interface allows. Past what fits inline, it is sent as a packed message.
const LEAST_SHORT: usize = 48;
/// What each queue pair adds, as the adapter's cache holds fewer of them.
const LATENCY_PER_QUEUE: f64 = 1e-9;
/// What a shared sender adds, to connect to its target.
const LATENCY_OF_SHARING: f64 = 60e-9;

pub struct Iface<Q: ReliableQueues> {
    _at_exit: AtExit,
    hub: Owner<Hub<Q>>,
    receive: Grid,
    attention: AtomicU32,
    bell: Option<Arc<dyn Bell>>,
    attr: IfaceAttr,
}

impl<Q: ReliableQueues> Protocol for Iface<Q> {
    type Device = Q::Device;

    fn shapes(site: &Site<Q::Device>, scale: Scale) -> [Shape; 2] {
        let (settings, size) = (&site.settings, site.settings.segment.0);
        [(settings.receive_depth.0, 2), (settings.send_depth.0, 1)]
            .map(|(count, least)| Shape { size, count: site.depth(count, scale, least) })
    }

    fn open(site: &Site<Q::Device>, params: &IfaceParams, scale: Scale) -> Result<Self> {
        let depth = site.depth(site.settings.send_depth.0, scale, 8);
        let hub = Hub::<Q>::open(site, Self::shapes(site, scale), depth, params.wakeup)?;
        let (capabilities, latency) = match Q::SHARED {
            true => (Capabilities::empty(), LATENCY_OF_SHARING),
            false => (Capabilities::PAIRED, LATENCY_PER_QUEUE * params.expected_endpoints as f64),
        };
        let capabilities =
            capabilities | Capabilities::MESSAGES | Capabilities::ZCOPY | Capabilities::TRANSFERS;
        let (info, receive, bell) = (site.device.info(), hub.buffers.receive, hub.queues.bell());
        let (atomics32, atomics64) = hub.queues.atomics();
        let attr = IfaceAttr {
            max_short: hub.inline.saturating_sub(size_of::<u64>()).max(LEAST_SHORT),
            max_packed: receive.size as usize,
            max_zcopy_header: LENT_HEADER,
            max_zcopy: receive.size as usize - LENT_HEADER,
            max_transfer: hub.plan.port.max_transfer as usize,
            max_unregistered: receive.size as usize,
            memory: info.memory,
            atomics32,
            atomics64,
            coherent_atomics: info.coherent_atomics,
            ..IfaceAttr::new(capabilities, site.cost::<Q>(latency))
        };
        let (attention, hub) = (u32::from(!hub.is_unused()).into(), Owner::new(hub));
        let at_exit = AtExit::new(site.settings.close_timeout, hub.visitor(), Hub::is_delivered);
        Ok(Self { _at_exit: at_exit, hub, receive, attention, bell, attr })
    }
}

impl<Q: ReliableQueues> Iface<Q> {
    /// Hands a batch of messages to `events`, or drops it. Returns how many arrivals there were.
    #[inline(always)]
    fn receive(&self, events: Option<&Events<'_>>) -> u32 {
        let (mut count, mut next) = (
            0,
            self.hub.with(
                #[inline(always)]
                |hub| hub.next_arrival(),
            ),
        );
        while let Some(arrival) = next {
            let span = self.receive.span(arrival.slot);
            // SAFETY: the buffer is ours until it is recycled.
            let bytes = unsafe { buffers::bytes(span, arrival.length as usize) };
            match (Label::parse(arrival.label), events) {
                (Some(Label::Message(id)), Some(events)) => events.message(id, bytes),
                (Some(label), _) => self.receive_other(label, arrival.queue, bytes, events),
                (None, _) => {}
            }
            count += 1;
            next = self.hub.with(
                #[inline(always)]
                |hub| {
                    // SAFETY: the bytes are not used again.
                    unsafe { hub.queues.recycle(arrival.slot) };
                    if count < ARRIVALS_AT_ONCE { hub.next_arrival() } else { None }
                },
            );
        }
        count
    }

    #[inline(never)]
    fn receive_other(&self, label: Label, queue: u32, bytes: &[u8], events: Option<&Events<'_>>) {
        match (label, events) {
            (Label::Asking(id), Some(events)) => events.message(id, bytes),
            (Label::Lent { id, header, .. }, Some(events)) => {
                deliver_lent(events, id, header.into(), bytes);
            }
            _ => {}
        }
        if label.asks() || matches!(label, Label::Grant | Label::Bye) {
            self.hub.with(|hub| hub.obey(label, queue, bytes));
        }
    }

    #[inline(never)]
    fn do_chores(&self, events: &Events<'_>) -> u32 {
        let (count, notices) = self.hub.with(|hub| {
            let count = hub.do_chores();
            if hub.is_unused() {
                self.attention.store(0, Relaxed);
            }
            (count, hub.notice_count())
        });
        for _ in 0..notices {
            match self.hub.with(Hub::next_notice) {
                Some((cookie, None)) => events.flushed(cookie),
                Some((cookie, Some(error))) => events.failed(cookie, error),
                None => break,
            }
        }
        count + notices as u32
    }
}

fn deliver_lent(events: &Events<'_>, id: u8, header: usize, bytes: &[u8]) {
    let Some((header, payload)) = bytes.split_at_checked(header) else {
        return log::error!("dropped a message of {} bytes with a header of {header}", bytes.len());
    };
    events.message(id, header);
    events.piece(id, header, 0, payload);
}

impl<Q: ReliableQueues> uct::transport::Iface for Iface<Q> {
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
        let (key, own) =
            self.hub.with(|hub| hub.connect(&hub.address.parse_peer(address)?, params.cookie))?;
        self.attention.store(1, Relaxed);
        Ok(Ep::new(self.hub.clone(), key, own))
    }

    fn attention(&self) -> &AtomicU32 {
        &self.attention
    }

    #[inline]
    fn progress(&self, events: &Events<'_>) -> u32 {
        let arrivals = self.receive(Some(events));
        if self.hub.with(Hub::has_chores) { arrivals + self.do_chores(events) } else { arrivals }
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.bell.as_ref().map(|bell| bell.as_fd())
    }

    fn arm(&self) -> bool {
        self.bell.as_ref().is_some_and(|bell| {
            bell.clear();
            // An unused iface too, since its first endpoint may be made before it is armed again.
            self.hub.with(Hub::arm) || self.attention.load(Relaxed) == 0
        })
    }
}

impl<Q: ReliableQueues> Drop for Iface<Q> {
    fn drop(&mut self) {
        if !self.hub.is_here() {
            return;
        }
        let timeout = self.hub.with(|hub| {
            hub.channels.keys().collect::<Vec<_>>().into_iter().for_each(|key| hub.orphan(key));
            hub.close_timeout
        });
        // What arrives is thrown away, since a peer that is closing too may be waiting for room.
        let step = || {
            self.receive(None);
            self.hub.with(|hub| (hub.is_delivered(), hub.channels.is_empty()))
        };
        if linger::for_delivery(timeout, || step().0) {
            linger::until(timeout.min(linger::COURTESY), || step().1);
        }
        self.hub.with(Hub::clear);
    }
}
