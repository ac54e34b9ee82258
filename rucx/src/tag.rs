//! Tagged messages, which a worker matches with its receives.

use crate::operation::{receive_now, send_now};
use crate::{
    Endpoint, Operation, Receivable, Receiving, Result, Sendable, Sending, TagInfo, Worker,
};

/// The tags that a receive accepts. A plain `u64` converts to the selector of that tag alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    /// What the message's tag must equal, in the bits of the mask.
    pub tag: u64,
    /// The bits that count.
    pub mask: u64,
}

impl Selector {
    /// Every tag.
    pub const ANY: Self = Self { tag: 0, mask: 0 };
}

impl From<u64> for Selector {
    #[inline]
    fn from(tag: u64) -> Self {
        Self { tag, mask: u64::MAX }
    }
}

impl Endpoint {
    /// Sends a message. It ends when the message will arrive with no further call here, which for
    /// a large one is after the peer has received it.
    #[inline(always)]
    pub fn tag_send<B: Sendable>(&self, tag: u64, buffer: B) -> Operation<Sending<B>> {
        Operation::send(
            self.origin(),
            buffer,
            #[inline(always)]
            |source, options| self.engine.tag_send(tag, source, options),
        )
    }

    /// As [`Self::tag_send`], but never ends before the message has matched a receive.
    #[inline]
    pub fn tag_send_sync<B: Sendable>(&self, tag: u64, buffer: B) -> Operation<Sending<B>> {
        Operation::send(self.origin(), buffer, |source, options| {
            self.engine.tag_send_sync(tag, source, options)
        })
    }

    /// Sends a message if that takes one step, and says whether it did. A large message never
    /// does, so fall back on [`Self::tag_send`]. The transport may still hold its copy, which
    /// progress or a flush sends.
    #[inline(always)]
    pub fn try_tag_send(&self, tag: u64, bytes: &[u8]) -> Result<bool> {
        send_now(self.origin(), bytes, |source, options| self.engine.tag_send(tag, source, options))
    }
}

impl Worker {
    /// Receives the oldest message that the selector accepts, from any peer. One that is longer
    /// than the buffer fills it, and fails with `MESSAGE_TRUNCATED`.
    #[inline(always)]
    pub fn tag_receive<B: Receivable>(
        &self,
        selector: impl Into<Selector>,
        buffer: B,
    ) -> Operation<Receiving<B>> {
        let Selector { tag, mask } = selector.into();
        Operation::receive(
            self.origin(),
            buffer,
            #[inline(always)]
            |sink, options| self.shared.engine.tag_receive(tag, mask, sink, options),
        )
    }

    /// Receives a message that has already arrived in one piece, as a large one never does.
    #[inline]
    pub fn try_tag_receive(
        &self,
        selector: impl Into<Selector>,
        room: &mut [u8],
    ) -> Result<Option<TagInfo>> {
        let Selector { tag, mask } = selector.into();
        receive_now(self.origin(), room, |sink, options| {
            self.shared.engine.tag_receive(tag, mask, sink, options)
        })
    }

    /// Describes the message that a receive would get now. This makes no progress.
    #[inline]
    pub fn tag_probe(&self, selector: impl Into<Selector>) -> Option<TagInfo> {
        let Selector { tag, mask } = selector.into();
        self.engine().tag_probe(tag, mask, false).map(|(_, info)| info)
    }

    /// As [`Self::tag_probe`], and keeps the message from every other receive.
    ///
    /// ```
    /// # use rucx::{Context, Features, Selector};
    /// # let worker = Context::builder(Features::TAG).set("TLS", "self").build()?.worker()?;
    /// # let endpoint = worker.connect(&worker.address())?;
    /// endpoint.tag_send(3, "of any length").wait()?;
    ///
    /// let message = worker.progress_until_some(|| worker.tag_claim(Selector::ANY));
    /// let buffer = vec![0; message.info().length];
    /// assert_eq!(message.receive(buffer).wait()?.buffer, b"of any length");
    /// # Ok::<(), rucx::Error>(())
    /// ```
    #[inline]
    pub fn tag_claim(&self, selector: impl Into<Selector>) -> Option<Claimed<'_>> {
        let Selector { tag, mask } = selector.into();
        let (handle, info) = self.engine().tag_probe(tag, mask, true)?;
        Some(Claimed { worker: self, handle, info })
    }
}

/// A message that only its holder can receive. Dropping it discards the message.
#[derive(Debug)]
pub struct Claimed<'w> {
    worker: &'w Worker,
    handle: ucp::MessageHandle,
    info: TagInfo,
}

impl Claimed<'_> {
    /// The sender's tag, and the length.
    pub fn info(&self) -> TagInfo {
        self.info
    }

    /// As [`Worker::tag_receive`].
    pub fn receive<B: Receivable>(self, buffer: B) -> Operation<Receiving<B>> {
        std::mem::ManuallyDrop::new(self).start(buffer)
    }

    fn start<B: Receivable>(&self, buffer: B) -> Operation<Receiving<B>> {
        Operation::receive(self.worker.origin(), buffer, |sink, options| {
            self.worker.engine().receive_claimed(self.handle, sink, options)
        })
    }
}

impl Drop for Claimed<'_> {
    /// Its sender may be waiting for it to match.
    fn drop(&mut self) {
        drop(self.start(Vec::new()));
    }
}
