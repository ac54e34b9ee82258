use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use socket2::Socket;
use ucs::{EventSet, Interest, Result};
use uct::{Capabilities, ConnectParams, Events, IfaceAttr, IfaceParams};

use crate::agent::Mailbox;
use crate::channel::STRIPE;
use crate::crew::Crew;
use crate::domain::Domain;
use crate::ep::Ep;
use crate::hub::{Hub, MAIL_TOKEN, Setup};
use crate::network::{Device, Host};
use crate::settings::Settings;
use crate::wire::frame::{MAX_MESSAGE, MAX_PAYLOAD};
use crate::wire::{Address, Pair, Spot};
use crate::{linger, socket};

const MAX_SHORT: usize = 8 << 10;
/// What the addresses of a worker's ifaces may take together, before siblings are left out.
const ADDRESS_BUDGET: usize = 3 << 10;

pub(crate) struct Iface {
    crew: Arc<Crew>,
    hub: Rc<Hub>,
    host: Arc<Host>,
    device: Device,
}

impl Iface {
    pub(crate) fn open(domain: &Domain, device: &Device, params: &IfaceParams) -> Result<Self> {
        let listeners = listen(device, &domain.settings)?;
        let crew = domain.crew_of(params.worker)?;
        let (mailbox, events) = (Arc::new(Mailbox::new(params.wakeup)?), EventSet::new()?);
        mailbox.fd().iter().try_for_each(|&fd| events.add(fd, MAIL_TOKEN, Interest::READ))?;
        let setup = Setup {
            identity: crew.agent.add_iface(device, listeners, mailbox.clone())?,
            coalesces: domain.settings.coalesce,
            stripes: domain.may_stripe(device, params),
        };
        let hub = Rc::new(Hub::new(&crew, mailbox, events, setup));
        Ok(Self { crew, hub, host: domain.host.clone(), device: device.clone() })
    }
}

/// One family is enough: an IPv6 address cannot be bound while it is being checked.
fn listen(device: &Device, settings: &Settings) -> Result<Vec<(Socket, Spot)>> {
    let (mut listeners, mut failure) = (Vec::new(), None);
    for subnet in &device.subnets {
        match socket::listen(subnet.own, settings) {
            Ok((listener, socket)) => listeners
                .push((listener, Spot { socket, wire: device.wire, speed: device.speed() })),
            Err(error) => {
                log::debug!("{error}");
                failure.get_or_insert(error);
            }
        }
    }
    failure.filter(|_| listeners.is_empty()).map_or(Ok(listeners), Err)
}

impl uct::transport::Iface for Iface {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        IfaceAttr {
            max_short: MAX_SHORT,
            max_packed: MAX_MESSAGE,
            max_zcopy_header: MAX_MESSAGE,
            // A stream changes rails only between frames.
            max_zcopy: if self.hub.setup.stripes { STRIPE } else { MAX_PAYLOAD },
            ..IfaceAttr::new(Capabilities::MESSAGES | Capabilities::ZCOPY, self.device.cost())
        }
    }

    fn address(&self) -> Vec<u8> {
        let identity = self.hub.setup.identity;
        let (spots, own, ifaces) = self.crew.agent.spots(identity.iface);
        Address { identity, host: self.host.id, own, spots }
            .emit(Address::MAX_LENGTH.min(ADDRESS_BUDGET / ifaces))
    }

    fn affinity(&self, address: &[u8]) -> u8 {
        Address::parse(address)
            .and_then(|peer| self.host.affinity(&self.device, &peer))
            .map_or(0, u8::from)
    }

    fn connect(&self, address: &[u8], params: ConnectParams) -> Result<Ep> {
        let peer = Address::parse(address)?;
        self.host.affinity(&self.device, &peer)?;
        let pair = Pair::of(self.hub.setup.identity, peer.identity);
        self.crew.dead_ends.check(params.cookie, pair, &peer)?;
        let (link, member) = self.hub.join(pair, peer, params);
        Ok(Ep { hub: self.hub.clone(), link, member })
    }

    fn attention(&self) -> &AtomicU32 {
        &self.hub.mailbox.attention
    }

    fn progress(&self, events: &Events<'_>) -> u32 {
        self.hub.progress(events)
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.hub.mailbox.fd().map(|_| self.hub.events.as_fd())
    }

    fn arm(&self) -> bool {
        self.hub.arm()
    }
}

impl Drop for Iface {
    fn drop(&mut self) {
        if self.hub.origin.is_here() {
            self.crew.agent.remove_iface(self.hub.setup.identity.iface, || {
                linger::close(self.hub.close_all())
            });
        } else {
            // The parent's background thread may have been changing any of it during the fork.
            std::mem::forget(self.hub.clone());
        }
    }
}
