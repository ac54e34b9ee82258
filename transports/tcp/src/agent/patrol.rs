//! Ends connections whose peer has gone silent with data on the way, which keepalive overlooks.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::channel::Channel;
use crate::settings::Keepalive;
use crate::socket;

const ROUNDS_IN_PATIENCE: u32 = 8;

struct Watched {
    channel: Weak<Channel>,
    was_overdue: bool,
}

pub(super) struct Patrol {
    patience: Option<Duration>,
    watched: Vec<Watched>,
    due: Option<Instant>,
}

impl Patrol {
    pub(super) fn new(keepalive: Option<Keepalive>) -> Self {
        Self { patience: keepalive.map(|keep| keep.patience()), watched: Vec::new(), due: None }
    }

    pub(super) fn add(&mut self, channel: &Arc<Channel>, now: Instant) {
        if let Some(patience) = self.patience {
            self.watched.push(Watched { channel: Arc::downgrade(channel), was_overdue: false });
            self.due.get_or_insert(now + patience / ROUNDS_IN_PATIENCE);
        }
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn on_time(&mut self, now: Instant) {
        let Some(patience) = self.patience.filter(|_| self.due.is_some_and(|due| due <= now))
        else {
            return;
        };
        self.watched.retain_mut(|watched| {
            let Some(channel) = watched.channel.upgrade() else { return false };
            let is_overdue = socket::unanswered_for(&channel.socket) >= Some(patience);
            // After a long pause, the first look may fall between a packet and its answer.
            if is_overdue && watched.was_overdue {
                let (peer, seconds) = (channel.peer, patience.as_secs());
                channel.fail(ucs::error!(TIMED_OUT, "{peer} has not answered for {seconds} s"));
            }
            watched.was_overdue = is_overdue;
            channel.failure().is_none()
        });
        self.due = (!self.watched.is_empty()).then(|| now + patience / ROUNDS_IN_PATIENCE);
    }
}
