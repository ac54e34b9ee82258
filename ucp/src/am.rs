//! Active messages: each runs the handler of its id at the receiver.

use std::rc::Rc;

use ucs::{Result, Status, bail};

use crate::protocol::{Delivery, Envelope, Landing, Offered};
use crate::wire::{self, Subject};
use crate::{Bytes, Endpoint, Immediacy, Options, Sink, Source, Started, TagInfo, Worker};

pub type AmHandler = Rc<dyn Fn(AmMessage<'_>)>;

pub struct AmMessage<'a> {
    pub header: &'a [u8],
    pub data: AmData<'a>,
    /// The way back, if the sender asked for one. It lasts until it is closed, or the worker is.
    pub reply: Option<&'a Endpoint>,
}

pub enum AmData<'a> {
    /// In the transport's buffer, aligned to 8.
    Lent(&'a [u8]),
    /// Put together from fragments.
    Owned(Bytes),
    /// Still at the sender.
    Offered(AmOffer),
}

impl AmData<'_> {
    #[inline]
    fn length(&self) -> usize {
        match self {
            Self::Lent(bytes) => bytes.len(),
            Self::Owned(bytes) => bytes.len(),
            Self::Offered(offer) => offer.length(),
        }
    }
}

/// The data of a rendezvous message. Dropping it completes the send without moving the data.
pub struct AmOffer {
    offered: Option<Offered>,
    length: usize,
}

impl AmOffer {
    pub(crate) fn new(offered: Offered) -> Self {
        Self { length: offered.length(), offered: Some(offered) }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// Fetches the data. If the answer is an error, or `NO_RESOURCE`, the offer still stands.
    pub fn receive(&mut self, sink: Sink, options: &Options) -> Result<Started> {
        let Some(offered) = &self.offered else {
            bail!(INVALID_PARAM, "the data has been received")
        };
        if options.immediacy == Immediacy::Required {
            return Ok(Started::NOT_NOW);
        }
        let info = TagInfo { sender_tag: 0, length: self.length };
        offered.worker().share().start(options, |request| {
            let landing = Landing::new(sink, request, info);
            self.offered.take().expect("looked at above").accept(landing);
        })
    }

    /// Whether [`Self::receive`] has taken it.
    pub fn is_spent(&self) -> bool {
        self.offered.is_none()
    }

    /// Completes the send with `status`.
    pub fn decline(mut self, status: Status) {
        self.give_up(status);
    }

    /// An offer may be dropped outside any call into its worker.
    fn give_up(&mut self, status: Status) {
        if let Some(offered) = self.offered.take() {
            let worker = offered.worker().share();
            let _lock = worker.lock();
            offered.decline(status);
        }
    }
}

impl Drop for AmOffer {
    fn drop(&mut self) {
        self.give_up(Status::OK);
    }
}

#[derive(Clone, Copy, Default)]
pub struct AmSend<'a> {
    pub id: u16,
    /// Copied if need be, so it is free when the call returns.
    pub header: &'a [u8],
    /// Give the handler an endpoint to answer on.
    pub reply: bool,
    pub delivery: Delivery,
}

impl Endpoint {
    /// As [`Self::tag_send_short`], for a message with no header and no reply endpoint.
    #[inline(always)]
    pub fn am_send_short(&self, id: u16, bytes: &[u8]) -> uct::Sent {
        let head = wire::Am { id, reply: 0, header_length: 0 };
        self.send_short(<wire::Am as wire::Head>::ID, Subject::am(head).word, bytes)
    }

    #[inline(always)]
    pub fn am_send(
        &self,
        message: AmSend<'_>,
        source: Source,
        options: &Options,
    ) -> Result<Started> {
        let AmSend { id, header, reply, delivery } = message;
        // Every lane takes this much, which spares most sends the look at the worker's limit.
        if header.len() > 1024 && header.len() > self.worker().max_am_header() {
            let limit = self.worker().max_am_header();
            bail!(
                INVALID_PARAM,
                "an active message's header has {} bytes; the limit is {limit}",
                header.len()
            );
        }
        let head = wire::Am { id, reply: reply.into(), header_length: header.len() as u32 };
        self.send(Envelope::new(Subject::am(head), header), source, delivery, options)
    }
}

impl Worker {
    /// Receives data that has already arrived, as [`AmOffer::receive`] does data that has not.
    pub fn receive_bytes(&self, bytes: &[u8], sink: Sink, options: &Options) -> Result<Started> {
        self.start(options, |request| Landing::all_at_once(sink, request, 0, bytes))
    }

    pub fn set_am_handler(&self, id: u16, handler: Option<AmHandler>) {
        let replaced = self.am_handlers.with(|handlers| {
            handlers.resize(handlers.len().max(usize::from(id) + 1), None);
            std::mem::replace(&mut handlers[usize::from(id)], handler)
        });
        drop(replaced);
    }

    #[inline(always)]
    pub(crate) fn on_am(
        &self,
        head: wire::Am,
        header: &[u8],
        data: AmData<'_>,
        from: Option<&Endpoint>,
    ) {
        let Some(handler) =
            self.am_handlers.with(|handlers| handlers.get(usize::from(head.id))?.clone())
        else {
            return log::warn!(
                "dropped an active message with id {}, which has no handler",
                head.id
            );
        };
        self.counters.active.count(data.length());
        let reply = from.filter(|_| head.reply != 0).inspect(|from| from.hold());
        handler(AmMessage { header, data, reply });
    }
}
