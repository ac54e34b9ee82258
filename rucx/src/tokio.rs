//! Sleeping in tokio's reactor.
#![allow(unsafe_code)] // Tokio asks for a promise about the descriptor.

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::{Error, Result, Worker};

impl Worker {
    /// [`Self::drive_sleeping`] on the current tokio runtime, which must have I/O enabled. Needs
    /// the Cargo feature `tokio`.
    ///
    /// ```
    /// use rucx::{Context, Features};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> rucx::Result<()> {
    /// let context = Context::builder(Features::TAG | Features::WAKEUP).set("TLS", "self");
    /// let worker = context.build()?.worker()?;
    /// # worker.connect(&worker.address())?.tag_send(1, "ping").wait()?;
    /// let received = worker.drive_on_tokio(worker.tag_receive(1, vec![0; 8])).await??;
    /// assert_eq!(received.bytes(), b"ping");
    /// # Ok(())
    /// # }
    /// ```
    pub async fn drive_on_tokio<T>(&self, main: impl Future<Output = T>) -> Result<T> {
        let refused = |cause| Error::os("cannot give tokio the worker's descriptor", cause);
        let own = self.event_fd()?.try_clone_to_owned().map_err(refused)?;
        // SAFETY: it owns the descriptor, which nothing else can close or replace.
        let events = unsafe { AsyncFd::register_with_interest(own, Interest::READABLE) }
            .map_err(|failure| refused(failure.into()))?;
        let readable = async || events.readable().await.map(|mut ready| ready.clear_ready());
        self.drive_sleeping(readable, main).await
    }
}
