//! How two sides pair their ends of a link: a state machine with no I/O and no clock.
//!
//! A request and its answer carry the two ends' addresses over another transport. Then each side
//! sends a probe over the link itself, so a link is ready only once it has carried something. If
//! both sides ask at once, both answer, and they end with one link all the same.

use ucs::{Result, bail};

/// `peer` names the other side's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pairing {
    Unpaired,
    /// Our end has joined the peer's, which may not have joined ours yet.
    Joined {
        peer: u64,
    },
    /// Both have.
    Proving {
        peer: u64,
        probed: bool,
        heard: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Heard {
    Request { from: u64 },
    Answer { from: u64 },
    Probe,
}

impl Pairing {
    /// For a transport whose endpoints need none.
    pub(super) const NEEDLESS: Self = Self::Proving { peer: 0, probed: true, heard: true };

    pub(super) fn peer(self) -> Option<u64> {
        match self {
            Self::Unpaired => None,
            Self::Joined { peer } | Self::Proving { peer, .. } => Some(peer),
        }
    }

    pub(super) fn is_ready(self) -> bool {
        matches!(self, Self::Proving { probed: true, heard: true, .. })
    }

    pub(super) fn owes_probe(self) -> bool {
        matches!(self, Self::Proving { probed: false, .. })
    }

    pub(super) fn after_probing(self) -> Self {
        match self {
            Self::Proving { peer, heard, .. } => Self::Proving { peer, probed: true, heard },
            other => other,
        }
    }

    /// Our end joins the peer's when this leaves `Unpaired`, and every request gets an answer.
    pub(super) fn after(self, heard: Heard) -> Result<Self> {
        use {Heard::*, Pairing::*};
        Ok(match (self, heard) {
            (Joined { peer } | Proving { peer, .. }, Request { from } | Answer { from })
                if from != peer =>
            {
                bail!(CONNECTION_RESET, "the peer has replaced its end of the link")
            }
            (Unpaired, Probe) => bail!(IO_ERROR, "a probe came over a link that has not paired"),
            (Unpaired, Request { from }) => Joined { peer: from },
            (Unpaired | Joined { .. }, Answer { from }) => {
                Proving { peer: from, probed: false, heard: false }
            }
            (Joined { peer }, Probe) => Proving { peer, probed: false, heard: true },
            (Proving { peer, probed, .. }, Probe) => Proving { peer, probed, heard: true },
            (Joined { .. } | Proving { .. }, _) => self,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Delivers what is `in_flight` in every order, and counts the runs.
    fn explore(sides: [Pairing; 2], in_flight: &[(usize, Heard)]) -> usize {
        if in_flight.is_empty() {
            assert!(sides.iter().all(|side| side.is_ready()), "{sides:?}");
            return 1;
        }
        let deliver = |index: usize| {
            let (mut sides, mut rest) = (sides, in_flight.to_vec());
            let (to, heard) = rest.remove(index);
            sides[to] = sides[to].after(heard).unwrap();
            if matches!(heard, Heard::Request { .. }) {
                rest.push((1 - to, Heard::Answer { from: to as u64 }));
            }
            if sides[to].owes_probe() {
                assert_eq!(sides.map(Pairing::peer), [Some(1), Some(0)], "a probe would be lost");
                sides[to] = sides[to].after_probing();
                rest.push((1 - to, Heard::Probe));
            }
            explore(sides, &rest)
        };
        (0..in_flight.len()).map(deliver).sum()
    }

    #[test]
    fn both_sides_get_ready_in_every_order_whoever_asks() {
        let requests = [(1, Heard::Request { from: 0 }), (0, Heard::Request { from: 1 })];
        assert_eq!(explore([Pairing::Unpaired; 2], &requests[..1]), 1);
        assert!(explore([Pairing::Unpaired; 2], &requests) > 10);
    }

    #[test]
    fn a_link_is_not_ready_before_it_has_carried_a_probe() {
        let answered = Pairing::Unpaired.after(Heard::Answer { from: 7 }).unwrap().after_probing();
        assert!(!answered.is_ready() && answered.after(Heard::Probe).unwrap().is_ready());
    }

    #[test]
    fn a_request_from_another_link_ends_this_one() {
        assert!(Pairing::Joined { peer: 7 }.after(Heard::Request { from: 8 }).is_err());
        assert!(Pairing::Unpaired.after(Heard::Probe).is_err());
    }
}
