//! Connections at each stage of their lives. Traffic goes over shared memory.
#![allow(unsafe_code)] // Lends a constant to a send.

use std::cell::RefCell;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use ucs::Status;
use ucs::config::Config;
use uct::Registry;

use super::*;
use crate::{Context, ContextParams, Features, Source, Started, WorkerParams};

const PATIENCE: Duration = Duration::from_secs(20);

/// A worker in a context of its own, which must have no endpoint left at the end.
struct Node(Rc<Worker>);

impl Node {
    fn new(transports: &str) -> Self {
        Self::with_limit(transports, "inf")
    }

    fn with_limit(transports: &str, max_unexpected: &str) -> Self {
        let mut registry = Registry::default();
        registry.add(&uct_shm::PLUGIN);
        let mut config = Config::default();
        config.set("TLS", transports);
        config.set("MAX_UNEXPECTED", max_unexpected);
        let features = Features::TAG | Features::STREAM | Features::WAKEUP;
        let context =
            Context::new(&registry, &config, ContextParams { features, ..Default::default() });
        Self(Worker::new(&context.unwrap(), WorkerParams::default()).unwrap())
    }

    fn listen(&self) -> (Listener, mpsc::Receiver<ConnectionRequest>) {
        let (sender, requests) = mpsc::channel();
        let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
        (self.0.listen(any_port, move |request| sender.send(request).unwrap()).unwrap(), requests)
    }

    fn sleep_until<T>(&self, mut found: impl FnMut() -> Option<T>) -> T {
        loop {
            match found() {
                Some(found) => return found,
                None if self.0.progress() == 0 => self.0.wait().unwrap(),
                None => {}
            }
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.0.destroy();
        assert!(thread::panicking() || Rc::strong_count(&self.0) == 1, "the worker leaks");
    }
}

struct Pair {
    listener: Listener,
    requests: mpsc::Receiver<ConnectionRequest>,
    client: Node,
    server: Node,
}

impl Pair {
    fn new(client: &str, server: &str) -> Self {
        Self::of(Node::new(client), Node::new(server))
    }

    fn of(client: Node, server: Node) -> Self {
        let (listener, requests) = server.listen();
        Self { listener, requests, client, server }
    }

    fn until<T>(&self, mut found: impl FnMut() -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(found) = found() {
                return found;
            }
            assert!(start.elapsed() < PATIENCE, "nothing happened");
            if self.client.0.progress() + self.server.0.progress() == 0 {
                thread::yield_now();
            }
        }
    }

    fn dial(&self) -> Rc<Endpoint> {
        self.client.0.dial(self.listener.address().into(), EndpointParams::default()).unwrap()
    }

    fn accept(&self) -> Result<Rc<Endpoint>> {
        let request = self.until(|| self.requests.try_recv().ok());
        self.server.0.accept(request, EndpointParams::default())
    }

    fn failure(&self, endpoint: &Endpoint) -> Status {
        self.until(|| endpoint.failure())
    }

    fn until_no_endpoint_is_left(&self) {
        let is_bare = |node: &Node| node.0.all_endpoints().is_empty();
        self.until(|| (is_bare(&self.client) && is_bare(&self.server)).then_some(()));
    }
}

/// Returns whether the operation was over at once.
fn let_go(started: Result<Started>) -> bool {
    let Started::Pending(request) = started.unwrap() else { return true };
    // SAFETY: the request is ours, and is not used again.
    unsafe { request.free() };
    false
}

fn close(endpoint: Rc<Endpoint>, mode: CloseMode) -> bool {
    let_go(endpoint.close(mode, &Options::default()))
}

fn say(endpoint: &Endpoint, word: &'static [u8]) {
    // SAFETY: the bytes are static.
    let source = unsafe { Source::contiguous(word.as_ptr(), word.len()) };
    let_go(endpoint.stream_send(source, &Options::default()));
}

fn heard(endpoint: &Endpoint) -> Option<Vec<u8>> {
    endpoint.stream_take().unwrap().map(|(bytes, start)| bytes[start..].to_vec())
}

#[test]
fn a_close_before_the_answer_ends_at_once_and_the_server_learns_of_it() {
    let pair = Pair::new("posix", "posix");
    for mode in [CloseMode::Flush, CloseMode::Force] {
        assert!(close(pair.dial(), mode));
        let accepted = pair.accept().unwrap();
        assert_eq!(pair.failure(&accepted), Status::CONNECTION_RESET);
        assert!(close(accepted, mode));
        pair.until_no_endpoint_is_left();
    }
}

