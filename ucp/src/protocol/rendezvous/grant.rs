//! The keys with which one side of a rendezvous lets the other reach its buffer.

use std::rc::Rc;

use smallvec::SmallVec;
use uct::Loan;

use crate::Endpoint;
use crate::device::Pool;
use crate::endpoint::MAX_RAILS;
use crate::link::{Access, Action, Link};
use crate::memory::Registration;
use crate::wire::Grant;

/// A stripe shorter than this saves less than its second completion costs.
const MIN_STRIPE: usize = 64 << 10;

/// What a buffer is registered with for the length of a rendezvous.
#[derive(Default)]
pub(super) struct Grants {
    /// Each with its kind, our port and the peer's.
    registrations: SmallVec<[([u8; 3], Registration); 1]>,
    /// The fragments that it is staged through, if the peer could map them.
    pub(super) pool: Option<Rc<Pool>>,
}

impl Grants {
    pub(super) fn add_copy_lane(&mut self, endpoint: &Endpoint, buffer: Loan) {
        let worker = endpoint.worker();
        if let Some(lane) = endpoint.copy_lane()
            && let Some(registration) = worker.expose(worker.port(lane.port), buffer)
        {
            self.registrations.push(([Grant::COPY, lane.port as u8, lane.peer_port], registration));
        }
    }

    pub(super) fn add_rails(&mut self, endpoint: &Endpoint, buffer: Loan) {
        let stripes = (buffer.length() / MIN_STRIPE).max(1);
        for rail in endpoint.rails(buffer.memory()).into_iter().take(stripes) {
            let head = [Grant::RAIL, rail.route.port, rail.route.peer_port];
            let registration = endpoint.worker().expose(rail.port(), buffer);
            self.registrations.extend(registration.map(|registration| (head, registration)));
        }
    }

    /// Ends all but the keys that a device checks, and returns those.
    pub(super) fn take_pinned(&mut self) -> Option<Self> {
        let mut registrations = std::mem::take(&mut self.registrations);
        registrations
            .retain(|([kind, ..], region)| *kind == Grant::RAIL && region.domain().attr().pins());
        (!registrations.is_empty()).then_some(Self { registrations, pool: None })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.registrations.is_empty() && self.pool.is_none()
    }

    fn each(&self) -> impl Iterator<Item = Grant<'_>> {
        let keys = self.registrations.iter().map(|&([kind, port, peer_port], ref region)| Grant {
            kind,
            port,
            peer_port,
            key: region.key().as_bytes(),
        });
        let pool = self.pool.as_deref().and_then(Pool::key);
        keys.chain(pool.map(|key| Grant { kind: Grant::POOL, port: 0, peer_port: 0, key }))
    }

    pub(super) fn packed_length(&self) -> usize {
        self.each().map(|grant| grant.packed_length()).sum()
    }

    pub(super) fn pack(&self, room: &mut [u8]) -> usize {
        self.each().fold(0, |used, grant| used + grant.emit(&mut room[used..]))
    }
}

pub(super) type Stripes = SmallVec<[(Rc<Link>, Option<Access>); 1]>;

/// Divides `buffer` by bandwidth among the rails that the peer's `grants` name, for an `action` at
/// its `address`. `None` if there is no such rail, or one cannot use the buffer.
pub(super) fn stripes(
    endpoint: &Endpoint,
    grants: &[u8],
    buffer: Loan,
    address: u64,
    action: fn(Loan) -> Action,
) -> Option<Stripes> {
    let usable = |grant: Grant<'_>| {
        let ends = (grant.peer_port, grant.port);
        let rail = endpoint.rail_where(|port, peer_port, _| (port, peer_port) == ends)?;
        rail.takes_transfers().then_some(rail)
    };
    let rails: SmallVec<[_; MAX_RAILS]> = Grant::parse_all(grants)
        .filter(|grant| grant.kind == Grant::RAIL)
        .filter_map(|grant| Some((usable(grant)?, grant.key)))
        .take((buffer.length() / MIN_STRIPE).clamp(1, MAX_RAILS))
        .collect();
    let bandwidth = |rail: &Link| rail.attr().cost.bandwidth;
    let mut shares: f64 = rails.iter().map(|(rail, _)| bandwidth(rail)).sum();
    let (mut stripes, mut start, last) = (Stripes::new(), 0, rails.len().checked_sub(1)?);
    for (index, (rail, key)) in rails.into_iter().enumerate() {
        let left = buffer.length() - start;
        let share = (left as f64 * bandwidth(&rail) / shares) as usize;
        let length = if index == last { left } else { share.next_multiple_of(4096).min(left) };
        shares -= bandwidth(&rail);
        if length > 0 {
            let part = action(buffer.part(start..start + length));
            let access = rail.prepare(part, address.wrapping_add(start as u64), key)?;
            stripes.push((rail, Some(access)));
        }
        start += length;
    }
    Some(stripes)
}
