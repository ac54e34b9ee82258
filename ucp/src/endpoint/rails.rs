//! The lanes that move bulk data beside an endpoint's message lane: one that copies within the
//! call, and *rails*, which are links that transfer. Each is looked for when it is first wanted.

use std::cell::OnceCell;
use std::rc::Rc;

use smallvec::SmallVec;
use ucs::{Error, Lent, MemoryType, Status};
use uct::{Capabilities, DeviceKind, Resource};

use super::Endpoint;
use crate::address::Entry;
use crate::link::Link;
use crate::protocol::{Plan, Race};

pub(crate) const MAX_RAILS: usize = 4;

pub(crate) type RailList = SmallVec<[Rc<Link>; MAX_RAILS]>;

#[derive(Default)]
pub(super) struct Rails {
    /// `None` until a copy is first wanted.
    copy: Lent<Option<Option<Rc<CopyLane>>>>,
    links: Lent<Option<Box<Links>>>,
}

#[derive(Default)]
struct Links {
    by_memory: [OnceCell<RailList>; MemoryType::ALL.len()],
    /// Those that the peer has named.
    named: RailList,
}

pub(crate) struct CopyLane {
    pub(crate) ep: uct::Ep,
    pub(crate) port: usize,
    /// The peer's number for its iface.
    pub(crate) peer_port: u8,
    /// The size from which a put or a get is better made here than emulated.
    pub(crate) worthwhile_from: usize,
    /// The size from which a rendezvous may be better split here than pushed.
    pub(crate) split_from: usize,
    pub(crate) race: Lent<Race>,
}

impl Endpoint {
    pub(crate) fn copy_lane(&self) -> Option<Rc<CopyLane>> {
        let plan = self.plan()?;
        let open = || {
            self.candidates(Capabilities::REMOTE_COPY).into_iter().find_map(|(port, entry)| {
                let iface = &self.worker.port(port).iface;
                let connected = iface.connect(entry.bytes, self.key.to_bits());
                Some(Rc::new(CopyLane {
                    ep: connected.inspect_err(|error| self.pass_over(port, error)).ok()?,
                    port,
                    peer_port: entry.number,
                    worthwhile_from: plan.remote_copy_from(iface.attr().cost),
                    split_from: Plan::split_from(iface.attr().cost, plan.attr.cost.bandwidth),
                    race: Lent::default(),
                }))
            })
        };
        self.rails.copy.with(|copy| copy.get_or_insert_with(open).clone())
    }

    /// The caller goes on by messages. Unless only its key was at fault, so does everyone after it.
    #[cold]
    pub(crate) fn copy_failed(&self, error: &Error) {
        if error.status() != Status::INVALID_PARAM {
            log::info!("endpoint {} stops making direct copies: {error}", self.label());
            self.worker.counters.fall_back("messages in place of direct copies", error);
            if let Some(Some(lane)) = self.rails.copy.with(|copy| copy.replace(None)) {
                self.pass_over(lane.port, error);
            }
        }
    }

    /// The rails that can reach this memory and take transfers now, the best first.
    pub(crate) fn rails(&self, memory: MemoryType) -> RailList {
        if !self.worker.has_rails() || self.port().is_none() || self.failure().is_some() {
            return RailList::new();
        }
        self.rails.links.with(|links| {
            let all = links.get_or_insert_default().by_memory[memory as usize]
                .get_or_init(|| self.open_rails(memory));
            all.iter().filter(|link| link.takes_transfers()).cloned().collect()
        })
    }

    /// Rails are of one transport, and no two share a device on either side.
    fn open_rails(&self, memory: MemoryType) -> RailList {
        let iface = |port: usize| &self.worker.port(port).iface;
        let is_remote =
            self.port().is_some_and(|port| iface(port).resource().kind == DeviceKind::Network);
        let mut candidates = self.candidates(Capabilities::TRANSFERS);
        // Within a host, two cores move host memory faster than a network adapter does.
        candidates.retain(|(port, _)| {
            (is_remote || memory != MemoryType::Host)
                && iface(*port).attr().memory.has(memory)
                && iface(*port).domain().attr().registers.has(memory)
        });
        let in_use = self.message_link().map(|link| link.route);
        let is_in_use = |port: usize, entry: &Entry<'_>| {
            in_use.is_some_and(|route| (route.port, route.peer_port) == (port as u8, entry.number))
        };
        let is_network = |port: usize| iface(port).resource().kind == DeviceKind::Network;
        candidates.sort_by_key(|(port, entry)| (is_network(*port), !is_in_use(*port, entry)));

        let limit = self.worker.context().settings.max_rndv_rails.clamp(1, MAX_RAILS);
        let mut rails = RailList::new();
        for (port, entry) in candidates {
            let goes_with = |rail: &Rc<Link>| {
                rail.port().iface.resource().transport == iface(port).resource().transport
                    && usize::from(rail.route.port) != port
                    && rail.route.peer_port != entry.number
            };
            if rails.len() < limit && rails.iter().all(goes_with) {
                rails.extend(self.open_rail(port, &entry));
            }
        }
        rails
    }

    fn open_rail(&self, port: usize, entry: &Entry<'_>) -> Option<Rc<Link>> {
        let link = self.worker.link_to(self.peer.get()?, port, entry);
        link.inspect_err(|error| self.pass_over(port, error)).ok()
    }

    /// The first rail whose two ends are `wanted`: by our port, and the peer's port and domain.
    /// It may have yet to pair, or have failed, and is then not tried again.
    pub(crate) fn rail_where(&self, wanted: impl Fn(u8, u8, u8) -> bool) -> Option<Rc<Link>> {
        self.failure().is_none().then_some(())?;
        self.rails.links.with(|links| {
            let named = &mut links.get_or_insert_default().named;
            let is_it =
                |link: &&Rc<Link>| wanted(link.route.port, link.route.peer_port, link.peer_domain);
            if let Some(known) = named.iter().find(is_it) {
                return Some(Rc::clone(known));
            }
            let link = (self.candidates(Capabilities::TRANSFERS).into_iter())
                .filter(|(port, entry)| wanted(*port as u8, entry.number, entry.domain))
                .find_map(|(port, entry)| self.open_rail(port, &entry))?;
            named.push(Rc::clone(&link));
            Some(link)
        })
    }

    /// Those that the peer has named, which are the ones that messages move over.
    pub(super) fn known_rails(&self) -> RailList {
        let named =
            |links: &Links| links.named.iter().filter(|link| link.is_ready()).cloned().collect();
        self.rails.links.with(|links| links.as_deref().map(named).unwrap_or_default())
    }

    pub(super) fn close_rails(&self) {
        self.rails.copy.with(|copy| *copy = Some(None));
        drop(self.rails.links.with(Option::take));
    }

    /// The transports and devices in use: the message lane first.
    pub fn resources(&self) -> Vec<&Resource> {
        let rails = MemoryType::ALL.into_iter().flat_map(|memory| self.rails(memory));
        let bulk = self.copy_lane().map(|lane| lane.port);
        let mut ports = Vec::from_iter(self.port());
        for port in bulk.into_iter().chain(rails.map(|link| link.route.port.into())) {
            if !ports.contains(&port) {
                ports.push(port);
            }
        }
        ports.into_iter().map(|port| self.worker.port(port).iface.resource()).collect()
    }
}
