//! A peer's segment, and the attachments that are kept of it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use parking_lot::Mutex;
use ucs::{Result, error};
use uct::transport::Guard;
use zerocopy::IntoBytes;

use crate::driver::{Attachment, Permit};

/// Attachments are rounded out to this, so that neighbouring buffers share one.
const GRAIN: u64 = 4 << 20;

pub(crate) struct Peer {
    permit: Arc<Permit>,
    /// The most recently used is last. One that is in use outlives its place here.
    kept: Mutex<Vec<Arc<Attachment>>>,
    limit: usize,
}

impl Peer {
    pub(crate) fn new(segment: i64, limit: usize) -> Result<Self> {
        Ok(Self { permit: Arc::new(Permit::new(segment)?), kept: Mutex::default(), limit })
    }

    pub(crate) fn attach(&self, start: u64, length: u64) -> Result<Arc<Attachment>> {
        let end = start.checked_add(length.max(1)).filter(|&end| i64::try_from(end).is_ok());
        let range = start..end.ok_or_else(|| {
            error!(INVALID_PARAM, "{length} bytes at {start:#x} are not a process's memory")
        })?;
        let mut kept = self.kept.lock();
        let attachment = match kept.iter().rposition(|one| one.covers(&range)) {
            Some(index) => kept.remove(index),
            None => {
                let fresh = self.attach_around(&range)?;
                kept.retain(|one| !fresh.covers(one.range()));
                Arc::new(fresh)
            }
        };
        kept.push(Arc::clone(&attachment));
        if kept.len() > self.limit {
            kept.remove(0);
        }
        Ok(attachment)
    }

    fn attach_around(&self, range: &Range<u64>) -> Result<Attachment> {
        let attach = |grain: u64| {
            self.permit.attach(range.start / grain * grain..range.end.next_multiple_of(grain))
        };
        // The last grain reaches past the end of the address space, and the stack may be in it.
        attach(GRAIN).or_else(|_| attach(ucs::system::page_size() as u64))
    }

    /// Whether the guard stands, after whatever was read before.
    pub(crate) fn shows(&self, guard: Guard) -> Result<bool> {
        let mut found = 0u64;
        fence(Acquire);
        self.attach(guard.address, 8)?.read(guard.address, found.as_mut_bytes())?;
        fence(Acquire);
        Ok(found == guard.value)
    }
}
