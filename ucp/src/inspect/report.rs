//! What a process says of itself. As JSON, this is what `ucx_info --pid PID --json` prints, so
//! fields are only ever added. Ids and tags are hexadecimal text, since JSON has no 64-bit number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How many operations of each kind a worker lists. Its queue depths count them all.
pub const MAX_LISTED: usize = 1000;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub workers: Vec<WorkerReport>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerReport {
    pub id: String,
    pub name: String,
    /// A thread has stayed inside one call, as in a callback that waits. Then the rest is empty.
    pub is_stuck_in_call: bool,
    /// Roughly. `None` if it has never called progress.
    pub seconds_since_progress: Option<f64>,
    pub transports: Vec<String>,
    /// By kind of message.
    pub received: BTreeMap<String, Tally>,
    /// How many tagged messages came before their receives.
    pub unexpected_messages: u64,
    /// Of all its endpoints, closed ones too.
    pub protocols: BTreeMap<String, Tally>,
    pub queues: BTreeMap<String, usize>,
    pub registration_cache_hits: u64,
    pub registration_cache_misses: u64,
    pub fallbacks: Vec<Fallback>,
    pub endpoints: Vec<EndpointReport>,
    pub waiting: Vec<Waiting>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Fallback {
    pub what: String,
    pub count: u64,
    pub last_reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peer {
    pub id: String,
    /// Its worker's: `HOST:PID`, unless its user chose another.
    pub name: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EndpointReport {
    pub name: String,
    /// `None` until a server has answered.
    pub peer: Option<Peer>,
    pub transport: Option<String>,
    pub passed_over: Vec<String>,
    pub error: Option<String>,
    pub protocols: BTreeMap<String, Tally>,
    pub queues: BTreeMap<String, usize>,
}

/// An operation that is not over, or a message that no receive has taken.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub operation: String,
    pub waits_for: String,
    pub tag: Option<String>,
    pub tag_mask: Option<String>,
    pub bytes: Option<usize>,
    /// `None` where any peer would do, or the wire does not say which it was.
    pub peer: Option<Peer>,
}

pub(super) fn hexadecimal(number: u64) -> String {
    format!("{number:016x}")
}

impl Waiting {
    pub(crate) fn new(operation: &str, waits_for: &str) -> Self {
        Self { operation: operation.into(), waits_for: waits_for.into(), ..Self::default() }
    }

    pub(crate) fn of_length(self, bytes: usize) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    pub(crate) fn with_tag(self, tag: u64) -> Self {
        Self { tag: Some(format!("{tag:#x}")), ..self }
    }

    pub(crate) fn with_mask(self, mask: u64) -> Self {
        Self { tag_mask: Some(format!("{mask:#x}")), ..self }
    }

    pub(crate) fn send(subject: crate::wire::Subject, bytes: usize, waits_for: &str) -> Self {
        match subject.is_tag() {
            true => Self::new("tagged send", waits_for).with_tag(subject.word),
            false => Self::new("active message", waits_for),
        }
        .of_length(bytes)
    }

    pub(crate) fn with_peer_of(self, endpoint: &crate::Endpoint) -> Self {
        Self { peer: endpoint.peer_report(), ..self }
    }
}
