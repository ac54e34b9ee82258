//! The links of one iface, shared by the iface and its endpoints.

mod failover;
mod progress;
mod send;
mod watch;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use ucs::system::Origin;
use ucs::{EventSet, IntMap, Key, Lent, Slab};
use uct::ConnectParams;

use crate::agent::{Agent, Mailbox};
use crate::channel::Channel;
use crate::crew::{Crew, DeadEnds};
use crate::input::Buffers;
use crate::link::{Link, Member, Stage, Watched};
use crate::pace::Polling;
use crate::spares::Spares;
use crate::wire::frame::{Header, Kind};
use crate::wire::{Address, Identity, Pair};

/// No slab key is this small.
pub(crate) const MAIL_TOKEN: u64 = 0;

pub(crate) struct Setup {
    pub identity: Identity,
    pub coalesces: bool,
    pub stripes: bool,
}

#[derive(Default)]
struct Table {
    links: Slab<Rc<Link>>,
    /// Oldest first. A pair has more than one only while one is being released, or to itself.
    by_pair: IntMap<Pair, Vec<Rc<Link>>>,
}

impl Table {
    fn find(&self, pair: Pair, suits: impl Fn(&Link) -> bool) -> Option<Rc<Link>> {
        self.by_pair.get(&pair)?.iter().find(|link| suits(link)).cloned()
    }

    fn add(&mut self, pair: Pair, stage: Stage) -> Rc<Link> {
        let link = Rc::new(Link::new(self.links.vacant_key(), pair, stage));
        self.links.insert(link.clone());
        self.by_pair.entry(pair).or_default().push(link.clone());
        link
    }

    fn remove(&mut self, link: &Link) {
        self.links.remove(link.key);
        if let Some(links) = self.by_pair.get_mut(&link.pair) {
            links.retain(|other| other.key != link.key);
            if links.is_empty() {
                self.by_pair.remove(&link.pair);
            }
        }
    }
}

pub(crate) struct Hub {
    agent: Arc<Agent>,
    dead_ends: Arc<DeadEnds>,
    pub mailbox: Arc<Mailbox>,
    pub setup: Setup,
    pub origin: Origin,
    /// Every open link, and the agent's mail if the iface can be armed.
    pub events: EventSet,
    table: Lent<Table>,
    /// Links with held output or complete flushes, or that may be spent.
    to_visit: Lent<VecDeque<Key>>,
    polling: Lent<Polling>,
    open_links: Cell<usize>,
    blocked_links: Cell<usize>,
    /// A link that refused a send has had room since the iface was last armed.
    made_room: Cell<bool>,
    /// Used only by progress.
    buffers: RefCell<Buffers>,
    frames: Spares<Vec<u64>>,
    outputs: Spares<VecDeque<u8>>,
}

impl Hub {
    pub(crate) fn new(crew: &Crew, mailbox: Arc<Mailbox>, events: EventSet, setup: Setup) -> Self {
        Self {
            agent: crew.agent.clone(),
            dead_ends: crew.dead_ends.clone(),
            mailbox,
            setup,
            origin: Origin::here(),
            events,
            table: Lent::default(),
            to_visit: Lent::default(),
            polling: Lent::default(),
            open_links: Cell::new(0),
            blocked_links: Cell::new(0),
            made_room: Cell::new(false),
            buffers: RefCell::default(),
            frames: Spares::default(),
            outputs: Spares::default(),
        }
    }

    /// Puts a new endpoint on the link to its peer.
    pub(crate) fn join(&self, pair: Pair, peer: Address, params: ConnectParams) -> (Rc<Link>, Key) {
        let link = self.table.with(|table| {
            let known = table.find(pair, Link::takes_members);
            known.unwrap_or_else(|| table.add(pair, Stage::Unused))
        });
        link.peer.get_or_init(|| Arc::new(peer));
        link.is_resumable.update(|is_resumable| is_resumable || params.failover);
        self.brief_channel(&link);
        let member = Member { cookie: params.cookie, queued_flushes: 0 };
        let member = link.ledger.with(|ledger| ledger.members.insert(member));
        (link, member)
    }

    /// Takes an endpoint off its link, which goes on sending what it has accepted.
    pub(crate) fn leave(&self, link: &Link, member: Key) {
        let (was_lender, was_last, heard_bye) = link.ledger.with(|ledger| {
            ledger.members.remove(member);
            (ledger.lender == Some(member), ledger.members.is_empty(), ledger.heard_bye)
        });
        if was_lender {
            link.if_open(|channel| channel.output.lock().end_loan());
        }
        if !was_last {
            return;
        }
        if link.is_unused() {
            self.close(link);
        } else if heard_bye {
            link.ledger.with(|ledger| self.visit_later(link, ledger));
        } else {
            self.send_control(link, Kind::Idle);
        }
    }

    /// Closes every link, and returns the connections that they had.
    pub(crate) fn close_all(&self) -> Vec<Arc<Channel>> {
        let table = self.table.with(std::mem::take);
        let close = |(_, link): (Key, &Rc<Link>)| {
            let channel = self.close(link)?;
            if link.is_resumable.get() {
                channel.output.lock().push(&Header::control(Kind::End).emit(), None);
                self.agent.mend(&channel);
            }
            Some(channel)
        };
        table.links.iter().filter_map(close).collect()
    }

    fn link(&self, key: Key) -> Option<Rc<Link>> {
        self.table.with(|table| table.links.get(key).cloned())
    }

    fn open(&self, link: &Link, channel: Arc<Channel>) {
        link.stage.replace(Stage::Open(channel.clone()));
        self.open_links.set(self.open_links.get() + 1);
        self.mailbox.set_has_links(true);
        self.polling.with(Polling::look_everywhere);
        channel.with_bundle(|bundle| link.input.borrow_mut().start_on(bundle));
        self.watch_input(link, &channel);
        self.brief_channel(link);
        // It may have been resumed already, and have more to send again than the agent could.
        link.ledger.with(|ledger| self.visit_later(link, ledger));
    }

    fn close(&self, link: &Link) -> Option<Arc<Channel>> {
        self.table.with(|table| table.remove(link));
        let Stage::Open(channel) = link.stage.replace(Stage::Closed) else { return None };
        // The channel may outlive the endpoint whose payload it has.
        channel.output.lock().end_loan();
        link.ledger.with(|ledger| {
            if let Err(error) = self.rewatch(link, ledger, Watched::default()) {
                log::debug!("{error}");
            }
        });
        // Its endpoints may keep the link long after this.
        link.input.borrow_mut().pause();
        self.polling.with(|polling| polling.forget(link.key));
        self.open_links.set(self.open_links.get() - 1);
        if self.open_links.get() == 0 {
            self.to_visit.with(VecDeque::clear);
            self.mailbox.set_has_links(false);
        }
        Some(channel)
    }
}
