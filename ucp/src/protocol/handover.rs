//! How large payloads are written to memory that a peer's CPU reads.
//!
//! Between cores that share a cache, a plain copy is best. Between chiplets or sockets each line
//! must first be taken back from the reader, and streaming it to memory is over twice as fast. A
//! virtual machine cannot tell where its cores are, and they move. So both ways are timed.

use std::cell::Cell;
use std::time::Instant;

use crate::Endpoint;

/// A shorter copy gains less by streaming than the fence after it costs.
const TIMED_FROM: usize = 8 << 10;
/// Copies from one trial of the two ways to the next: after trials that agreed, and otherwise.
const PERIODS: (u8, u8) = (128, 4);
/// How many trials in a row make us sure. So one that is interrupted changes nothing.
const SURE: i8 = 2;
/// The reader of streamed bytes has to get them from memory, which the writer does not see.
const MARGIN: f32 = 1.4;
/// Messages to a far core may bypass the lane. One in this many takes it, to see if it is still far.
const OFFERS_PER_TRIAL: u8 = 32;

#[derive(Clone, Copy, Default)]
struct Record {
    /// Above zero for streaming.
    votes: i8,
    copies_to_trial: u8,
    offers: u8,
    /// Seconds for a byte, between the two halves of a trial.
    plain: Option<f32>,
}

impl Record {
    /// Whether the next copy streams, and whether it is timed.
    fn next(&mut self) -> (bool, bool) {
        let Some(left) = self.copies_to_trial.checked_sub(1) else {
            return (self.plain.is_some(), true);
        };
        self.copies_to_trial = left;
        (self.votes > 0, false)
    }

    /// Whether an offer should say that the cores may share a cache.
    fn offer(&mut self) -> bool {
        if self.votes < SURE {
            return true;
        }
        self.offers = (self.offers + 1) % OFFERS_PER_TRIAL;
        if self.offers == 0 {
            self.copies_to_trial = 0;
        }
        self.offers == 0
    }

    fn note(&mut self, per_byte: f32) {
        let Some(plain) = self.plain.take() else { return self.plain = Some(per_byte) };
        let vote = if plain > MARGIN * per_byte { 1 } else { -1 };
        self.votes = (self.votes + vote).clamp(-SURE, SURE);
        self.copies_to_trial = if self.votes.abs() == SURE { PERIODS.0 } else { PERIODS.1 };
    }
}

#[derive(Default)]
pub(crate) struct Handover(Cell<Record>);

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

    /// To be asked once for each offer.
    pub(crate) fn offers_as_near(&self) -> bool {
        let mut record = self.handover.0.get();
        let is_near = self.is_timed() && record.offer();
        self.handover.0.set(record);
        is_near
    }

    fn is_timed(&self) -> bool {
        ucs::copy::can_stream() && self.shared_domain().is_some()
    }

    #[inline(never)]
    fn hand_over_large(&self, room: &mut [u8], bytes: &[u8]) {
        if !self.is_timed() {
            return ucs::copy::bytes(room, bytes);
        }
        let mut record = self.handover.0.get();
        let (streams, is_timed) = record.next();
        let start = is_timed.then(Instant::now);
        if streams {
            ucs::copy::streaming(room, bytes)
        } else {
            ucs::copy::bytes(room, bytes)
        }
        if let Some(start) = start {
            record.note(start.elapsed().as_secs_f32() / bytes.len() as f32);
        }
        self.handover.0.set(record);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 copies stream, if streaming takes one unit of time.
    fn streamed(record: &mut Record, mut plain: impl FnMut() -> f32) -> usize {
        let copy = |_: &usize| {
            let (streams, is_timed) = record.next();
            if is_timed {
                record.note(if streams { 1.0 } else { plain() });
            }
            streams
        };
        (0..1000).filter(copy).count()
    }

    #[test]
    fn nearly_all_copies_go_the_faster_way_and_follow_it_when_it_changes() {
        let mut record = Record::default();
        assert!(streamed(&mut record, || 0.6) < 10);
        assert!(streamed(&mut record, || 2.3) > 850);
        assert!(streamed(&mut record, || 2.3) > 990);
        assert!(streamed(&mut record, || 1.1) < 150);
    }

    #[test]
    fn a_far_core_is_offered_a_trial_now_and_then() {
        let mut record = Record::default();
        assert!((0..100).all(|_| record.offer()));
        streamed(&mut record, || 2.3);
        assert_eq!((0..64).filter(|_| record.offer()).count(), 2);
        assert_eq!(record.next(), (false, true));
    }

    #[test]
    fn one_interrupted_trial_changes_nothing() {
        let mut times = [0.6, 0.6, 90.0].into_iter();
        assert!(streamed(&mut Record::default(), || times.next().unwrap_or(0.6)) < 15);
    }
}
