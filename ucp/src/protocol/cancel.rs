//! Taking back a send. One that is still queued ends at once. For an offer the receiver decides,
//! since only it knows whether the message has matched.

use ucs::{Key, Status};

use super::{Protocol, Work};
use crate::{Endpoint, RequestHandle, Worker, wire};

impl Work {
    /// Whether this is the send of that request, and none of it has left.
    pub(crate) fn is_unsent(&self, handle: RequestHandle) -> bool {
        match self {
            Self::Message(message) => message.request.has_handle(handle),
            Self::Eager(eager) => eager.is_unsent(handle),
            Self::Stream(send) => send.is_unsent(handle),
            _ => false,
        }
    }
}

impl Worker {
    /// A send's ticket is the key of its endpoint, or of its offer once it has one. A short
    /// synchronous send is neither queued nor offered, and goes on: programs written for UCX cancel
    /// one, and then receive it.
    pub(crate) fn cancel_send(&self, handle: RequestHandle, ticket: Key) {
        let offering = self.offers.with(|offers| {
            let offer = offers.get(ticket)?.as_ref().filter(|offer| offer.is_for(handle))?;
            Some(offer.endpoint.share())
        });
        match offering {
            Some(endpoint) => {
                endpoint.notify(wire::Withdraw { from: endpoint.name(), offer: ticket.to_bits() })
            }
            None => _ = self.endpoint_at(ticket).inspect(|endpoint| endpoint.cancel_queued(handle)),
        }
    }
}

impl Endpoint {
    fn cancel_queued(&self, handle: RequestHandle) {
        let parked = || self.allowance.unpark(handle).map(Work::from);
        if let Some(send) = self.dequeue(|work| work.is_unsent(handle)).or_else(parked) {
            // What waited behind it may be able to go.
            self.worker().stay_awake();
            send.abort(Status::CANCELED);
        }
    }
}
