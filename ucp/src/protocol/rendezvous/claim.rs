//! Who copies which part of a message that both sides copy: one word of shared memory.
//!
//! The sender claims from the front and the receiver from the back. The sender writes into the
//! receiver's buffer, so the receive cannot end while the sender holds a claim.

use std::ops::Range;

use ucs::{Lent, Result};
use uct::{Atomic, AtomicOp, Domain, Region, Width};

/// A message has at most this many units.
const MAX_UNITS: usize = (1 << 12) - 1;
/// One word to a cache line, since neighbours are in use at once.
const STRIDE: usize = 64;
const WORDS: usize = 256;

/// The unclaimed units, whether the sender is writing the ones before them, and which use of the
/// word this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct State {
    front: usize,
    back: usize,
    pub(super) writing: bool,
    serial: u64,
}

impl State {
    fn from_bits(bits: u64) -> Self {
        let field = |shift: u32| (bits >> shift) as usize & MAX_UNITS;
        Self { front: field(0), back: field(12), writing: bits & 1 << 24 != 0, serial: bits >> 25 }
    }

    fn to_bits(self) -> u64 {
        self.serial << 25 | u64::from(self.writing) << 24 | (self.back << 12 | self.front) as u64
    }

    pub(super) fn is_finished(self) -> bool {
        self.front >= self.back && !self.writing
    }
}

/// Names one use of one word, for a message of `length` bytes.
#[derive(Clone, Copy)]
pub(super) struct Claims {
    pub(super) address: u64,
    pub(super) serial: u64,
    pub(super) length: usize,
    /// The most that one of our claims takes, unless a unit is larger. It keeps a turn short.
    pub(super) chunk: usize,
}

impl Claims {
    fn unit(&self) -> usize {
        self.length.div_ceil(MAX_UNITS).next_multiple_of(4096).max(4096)
    }

    fn units(&self) -> usize {
        self.length.div_ceil(self.unit())
    }

    /// Where the sender's half ends. Each side keeps to its own, whose lines are in its own cache.
    fn middle(&self) -> usize {
        self.units() / 2
    }

    fn step(&self) -> usize {
        self.chunk.div_ceil(self.unit())
    }

    fn bytes(&self, units: Range<usize>) -> Range<usize> {
        (units.start * self.unit()).min(self.length)..(units.end * self.unit()).min(self.length)
    }

    #[allow(unsafe_code)]
    fn apply(&self, table: &Region, op: AtomicOp, operand: u64, expected: u64) -> Option<u64> {
        // SAFETY: the window does not outlive this borrow of the region, which maps its own memory.
        let window = unsafe { table.window() };
        window.apply(self.address, Atomic { op, width: Width::Bits64, operand, expected }).ok()
    }

    /// `None` once the word has gone on to another message.
    pub(super) fn state(&self, table: &Region) -> Option<State> {
        let state = State::from_bits(self.apply(table, AtomicOp::Or, 0, 0)?);
        (state.serial == self.serial).then_some(state)
    }

    /// Returns the states before and after, unless `change` declines.
    fn update(
        &self,
        table: &Region,
        change: impl Fn(State) -> Option<State>,
    ) -> Option<(State, State)> {
        loop {
            let before = self.state(table)?;
            let after = change(before)?;
            if self.apply(table, AtomicOp::CompareSwap, after.to_bits(), before.to_bits())?
                == before.to_bits()
            {
                return Some((before, after));
            }
        }
    }

    /// Lets the sender `write` the next bytes of its half. `None` if none are left.
    pub(super) fn write_front(
        &self,
        table: &Region,
        write: impl FnOnce(Range<usize>) -> Result<()>,
    ) -> Option<Result<()>> {
        let (before, after) = self.update(table, |state| {
            let front = (state.front + self.step()).min(state.back).min(self.middle());
            (front > state.front).then_some(State { front, writing: true, ..state })
        })?;
        let written = write(self.bytes(before.front..after.front));
        let front = if written.is_ok() { after.front } else { before.front };
        self.update(table, |state| Some(State { front, writing: false, ..state }));
        Some(written)
    }

