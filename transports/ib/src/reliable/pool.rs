//! The lanes that channels share, and the line for them.

use std::collections::VecDeque;

use ucs::Key;

use super::channel::Phase;
use super::hub::Hub;
use super::lane::Lane;
use crate::seam::{ReliableQueues, Sender};

pub(super) struct Pool<S> {
    free: Vec<Box<Lane<S>>>,
    /// Lanes that are yet to be opened, at first or after a failure.
    pub missing: u32,
    line: VecDeque<Key>,
    /// Those that the last turn of progress gave a lane, which they lose if they leave it idle.
    offered: Vec<Key>,
    quota: u32,
}

impl<S> Pool<S> {
    pub fn new(lanes: u32, quota: u32) -> Self {
        Self { free: Vec::new(), missing: lanes, line: VecDeque::new(), offered: Vec::new(), quota }
    }

    /// Whether progress would give someone a lane, or someone has one to use.
    pub fn can_serve(&self) -> bool {
        !self.offered.is_empty()
            || !self.line.is_empty() && (!self.free.is_empty() || self.missing != 0)
    }

    #[inline]
    pub fn has_chores(&self) -> bool {
        !self.line.is_empty() || !self.offered.is_empty()
    }
}

impl<Q: ReliableQueues> Hub<Q> {
    /// Whether the channel has a lane that it may post to. If it has none, it joins the line.
    #[inline]
    pub fn claim_lane(&mut self, key: Key) -> bool {
        let (pool, Some(channel)) = (&mut self.pool, self.channels.get_mut(key)) else {
            return false;
        };
        if let Some(lane) = &channel.lane {
            return !Q::SHARED || lane.turn < pool.quota || pool.line.is_empty();
        }
        if pool.line.is_empty()
            && let Some(lane) = pool.free.pop()
        {
            self.assign(key, lane);
            return true;
        }
        if !std::mem::replace(&mut channel.is_in_line, true) {
            pool.line.push_back(key);
        }
        false
    }

    pub fn assign(&mut self, key: Key, mut lane: Box<Lane<Q::Sender>>) {
        lane.turn = 0;
        self.by_number.insert(lane.sender.number(), key);
        self.channels.get_mut(key).expect("a channel that is known").lane = Some(lane);
    }

    /// Takes back the channel's lane, if it is shared and has nothing outstanding.
    #[inline]
    pub fn release_lane(&mut self, key: Key) {
        if Q::SHARED
            && let Some(channel) = self.channels.get_mut(key)
            && let Some(lane) = channel.lane.take_if(|lane| lane.is_idle() && !channel.is_packing)
        {
            self.by_number.remove(&lane.sender.number());
            self.pool.free.push(lane);
        }
    }

    pub fn open_missing_lanes(&mut self) -> ucs::Result<()> {
        while self.pool.missing != 0 {
            let sender = self.queues.open_sender()?;
            self.pool.free.push(Lane::new(sender, self.plan.send_depth, true));
            self.pool.missing -= 1;
        }
        Ok(())
    }

    /// Ends old offers, and gives free lanes to those first in line. Returns how many.
    pub fn share_out(&mut self) -> u32 {
        while let Some(key) = self.pool.offered.pop() {
            self.release_lane(key);
        }
        if let Err(error) = self.open_missing_lanes()
            && self.pool.free.is_empty()
            && self.by_number.is_empty()
        {
            // With no lane left at all, those in line would wait for ever.
            while let Some(key) = self.pool.line.pop_front() {
                self.fail(key, error.clone());
            }
        }
        while !self.pool.free.is_empty()
            && let Some(key) = self.pool.line.pop_front()
        {
            let Some(channel) = self.channels.get_mut(key) else { continue };
            channel.is_in_line = false;
            if let Some(lane) =
                self.pool.free.pop_if(|_| !matches!(channel.phase, Phase::Failed(_)))
            {
                self.assign(key, lane);
                self.pool.offered.push(key);
            }
        }
        self.pool.offered.len() as u32
    }
}
