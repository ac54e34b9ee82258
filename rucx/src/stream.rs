//! A stream of bytes between the two sides of a pair of endpoints.

use std::ops::Deref;

use crate::{Endpoint, Operation, Receivable, Receiving, Result, Sendable, Sending};

/// A run of a stream's bytes, in a buffer that goes back to the worker when this is dropped.
pub struct StreamBytes {
    run: ucp::Bytes,
    start: usize,
}

impl Deref for StreamBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.run[self.start..]
    }
}

impl Endpoint {
    /// Adds bytes to the stream, which keeps no boundaries between sends.
    ///
    /// ```
    /// # use rucx::{Context, Features};
    /// # let worker = Context::builder(Features::STREAM).set("TLS", "self").build()?.worker()?;
    /// # let endpoint = worker.connect(&worker.address())?;
    /// endpoint.stream_send("one, ").wait()?;
    /// endpoint.stream_send("two").wait()?;
    /// assert_eq!(endpoint.stream_receive_exact(vec![0; 8]).wait()?.buffer, b"one, two");
    /// # Ok::<(), rucx::Error>(())
    /// ```
    #[inline]
    pub fn stream_send<B: Sendable>(&self, buffer: B) -> Operation<Sending<B>> {
        Operation::send(self.origin(), buffer, |source, options| {
            self.engine.stream_send(source, options)
        })
    }

    /// Receives what has come, once that is at least one byte.
    ///
    /// A stream receive cannot be cancelled: if it is dropped, the bytes that it takes are lost.
    /// To wait for it with a timeout, await `&mut` it.
    #[inline]
    pub fn stream_receive<B: Receivable>(&self, buffer: B) -> Operation<Receiving<B>> {
        self.stream_receive_units(buffer, 1)
    }

    /// As [`Self::stream_receive`], but fills the buffer.
    #[inline]
    pub fn stream_receive_exact<B: Receivable>(&self, buffer: B) -> Operation<Receiving<B>> {
        self.stream_receive_units(buffer, usize::MAX)
    }

    /// Takes the next bytes that have come, if any, without a copy. This makes no progress.
    #[inline]
    pub fn stream_take(&self) -> Result<Option<StreamBytes>> {
        let _inside = self.shared.enter();
        Ok(self.engine.stream_take()?.map(|(run, start)| StreamBytes { run, start }))
    }

    #[inline]
    fn stream_receive_units<B: Receivable>(
        &self,
        buffer: B,
        unit: usize,
    ) -> Operation<Receiving<B>> {
        Operation::receive(self.origin(), buffer, |sink, options| {
            self.engine.stream_receive(sink, unit, options)
        })
    }
}
