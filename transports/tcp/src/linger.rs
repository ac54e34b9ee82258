//! Closes connections without losing their output.
//!
//! Input that is unread at `close`, or arrives after it, makes the kernel reset the connection and
//! forget what it had yet to send. So the sockets of a dropped iface stay open, with their input
//! discarded, until the peer has everything: first in the caller, since the process may be about to
//! exit, and then on the background thread. A process that exits gets the same short wait.
#![allow(unsafe_code)] // Names a destructor for the library.

use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ucs::system::PerProcess;
use ucs::{EventSet, Interest, Key, Result, Slab};
use uct::transport::Watch;

use crate::channel::{Channel, Health, Roster};

const MAX_WAIT: Duration = Duration::from_millis(500);
/// Acknowledgements make no event, so they are polled for.
const POLL_PERIOD: Duration = Duration::from_millis(1);

static CHANNELS: PerProcess<Mutex<Roster>> = PerProcess::new();
static HAS_CONNECTED: AtomicBool = AtomicBool::new(false);

/// Unlike `atexit`, this comes after the program's own handlers, which may still communicate.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = finish_at_exit;

pub(crate) fn remember(channel: &Arc<Channel>) {
    HAS_CONNECTED.store(true, Relaxed);
    CHANNELS.get().lock().add(channel);
}

/// Other threads still run, and loans may have ended, so only what the kernel has is looked at.
extern "C" fn finish_at_exit() {
    if !HAS_CONNECTED.load(Relaxed) {
        return;
    }
    // `exit` may have been called from a signal handler, with any lock held.
    let Some(channels) = CHANNELS.get().try_lock_for(MAX_WAIT) else { return };
    let strands_of = |channel: Arc<Channel>| {
        let output = channel.output.try_lock_for(POLL_PERIOD)?;
        Some(output.bundle.outbound().to_vec())
    };
    let strands = channels.all().filter_map(strands_of).flatten().collect();
    drop(channels);
    for strand in wait_for(strands, |strand| !strand.is_delivering()) {
        let _nothing_to_save = strand.discard_input();
    }
}

/// Returns those that have not finished in time.
fn wait_for<T>(mut waiting: Vec<T>, is_finished: impl Fn(&T) -> bool) -> Vec<T> {
    let start = Instant::now();
    loop {
        waiting.retain(|one| !is_finished(one));
        if waiting.is_empty() || start.elapsed() >= MAX_WAIT {
            return waiting;
        }
        std::thread::sleep(POLL_PERIOD);
    }
}

pub(crate) fn close(channels: Vec<Arc<Channel>>) {
    for channel in wait_for(channels, |channel| try_to_finish(channel)) {
        // Nobody is left to mend one that is broken.
        if channel.with_bundle(|bundle| bundle.is_working())
            && let Err(error) = Keeper::adopt(channel)
        {
            log::warn!("a peer that reads late may miss its last messages: {error}");
        }
    }
}

/// Moves the output along. Returns whether the sockets can be closed.
fn try_to_finish(channel: &Channel) -> bool {
    let mut output = channel.output.lock();
    output.drain();
    match output.bundle.health() {
        Health::Working => {}
        Health::Broken(_) => return false,
        Health::Failed(_) => return true,
    }
    if output.bundle.strands().any(|strand| strand.discard_input().is_err()) {
        return true;
    }
    let ours = output.bundle.outbound();
    let is_finished = output.is_empty() && !ours.iter().any(|strand| strand.is_delivering());
    if is_finished {
        ours.iter().for_each(|strand| strand.shut_down(Shutdown::Write));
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
        let token = channels.vacant_key().to_bits();
        let changes = Interest::READ | Interest::WRITE | Interest::EDGE;
        channel.with_bundle(|bundle| {
            bundle
                .strands()
                .try_for_each(|strand| keeper.events.add(strand.socket.as_fd(), token, changes))
        })?;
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
            if channels.get(key).is_some_and(|channel| self.is_done_with(channel, token)) {
                channels.remove(key);
            }
        });
        if let Err(error) = waited {
            log::error!("{error}");
        }
    }

    fn is_done_with(&self, channel: &Channel, token: u64) -> bool {
        let is_finished = try_to_finish(channel);
        let output = channel.output.lock();
        // Nobody is left to mend a channel that breaks now.
        let is_done = is_finished || !output.bundle.is_working();
        if !is_done && output.is_empty() {
            // The peer closes when it has read up to here, and that is our last event.
            output.bundle.outbound().iter().for_each(|strand| strand.shut_down(Shutdown::Write));
        }
        for fd in output.bundle.strands().map(|strand| strand.socket.as_fd()) {
            if is_done {
                let _closed_next = self.events.remove(fd);
            } else if output.is_empty() {
                let _stays_as_it_was = self.events.modify(fd, token, Interest::READ);
            }
        }
        is_done
    }
}
