use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

use ucs::system::Origin;
use ucs::{Result, bail};
use uct::Sent;
use uct::transport::{Ep as _, pack_short};

use crate::bell::Bell;
use crate::iface::Home;
use crate::mailbox::Mailbox;
use crate::queue::Sender;
use crate::segment::{Backing, Reference};

/// The way into one peer's mailbox.
pub(crate) struct Route<B: Backing> {
    sender: Sender,
    peer: Mailbox<B>,
    peer_may_sleep: bool,
    peer_bell: u64,
    /// The size of the last send that was refused, while the iface has us on its list.
    refused: Cell<Option<usize>>,
    home: Rc<Home<B>>,
    origin: Origin,
}

impl<B: Backing> Route<B> {
    /// True if the peer will ring when it makes room. Otherwise we are off the iface's list.
    pub(crate) fn wait_for_room(&self) -> bool {
        let waits =
            |size: &usize| self.sender.wait_for_room(&self.peer.inbox, *size, self.home.bell.id());
        self.refused.set(self.refused.get().filter(waits));
        self.refused.get().is_some()
    }
}

impl<B: Backing> Drop for Route<B> {
    fn drop(&mut self) {
        if self.origin.is_here() {
            self.sender.retire(&self.peer.inbox);
        }
    }
}

pub(crate) struct Ep<B: Backing>(Rc<Route<B>>);

impl<B: Backing> Ep<B> {
    pub(crate) fn connect(home: &Rc<Home<B>>, address: &Reference<B>) -> Result<Self> {
        let (peer, peer_bell) = Mailbox::open(address)?;
        let peer_may_sleep = peer.may_sleep();
        if peer_may_sleep || home.may_sleep {
            Bell::probe(peer_bell)?;
        }
        peer.has_senders.store(1, SeqCst);
        Ok(Self(Rc::new(Route {
            sender: Sender::default(),
            peer,
            peer_may_sleep,
            peer_bell,
            refused: Cell::new(None),
            home: Rc::clone(home),
            origin: Origin::here(),
        })))
    }

    #[cold]
    fn refuse(&self, size: usize) -> Sent {
        let route = &self.0;
        if route.home.may_sleep && route.refused.replace(Some(size)).is_none() {
            route.home.blocked.with(|blocked| blocked.push(Rc::downgrade(route)));
        }
        Sent::Full
    }

    #[inline(never)]
    fn send_short_slowly(&self, id: u8, header: u64, payload: &[u8]) -> Sent {
        self.send_packed(id, size_of::<u64>() + payload.len(), |room| {
            pack_short(room, header, payload)
        })
    }

    #[inline(always)]
    fn sent(&self) -> Sent {
        if self.0.peer_may_sleep { self.wake_peer() } else { Sent::Done }
    }

    #[inline(never)]
    fn wake_peer(&self) -> Sent {
        let route = &self.0;
        if route.sender.must_wake(&route.peer.inbox) {
            route.home.bell.ring(route.peer_bell);
        }
        Sent::Done
    }
}

impl<B: Backing> uct::transport::Ep for Ep<B> {
    #[inline(always)]
    fn send_short(&self, id: u8, header: u64, payload: &[u8]) -> Sent {
        match self.0.sender.send_small(&self.0.peer.inbox, id, header, payload, &self.0.home.pace) {
            true => self.sent(),
            false => self.send_short_slowly(id, header, payload),
        }
    }

    #[inline(always)]
    fn send_packed(&self, id: u8, capacity: usize, pack: impl FnOnce(&mut [u8]) -> usize) -> Sent {
        match self.0.sender.send(&self.0.peer.inbox, id, capacity, pack) {
            true => self.sent(),
            false => self.refuse(capacity),
        }
    }

    fn check(&self) -> Result<()> {
        match (self.0.peer.presence.is_present(), self.0.peer.has_left.load(SeqCst)) {
            (true, _) => Ok(()),
            (false, 0) => bail!(CONNECTION_RESET, "the peer was killed, or exited without closing"),
            (false, _) => bail!(NOT_CONNECTED, "the peer has destroyed its worker"),
        }
    }
}
