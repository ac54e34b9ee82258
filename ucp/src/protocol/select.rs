//! Protocol selection: each protocol states its cost as a line over the sizes that it can carry,
//! and the lowest line wins. All of this is a pure function of a lane's attributes and the settings.

use std::fmt;

use uct::{Capabilities, Cost, IfaceAttr};

/// Seconds to copy one byte.
const COPY: f64 = 1.0 / ucs::copy::BANDWIDTH;
/// An eager message that beats its receive is copied once more. Half are assumed to.
const UNEXPECTED: f64 = COPY / 2.0;
/// Seconds for the requests, keys and queues of one rendezvous, on both sides.
const RENDEZVOUS_BOOKKEEPING: f64 = 400e-9;
/// Seconds to find a registration, and to hear from the device that it is done with a loan.
const PINNED_LOAN: f64 = 300e-9;
/// Seconds that an emulated access is assumed to wait for its target to call progress.
const TARGET_DELAY: f64 = 10e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    /// One message, from the user's buffer into the transport's smallest slot.
    Short,
    /// One message, packed into the transport's buffer.
    Packed,
    /// Several packed messages.
    Fragmented,
    /// Messages that the transport takes straight from the user's buffer.
    Zcopy,
    /// An offer, and the data once it has matched.
    Rendezvous,
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Short => "eager short",
            Self::Packed => "eager buffered",
            Self::Fragmented => "eager multi-fragment",
            Self::Zcopy => "eager zero-copy",
            Self::Rendezvous => "rendezvous",
        })
    }
}

/// Sizes that the user has set in place of the costs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Thresholds {
    pub(crate) zcopy: Option<usize>,
    pub(crate) rendezvous: Option<usize>,
}

struct Bid {
    scheme: Scheme,
    fixed: f64,
    per_byte: f64,
    max_size: usize,
    /// Wins from this size on, and never below it.
    forced_from: Option<usize>,
}

impl Bid {
    /// A size from which `per_byte` has made up for a higher `fixed`. It is a whole byte past the
    /// crossing, where rounding cannot hide the difference.
    fn overtakes(&self, other: &Self) -> Option<usize> {
        let saving = other.per_byte - self.per_byte;
        (saving > 0.0).then(|| (((self.fixed - other.fixed) / saving) as usize).saturating_add(2))
    }
}

/// The scheme for each size, as steps of (first size, scheme).
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Table(Vec<(usize, Scheme)>);

impl Table {
    /// The winner can change only where a bid starts, ends or crosses another.
    fn lower_envelope(bids: &[&Bid]) -> Self {
        let limits = bids.iter().flat_map(|bid| [bid.max_size.checked_add(1), bid.forced_from]);
        let crossings = bids.iter().flat_map(|bid| bids.iter().map(|other| bid.overtakes(other)));
        let mut sizes = Vec::from_iter(limits.chain(crossings).flatten().chain([0]));
        sizes.sort_unstable();
        let winner = |size: usize| {
            let able = || bids.iter().filter(move |bid| size <= bid.max_size);
            let cost = |bid: &Bid| bid.fixed + bid.per_byte * size as f64;
            // `is_some_and` compiles to a compare with an unset word, which valgrind reports.
            let forced = able().rfind(|bid| bid.forced_from.unwrap_or(usize::MAX) <= size);
            let free = able().filter(|bid| bid.forced_from.is_none());
            let best = forced.or_else(|| free.min_by(|a, b| cost(a).total_cmp(&cost(b))));
            best.map(|bid| (size, bid.scheme))
        };
        let mut steps =
            Vec::from_iter(sizes.into_iter().filter(|size| *size < usize::MAX).filter_map(winner));
        steps.dedup_by_key(|(_, scheme)| *scheme);
        Self(steps)
    }

    #[inline]
    pub(crate) fn choose(&self, size: usize) -> Scheme {
        self.0.iter().rfind(|(first, _)| *first <= size).map_or(Scheme::Fragmented, |step| step.1)
    }

