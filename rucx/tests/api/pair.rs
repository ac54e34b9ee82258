//! Two workers on one thread.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rucx::config::Config;
use rucx::{Context, ContextBuilder, Endpoint, Features, Kind, Operation, Worker};

pub const PATIENCE: Duration = Duration::from_secs(20);
/// Far above the rendezvous threshold that [`Route::context`] sets.
pub const LARGE: usize = 1 << 20;
/// Empty, short, buffered, in fragments, and by rendezvous.
pub const SIZES: [usize; 5] = [0, 8, 4000, 100_000, LARGE];

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    SharedMemory,
    Tcp,
    Loopback,
}

impl Route {
    pub fn builder(self, features: Features) -> ContextBuilder {
        let transports = match self {
            Self::SharedMemory => "sm",
            Self::Tcp => "tcp",
            Self::Loopback => "self",
        };
        let builder = Context::builder(features).config(Config::default());
        builder.set("TLS", transports).set("NET_DEVICES", "lo").set("RNDV_THRESH", "256k")
    }

    pub fn context(self) -> Context {
        self.builder(Features::all()).build().unwrap()
    }
}

pub struct Pair {
    pub a: Worker,
    pub b: Worker,
    pub to_b: Endpoint,
    pub to_a: Endpoint,
}

impl Pair {
    /// Connected both ways.
    pub fn new(route: Route) -> Self {
        let [a, b] = [(); 2].map(|()| route.context().worker().unwrap());
        let (to_b, to_a) = (a.connect(&b.address()).unwrap(), b.connect(&a.address()).unwrap());
        let pair = Self { a, b, to_b, to_a };
        for (endpoint, receiver) in [(&pair.to_b, &pair.b), (&pair.to_a, &pair.a)] {
            pair.finish(endpoint.tag_send(0, "")).unwrap();
            pair.finish(receiver.tag_receive(0, Vec::new())).unwrap();
        }
        pair
    }

    #[track_caller]
    pub fn until(&self, done: impl FnMut() -> bool) {
        until(&[&self.a, &self.b], done);
    }

    #[track_caller]
    pub fn finish<K: Kind>(&self, operation: Operation<K>) -> K::Output {
        finish(&[&self.a, &self.b], operation)
    }

    /// The next thing that a handler posts.
    #[track_caller]
    pub fn next<T>(&self, inbox: &Receiver<T>) -> T {
        let mut item = None;
        self.until(|| inbox.try_recv().map(|next| item = Some(next)).is_ok());
        item.unwrap()
    }

    /// Gives whatever could happen the time to.
    pub fn settle(&self) {
        let start = Instant::now();
        self.until(|| start.elapsed() > Duration::from_millis(20));
    }
}

#[track_caller]
pub fn until(workers: &[&Worker], mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        if workers.iter().map(|worker| worker.progress()).sum::<u32>() == 0 {
            std::thread::yield_now();
        }
    }
}

#[track_caller]
pub fn finish<K: Kind>(workers: &[&Worker], operation: Operation<K>) -> K::Output {
    until(workers, || operation.is_done());
    operation.wait()
}

/// Bytes in which a shifted or repeated run shows.
pub fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 251 + at / 4099) as u8).collect()
}
