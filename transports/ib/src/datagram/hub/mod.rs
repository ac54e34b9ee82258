//! All state of an iface and its endpoints.

mod receive;
mod send;
mod time;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use ucs::{BufferPool, Error, IntMap, Key, Result, Slab};

pub(super) use self::receive::Event;
use self::time::Clock;
use super::outlet::Outlet;
use super::stream::{MAX_MESSAGE, Stream, Timing};
use crate::buffers::{Buffers, Shape};
use crate::fabric::Fabric;
use crate::pressure::Pressure;
use crate::seam::{DatagramQueues, Device, Place, Target};
use crate::site::Site;
use crate::wire::{Address, Family, Packet};

/// All that goes between this iface and one other. It lasts until one of them is closed.
struct Session<Q: DatagramQueues> {
    stream: Stream,
    route: Q::Route,
    token: u64,
    peer: Place,
    /// The endpoints that use it, and have not failed.
    members: Vec<Key>,
    /// The user is filling a message, and the room for it is promised.
    is_packing: bool,
    is_ready: bool,
    is_watched: bool,
}

/// An endpoint.
struct Member {
    session: Result<Key>,
    cookie: u64,
}

pub(super) struct Hub<Q: DatagramQueues> {
    /// Dropped first, since the device may be using the sessions' routes.
    pub outlet: Outlet<Q>,
    sessions: Slab<Session<Q>>,
    by_token: IntMap<u64, Key>,
    members: Slab<Member>,
    /// Sessions that have a packet to send, and those that need ticks.
    ready: VecDeque<Key>,
    watched: Vec<Key>,
    /// What happened outside progress, in order.
    backlog: VecDeque<receive::Entry>,
    /// While the user has a receive buffer: that one, and those that must be recycled after it.
    lent: Vec<u32>,
    pool: BufferPool,
    clock: Clock,
    timing: Timing,
    /// How many packets have come.
    pub arrivals: u64,
    pressure: Pressure,
    pub address: Address,
    pub fabric: Fabric,
    pub close_timeout: Duration,
    device: Arc<Q::Device>,
}

impl<Q: DatagramQueues> Hub<Q> {
    /// A send buffer has the size of a packet.
    pub fn open(site: &Site<Q::Device>, [receive, send]: [Shape; 2]) -> Result<Self> {
        let Site { device, fabric, settings } = site;
        let buffers = Buffers::new(&**device, receive, send)?;
        let plan = site.plan(buffers.receive, send.count, true);
        let outlet = Outlet::<Q>::open(device, buffers, &plan)?;
        let address = Address {
            family: Family::Ud,
            place: Place { mtu: send.size as u16, ..plan.port.place },
            target: Target { number: outlet.queues.number(), key: plan.key },
            max_message: MAX_MESSAGE as u32,
            window: settings.max_window.0.min(receive.count / 2),
        };
        Ok(Self {
            outlet,
            sessions: Slab::new(),
            by_token: IntMap::default(),
            members: Slab::new(),
            ready: VecDeque::new(),
            watched: Vec::new(),
            backlog: VecDeque::new(),
            lent: Vec::new(),
            pool: BufferPool::default(),
            clock: Clock::new(),
            timing: Timing { pause: settings.tick, silence: settings.silence },
            arrivals: 0,
            pressure: Pressure::default(),
            address,
            fabric: fabric.clone(),
            close_timeout: settings.close_timeout,
            device: device.clone(),
        })
    }

    /// Returns the member. Nothing is sent yet.
    pub fn connect(&mut self, peer: &Address, cookie: u64) -> Result<Key> {
        if let Some(fault) = &self.outlet.fault {
            return Err(fault.clone());
        }
        let key = self.session_with(peer)?;
        let member = self.members.insert(Member { session: Ok(key), cookie });
        self.sessions.get_mut(key).expect("a session that is known").members.push(member);
        Ok(member)
    }

    pub fn leave(&mut self, member: Key) {
        if let Some(Member { session: Ok(key), .. }) = self.members.remove(member)
            && let Some(session) = self.sessions.get_mut(key)
        {
            session.members.retain(|&other| other != member);
        }
    }

    /// A failure is told only after the messages that came before it.
    pub fn check(&mut self, member: Key) -> Result<()> {
        self.device.check()?;
        match self.members.get(member).map(|member| &member.session) {
            Some(&Ok(key)) => {
                self.greet(key);
                self.sessions.get_mut(key).into_iter().for_each(|session| session.stream.check());
                self.transmit(key);
            }
            Some(Err(error)) if self.backlog.is_empty() => return Err(error.clone()),
            _ => {}
        }
        Ok(())
    }

    pub fn has_failed(&self, member: Key) -> bool {
        self.members.get(member).is_none_or(|member| member.session.is_err())
    }

    /// Whether nothing can happen before an endpoint is made or a packet comes.
    pub fn is_unused(&self) -> bool {
        self.members.is_empty()
            && self.watched.is_empty()
            && self.ready.is_empty()
            && !self.has_backlog()
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    fn session_with(&mut self, peer: &Address) -> Result<Key> {
        let token = self.address.token_with(peer);
        if let Some(&key) = self.by_token.get(&token) {
            return Ok(key);
        }
        let path = self.fabric.path_to(&peer.place)?;
        let payload = usize::from(path.mtu.min(self.address.place.mtu)) - Packet::HEADER;
        let key = self.sessions.insert(Session {
            stream: Stream::new(0, payload, self.address.window as u16),
            route: self.outlet.queues.route(&path, peer.target)?,
            token,
            peer: peer.place,
            members: Vec::new(),
            is_packing: false,
            is_ready: false,
            is_watched: false,
        });
        self.by_token.insert(token, key);
        Ok(key)
    }

    fn fail_members(&mut self, key: Key, error: &Error) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        for key in session.members.drain(..) {
            if let Some(member) = self.members.get_mut(key) {
                member.session = Err(error.clone());
                self.backlog.push_back(receive::Entry::Failure(key));
            }
        }
    }

    fn end_session(&mut self, key: Key, error: &Error) {
        self.fail_members(key, error);
        if let Some(session) = self.sessions.remove(key) {
            self.by_token.remove(&session.token);
            self.outlet.retire(session.route);
        }
    }
}
