//! The protocol for each size: the lower envelope of their costs, with the reason for each step.

use std::fmt;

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

pub(super) struct Bid {
    pub(super) scheme: Scheme,
    pub(super) fixed: f64,
    pub(super) per_byte: f64,
    pub(super) max_size: usize,
    /// Wins from this size on, and never below it.
    pub(super) forced_from: Option<usize>,
}

impl Bid {
    fn cost(&self, size: usize) -> f64 {
        self.fixed + self.per_byte * size as f64
    }

    /// A size from which `per_byte` has made up for a higher `fixed`. It is a whole byte past the
    /// crossing, where rounding cannot hide the difference.
    fn overtakes(&self, other: &Self) -> Option<usize> {
        let saving = other.per_byte - self.per_byte;
        (saving > 0.0).then(|| (((self.fixed - other.fixed) / saving) as usize).saturating_add(2))
    }
}

/// Why a scheme takes over at a size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    /// With its seconds there, and the next best.
    Cheapest(f64, Scheme, f64),
    /// A cheaper one stops at this size.
    Outgrown(Scheme, usize),
    Forced(Scheme),
    Alone,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Cheapest(own, rival, its) => {
                write!(f, "cheapest: {:.2} us, against {:.2} us for {rival}", own * 1e6, its * 1e6)
            }
            Self::Outgrown(cheaper, limit) => write!(f, "{cheaper} carries at most {limit} bytes"),
            Self::Forced(Scheme::Zcopy) => f.write_str("set by UCX_ZCOPY_THRESH"),
            Self::Forced(_) => f.write_str("set by UCX_RNDV_THRESH"),
            Self::Alone => f.write_str("no other is allowed"),
        }
    }
}

/// A scheme, for the sizes from `first` to the next step's.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) first: usize,
    pub(crate) scheme: Scheme,
    pub(crate) reason: Reason,
}

#[derive(Debug)]
pub(crate) struct Table(Vec<Step>);

fn step_at(bids: &[&Bid], size: usize) -> Option<Step> {
    let step = |bid: &Bid, reason| Some(Step { first: size, scheme: bid.scheme, reason });
    let is_able = |bid: &&&Bid| size <= bid.max_size;
    // `is_some_and` compiles to a compare with an unset word, which valgrind reports.
    let is_forced = |bid: &&&Bid| bid.forced_from.unwrap_or(usize::MAX) <= size;
    if let Some(forced) = bids.iter().filter(is_able).rfind(is_forced) {
        return step(forced, Reason::Forced(forced.scheme));
    }
    let mut free = Vec::from_iter(bids.iter().filter(|bid| bid.forced_from.is_none()));
    free.sort_by(|a, b| a.cost(size).total_cmp(&b.cost(size)));
    let (cheaper, rest) = free.split_at(free.iter().position(is_able)?);
    let reason = match (cheaper.last(), rest[1..].iter().copied().find(is_able)) {
        (Some(cheaper), _) => Reason::Outgrown(cheaper.scheme, cheaper.max_size),
        (_, Some(next)) => Reason::Cheapest(rest[0].cost(size), next.scheme, next.cost(size)),
        _ => Reason::Alone,
    };
    step(rest[0], reason)
}

impl Table {
    /// The winner can change only where a bid starts, ends or crosses another.
    pub(super) fn lower_envelope(bids: &[&Bid]) -> Self {
        let limits = bids.iter().flat_map(|bid| [bid.max_size.checked_add(1), bid.forced_from]);
        let crossings = bids.iter().flat_map(|bid| bids.iter().map(|other| bid.overtakes(other)));
        let mut sizes = Vec::from_iter(limits.chain(crossings).flatten().chain([0]));
        sizes.sort_unstable();
        let sizes = sizes.into_iter().filter(|size| *size < usize::MAX);
        let mut steps = Vec::from_iter(sizes.filter_map(|size| step_at(bids, size)));
        steps.dedup_by_key(|step| step.scheme);
        Self(steps)
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.0.iter()
    }

    /// Each step with its sizes, as text.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = (String, &Step)> {
        let ends =
            self.steps().skip(1).map(|next| (next.first - 1).to_string()).chain(["inf".into()]);
        self.steps().zip(ends).map(|(step, last)| (format!("{}..{last}", step.first), step))
    }

    #[inline]
    pub(crate) fn choose(&self, size: usize) -> Scheme {
        self.0
            .iter()
            .rfind(|step| step.first <= size)
            .map_or(Scheme::Fragmented, |step| step.scheme)
    }

    /// The first size that takes none of these schemes.
    pub(crate) fn first_beyond(&self, schemes: &[Scheme]) -> usize {
        self.0
            .iter()
            .find(|step| !schemes.contains(&step.scheme))
            .map_or(usize::MAX, |step| step.first)
    }
}

#[cfg(test)]
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.ranges().map(|(sizes, step)| format!("{sizes} {}", step.scheme));
        f.write_str(&Vec::from_iter(steps).join(", "))
    }
}
