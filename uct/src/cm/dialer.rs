//! A client's request, until one of the carriers has taken it to the server.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use ucs::{Error, Result, error};

use super::Channel;
use super::priority::{Carriers, Failures};

pub(super) struct Dialer {
    request: Vec<u8>,
    remote: SocketAddr,
    local: Option<SocketAddr>,
    carriers: Carriers,
    /// How many of them have been tried, the current one included.
    tried: usize,
    since: Instant,
    failures: Failures,
}

impl Dialer {
    pub(super) fn start(
        carriers: Carriers,
        (remote, local): (SocketAddr, Option<SocketAddr>),
        request: Vec<u8>,
    ) -> Result<(Self, Box<dyn Channel>)> {
        if let Some(local) = local.filter(|local| local.is_ipv4() != remote.is_ipv4()) {
            ucs::bail!(INVALID_PARAM, "{local} and {remote} are of different address families");
        }
        let (since, failures) = (Instant::now(), Failures::default());
        let mut dialer = Self { request, remote, local, carriers, tried: 0, since, failures };
        let channel = dialer.next_channel().ok_or_else(|| dialer.failures.verdict())?;
        Ok((dialer, channel))
    }

    fn next_channel(&mut self) -> Option<Box<dyn Channel>> {
        while let Some((name, carrier)) = self.carriers.0.get(self.tried) {
            (self.tried, self.since) = (self.tried + 1, Instant::now());
            match carrier.dial(self.remote, self.local) {
                Ok(channel) => return Some(channel),
                Err(error) => self.failures.add(name, error),
            }
        }
        None
    }

    fn move_on(&mut self, channel: &mut Box<dyn Channel>, why: Error) -> Result<()> {
        self.failures.add(self.carrier(), why);
        *channel = self.next_channel().ok_or_else(|| self.failures.verdict())?;
        Ok(())
    }

    pub(super) fn carrier(&self) -> &'static str {
        self.carriers.0[self.tried - 1].0
    }

    /// Sends the request if the channel is connected already. A refusal is left for [`Self::step`].
    pub(super) fn try_early(&self, channel: &mut dyn Channel) -> bool {
        channel.send(&self.request).unwrap_or(false)
    }

    /// Returns whether the request has left. A channel that fails is replaced by the next one.
    pub(super) fn step(&mut self, channel: &mut Box<dyn Channel>) -> Result<bool> {
        channel.send(&self.request).or_else(|error| self.move_on(channel, error).map(|()| false))
    }

    pub(super) fn has_another_way(&self) -> bool {
        self.tried < self.carriers.0.len()
    }

    /// Takes the next carrier that can dial, if this one has been silent for longer than `patience`.
    pub(super) fn hurry(&mut self, channel: &mut Box<dyn Channel>, patience: Duration) {
        if self.has_another_way() && self.since.elapsed() > patience {
            let silence = error!(UNREACHABLE, "no answer over {} in {patience:?}", self.carrier());
            // If no other carrier can dial, the channel stays, and may yet get its answer.
            _ = self.move_on(channel, silence);
        }
    }
}
