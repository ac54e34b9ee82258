//! What workers and endpoints count as they go.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ucs::{Error, Lent};

use super::report::{Fallback, Tally};

/// Has one writer at a time, so it costs what a plain number does. A visitor may read it meanwhile.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Traffic {
    messages: Counter,
    bytes: Counter,
}

impl Traffic {
    #[inline(always)]
    pub(crate) fn count(&self, bytes: usize) {
        self.messages.add(1);
        self.bytes.add(bytes as u64);
    }

    pub(super) fn tally(&self) -> Tally {
        Tally { messages: self.messages.get(), bytes: self.bytes.get() }
    }
}

ucs::choice! {
    /// How an operation went. The last six are a receiver's choices in a rendezvous.
    pub(crate) enum Way {
        Short = "eager short",
        Buffered = "eager buffered",
        Fragmented = "eager multi-fragment",
        Zcopy = "eager zero-copy",
        Rendezvous = "rendezvous",
        Stream = "stream in fragments",
        PutMapped = "put by stores",
        PutCopied = "put by a direct copy",
        PutByDevice = "put by a device",
        WriteEmulated = "put or posted atomic by messages",
        ReadMapped = "get or atomic by loads",
        GetCopied = "get by a direct copy",
        ReadByDevice = "get or atomic by a device",
        ReadEmulated = "get or fetching atomic by messages",
        Pushed = "received pushed",
        Staged = "received staged",
        Read = "received by reading",
        Split = "received split",
        Fetched = "received by our device",
        Delivered = "received by the sender's device",
    }
}

#[derive(Default)]
pub(crate) struct Tallies([Traffic; Way::ALL.len()]);

impl Tallies {
    #[inline(always)]
    pub(crate) fn count(&self, way: Way, bytes: usize) {
        self.0[way as usize].count(bytes);
    }

    /// Of messages and puts.
    pub(crate) fn sent_bytes(&self) -> u64 {
        let sent = &self.0[..=Way::WriteEmulated as usize];
        sent.iter().fold(0, |sum, traffic| sum.wrapping_add(traffic.bytes.get()))
    }

    pub(crate) fn add(&self, other: &Self) {
        for (sum, more) in self.0.iter().zip(&other.0) {
            sum.messages.add(more.messages.get());
            sum.bytes.add(more.bytes.get());
        }
    }

    /// Those that have been taken.
    pub(super) fn by_name(&self) -> BTreeMap<String, Tally> {
        let all =
            Way::ALL.iter().zip(&self.0).map(|(way, traffic)| (way.to_string(), traffic.tally()));
        all.filter(|(_, tally)| tally.messages > 0).collect()
    }
}

#[derive(Default)]
pub(crate) struct WorkerCounters {
    pub(crate) tagged: Traffic,
    pub(crate) unexpected: Counter,
    pub(crate) active: Traffic,
    pub(crate) streamed: Traffic,
    pub(crate) cache_hits: Counter,
    pub(crate) cache_misses: Counter,
    /// Of the endpoints that are gone.
    pub(crate) retired: Tallies,
    fallbacks: Lent<BTreeMap<&'static str, (u64, Error)>>,
}

impl WorkerCounters {
    /// `what` names the slower way that is taken because of `error`.
    #[cold]
    pub(crate) fn fall_back(&self, what: &'static str, error: &Error) {
        self.fallbacks.with(|all| {
            let count = all.get(what).map_or(0, |(count, _)| *count);
            all.insert(what, (count + 1, error.clone()));
        });
    }

    pub(super) fn fallbacks(&self) -> Vec<Fallback> {
        let report = |(what, (count, error)): (&&str, &(u64, Error))| Fallback {
            what: (*what).into(),
            count: *count,
            last_reason: error.to_string(),
        };
        self.fallbacks.with(|all| all.iter().map(report).collect())
    }
}
