use std::os::fd::{AsFd, BorrowedFd};
use std::rc::{Rc, Weak};
use std::sync::atomic::AtomicU32;

use ucs::{Lent, Result};
use uct::{Capabilities, ConnectParams, Cost, Events, Handler, IfaceAttr};

use crate::bell::Bell;
use crate::ep::{Ep, Route};
use crate::mailbox::Mailbox;
use crate::queue::{INLINE, MAX_MESSAGE, Pace, Receiver};
use crate::segment::{Backing, Reference};

/// What an iface shares with its endpoints.
pub(crate) struct Home<B: Backing> {
    pub(crate) bell: Bell,
    pub(crate) may_sleep: bool,
    pub(crate) pace: Pace,
    /// The routes that have refused a send since they were last seen to have room.
    pub(crate) blocked: Lent<Vec<Weak<Route<B>>>>,
}

pub(crate) struct Iface<B: Backing> {
    mailbox: Mailbox<B>,
    receiver: Receiver,
    home: Rc<Home<B>>,
    host: u64,
    address: Reference<B>,
}

impl<B: Backing> Iface<B> {
    pub(crate) fn new(host: u64, may_sleep: bool) -> Result<Self> {
        let bell = Bell::new()?;
        let (mailbox, address) = Mailbox::create(bell.id(), may_sleep)?;
        let home =
            Rc::new(Home { bell, may_sleep, pace: Pace::default(), blocked: Lent::default() });
        Ok(Self { mailbox, receiver: Receiver::default(), home, host, address })
    }
}

impl<B: Backing> uct::transport::Iface for Iface<B> {
    type Ep = Ep<B>;

    fn attr(&self) -> IfaceAttr {
        // Every line crosses between two cores, which may share no cache.
        let cost = Cost { latency: 80e-9, overhead: 10e-9, bandwidth: 0.6 * ucs::copy::BANDWIDTH };
        IfaceAttr {
            max_short: INLINE - size_of::<u64>(),
            max_packed: MAX_MESSAGE,
            ..IfaceAttr::new(Capabilities::MESSAGES, cost)
        }
    }

    fn address(&self) -> Vec<u8> {
        self.address.to_bytes(self.host)
    }

    fn connect(&self, address: &[u8], _: ConnectParams) -> Result<Ep<B>> {
        Ep::connect(&self.home, &Reference::parse(address, self.host)?)
    }

    fn attention(&self) -> &AtomicU32 {
        &self.mailbox.has_senders
    }

    #[inline]
    fn progress(&self, events: &Events<'_>) -> u32 {
        let deliver = move |id, payload: &[u8]| events.message(id, payload);
        self.receiver.poll(&self.mailbox.inbox, &self.home.pace, deliver, move |sender| {
            self.home.bell.ring(sender)
        })
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.home.may_sleep.then(|| self.home.bell.as_fd())
    }

    fn arm(&self) -> bool {
        self.home.bell.silence();
        let still_blocked = self.home.blocked.with(|blocked| {
            blocked.retain(|route| route.strong_count() > 0);
            let before = blocked.len();
            blocked.retain(|route| route.upgrade().is_some_and(|route| route.wait_for_room()));
            blocked.len() == before
        });
        self.home.may_sleep && still_blocked && self.receiver.fall_asleep(&self.mailbox.inbox)
    }
}
