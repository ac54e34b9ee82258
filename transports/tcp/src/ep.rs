use std::rc::Rc;

use ucs::Key;
use uct::{Loan, Sent};

use crate::hub::Hub;
use crate::link::Link;

pub(crate) struct Ep {
    pub hub: Rc<Hub>,
    pub link: Rc<Link>,
    pub member: Key,
}

impl uct::transport::Ep for Ep {
    #[inline]
    fn send_packed(&self, id: u8, capacity: usize, pack: impl FnOnce(&mut [u8]) -> usize) -> Sent {
        // `pack` may drop this endpoint.
        let (hub, link) = (self.hub.clone(), self.link.clone());
        hub.send((&link, self.member), id, capacity, pack, None)
    }

    fn send_zcopy(&self, id: u8, header: &[u8], payload: Loan) -> Sent {
        let pack = |buffer: &mut [u8]| {
            buffer.copy_from_slice(header);
            header.len()
        };
        self.hub.send((&self.link, self.member), id, header.len(), pack, Some(payload))
    }

    fn flush(&self) -> Sent {
        self.hub.flush(&self.link, self.member)
    }
}

impl Drop for Ep {
    fn drop(&mut self) {
        if self.hub.origin.is_here() {
            self.hub.leave(&self.link, self.member);
        }
    }
}
