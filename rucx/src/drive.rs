//! Progress as a future, for any executor.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;

use crate::{Error, Result, Worker};

impl Worker {
    /// Runs `main`, and makes progress meanwhile for it and for the other tasks of this thread.
    ///
    /// This never lets the executor sleep, which gives the lowest latency and uses a whole core.
    ///
    /// ```
    /// # use rucx::{Context, Features};
    /// # let worker = Context::builder(Features::TAG).set("TLS", "self").build()?.worker()?;
    /// # let endpoint = worker.connect(&worker.address())?;
    /// let received = pollster::block_on(worker.drive(async {
    ///     endpoint.tag_send(1, "ping").await?;
    ///     Ok::<_, rucx::Error>(worker.tag_receive(1, vec![0; 8]).await?)
    /// }))?;
    /// assert_eq!(received.bytes(), b"ping");
    /// # Ok::<(), rucx::Error>(())
    /// ```
    pub async fn drive<T>(&self, main: impl Future<Output = T>) -> T {
        let mut main = pin!(main);
        poll_fn(|task| {
            self.progress();
            let poll = main.as_mut().poll(task);
            if poll.is_pending() {
                task.waker().wake_by_ref();
            }
            poll
        })
        .await
    }

    /// As [`Self::drive`], but awaits `readable` when there is nothing to do. That is the
    /// executor's own way to wait until [`Self::event_fd`] is readable. It may end early.
    /// Needs [`Features::WAKEUP`](crate::Features::WAKEUP), and fails only if it cannot sleep.
    pub async fn drive_sleeping<T>(
        &self,
        readable: impl AsyncFnMut() -> io::Result<()>,
        main: impl Future<Output = T>,
    ) -> Result<T> {
        let (mut main, mut driver) = (pin!(main), pin!(self.progress_for_ever(readable)));
        poll_fn(|task| match main.as_mut().poll(task) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => driver.as_mut().poll(task).map(Err),
        })
        .await
    }

    async fn progress_for_ever(&self, mut readable: impl AsyncFnMut() -> io::Result<()>) -> Error {
        loop {
            if self.progress() == 0 {
                match self.arm() {
                    Ok(false) => {}
                    Ok(true) => match readable().await {
                        Ok(()) => _ = self.progress(),
                        Err(cause) => return Error::os("cannot wait for events", cause),
                    },
                    Err(error) => return error,
                }
            }
            let_others_run().await;
        }
    }
}

async fn let_others_run() {
    let mut yielded = false;
    poll_fn(|task| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