    /// Claims the next bytes for the receiver: of its own half, or if `greedy` of either.
    pub(super) fn claim_back(&self, table: &Region, greedy: bool) -> Option<Range<usize>> {
        let floor = if greedy { 0 } else { self.middle() };
        let (before, after) = self.update(table, |state| {
            let back = state.back.saturating_sub(self.step()).max(state.front).max(floor);
            (back < state.back).then_some(State { back, ..state })
        })?;
        Some(self.bytes(after.back..before.back))
    }

    /// Leaves the sender nothing more to claim. True if it is not writing either.
    pub(super) fn revoke(&self, table: &Region) -> bool {
        self.update(table, |state| Some(State { back: 0, ..state }))
            .is_none_or(|(_, state)| !state.writing)
    }
}

/// A receiver's words.
pub(crate) struct ClaimTable {
    pub(super) region: Region,
    /// Each free word's address, with the serial of its last use.
    free: Lent<Vec<(u64, u64)>>,
}

impl ClaimTable {
    pub(super) fn new(domain: &Domain) -> Result<Self> {
        let region = domain.allocate(WORDS * STRIDE)?;
        let words = (region.info().owner_address..).step_by(STRIDE).take(WORDS);
        Ok(Self { free: Lent::new(words.map(|address| (address, 0)).collect()), region })
    }

    /// `None` if every word is in use.
    pub(super) fn open(&self, length: usize, chunk: usize) -> Option<Claims> {
        let (address, last) = self.free.with(Vec::pop)?;
        let claims = Claims { address, serial: (last + 1) & (u64::MAX >> 25), length, chunk };
        let state = State { front: 0, back: claims.units(), writing: false, serial: claims.serial };
        claims.apply(&self.region, AtomicOp::Swap, state.to_bits(), 0).map(|_| claims)
    }

    /// For claims that have been revoked.
    pub(super) fn close(&self, claims: &Claims) {
        self.free.with(|free| free.push((claims.address, claims.serial)));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn table() -> ClaimTable {
        let mut registry = uct::Registry::default();
        registry.add(&uct_shm::PLUGIN);
        let domains = registry.components()[0].open(&ucs::config::Config::default()).unwrap();
        ClaimTable::new(&domains[0]).unwrap()
    }

    proptest! {
        #![proptest_config(crate::tag::seeded())]

        #[test]
        fn the_two_sides_cover_a_message_exactly_once(
            length in prop_oneof![1..3_000_000usize, (1usize << 30)..(1 << 34)],
            turns in prop::collection::vec(0..4u8, 0..20),
        ) {
            let table = table();
            let (claims, region) = (table.open(length, 512 << 10).unwrap(), &table.region);
            let mut parts = Vec::new();
            for turn in turns {
                match turn {
                    0 => _ = claims.write_front(region, |_| Err(ucs::error!(IO_ERROR, "refused"))),
                    1 => _ = claims.write_front(region, |part| {
                        parts.extend([Some(part), claims.claim_back(region, true)].into_iter().flatten());
                        assert!(!claims.state(region).unwrap().is_finished());
                        Ok(())
                    }),
                    _ => parts.extend(claims.claim_back(region, turn == 2)),
                }
            }
            parts.extend(std::iter::from_fn(|| claims.claim_back(region, true)));
            prop_assert!(claims.state(region).unwrap().is_finished());
            parts.sort_by_key(|part| part.start);
            prop_assert_eq!(parts.iter().try_fold(0, |end, part| (part.start == end).then_some(part.end)), Some(length));
        }
    }

    #[test]
    fn a_late_sender_gets_nothing_of_a_revoked_or_reused_word() {
        let table = table();
        let (old, region) = (table.open(1 << 22, 512 << 10).unwrap(), &table.region);
        old.write_front(region, |_| {
            assert!(!old.revoke(region));
            Ok(())
        });
        assert!(old.revoke(region) && old.write_front(region, |_| Ok(())).is_none());
        table.close(&old);
        assert_eq!(table.open(1 << 22, 512 << 10).unwrap().address, old.address);
        assert!(old.write_front(region, |_| Ok(())).is_none());
    }
}
