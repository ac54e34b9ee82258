use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::queue::UnmapQueue;
use crate::background::Watch;
use crate::system::Origin;
use crate::{Interest, Result, Signal};

/// Tells a cache of memory that is about to go away.
#[derive(Clone)]
pub struct Invalidator(Arc<Inbox>);

struct Inbox {
    queue: UnmapQueue,
    backlog: Option<Backlog>,
}

/// Counts what has been unmapped since the cache last looked, whether it was registered or not.
struct Backlog {
    bytes: AtomicUsize,
    limit: usize,
    exceeded: Signal,
    origin: Origin,
}

impl Invalidator {
    pub(super) fn new(backlog_limit: usize) -> Result<Self> {
        let backlog = match backlog_limit {
            usize::MAX => None,
            limit => Some(Backlog {
                bytes: AtomicUsize::new(0),
                limit,
                exceeded: Signal::new()?,
                origin: Origin::here(),
            }),
        };
        Ok(Self(Arc::new(Inbox { queue: UnmapQueue::default(), backlog })))
    }

    /// No later lookup finds a region that overlaps `range`. This neither locks nor allocates, so
    /// it may be called inside an allocator.
    #[inline]
    pub fn invalidate(&self, range: Range<usize>) {
        let bytes = range.len();
        self.0.queue.push(range);
        if let Some(backlog) = &self.0.backlog {
            backlog.add(bytes);
        }
    }

    /// Call it under the cache's lock.
    #[inline]
    pub(super) fn drain(&self, unmapped: impl FnMut(Range<usize>)) {
        if self.0.queue.is_pending() {
            self.reset_backlog();
            self.0.queue.drain(unmapped);
        }
    }

    /// Has the background thread call `collect` whenever the backlog passes its limit.
    pub(super) fn on_backlog(&self, collect: impl Fn() + Send + 'static) -> Result<Option<Watch>> {
        let Some(backlog) = &self.0.backlog else { return Ok(None) };
        let this = self.clone();
        let handler = move || {
            if this.0.backlog.as_ref().is_some_and(|backlog| backlog.exceeded.clear()) {
                this.reset_backlog();
                collect();
            }
        };
        Watch::new(backlog.exceeded.as_fd(), Interest::READ, handler).map(Some)
    }

    fn reset_backlog(&self) {
        if let Some(backlog) = &self.0.backlog {
            backlog.bytes.store(0, SeqCst);
        }
    }
}

impl Backlog {
    fn add(&self, bytes: usize) {
        let grow = |sum: usize| (sum <= self.limit).then(|| sum.saturating_add(bytes));
        let before = self.bytes.fetch_update(SeqCst, SeqCst, grow);
        // A forked child may have put another file in the signal's place.
        if before.is_ok_and(|sum| bytes > self.limit - sum) && self.origin.is_here() {
            self.exceeded.raise();
        }
    }
}
