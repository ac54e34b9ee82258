//! What the ifaces of one worker share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ucs::{IntMap, Result, bail};
use uct::transport::Watch;

use crate::agent::Agent;
use crate::network::Host;
use crate::settings::Settings;
use crate::wire::{Address, Pair, Secret};

/// How long a user may take to go on to its next pair of ifaces.
const MEMORY: Duration = Duration::from_secs(60);

pub(crate) struct Crew {
    /// Dropped before the agent, which owns the watched descriptor.
    _watch: Watch,
    pub agent: Arc<Agent>,
    pub dead_ends: Arc<DeadEnds>,
}

impl Crew {
    pub(crate) fn start(host: Arc<Host>, settings: &Settings) -> Result<Arc<Self>> {
        let (agent, watch) = Agent::start(host, settings)?;
        Ok(Arc::new(Self { _watch: watch, agent, dead_ends: Arc::default() }))
    }
}

struct DeadEnd {
    pair: Pair,
    tried: Vec<SocketAddr>,
    at: Instant,
}

/// The sockets that each endpoint has tried in vain, by its cookie and its peer's worker.
///
/// A user tries one pair of ifaces after another. The first has raced the paths of all, so the
/// others must not each take a time-out to find the same.
#[derive(Default)]
pub(crate) struct DeadEnds(Mutex<IntMap<(u64, Secret), DeadEnd>>);

impl DeadEnds {
    pub(crate) fn note(&self, cookie: u64, pair: Pair, peer: &Address) {
        let (mut all, at) = (self.0.lock(), Instant::now());
        if all.len() == all.capacity() {
            all.retain(|_, known| at - known.at < MEMORY);
            let kept = all.len();
            all.reserve(kept);
        }
        let key = (cookie, peer.identity.secret);
        let mut tried = all.remove(&key).map(|earlier| earlier.tried).unwrap_or_default();
        tried.retain(|socket| peer.spots.iter().all(|spot| spot.socket != *socket));
        tried.extend(peer.spots.iter().map(|spot| spot.socket));
        all.insert(key, DeadEnd { pair, tried, at });
    }

    /// Asking for the same pair again is a retry, and is let through.
    pub(crate) fn check(&self, cookie: u64, pair: Pair, peer: &Address) -> Result<()> {
        if let Some(known) = self.0.lock().get(&(cookie, peer.identity.secret))
            && known.pair != pair
            && known.at.elapsed() < MEMORY
            && peer.spots.iter().all(|spot| known.tried.contains(&spot.socket))
        {
            bail!(UNREACHABLE, "its paths have been tried with those of another device");
        }
        Ok(())
    }
}