    /// The first size that takes none of these schemes.
    pub(crate) fn first_beyond(&self, schemes: &[Scheme]) -> usize {
        self.0
            .iter()
            .find(|(_, scheme)| !schemes.contains(scheme))
            .map_or(usize::MAX, |step| step.0)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (first, scheme)) in self.0.iter().enumerate() {
            match self.0.get(index + 1) {
                Some((next, _)) => write!(f, "{first}..{} {scheme}, ", next - 1)?,
                None => write!(f, "{first}..inf {scheme}")?,
            }
        }
        Ok(())
    }
}

/// The tables of one lane, shared by every endpoint that uses it.
pub(crate) struct Plan {
    pub(crate) attr: IfaceAttr,
    pub(crate) contiguous: Table,
    /// For iov and generic datatypes, which are packed.
    pub(crate) scattered: Table,
    /// For a device's memory, where each copy takes microseconds: one message, or a pipeline.
    pub(crate) device: Table,
    /// For bytes that need no matching, or may not wait for it.
    pub(crate) eager: Table,
}

impl Plan {
    /// How much of a packed message the engine may need for its own head.
    pub(crate) const HEAD_ROOM: usize = 128;

    /// `pins` is for a lane that sends only from registered memory, and receives into its own.
    pub(crate) fn new(attr: IfaceAttr, pins: bool, thresholds: Thresholds) -> Self {
        let Cost { latency, overhead, bandwidth } = attr.cost;
        let (one_way, wire) = (latency + overhead, 1.0 / bandwidth);
        let can_lend = attr.capabilities.contains(Capabilities::ZCOPY);
        // Where loans exist, packing is a copy on each side that they would not make.
        let packing = if can_lend || pins { 2.0 * COPY } else { 0.0 };
        let (lending, unpacking) = if pins { (PINNED_LOAN, COPY) } else { (0.0, 0.0) };
        let transfers = attr.capabilities.contains(Capabilities::TRANSFERS);
        let bid = |scheme, fixed, per_byte, max_size| Bid {
            scheme,
            fixed,
            per_byte,
            max_size,
            forced_from: None,
        };

        let buffered = wire + packing + UNEXPECTED;
        let short = bid(Scheme::Short, one_way, buffered, attr.max_short);
        let one_message = attr.max_packed.saturating_sub(Self::HEAD_ROOM);
        let packed = bid(Scheme::Packed, one_way + 10e-9, buffered, one_message);
        let fragmented = bid(Scheme::Fragmented, one_way + overhead + 20e-9, buffered, usize::MAX);
        let zcopy = Bid {
            forced_from: if can_lend { thresholds.zcopy } else { Some(usize::MAX) },
            ..bid(
                Scheme::Zcopy,
                one_way + overhead / 2.0 + lending,
                wire + unpacking + UNEXPECTED,
                usize::MAX,
            )
        };
        let rendezvous = |per_byte| Bid {
            forced_from: thresholds.rendezvous,
            ..bid(Scheme::Rendezvous, 3.0 * one_way + RENDEZVOUS_BOOKKEEPING, per_byte, usize::MAX)
        };
        Self {
            attr,
            contiguous: Table::lower_envelope(&[
                &short,
                &packed,
                &fragmented,
                &zcopy,
                &rendezvous(if transfers { wire } else { wire + unpacking }),
            ]),
            device: Table::lower_envelope(&[
                &packed,
                &fragmented,
                &Bid {
                    forced_from: thresholds.rendezvous.or(Some(one_message + 1)),
                    ..rendezvous(wire)
                },
            ]),
            scattered: Table::lower_envelope(&[&packed, &fragmented, &rendezvous(wire + packing)]),
            eager: Table::lower_envelope(&[&short, &packed, &fragmented, &zcopy]),
        }
    }

    /// The size from which two cores that each copy half at this cost beat the message lane.
    pub(crate) fn split_from(&self, copy: Cost) -> usize {
        let saving = 1.0 / self.attr.cost.bandwidth - 0.5 / copy.bandwidth;
        // The writer makes two calls: one checks the key.
        if saving > 0.0 { (2.0 * copy.overhead / saving) as usize } else { usize::MAX }
    }

