//! Protocol selection: each protocol states its cost as a line over the sizes that it can carry,
//! and the lowest line wins. All of this is a pure function of a lane's attributes and the settings.

use ucs::Speeds;
use uct::{Capabilities, Cost, IfaceAttr};

use super::table::{Bid, Scheme, Table};
use crate::endpoint::Gate;

/// Cycles for the requests, keys and queues of one rendezvous, on both sides.
const RENDEZVOUS_BOOKKEEPING: f64 = 1000.0;
/// Cycles that packing takes more than a short send does, and that a request for fragments takes.
const PACKING: f64 = 25.0;
const FRAGMENTING: f64 = 50.0;
/// Seconds to find a registration, and to hear from the device that it is done with a loan.
const PINNED_LOAN: f64 = 300e-9;
/// Seconds that a peer which is not in progress is assumed to take to call it.
const TARGET_DELAY: f64 = 10e-6;

/// Sizes that the user has set in place of the costs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Thresholds {
    pub(crate) zcopy: Option<usize>,
    pub(crate) rendezvous: Option<usize>,
}

/// The tables of one lane, shared by every endpoint that uses it.
pub(crate) struct Plan {
    pub(crate) attr: IfaceAttr,
    pub(crate) contiguous: Table,
    /// The sizes for which that says one message.
    pub(crate) gate: Gate,
    /// For contiguous active messages, whose fragments have no buffer of the user's to go to.
    pub(crate) active: Table,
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
    pub(crate) fn new(
        attr: IfaceAttr,
        pins: bool,
        speeds: &Speeds,
        thresholds: Thresholds,
    ) -> Self {
        let Cost { latency, overhead, bandwidth } = attr.cost;
        let (one_way, wire) = (latency + overhead, 1.0 / bandwidth);
        let (cycle, copy) = (speeds.cycle, 1.0 / speeds.copy);
        // An eager message that beats its receive is copied once more. Half are assumed to.
        let unexpected = copy / 2.0;
        let can_lend = attr.capabilities.contains(Capabilities::ZCOPY);
        // Where loans exist, packing is a copy on each side that they would not make.
        let packing = if can_lend || pins { 2.0 * copy } else { 0.0 };
        let (lending, unpacking) = if pins { (PINNED_LOAN, copy) } else { (0.0, 0.0) };
        let transfers = attr.capabilities.contains(Capabilities::TRANSFERS);
        let bid = |scheme, fixed, per_byte, max_size| Bid {
            scheme,
            fixed,
            per_byte,
            max_size,
            forced_from: None,
        };

        let buffered = wire + packing + unexpected;
        let short = bid(Scheme::Short, one_way, buffered, attr.max_short);
        let one_message = attr.max_packed.saturating_sub(Self::HEAD_ROOM);
        let packed = bid(Scheme::Packed, one_way + PACKING * cycle, buffered, one_message);
        let fragmented =
            bid(Scheme::Fragmented, one_way + overhead + FRAGMENTING * cycle, buffered, usize::MAX);
        let zcopy = Bid {
            forced_from: if can_lend { thresholds.zcopy } else { Some(usize::MAX) },
            ..bid(
                Scheme::Zcopy,
                one_way + overhead / 2.0 + lending,
                wire + unpacking + unexpected,
                usize::MAX,
            )
        };
        // Unless a device fetches it, the data moves at full speed only once the sender is back in
        // progress. Half of the senders are assumed to have left.
        let absence = if transfers { 0.0 } else { TARGET_DELAY / 2.0 };
        let rendezvous = |per_byte| Bid {
            forced_from: thresholds.rendezvous,
            ..bid(
                Scheme::Rendezvous,
                3.0 * one_way + RENDEZVOUS_BOOKKEEPING * cycle + absence,
                per_byte,
                usize::MAX,
            )
        };
        let direct = rendezvous(if transfers { wire } else { wire + unpacking });
        let contiguous = Table::lower_envelope(&[&short, &packed, &fragmented, &zcopy, &direct]);
        // Each is put together in a buffer of ours, which its handler then reads: two copies.
        let [assembled, assembled_zcopy] = [&fragmented, &zcopy]
            .map(|bid| Bid { per_byte: bid.per_byte - unexpected + 2.0 * copy, ..*bid });
        let active =
            Table::lower_envelope(&[&short, &packed, &assembled, &assembled_zcopy, &direct]);
        // A short message may be longer than what leaves room for any other head.
        let whole_below = contiguous.first_beyond(&[Scheme::Short, Scheme::Packed]);
        Self {
            attr,
            gate: Gate {
                short_below: contiguous.first_beyond(&[Scheme::Short]),
                packed_below: whole_below.min(one_message + 1),
            },
            contiguous,
            active,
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

    /// The size from which two cores that each copy half at this cost beat a message lane of this
    /// bandwidth.
    pub(crate) fn split_from(copy: Cost, lane: f64) -> usize {
        let saving = 1.0 / lane - 0.5 / copy.bandwidth;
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

    fn speeds() -> Speeds {
        Speeds::of_cpu(2.5e9, 512 << 10)
    }

    fn memory() -> IfaceAttr {
        lane(Capabilities::MESSAGES, 48, 80e-9, 10e-9)
    }

    fn network() -> IfaceAttr {
        lane(Capabilities::MESSAGES | Capabilities::ZCOPY, 8192, 5e-6, 3e-6)
    }

    fn schemes(table: &Table) -> Vec<Scheme> {
        table.steps().map(|step| step.scheme).collect()
    }

    #[test]
    fn a_slow_round_trip_puts_rendezvous_off() {
        use Scheme::*;
        let [memory, network] = [memory(), network()]
            .map(|lane| Plan::new(lane, false, &speeds(), Thresholds::default()));
        assert_eq!(schemes(&memory.contiguous), [Short, Packed, Fragmented, Rendezvous]);
        assert_eq!(schemes(&memory.eager), [Short, Packed, Fragmented]);
        assert_eq!(schemes(&network.contiguous), [Short, Packed, Zcopy, Rendezvous]);
        assert_eq!(schemes(&network.scattered), [Packed, Fragmented, Rendezvous]);
        assert_eq!([48, 49].map(|size| memory.contiguous.choose(size)), [Short, Packed]);
        assert_eq!(
            [100_000, 300_000].map(|size| memory.contiguous.choose(size)),
            [Fragmented, Rendezvous]
        );
        assert_eq!([300_000].map(|size| network.contiguous.choose(size)), [Zcopy]);
    }

    #[test]
    fn active_messages_wait_for_their_buffer_sooner_than_tagged_ones() {
        let plan = Plan::new(memory(), false, &speeds(), Thresholds::default());
        let chosen = [8, 60_000, 100_000].map(|size| plan.active.choose(size));
        assert_eq!(chosen, [Scheme::Short, Scheme::Packed, Scheme::Rendezvous]);
        assert_eq!(plan.contiguous.choose(100_000), Scheme::Fragmented);
    }

    #[test]
    fn a_device_that_transfers_takes_over_after_a_few_kibibytes() {
        let abilities = Capabilities::MESSAGES | Capabilities::ZCOPY | Capabilities::TRANSFERS;
        let plan =
            Plan::new(lane(abilities, 128, 600e-9, 50e-9), true, &speeds(), Thresholds::default());
        let chosen = [8, 1 << 10, 128 << 10].map(|size| plan.contiguous.choose(size));
        assert_eq!(chosen, [Scheme::Short, Scheme::Packed, Scheme::Rendezvous]);
        assert_eq!(schemes(&plan.device), [Scheme::Packed, Scheme::Rendezvous]);
    }

    #[test]
    fn the_largest_messages_wait_for_their_receive_at_every_latency() {
        for microseconds in 1..200 {
            let mut slow = network();
            slow.cost.latency = f64::from(microseconds) * 1e-6;
            let plan = Plan::new(slow, false, &speeds(), Thresholds::default());
            assert_eq!(plan.contiguous.choose(1 << 30), Scheme::Rendezvous, "{microseconds} us");
        }
    }

    #[test]
    fn a_split_pays_only_against_a_lane_that_two_copiers_outrun() {
        let copy = Cost { latency: 0.0, overhead: 1e-6, bandwidth: 8e9 };
        assert!((50_000..60_000).contains(&Plan::split_from(copy, 10e9)));
        assert_eq!(Plan::split_from(copy, 20e9), usize::MAX);
    }

    #[test]
    fn thresholds_overrule_costs_on_both_sides() {
        let table = |zcopy, rendezvous| {
            Plan::new(
                network(),
                false,
                &speeds(),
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
    fn the_gate_leaves_room_for_a_head_where_a_short_message_fills_the_buffer() {
        let attr = lane(Capabilities::MESSAGES, 65536 - 8, 80e-9, 10e-9);
        let thresholds = Thresholds { zcopy: None, rendezvous: Some(usize::MAX) };
        let gate = Plan::new(attr, false, &speeds(), thresholds).gate;
        assert_eq!(gate.short_below - 1, attr.max_short);
        assert_eq!(gate.packed_below - 1, attr.max_packed - Plan::HEAD_ROOM);
    }

    #[test]
    fn each_step_has_its_reason() {
        let thresholds = Thresholds { zcopy: None, rendezvous: Some(1 << 20) };
        let plan = Plan::new(memory(), false, &speeds(), thresholds);
        let reasons = Vec::from_iter(plan.contiguous.steps().map(|step| step.reason.to_string()));
        assert_eq!(reasons[0], "cheapest: 0.09 us, against 0.10 us for eager buffered");
        assert_eq!(reasons[1], "eager short carries at most 48 bytes");
        assert_eq!(reasons[3], "set by UCX_RNDV_THRESH");
    }

    #[test]
    fn a_lane_without_loans_never_gets_one() {
        let plan =
            Plan::new(memory(), false, &speeds(), Thresholds { zcopy: Some(0), rendezvous: None });
        assert!(!schemes(&plan.contiguous).contains(&Scheme::Zcopy));
    }
}
