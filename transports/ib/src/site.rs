//! What an iface is opened from.

use std::sync::Arc;

use ucs::Result;
use uct::{Cost, IfaceParams};

use crate::buffers::Shape;
use crate::fabric::Fabric;
use crate::memlock::Scale;
use crate::seam::{Device, Grid, Plan, Queues};
use crate::settings::{Mmio, Settings};

/// One transport on one port.
pub struct Site<D> {
    pub device: Arc<D>,
    pub fabric: Fabric,
    pub settings: Settings,
}

/// An iface of either protocol.
pub trait Protocol: uct::transport::Iface + Sized {
    type Device: Device;

    /// Its receive buffers, and its send buffers.
    fn shapes(site: &Site<Self::Device>, scale: Scale) -> [Shape; 2];

    fn open(site: &Site<Self::Device>, params: &IfaceParams, scale: Scale) -> Result<Self>;
}

impl<D: Device> Site<D> {
    /// The length of a queue that the settings give as `count`.
    pub fn depth(&self, count: u32, scale: Scale, least: u32) -> u32 {
        scale.apply(count, least).min(self.device.info().limits.queue)
    }

    /// With a new key, and one completion for each post.
    pub fn plan(&self, receive: Grid, send_depth: u32, wakeup: bool) -> Plan {
        Plan {
            port: *self.fabric.port(),
            receive,
            send_depth,
            send_completions: send_depth,
            inline: self.settings.inline.0.min(1024) as u32,
            wakeup,
            key: ucs::random::u64(),
            loopback: self.fabric.loopback(),
            retries: self.settings.retries(self.device.info().limits.reads),
            blue_flame: self.settings.mmio != Mmio::Doorbell,
        }
    }

    /// The port's, with the `latency` that a protocol adds.
    pub fn cost<Q: Queues>(&self, latency: f64) -> Cost {
        // Each packet has its headers and checksums too.
        const PACKET_OVERHEAD: f64 = 60.0;
        let (port, mtu) = (self.fabric.port(), f64::from(self.fabric.port().place.mtu));
        let bandwidth = port.bandwidth * mtu / (mtu + PACKET_OVERHEAD);
        Cost { latency: port.latency + latency, overhead: Q::OVERHEAD, bandwidth }
    }
}