    /// The size from which a put or a get is better made by a lane that copies at this cost.
    pub(crate) fn remote_copy_from(&self, copy: Cost) -> usize {
        let own = self.attr.cost;
        let head_start = 2.0 * (own.latency + own.overhead) + TARGET_DELAY - copy.latency;
        // The copy's overhead is the caller's to pay, and small emulated accesses overlap.
        let worth_a_call = (copy.overhead * own.bandwidth) as usize;
        if head_start > copy.overhead { worth_a_call } else { usize::MAX }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lane(
        capabilities: Capabilities,
        max_short: usize,
        latency: f64,
        overhead: f64,
    ) -> IfaceAttr {
        let cost = Cost { latency, overhead, bandwidth: 3e9 };
        IfaceAttr {
            max_short,
            max_packed: 65536,
            max_zcopy: 1 << 20,
            ..IfaceAttr::new(capabilities, cost)
        }
    }

    fn memory() -> IfaceAttr {
        lane(Capabilities::MESSAGES, 48, 80e-9, 10e-9)
    }

    fn network() -> IfaceAttr {
        lane(Capabilities::MESSAGES | Capabilities::ZCOPY, 8192, 5e-6, 3e-6)
    }

    fn schemes(table: &Table) -> Vec<Scheme> {
        table.0.iter().map(|step| step.1).collect()
    }

    #[test]
    fn a_slow_round_trip_puts_rendezvous_off() {
        use Scheme::*;
        let [memory, network] =
            [memory(), network()].map(|lane| Plan::new(lane, false, Thresholds::default()));
        assert_eq!(schemes(&memory.contiguous), [Short, Packed, Rendezvous]);
        assert_eq!(schemes(&memory.eager), [Short, Packed, Fragmented]);
        assert_eq!(schemes(&network.contiguous), [Short, Packed, Zcopy, Rendezvous]);
        assert_eq!(schemes(&network.scattered), [Packed, Fragmented, Rendezvous]);
        assert_eq!([48, 49].map(|size| memory.contiguous.choose(size)), [Short, Packed]);
        assert_eq!([100_000].map(|size| memory.contiguous.choose(size)), [Rendezvous]);
        assert_eq!([100_000].map(|size| network.contiguous.choose(size)), [Zcopy]);
    }

    #[test]
    fn a_device_that_transfers_takes_over_after_a_few_kibibytes() {
        let abilities = Capabilities::MESSAGES | Capabilities::ZCOPY | Capabilities::TRANSFERS;
        let plan = Plan::new(lane(abilities, 128, 600e-9, 50e-9), true, Thresholds::default());
        let chosen = [8, 1 << 10, 128 << 10].map(|size| plan.contiguous.choose(size));
        assert_eq!(chosen, [Scheme::Short, Scheme::Packed, Scheme::Rendezvous]);
        assert_eq!(schemes(&plan.device), [Scheme::Packed, Scheme::Rendezvous]);
    }

    #[test]
    fn the_largest_messages_wait_for_their_receive_at_every_latency() {
        for microseconds in 1..200 {
            let mut slow = network();
            slow.cost.latency = f64::from(microseconds) * 1e-6;
            let plan = Plan::new(slow, false, Thresholds::default());
            assert_eq!(plan.contiguous.choose(1 << 30), Scheme::Rendezvous, "{microseconds} us");
        }
    }

    #[test]
    fn thresholds_overrule_costs_on_both_sides() {
        let table = |zcopy, rendezvous| {
            Plan::new(
                network(),
                false,
                Thresholds { zcopy: Some(zcopy), rendezvous: Some(rendezvous) },
            )
            .contiguous
            .to_string()
        };
        assert_eq!(table(10, 20), "0..9 eager short, 10..19 eager zero-copy, 20..inf rendezvous");
        assert_eq!(table(10, 0), "0..inf rendezvous");
        assert_eq!(
            table(usize::MAX, usize::MAX),
            "0..8192 eager short, 8193..65408 eager buffered, 65409..inf eager multi-fragment"
        );
    }

    #[test]
    fn a_lane_without_loans_never_gets_one() {
        let plan = Plan::new(memory(), false, Thresholds { zcopy: Some(0), rendezvous: None });
        assert!(!schemes(&plan.contiguous).contains(&Scheme::Zcopy));
    }
}
