use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use ucs::Result;
use uct::transport::Watch;
use uct::{Capabilities, ConnectParams, Events, IfaceAttr, IfaceParams};

use crate::agent::{Agent, Target};
use crate::device::{Device, Host};
use crate::ep::Ep;
use crate::hub::Hub;
use crate::settings::Settings;
use crate::wire::frame::{MAX_MESSAGE, MAX_PAYLOAD};
use crate::wire::{Address, Pair, Secret};
use crate::{linger, socket};

const MAX_SHORT: usize = 8 << 10;

pub(crate) struct Iface {
    /// Dropped before the hub, whose agent owns the watched descriptor.
    watch: Option<Watch>,
    hub: Rc<Hub>,
    host: Arc<Host>,
    device: Device,
    address: Address,
}

impl Iface {
    pub(crate) fn open(
        host: Arc<Host>,
        device: Device,
        settings: &Settings,
        params: &IfaceParams,
    ) -> Result<Self> {
        // One family is enough: an IPv6 address cannot be bound while it is being checked.
        let (mut listeners, mut sockets, mut failure) = (Vec::new(), Vec::new(), None);
        for subnet in &device.subnets {
            match socket::listen(subnet.own, settings) {
                Ok((listener, bound)) => {
                    listeners.push(listener);
                    sockets.push(bound);
                }
                Err(error) => {
                    log::debug!("{error}");
                    failure.get_or_insert(error);
                }
            }
        }
        if let Some(error) = failure.filter(|_| listeners.is_empty()) {
            return Err(error);
        }
        let address = Address { secret: Secret::random(), host: host.id, sockets };
        let (agent, watch) = Agent::start(listeners, address.secret, settings, params.wakeup)?;
        let hub = Rc::new(Hub::new(agent.clone(), settings.coalesce)?);
        Ok(Self { watch: Some(watch), hub, host, device, address })
    }
}

impl uct::transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        IfaceAttr {
            max_short: MAX_SHORT,
            max_packed: MAX_MESSAGE,
            max_zcopy: MAX_PAYLOAD,
            ..IfaceAttr::new(Capabilities::MESSAGES | Capabilities::ZCOPY, self.device.cost())
        }
    }

    fn address(&self) -> Vec<u8> {
        self.address.emit()
    }

    fn affinity(&self, address: &[u8]) -> u8 {
        let route = Address::parse(address).and_then(|peer| self.host.route(&self.device, &peer));
        route.map_or(0, |(_, affinity)| affinity as u8)
    }

    fn connect(&self, address: &[u8], ConnectParams { cookie, .. }: ConnectParams) -> Result<Ep> {
        let peer = Address::parse(address)?;
        let (socket, _) = self.host.route(&self.device, &peer)?;
        let pair = Pair::of(self.address.secret, peer.secret);
        let (link, member) = self.hub.join(pair, Target { socket, secret: peer.secret }, cookie);
        Ok(Ep { hub: self.hub.clone(), link, member })
    }

    fn attention(&self) -> &AtomicU32 {
        &self.hub.agent.attention
    }

    fn progress(&self, events: &Events<'_>) -> u32 {
        self.hub.progress(events)
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.hub.agent.mail_fd().map(|_| self.hub.events.as_fd())
    }

    fn arm(&self) -> bool {
        self.hub.arm()
    }
}

impl Drop for Iface {
    fn drop(&mut self) {
        self.watch = None;
        if self.hub.origin.is_here() {
            self.hub.agent.stop();
            linger::close(self.hub.close_all());
        } else {
            // The parent's background thread may have been changing any of it during the fork.
            std::mem::forget(self.hub.clone());
        }
    }
}
