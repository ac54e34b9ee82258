//! An endpoint: sends into a peer's mailbox, which the peer may have yet to hand over.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use ucs::{Lent, Result, bail};
use uct::Sent;
use uct::transport::{Ep as _, pack_short};

use crate::bell::Bell;
use crate::dial::Dial;
use crate::iface::Home;
use crate::link::Link;
use crate::mailbox::{self, PeerMailbox};
use crate::segment::{Backing, Reference};

/// The way into one peer's mailbox, or the attempt at one.
pub(crate) struct Route {
    link: OnceCell<Link>,
    /// The size of the last send that was refused, while the iface has us on its list.
    refused: Cell<Option<usize>>,
    home: Rc<Home>,
    pub(crate) dial: Lent<Dial>,
    pub(crate) cookie: u64,
}

impl Route {
    /// Takes the next step towards a link, if there is none yet.
    #[cold]
    pub(crate) fn connect(&self) -> Option<&Link> {
        match self.dial.with(|dial| dial.poll(&self.home.bell)) {
            Some(link) => Some(self.link.get_or_init(|| link)),
            None => self.link.get(),
        }
    }

    /// True if nothing can be sent until the iface is woken. Otherwise we are off the iface's list.
    pub(crate) fn wait_for_room(&self) -> bool {
        let waits = |size: &usize| match self.link.get() {
            Some(link) => link.wait_for_room(*size, &self.home.bell),
            None => self.dial.with(|dial| !matches!(dial, Dial::Failed(_))),
        };
        self.refused.set(self.refused.get().filter(waits));
        self.refused.get().is_some()
    }
}

pub(crate) struct Ep(Rc<Route>);

impl Ep {
    pub(crate) fn connect<B: Backing>(
        home: &Rc<Home>,
        backing: &B,
        address: &Reference<B>,
        cookie: u64,
    ) -> Result<Self> {
        let [token, bell] = address.words;
        let open = || PeerMailbox::enter(backing.open(address.locator, mailbox::LENGTH)?, token);
        let peer = PeerMailbox::find(token).map_or_else(open, Ok);
        let (link, dial) = match peer.and_then(|peer| Link::new(peer, &home.bell, bell, None)) {
            Ok(link) => (link.check().map(|()| link.into())?, Dial::Over),
            Err(why) => {
                let fetch = backing.fetch(address.locator, mailbox::LENGTH, why)?;
                if fetch.caller.is_near() && Bell::is_missing(bell) {
                    bail!(UNREACHABLE, "the peer has destroyed its worker");
                }
                (OnceCell::new(), Dial::new(fetch, address.words))
            }
        };
        let (refused, dial) = (Cell::new(None), Lent::new(dial));
        let route = Rc::new(Route { link, refused, home: Rc::clone(home), dial, cookie });
        if route.link.get().is_none() {
            home.dialer.add(&route);
        }
        Ok(Self(route))
    }

    #[cold]
    fn refuse(&self, size: usize) -> Sent {
        let route = &self.0;
        if route.home.bell.is_heard() && route.refused.replace(Some(size)).is_none() {
            route.home.blocked.with(|blocked| blocked.push(Rc::downgrade(route)));
        }
        Sent::Full
    }

    /// For a send that has found no link.
    #[cold]
    fn connect_or_report(&self) -> Option<&Link> {
        let link = self.0.connect();
        self.0.dial.with(|dial| {
            if let Dial::Failed(error) = dial {
                self.0.home.dialer.report(&self.0, error.clone());
                self.0.home.has_chores.set(true);
                *dial = Dial::Over;
            }
        });
        link
    }

    #[cold]
    #[inline(never)]
    fn send_short_slowly(&self, id: u8, header: u64, payload: &[u8]) -> Sent {
        self.send_packed(id, size_of::<u64>() + payload.len(), |room| {
            pack_short(room, header, payload)
        })
    }

    #[inline(always)]
    fn sent(&self, link: &Link) -> Sent {
        if link.peer_may_sleep { self.wake_peer(link) } else { Sent::Done }
    }

    #[inline(never)]
    fn wake_peer(&self, link: &Link) -> Sent {
        link.wake_peer(&self.0.home.bell);
        Sent::Done
    }
}

impl uct::transport::Ep for Ep {
    #[inline(always)]
    fn send_short(&self, id: u8, header: u64, payload: &[u8]) -> Sent {
        match self.0.link.get() {
            Some(link)
                if link.sender.send_small(
                    &link.peer.inbox,
                    id,
                    header,
                    payload,
                    &self.0.home.pace,
                ) =>
            {
                self.sent(link)
            }
            _ => self.send_short_slowly(id, header, payload),
        }
    }

    #[inline(always)]
    fn send_packed(&self, id: u8, capacity: usize, pack: impl FnOnce(&mut [u8]) -> usize) -> Sent {
        let Some(link) = self.0.link.get().or_else(|| self.connect_or_report()) else {
            return self.refuse(capacity);
        };
        match link.sender.send(&link.peer.inbox, id, capacity, &self.0.home.pace, pack) {
            true => self.sent(link),
            false => self.refuse(capacity),
        }
    }

    fn check(&self) -> Result<()> {
        // Checks come by the clock, and a worker that takes few turns makes few sweeps.
        self.0.home.has_chores.set(true);
        match self.0.link.get() {
            Some(link) => link.check(),
            None => self.0.dial.with(|dial| match dial {
                Dial::Gone(error) => Err(error.clone()),
                _ => Ok(()),
            }),
        }
    }
}
