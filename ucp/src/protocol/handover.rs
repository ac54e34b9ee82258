//! How large payloads are written to memory that a peer's CPU reads.
//!
//! Between cores that share a cache, a plain copy is best. Between chiplets or sockets each line
//! must first be taken back from the reader, and streaming it to memory is over twice as fast.

use std::cell::Cell;
use std::time::Instant;

use super::contest::{Contest, Rules};
use crate::Endpoint;

/// A shorter copy gains less by streaming than the fence after it costs.
const TIMED_FROM: usize = 8 << 10;
/// The reader of streamed bytes has to get them from memory, which the writer does not see.
const RULES: Rules = Rules { margin: 1.4, periods: (128, 4) };

/// A turn is one copy, and streaming is the rival.
#[derive(Default)]
pub(crate) struct Handover(Cell<Contest>);

impl Endpoint {
    /// Copies a payload into the message lane's `room`.
    #[inline(always)]
    pub(crate) fn hand_over(&self, room: &mut [u8], bytes: &[u8]) {
        if bytes.len() < TIMED_FROM {
            ucs::copy::bytes(room, bytes);
        } else {
            self.hand_over_large(room, bytes);
        }
    }

    #[inline(never)]
    fn hand_over_large(&self, room: &mut [u8], bytes: &[u8]) {
        if !ucs::copy::can_stream() || self.shared_domain().is_none() {
            return ucs::copy::bytes(room, bytes);
        }
        let mut contest = self.handover.0.get();
        let start = contest.is_timed().then(Instant::now);
        if contest.is_rivals_turn() {
            ucs::copy::streaming(room, bytes)
        } else {
            ucs::copy::bytes(room, bytes)
        }
        let seconds = || start.map_or(0.0, |start| start.elapsed().as_secs_f32());
        contest.end_turn(&RULES, || seconds() / bytes.len() as f32);
        self.handover.0.set(contest);
    }
}
