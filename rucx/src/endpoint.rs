//! The way from one worker to another, and how it is made and closed.

use std::fmt;
use std::net::SocketAddr;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use ucp::CloseMode;
use uct::Resource;

use crate::operation::Origin;
use crate::shared::{Handler, Shared};
use crate::{Address, Error, Operation, Result, Worker};

/// The way from one worker to another. What is sent on it is matched in the order of the calls.
///
/// The n-th endpoint that a worker makes to a peer pairs with the n-th that the peer makes to it.
/// Dropping it is [`Self::close`] with nobody waiting. `Display` describes its lanes and protocols.
pub struct Endpoint {
    pub(crate) engine: Rc<ucp::Endpoint>,
    pub(crate) shared: Rc<Shared>,
    closes_on_drop: bool,
}

impl Worker {
    /// Makes an endpoint. This never waits for the peer, and sends may follow at once.
    pub fn connect(&self, address: &Address) -> Result<Endpoint> {
        self.endpoint().connect(address)
    }

    /// Describes an endpoint that needs more than [`Self::connect`] gives.
    pub fn endpoint(&self) -> EndpointBuilder<'_> {
        let (params, client_id, local_address) = Default::default();
        EndpointBuilder { worker: self, params, client_id, local_address }
    }
}

/// An [`Endpoint`] that is being described.
#[must_use]
pub struct EndpointBuilder<'w> {
    pub(crate) worker: &'w Worker,
    pub(crate) params: ucp::EndpointParams,
    pub(crate) client_id: Option<u64>,
    pub(crate) local_address: Option<SocketAddr>,
}

impl EndpointBuilder<'_> {
    /// Names the endpoint, for logs.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.params.name = Some(name.into());
        self
    }

    /// Watches the peer even while nothing is sent, and tells `handler`, and not the log, if it
    /// goes. With or without this, that ends the endpoint's operations with an error.
    pub fn on_failure(mut self, handler: impl FnOnce(&Error) + 'static) -> Self {
        let handler = Handler::new(&self.worker.shared, handler);
        self.params.expect_failure = true;
        self.params.on_error = Some(Box::new(|_, error| handler.call_once(|call| call(error))));
        self
    }

    /// If the path to the peer fails, goes on over another, where the transport has one.
    pub fn failover(mut self) -> Self {
        self.params.failover = true;
        self
    }

    /// As [`Worker::connect`].
    pub fn connect(self, address: &Address) -> Result<Endpoint> {
        self.make(|worker, params| worker.connect(address, params))
    }

    pub(crate) fn make(
        self,
        make: impl FnOnce(&ucp::Worker, ucp::EndpointParams) -> Result<Rc<ucp::Endpoint>>,
    ) -> Result<Endpoint> {
        let engine = make(&self.worker.engine(), self.params)?;
        Ok(Endpoint { engine, shared: Rc::clone(&self.worker.shared), closes_on_drop: true })
    }
}

impl Endpoint {
    /// Ends when what was sent before has left, and earlier puts and atomics are complete in the
    /// peer's memory. It reports those that the peer refused.
    #[inline]
    pub fn flush(&self) -> Operation<()> {
        Operation::plain(self.origin(), |options| self.engine.flush(options))
    }

    /// Flushes and closes. Stream receives that still wait end with `CANCELED`.
    ///
    /// ```compile_fail,E0382
    /// fn late(endpoint: rucx::Endpoint) {
    ///     endpoint.close().wait();
    ///     endpoint.tag_send(0, "too late").wait();
    /// }
    /// ```
    pub fn close(mut self) -> Operation<()> {
        self.close_by(CloseMode::Flush)
    }

    /// Closes at once. Unfinished sends, puts and gets end with `CANCELED`.
    pub fn abort(mut self) {
        drop(self.close_by(CloseMode::Force));
    }

    fn close_by(&mut self, mode: CloseMode) -> Operation<()> {
        self.closes_on_drop = false;
        Operation::plain(self.origin(), |options| Rc::clone(&self.engine).close(mode, options))
    }

    /// Why it no longer works.
    pub fn error(&self) -> Option<&Error> {
        self.engine.error()
    }

    /// The transports and devices in use, with the one that carries messages first.
    pub fn transports(&self) -> Vec<&Resource> {
        let _inside = self.shared.enter();
        self.engine.resources()
    }

    /// Its lanes and protocols, as `Display` shows them.
    pub fn info(&self) -> ucp::info::EndpointInfo {
        let _inside = self.shared.enter();
        self.engine.info()
    }

    /// How long the transports' costs say that a message takes. `None` until it is connected.
    pub fn estimate(&self, size: usize) -> Option<Duration> {
        Duration::try_from_secs_f64(self.engine.estimate(size)?).ok()
    }

    #[inline]
    pub(crate) fn origin(&self) -> Origin<'_> {
        Origin { shared: &self.shared, endpoint: Some(&self.engine) }
    }
}

impl Drop for Endpoint {
    #[inline]
    fn drop(&mut self) {
        if self.closes_on_drop && !self.shared.is_destroyed() {
            drop(self.close_by(CloseMode::Flush));
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let _inside = self.shared.enter();
        self.engine.fmt(f)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let _inside = self.shared.enter();
        f.debug_tuple("Endpoint").field(&self.engine.label()).finish()
    }
}

/// The way back to the sender of an active message. It is this side of the sender's pair, so it
/// is not the holder's to close.
#[derive(Debug)]
pub struct ReplyEndpoint(Endpoint);

impl ReplyEndpoint {
    #[inline]
    pub(crate) fn new(engine: &ucp::Endpoint, shared: &Rc<Shared>) -> Self {
        Self(Endpoint { engine: engine.share(), shared: Rc::clone(shared), closes_on_drop: false })
    }
}

impl Clone for ReplyEndpoint {
    fn clone(&self) -> Self {
        Self::new(&self.engine, &self.shared)
    }
}

impl Deref for ReplyEndpoint {
    type Target = Endpoint;

    #[inline]
    fn deref(&self) -> &Endpoint {
        &self.0
    }
}
