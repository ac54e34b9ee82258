//! An iface: receives from its own mailbox, and sleeps on its bell.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ucs::system::Identity;
use ucs::{Lent, Result};
use uct::{Capabilities, ConnectParams, Cost, Events, Handler, IfaceAttr};

use crate::bell::Bell;
use crate::dial::Dialer;
use crate::ep::{Ep, Route};
use crate::mailbox::Mailbox;
use crate::queue::{Inbox, MAX_MESSAGE, Pace, Receiver, Rest, Turn};
use crate::segment::{Backing, Reference};

/// How long a [`Rest::Brief`] lasts.
const BRIEF_REST: Duration = Duration::from_millis(100);
/// A longer payload is worth a packer that chooses how to copy it.
const MAX_SHORT: usize = (8 << 10) - 1;

/// What an iface shares with its endpoints.
pub(crate) struct Home {
    pub(crate) bell: Arc<Bell>,
    pub(crate) pace: Pace,
    /// The routes that have refused a send since they were last seen to have room.
    pub(crate) blocked: Lent<Vec<Weak<Route>>>,
    pub(crate) dialer: Dialer,
    /// The next turn has more to do than to receive.
    pub(crate) has_chores: Cell<bool>,
}

pub(crate) struct Iface<B: Backing> {
    mailbox: Mailbox,
    receiver: Receiver,
    home: Rc<Home>,
    backing: B,
    host: Identity,
    address: Reference<B>,
    speeds: ucs::Speeds,
}

struct Progress<'a, B: Backing> {
    iface: &'a Iface<B>,
    events: &'a Events<'a>,
}

impl<B: Backing> Clone for Progress<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backing> Copy for Progress<'_, B> {}

impl<B: Backing> Turn for Progress<'_, B> {
    #[inline(always)]
    fn inbox(&self) -> &Inbox {
        &self.iface.mailbox.inbox
    }

    #[inline(always)]
    fn pace(&self) -> &Pace {
        &self.iface.home.pace
    }

    #[inline(always)]
    fn deliver(&self, id: u8, payload: &[u8]) {
        self.events.message(id, payload);
    }

    fn ring(&self, bell: u64) {
        self.iface.home.bell.ring(bell);
    }
}

impl<B: Backing> Iface<B> {
    pub(crate) fn new(backing: B, host: Identity, params: &uct::IfaceParams) -> Result<Self> {
        let bell = Arc::new(Bell::new(params.wakeup)?);
        let (mailbox, address) = Mailbox::create(&backing, &bell)?;
        let (pace, blocked, dialer, has_chores) = Default::default();
        let home = Rc::new(Home { bell, pace, blocked, dialer, has_chores });
        Ok(Self {
            mailbox,
            receiver: Receiver::default(),
            home,
            backing,
            host,
            address,
            speeds: params.speeds,
        })
    }

    #[inline(always)]
    fn receive(&self, events: &Events<'_>) -> u32 {
        self.receiver.poll(Progress { iface: self, events })
    }

    #[cold]
    #[inline(never)]
    fn do_chores_and_receive(&self, events: &Events<'_>) -> u32 {
        self.receiver.recover(&self.mailbox.inbox);
        let failures = self.home.dialer.progress(events);
        self.home.has_chores.set(!self.home.dialer.is_idle());
        failures + self.receive(events)
    }

    /// False if a send that was refused may succeed now.
    fn wait_for_room(&self) -> bool {
        self.home.blocked.with(|blocked| {
            blocked.retain(|route| route.strong_count() > 0);
            let before = blocked.len();
            blocked.retain(|route| route.upgrade().is_some_and(|route| route.wait_for_room()));
            blocked.len() == before
        })
    }
}

impl<B: Backing> uct::transport::Iface for Iface<B> {
    type Ep = Ep;

    fn attr(&self) -> IfaceAttr {
        let ucs::Speeds { line, cycle, shared, .. } = self.speeds;
        let cost = Cost { latency: line, overhead: 25.0 * cycle, bandwidth: shared };
        IfaceAttr {
            max_short: MAX_SHORT,
            max_packed: MAX_MESSAGE,
            ..IfaceAttr::new(Capabilities::MESSAGES, cost)
        }
    }

    fn address(&self) -> Vec<u8> {
        self.address.to_bytes(self.host)
    }

    fn connect(&self, address: &[u8], params: ConnectParams) -> Result<Ep> {
        let address = Reference::parse(address, self.host)?;
        let ep = Ep::connect(&self.home, &self.backing, &address, params.cookie)?;
        if !self.home.dialer.is_idle() {
            self.home.has_chores.set(true);
            self.mailbox.attention.store(1, Relaxed);
        }
        Ok(ep)
    }

    fn attention(&self) -> &AtomicU32 {
        &self.mailbox.attention
    }

    #[inline]
    fn progress(&self, events: &Events<'_>) -> u32 {
        if self.home.has_chores.get() {
            self.do_chores_and_receive(events)
        } else {
            self.receive(events)
        }
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.home.bell.event_fd()
    }

    fn arm(&self) -> bool {
        let Home { bell, dialer, .. } = &*self.home;
        if !bell.is_heard() {
            return false;
        }
        bell.silence();
        let for_dialer = dialer.longest_sleep();
        if !self.wait_for_room() || for_dialer == Some(Duration::ZERO) {
            return false;
        }
        let for_inbox = match self.receiver.fall_asleep(&self.mailbox.inbox) {
            Rest::Refused => return false,
            Rest::Brief => Some(BRIEF_REST),
            Rest::UntilRung => None,
        };
        let limit = for_dialer.into_iter().chain(for_inbox).min();
        limit.is_none_or(|limit| bell.set_alarm(limit).is_ok())
    }
}
