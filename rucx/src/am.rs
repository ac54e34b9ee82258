//! Active messages, each of which runs a handler at its receiver.

use std::fmt;
use std::rc::Rc;

use ucp::{AmData, AmMessage, AmSend};

use crate::operation::{Origin, send_now};
use crate::shared::{Handler, Shared};
use crate::{
    Delivery, Endpoint, Operation, Receivable, Receiving, ReplyEndpoint, Result, Sendable, Sending,
    Status, Worker,
};

/// The envelope of an active message. A plain `u16` converts to one with that id and no more.
#[derive(Clone, Copy)]
#[must_use]
pub struct Am<'a>(AmSend<'a>);

impl<'a> Am<'a> {
    /// For the receiver's handler of this id.
    #[inline]
    pub fn new(id: u16) -> Self {
        Self(AmSend { id, ..AmSend::default() })
    }

    /// Bytes that the handler sees even while the payload is still at the sender, up to
    /// [`Worker::max_am_header`]. They are copied.
    #[inline]
    pub fn header(self, header: &'a [u8]) -> Self {
        Self(AmSend { header, ..self.0 })
    }

    /// Gives the handler an endpoint to answer on.
    #[inline]
    pub fn with_reply(self) -> Self {
        Self(AmSend { reply: true, ..self.0 })
    }

    /// Decides how the payload comes, which otherwise goes by its size.
    #[inline]
    pub fn delivery(self, delivery: Delivery) -> Self {
        Self(AmSend { delivery, ..self.0 })
    }
}

impl From<u16> for Am<'_> {
    #[inline]
    fn from(id: u16) -> Self {
        Self::new(id)
    }
}

/// What a handler is given.
#[derive(Debug)]
pub struct ActiveMessage<'a> {
    /// The sender's [`Am::header`].
    pub header: &'a [u8],
    /// The sender's buffer.
    pub payload: Payload<'a>,
    /// The way back, if the sender gave [`Am::with_reply`]. It may be kept.
    pub reply: Option<ReplyEndpoint>,
}

/// The payload of an active message.
#[derive(Debug)]
pub enum Payload<'a> {
    /// It came with the message, and is lent until the handler returns:
    ///
    /// ```compile_fail,E0521
    /// # fn keep(worker: &rucx::Worker) {
    /// let mut kept = Vec::new();
    /// worker.set_am_handler(0, move |message| {
    ///     if let rucx::Payload::Here(bytes) = message.payload {
    ///         kept.push(bytes);
    ///     }
    /// });
    /// # }
    /// ```
    Here(&'a [u8]),
    /// It is still at the sender.
    Offered(Offer),
}

/// A payload that waits at its sender. It may be kept after the handler returns. Dropping it
/// completes the send without moving the data.
pub struct Offer {
    engine: ucp::AmOffer,
    shared: Rc<Shared>,
}

impl Offer {
    /// How many bytes it has.
    pub fn length(&self) -> usize {
        self.engine.length()
    }

    /// Fetches the payload. If it is longer than the buffer, that fails with `MESSAGE_TRUNCATED`.
    pub fn receive<B: Receivable>(mut self, buffer: B) -> Operation<Receiving<B>> {
        let origin = Origin { shared: &self.shared, endpoint: None };
        Operation::receive(origin, buffer, |sink, options| self.engine.receive(sink, options))
    }

    /// Fails the send with `REJECTED`.
    pub fn reject(self) {
        self.engine.decline(Status::REJECTED);
    }
}

impl fmt::Debug for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offer").field("length", &self.length()).finish()
    }
}

impl Endpoint {
    /// Sends an active message. A receiver with no handler for its id drops it with a warning.
    #[inline]
    pub fn am_send<'a, B: Sendable>(
        &self,
        envelope: impl Into<Am<'a>>,
        payload: B,
    ) -> Operation<Sending<B>> {
        let Am(envelope) = envelope.into();
        Operation::send(self.origin(), payload, |source, options| {
            self.engine.am_send(envelope, source, options)
        })
    }

    /// Sends an active message as [`Self::try_tag_send`] sends a tagged one.
    #[inline]
    pub fn try_am_send<'a>(&self, envelope: impl Into<Am<'a>>, payload: &[u8]) -> Result<bool> {
        let Am(envelope) = envelope.into();
        send_now(self.origin(), payload, |source, options| {
            self.engine.am_send(envelope, source, options)
        })
    }
}

impl Worker {
    /// Makes progress call `handler` for each active message with this id.
    ///
    /// A handler may start operations and close endpoints, but must not wait. If it panics,
    /// [`Self::progress`] passes the panic on once its turn is over. One that needs the worker
    /// holds a [`Weak`](std::rc::Weak), since the worker owns it.
    ///
    /// ```
    /// # use rucx::{Am, Context, Features, Payload};
    /// # let worker = Context::builder(Features::AM).set("TLS", "self").build()?.worker()?;
    /// # let endpoint = worker.connect(&worker.address())?;
    /// worker.set_am_handler(5, |message| {
    ///     if let (Payload::Here(text), Some(reply)) = (message.payload, message.reply) {
    ///         // Dropping a send lets it go on.
    ///         drop(reply.tag_send(0, text.to_ascii_uppercase()));
    ///     }
    /// });
    /// endpoint.am_send(Am::new(5).with_reply(), "echo").wait()?;
    /// assert_eq!(worker.tag_receive(0, vec![0; 4]).wait()?.buffer, b"ECHO");
    /// # Ok::<(), rucx::Error>(())
    /// ```
    pub fn set_am_handler(&self, id: u16, handler: impl FnMut(ActiveMessage<'_>) + 'static) {
        let handler = Handler::new(&self.shared, handler);
        let adapter = move |AmMessage { header, data, reply }: AmMessage<'_>| {
            handler.call(|handler, shared| {
                let assembled;
                let payload = match data {
                    AmData::Lent(bytes) => Payload::Here(bytes),
                    AmData::Owned(bytes) => {
                        assembled = bytes;
                        Payload::Here(&assembled)
                    }
                    AmData::Offered(engine) => {
                        Payload::Offered(Offer { engine, shared: Rc::clone(shared) })
                    }
                };
                let reply = reply.map(|endpoint| ReplyEndpoint::new(endpoint, shared));
                handler(ActiveMessage { header, payload, reply });
            });
        };
        self.engine().set_am_handler(id, Some(Rc::new(adapter)));
    }

    /// Drops the handler of this id, if there is one.
    pub fn remove_am_handler(&self, id: u16) {
        self.engine().set_am_handler(id, None);
    }

    /// The longest header that an active message from this worker may have.
    pub fn max_am_header(&self) -> usize {
        self.engine().max_am_header()
    }
}
