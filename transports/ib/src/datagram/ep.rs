use ucs::{Key, Result};
use uct::Sent;

use super::hub::Hub;
use crate::baton::Owner;
use crate::seam::DatagramQueues;

pub struct Ep<Q: DatagramQueues> {
    pub(super) hub: Owner<Hub<Q>>,
    pub(super) member: Key,
}

impl<Q: DatagramQueues> uct::transport::Ep for Ep<Q> {
    #[inline]
    fn send_short(&self, id: u8, header: u64, payload: &[u8]) -> Sent {
        self.hub.with(|hub| hub.send_short(self.member, id, header, payload))
    }

    #[inline]
    fn send_packed(&self, id: u8, capacity: usize, pack: impl FnOnce(&mut [u8]) -> usize) -> Sent {
        let Some((session, mut bytes)) =
            self.hub.with(|hub| hub.start_packing(self.member, capacity))
        else {
            return Sent::Full;
        };
        // `pack` may drop this endpoint.
        let hub = self.hub.clone();
        bytes.resize(capacity, 0);
        let length = pack(&mut bytes);
        bytes.truncate(length);
        hub.with(|hub| hub.send(session, id, bytes))
    }

    /// The background thread sees to all that has been accepted, unless the peer is lost.
    fn flush(&self) -> Sent {
        if self.hub.with(|hub| hub.has_failed(self.member)) { Sent::Queued } else { Sent::Done }
    }

    fn check(&self) -> Result<()> {
        self.hub.with(|hub| hub.check(self.member))
    }
}

impl<Q: DatagramQueues> Drop for Ep<Q> {
    fn drop(&mut self) {
        if self.hub.is_here() {
            self.hub.with(|hub| hub.leave(self.member));
        }
    }
}
