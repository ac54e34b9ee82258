//! One stream in each direction between two ifaces, whichever sockets carry it.
//!
//! The iface's user and the background thread both write, so all of that is under one lock.

mod bundle;
mod output;
mod strand;

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use ucs::IntMap;

pub(crate) use self::bundle::{Bundle, Health, STRIPE};
pub(crate) use self::output::{MAX_COPIED, Output};
pub(crate) use self::strand::Strand;
use crate::wire::{Address, Pair, Session};

pub(crate) struct Channel {
    pub session: Session,
    /// Our iface's number in its worker.
    pub iface: u16,
    pub pair: Pair,
    /// Known on a side that has had an endpoint. Only such a side can dial more sockets.
    pub peer: OnceLock<Arc<Address>>,
    pub output: Mutex<Output>,
}

impl Channel {
    pub(crate) fn new(session: Session, iface: u16, pair: Pair, strand: Strand) -> Arc<Self> {
        let output = Mutex::new(Output::new(Bundle::new(strand, session)));
        let channel = Arc::new(Self { session, iface, pair, peer: OnceLock::new(), output });
        crate::linger::remember(&channel);
        channel
    }

    pub(crate) fn with_bundle<R>(&self, work: impl FnOnce(&mut Bundle) -> R) -> R {
        work(&mut self.output.lock().bundle)
    }
}

/// Finds channels without keeping them open.
#[derive(Default)]
pub(crate) struct Roster(IntMap<Session, Weak<Channel>>);

impl Roster {
    pub(crate) fn add(&mut self, channel: &Arc<Channel>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, known| known.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.insert(channel.session, Arc::downgrade(channel));
    }

    pub(crate) fn get(&self, session: Session) -> Option<Arc<Channel>> {
        self.0.get(&session)?.upgrade()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Arc<Channel>> {
        self.0.values().filter_map(Weak::upgrade)
    }
}
