//! What the three transports share: completion queues, and waking for them.
#![allow(unsafe_code)]

use std::collections::hash_map::Entry;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ucs::{IntMap, Result};

use super::objects::{Maker, address_vector, completion_queue};
use super::ring::CompletionQueue;
use super::ring::segment::AddressVector;
use crate::seam::{Bell, Gid, Path, Plan};
use crate::verbs::Context;
use crate::verbs::objects::{Channel, Cq};
use crate::verbs::qp::Attachments;

/// An estimate of the seconds of CPU that a post takes, most of them in its two barriers.
pub const OVERHEAD: f64 = 40e-9;

/// A completion channel that counts each queue's events, as arming needs.
struct CountingBell {
    channel: Arc<Channel>,
    sends: Arc<Cq>,
    send_events: AtomicU32,
    receive_events: AtomicU32,
}

impl AsFd for CountingBell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Bell for CountingBell {
    fn clear(&self) {
        while let Some(cq) = self.channel.events.take_event() {
            let count =
                if cq == self.sends.raw() { &self.send_events } else { &self.receive_events };
            count.fetch_add(1, Relaxed);
        }
    }
}

pub struct Common {
    pub sends: CompletionQueue,
    pub receives: CompletionQueue,
    pub maker: Maker,
    bell: Option<Arc<CountingBell>>,
    /// By the LID and GID of each peer's port. On RoCE, making one takes system calls.
    vectors: IntMap<(u16, Gid), AddressVector>,
}

impl Common {
    pub fn open(context: &Arc<Context>, plan: &Plan, has_srq: bool) -> Result<Self> {
        let attachments = Attachments::open(context, plan, has_srq)?;
        let bell = attachments.channel.clone().map(|channel| {
            let (send_events, receive_events) = Default::default();
            let sends = attachments.sends.clone();
            Arc::new(CountingBell { channel, sends, send_events, receive_events })
        });
        // SAFETY: both are new, and the maker keeps them.
        let (sends, receives) = unsafe {
            (completion_queue(&attachments.sends)?, completion_queue(&attachments.receives)?)
        };
        Ok(Self {
            sends,
            receives,
            maker: Maker::new(attachments, plan.blue_flame),
            bell,
            vectors: IntMap::default(),
        })
    }

    /// The way to a port, which names no queue yet.
    pub fn address_vector(&mut self, path: &Path) -> Result<AddressVector> {
        Ok(*match self.vectors.entry((path.peer.lid, path.peer.gid)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(address_vector(&self.maker.attachments.context, path)?)
            }
        })
    }

    pub fn bell(&self) -> Option<Arc<dyn Bell>> {
        self.bell.clone().map(|bell| bell as _)
    }

    pub fn notify(&self, sends: bool) {
        if let Some(bell) = &self.bell {
            self.receives.arm(bell.receive_events.load(Relaxed), false);
            // A failure counts as a solicited completion, and no other send does.
            self.sends.arm(bell.send_events.load(Relaxed), !sends);
        }
    }
}