#[test]
fn what_was_sent_before_an_early_close_arrives() {
    let pair = Pair::new("posix", "posix");
    let client = pair.dial();
    say(&client, b"first and last");
    assert!(!close(client, CloseMode::Flush));
    let accepted = pair.accept().unwrap();
    assert_eq!(pair.failure(&accepted), Status::CONNECTION_RESET);
    assert_eq!(heard(&accepted).unwrap(), b"first and last");
    close(accepted, CloseMode::Flush);
    pair.until_no_endpoint_is_left();
}

#[test]
fn what_is_queued_before_the_answer_gets_past_messages_over_the_servers_limit() {
    static MESSAGE: [u8; 1024] = [0; 1024];
    let pair = Pair::of(Node::new("posix"), Node::with_limit("posix", "4k"));
    let client = pair.dial();
    for tag in 0..64 {
        // SAFETY: the bytes are static.
        let source = unsafe { Source::contiguous(MESSAGE.as_ptr(), MESSAGE.len()) };
        let_go(client.tag_send(tag, source, &Options::default()));
    }
    say(&client, b"behind them");
    let accepted = pair.accept().unwrap();
    assert_eq!(pair.until(|| heard(&accepted)), b"behind them");
}

#[test]
fn a_server_that_closes_at_once_is_heard_first() {
    let pair = Pair::new("posix", "posix");
    let client = pair.dial();
    let accepted = pair.accept().unwrap();
    say(&accepted, b"busy");
    close(accepted, CloseMode::Flush);
    assert_eq!(pair.failure(&client), Status::CONNECTION_RESET);
    assert_eq!(heard(&client).unwrap(), b"busy");
    close(client, CloseMode::Force);
    pair.until_no_endpoint_is_left();
}

#[test]
fn a_rejection_ends_a_close_that_waits_for_its_sends() {
    let pair = Pair::new("posix", "posix");
    let client = pair.dial();
    say(&client, b"unwanted");
    assert!(!close(client, CloseMode::Flush));
    pair.until(|| pair.requests.try_recv().ok()).reject();
    pair.until_no_endpoint_is_left();
}

#[test]
fn both_sides_learn_that_they_share_no_transport() {
    let pair = Pair::new("posix", "sysv");
    let client = pair.dial();
    assert_eq!(pair.accept().err().map(|error| error.status()), Some(Status::UNREACHABLE));
    assert_eq!(pair.failure(&client), Status::UNREACHABLE);
    assert!(client.error().unwrap().cause().contains("has sysv and the peer has posix"));
    close(client, CloseMode::Flush);
    pair.until_no_endpoint_is_left();
}

#[test]
fn destroying_a_worker_closes_its_listeners_and_its_calls() {
    let pair = Pair::new("posix", "posix");
    let unanswered = pair.dial();
    let _request = pair.until(|| pair.requests.try_recv().ok());
    pair.server.0.destroy();
    assert_eq!(pair.failure(&pair.dial()), Status::NOT_CONNECTED);
    pair.client.0.destroy();
    assert!(unanswered.take_socket().is_none());
}

#[test]
fn a_handler_may_accept_and_drop_its_own_listener() {
    let node = Node::new("posix");
    let (slot, accepted) = (Rc::new(RefCell::new(None)), Rc::new(Cell::new(None)));
    let listener = node.0.listen(SocketAddr::from(([127, 0, 0, 1], 0)), {
        let (worker, slot, accepted) = (node.0.clone(), slot.clone(), accepted.clone());
        move |request| {
            slot.take();
            accepted.set(worker.accept(request, EndpointParams::default()).ok());
        }
    });
    let address = slot.borrow_mut().insert(listener.unwrap()).address();
    say(&node.0.dial(address.into(), EndpointParams::default()).unwrap(), b"to myself");
    let accepted = node.sleep_until(|| accepted.take());
    assert_eq!(node.sleep_until(|| heard(&accepted)), b"to myself");
}

#[test]
fn sleepers_are_woken_and_another_thread_may_accept() {
    let server = Node::new("posix");
    let (listener, requests) = server.listen();
    let dial = Dial { client_id: Some(7), ..listener.address().into() };
    let client = thread::spawn(move || {
        let node = Node::new("posix");
        let endpoint = node.0.dial(dial, EndpointParams::default()).unwrap();
        node.sleep_until(|| heard(&endpoint))
    });
    let request = server.sleep_until(|| requests.try_recv().ok());
    assert_eq!(request.client_id(), Some(7));
    drop(listener);
    let servant = thread::spawn(move || {
        let node = Node::new("posix");
        let endpoint = node.0.accept(request, EndpointParams::default()).unwrap();
        say(&endpoint, b"welcome");
        node.sleep_until(|| endpoint.failure());
    });
    assert_eq!(client.join().unwrap(), b"welcome");
    servant.join().unwrap();
}
