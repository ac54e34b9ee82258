//! Short synchronous sends. Their data leaves with the offer, so only the request waits.

use std::rc::Rc;

use ucs::growth::Room;
use ucs::{Key, Lent, Result, Slab, Status};
use uct::Sent;
use zerocopy::IntoBytes;

use crate::inspect::Way;
use crate::inspect::report::Waiting;
use crate::protocol::message::Message;
use crate::protocol::{Work, rendezvous};
use crate::request::Request;
use crate::wire::{Enclosed, Head, Subject};
use crate::{Endpoint, Outcome};

/// Sets their keys apart from those of other offers, since no slab has that many places.
const MARK: u64 = 1 << 31;

struct Receipt {
    endpoint: Rc<Endpoint>,
    tag: u64,
    length: usize,
    request: Request,
}

/// A worker's enclosed sends that have not matched.
#[derive(Default)]
pub(crate) struct Receipts(Lent<Slab<Receipt>>);

impl Receipts {
    pub(crate) fn len(&self) -> usize {
        self.0.with(|all| all.len())
    }

    #[inline]
    pub(crate) fn make_room(&self) -> Result<()> {
        self.0.with(|all| all.make_room(1))
    }

    /// False if the peer means an offer of another kind.
    #[inline]
    pub(crate) fn release(&self, offer: u64, status: Status) -> bool {
        let is_enclosed = offer & MARK != 0;
        if is_enclosed {
            self.close(Key::from_bits(offer ^ MARK), status);
        }
        is_enclosed
    }

    #[inline]
    fn close(&self, key: Key, status: Status) {
        if let Some(Receipt { request, .. }) = self.0.with(|all| all.remove(key)) {
            request.complete(Outcome::of(status));
        }
    }

    pub(crate) fn keys_of(&self, endpoint: &Endpoint) -> Vec<Key> {
        self.0.with(|all| {
            all.iter().filter(|(_, one)| one.endpoint.is(endpoint)).map(|(key, _)| key).collect()
        })
    }

    /// Fails an endpoint's sends, and says whether there were any.
    pub(crate) fn fail(&self, endpoint: &Endpoint, status: Status) -> bool {
        let keys = self.keys_of(endpoint);
        keys.iter().for_each(|key| self.close(*key, status));
        !keys.is_empty()
    }

    pub(crate) fn describe(&self, most: usize) -> Vec<Waiting> {
        let describe = |Receipt { endpoint, tag, length, .. }: &Receipt| {
            Waiting::send(Subject::tag(*tag), *length, rendezvous::MATCH).with_peer_of(endpoint)
        };
        self.0.with(|all| all.iter().take(most).map(|(_, one)| describe(one)).collect())
    }

    pub(crate) fn discard(&self) {
        drop(self.0.with(std::mem::take));
    }
}

impl Endpoint {
    /// Sends the `length` bytes that `fill` writes, after [`Receipts::make_room`]. The request
    /// comes back if the lane is full.
    #[inline(always)]
    pub(crate) fn enclose(
        &self,
        tag: u64,
        length: usize,
        request: Request,
        fill: impl FnMut(&mut [u8]) -> usize,
    ) -> Option<Request> {
        let Receipts(receipts) = &self.worker().receipts;
        // First, since moving it after the send would wait for the message's lines.
        let receipt = Receipt { endpoint: self.share(), tag, length, request };
        let key = receipts.with(|all| all.insert(receipt));
        let head =
            Enclosed { from: self.name(), length: length as u64, tag, offer: key.to_bits() | MARK };
        if self.transmit(Enclosed::ID, head.as_bytes(), &[], length, fill) == Sent::Full {
            return receipts.with(|all| all.remove(key)).map(|receipt| receipt.request);
        }
        self.tallies.count(Way::Rendezvous, length);
        None
    }
}

/// For a message that has waited for its turn, or is not contiguous.
pub(super) fn send(mut message: Message, endpoint: &Endpoint) -> Option<Work> {
    if let Err(error) = endpoint.worker().receipts.make_room() {
        endpoint.abort_for(&error, message.into());
        return None;
    }
    let (tag, length) = (message.subject.word, message.source.length());
    let fill = |room: &mut [u8]| message.source.read_fully(0, room);
    let request = endpoint.enclose(tag, length, message.request, fill)?;
    Some(Message { request, ..message }.into())
}
