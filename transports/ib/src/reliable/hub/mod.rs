//! All state of an iface and its endpoints.
#![allow(unsafe_code)] // Gives the queues their buffers.

mod lifetime;
mod post;
mod progress;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use ucs::{IntMap, Key, Result, Slab};

pub(super) use self::progress::Notice;
use super::channel::Channel;
use super::lane::Lane;
use super::pool::Pool;
use crate::buffers::{Buffers, Shape};
use crate::fabric::Fabric;
use crate::pressure::Pressure;
use crate::seam::{Arrival, Device, Plan, ReliableQueues, Target};
use crate::site::Site;
use crate::wire::{Address, Family, Request};

/// Each post counts against half of them. The rest are for the posts that a failure adds.
const SEND_COMPLETIONS: u32 = 8192;
/// The window of an iface without flow control.
const UNLIMITED: u32 = 1 << 30;

pub(super) struct Hub<Q: ReliableQueues> {
    pub channels: Slab<Channel<Q>>,
    /// The channel that has each lane.
    pub by_number: IntMap<u32, Key>,
    pub pool: Pool<Q::Sender>,
    /// Lanes whose last completions may be on the way, each with when it was stopped.
    stopped: VecDeque<(Box<Lane<Q::Sender>>, Duration)>,
    /// Channels that have debts.
    debtors: VecDeque<Key>,
    /// Channels whose peer has said goodbye, each with when.
    parting: Vec<(Key, Duration)>,
    notices: VecDeque<Notice>,
    /// Arrivals that were polled outside progress.
    stash: VecDeque<Arrival>,
    /// The slots of the send buffers that are free.
    spare: Vec<u32>,
    /// The posts that completions are yet to cover.
    outstanding: u32,
    turns: u32,
    pressure: Pressure,
    /// The most that a post carries in itself.
    pub inline: usize,
    pub address: Address,
    /// The body of an ask or a grant, kept so that neither allocates.
    request: Vec<u8>,
    pub fabric: Fabric,
    pub plan: Plan,
    pub close_timeout: Duration,
    pub queues: Q,
    pub buffers: Buffers,
    device: Arc<Q::Device>,
}

impl<Q: ReliableQueues> Hub<Q> {
    pub fn open(
        site: &Site<Q::Device>,
        [receive, send]: [Shape; 2],
        send_depth: u32,
        wakeup: bool,
    ) -> Result<Self> {
        let Site { device, fabric, settings } = site;
        let buffers = Buffers::new(&**device, receive, send)?;
        let send_completions = SEND_COMPLETIONS.min(32 * send_depth);
        let plan = Plan {
            send_completions: send_completions.min(device.info().limits.completions),
            ..site.plan(buffers.receive, send_depth, wakeup)
        };
        // SAFETY: the buffers are dropped after the queues and the lanes.
        let queues = unsafe { Q::open(device, &plan)? };
        let window = settings.window.0.min(receive.count.div_ceil(4));
        let address = Address {
            family: if Q::SHARED { Family::Dc } else { Family::Rc },
            place: plan.port.place,
            target: Target { number: queues.target(), key: plan.key },
            max_message: receive.size,
            window: if settings.flow_control { window } else { UNLIMITED },
        };
        let mut hub = Self {
            channels: Slab::new(),
            by_number: IntMap::default(),
            pool: Pool::new(if Q::SHARED { settings.initiators.0 } else { 0 }, settings.quota.0),
            stopped: VecDeque::new(),
            debtors: VecDeque::new(),
            parting: Vec::new(),
            notices: VecDeque::new(),
            stash: VecDeque::new(),
            spare: (0..send.count).rev().collect(),
            outstanding: 0,
            turns: 0,
            pressure: Pressure::default(),
            inline: queues.max_inline(),
            address,
            request: Request { channel: 0, address }.emit(),
            fabric: fabric.clone(),
            plan,
            close_timeout: settings.close_timeout,
            queues,
            buffers,
            device: device.clone(),
        };
        hub.open_missing_lanes()?;
        Ok(hub)
    }

    /// Whether no event can come before an endpoint is made.
    pub fn is_unused(&self) -> bool {
        !Q::SHARED && self.channels.is_empty() && self.stopped.is_empty() && self.stash.is_empty()
    }
}
