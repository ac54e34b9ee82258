//! Closes the connections of a dropped iface without losing their output.
//!
//! Input that is unread at `close`, or arrives after it, makes the kernel reset the connection and
//! forget what it had yet to send. So a socket stays open, with its input discarded, until the peer
//! has everything: first in the caller, since the process may be about to exit, and then on the
//! background thread.

use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ucs::system::PerProcess;
use ucs::{EventSet, Interest, Key, Result, Slab};
use uct::transport::Watch;

use crate::channel::Channel;
use crate::socket;

const MAX_WAIT: Duration = Duration::from_millis(500);
/// Acknowledgements make no event, so they are polled for.
const POLL_PERIOD: Duration = Duration::from_millis(1);

pub(crate) fn close(mut channels: Vec<Arc<Channel>>) {
    let start = Instant::now();
    loop {
        channels.retain(|channel| !try_to_finish(channel));
        if channels.is_empty() || start.elapsed() >= MAX_WAIT {
            break;
        }
        std::thread::sleep(POLL_PERIOD);
    }
    for channel in channels {
        if let Err(error) = Keeper::adopt(channel) {
            log::warn!("a peer that reads late may miss its last messages: {error}");
        }
    }
}

/// Moves the output along. Returns whether the socket can be closed.
fn try_to_finish(channel: &Channel) -> bool {
    let (socket, mut output) = (&channel.socket, channel.output.lock());
    output.drain(channel);
    if channel.failure().is_some() || socket::discard_input(socket).is_err() {
        return true;
    }
    // Loopback delivers as it sends, but may put off the acknowledgement for 40 ms.
    let is_on_the_way = match channel.peer.ip().is_loopback() {
        true => socket::has_unsent,
        false => socket::has_unacknowledged,
    };
    let is_finished = output.is_empty() && !is_on_the_way(socket);
    if is_finished {
        // A forked child may hold the descriptor too.
        let _already_reset = socket.shutdown(Shutdown::Write);
    }
    is_finished
}

/// The process's lingering connections. It is made on first need, and then stays.
struct Keeper {
    events: EventSet,
    channels: Mutex<Slab<Arc<Channel>>>,
}

type Running = (Watch, Arc<Keeper>);

impl Keeper {
    fn adopt(channel: Arc<Channel>) -> Result<()> {
        static KEEPER: PerProcess<Mutex<Option<Running>>> = PerProcess::new();
        let keeper = match &mut *KEEPER.get().lock() {
            Some((_, keeper)) => keeper.clone(),
            none => none.insert(Self::start()?).1.clone(),
        };
        let mut channels = keeper.channels.lock();
        let changes = Interest::READ | Interest::WRITE | Interest::EDGE;
        keeper.events.add(channel.socket.as_fd(), channels.vacant_key().to_bits(), changes)?;
        channels.insert(channel);
        Ok(())
    }

    fn start() -> Result<Running> {
        let keeper = Arc::new(Self { events: EventSet::new()?, channels: Mutex::default() });
        let running = keeper.clone();
        Ok((Watch::new(keeper.events.as_fd(), Interest::READ, move || running.run())?, keeper))
    }

    fn run(&self) {
        let mut channels = self.channels.lock();
        let waited = self.events.wait(Some(Duration::ZERO), |token, _| {
            let key = Key::from_bits(token);
            let Some(channel) = channels.get(key) else { return };
            if try_to_finish(channel) {
                let _closed_next = self.events.remove(channel.socket.as_fd());
                channels.remove(key);
            } else if channel.output.lock().is_empty() {
                // The peer closes when it has read up to here, and that is our last event.
                let _already_reset = channel.socket.shutdown(Shutdown::Write);
                let _stays_as_it_was =
                    self.events.modify(channel.socket.as_fd(), token, Interest::READ);
            }
        });
        if let Err(error) = waited {
            log::error!("{error}");
        }
    }
}
