//! A working way into one peer's mailbox.

use std::os::fd::OwnedFd;

use ucs::{Result, bail};

use crate::bell::{Bell, Cord};
use crate::mailbox::PeerMailbox;
use crate::queue::Sender;

pub(crate) struct Link {
    pub(crate) sender: Sender,
    pub(crate) peer: PeerMailbox,
    pub(crate) peer_may_sleep: bool,
    /// `None` if neither side sleeps.
    cord: Option<Cord>,
}

impl Link {
    pub(crate) fn new(
        peer: PeerMailbox,
        ours: &Bell,
        peer_bell: u64,
        chimes: Option<[OwnedFd; 2]>,
    ) -> Result<Self> {
        let peer_may_sleep = peer.may_sleep();
        let cord = (peer_may_sleep || ours.is_heard()).then(|| match chimes {
            Some(chimes) => Cord::distant(ours, chimes),
            None => Cord::near(ours, peer_bell),
        });
        Ok(Self { sender: Sender::new(peer.seat()), cord: cord.transpose()?, peer, peer_may_sleep })
    }

    pub(crate) fn wake_peer(&self, ours: &Bell) {
        self.sender.wake(&self.peer.inbox, || self.cord.iter().for_each(|cord| cord.pull(ours)));
    }

    /// True if the peer will ring when it makes room for `size` bytes.
    pub(crate) fn wait_for_room(&self, size: usize, ours: &Bell) -> bool {
        let waits =
            |cord: &Cord| self.sender.wait_for_room(&self.peer.inbox, size, cord.our_end(ours));
        self.cord.as_ref().is_some_and(waits)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.peer.presence.is_present() {
            Ok(())
        } else if self.peer.presence.has_died() {
            bail!(CONNECTION_RESET, "the peer was killed, or exited without closing")
        } else {
            bail!(NOT_CONNECTED, "the peer has destroyed its worker")
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.peer.is_ours() {
            self.sender.retire(&self.peer.inbox);
        }
    }
}
