//! Connecting by socket address, for clients that do not know their server's worker.

use std::fmt;
use std::net::SocketAddr;

use crate::shared::Handler;
use crate::{Endpoint, EndpointBuilder, Result, SocketAddresses, Worker};

/// Waits for clients, until it or its worker is dropped.
pub struct Listener(ucp::Listener);

impl Listener {
    /// The bound address, with the port that the kernel chose.
    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listener").field(&self.address()).finish()
    }
}

/// A client that waits for [`Worker::accept`]. Any worker may do that, on any thread.
pub struct ConnectionRequest(ucp::ConnectionRequest);

impl ConnectionRequest {
    /// Where the client is.
    pub fn client_address(&self) -> SocketAddr {
        self.0.client_address()
    }

    /// The client's [`EndpointBuilder::client_id`]. Nothing proves it.
    pub fn client_id(&self) -> Option<u64> {
        self.0.client_id()
    }

    /// Fails the client's endpoint with `REJECTED`, as dropping this does.
    pub fn reject(self) {
        self.0.reject();
    }
}

impl fmt::Debug for ConnectionRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConnectionRequest").field(&self.client_address()).finish()
    }
}

impl Worker {
    /// Makes progress give `handler` each client that comes to `address`, on the terms of
    /// [`Self::set_am_handler`]. Port 0 takes any free port. Anyone who can reach the address may
    /// ask, and traffic is not encrypted.
    ///
    /// ```
    /// # use rucx::{Context, Features};
    /// # let context = Context::builder(Features::STREAM).set("NET_DEVICES", "lo").build()?;
    /// # let worker = context.worker()?;
    /// let (post, requests) = std::sync::mpsc::channel();
    /// let listener = worker.listen("127.0.0.1:0".parse()?, move |request| _ = post.send(request))?;
    ///
    /// let client = worker.dial(listener.address())?;
    /// let greeting = client.stream_send("hello");
    ///
    /// let server = worker.accept(worker.progress_until_some(|| requests.try_recv().ok()))?;
    /// assert_eq!(server.stream_receive_exact(vec![0; 5]).wait()?.buffer, b"hello");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn listen(
        &self,
        address: SocketAddr,
        handler: impl FnMut(ConnectionRequest) + 'static,
    ) -> Result<Listener> {
        let handler = Handler::new(&self.shared, handler);
        let adapter = move |request| handler.call(|handler, _| handler(ConnectionRequest(request)));
        self.engine().listen(address, adapter).map(Listener)
    }

    /// Makes an endpoint to a [`Listener`]. This never waits, and sends may follow at once.
    ///
    /// A refusal fails the endpoint later: with `REJECTED` if the server says no, `NOT_CONNECTED`
    /// if nothing listens there, and `UNREACHABLE` if no route or no transport leads there.
    pub fn dial(&self, server: SocketAddr) -> Result<Endpoint> {
        self.endpoint().dial(server)
    }

    /// Makes the server's side of a connection. If this fails, so does the client's side.
    pub fn accept(&self, request: ConnectionRequest) -> Result<Endpoint> {
        self.endpoint().accept(request)
    }
}

impl EndpointBuilder<'_> {
    /// For [`Self::dial`]: a number that the server reads from its [`ConnectionRequest`].
    pub fn client_id(self, id: u64) -> Self {
        Self { client_id: Some(id), ..self }
    }

    /// For [`Self::dial`]: where to connect from, if the routing table is not to choose.
    pub fn local_address(self, address: SocketAddr) -> Self {
        Self { local_address: Some(address), ..self }
    }

    /// As [`Worker::dial`].
    pub fn dial(self, server: SocketAddr) -> Result<Endpoint> {
        let dial = ucp::Dial { server, local: self.local_address, client_id: self.client_id };
        self.make(|worker, params| worker.dial(dial, params))
    }

    /// As [`Worker::accept`].
    pub fn accept(self, request: ConnectionRequest) -> Result<Endpoint> {
        self.make(|worker, params| worker.accept(request.0, params))
    }
}

impl Endpoint {
    /// The socket addresses of both sides, if it was dialled or accepted.
    pub fn socket_addresses(&self) -> Option<SocketAddresses> {
        self.engine.socket_addresses()
    }
}
