//! The socket on which a process answers, while it has a worker.

use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use parking_lot::Mutex;
use ucs::background::Watch;
use ucs::system::{Origin, PerProcess};
use ucs::{Error, Interest, Result};

use super::report::{Report, WorkerReport, hexadecimal};
use super::{ANSWER_TIME, socket_address};
use crate::Worker;

/// How long all the workers together may keep their visitor out.
const PATIENCE: Duration = Duration::from_secs(3);

static DIRECTORY: PerProcess<Directory> = PerProcess::new();

#[derive(Default)]
struct Directory {
    workers: Mutex<Vec<Arc<Mutex<Option<Listed>>>>>,
    socket: Mutex<Option<(Watch, Arc<UnixListener>)>>,
    is_answering: AtomicBool,
}

struct Listed(NonNull<Worker>);

#[allow(unsafe_code)]
// SAFETY: another thread uses the worker only through its door, as `report` does.
unsafe impl Send for Listed {}

impl Listed {
    #[allow(unsafe_code)]
    fn report(&self, patience: Duration) -> WorkerReport {
        // SAFETY: a worker ends its listing, which waits for us, before it goes.
        let worker = unsafe { self.0.as_ref() };
        let stuck = || WorkerReport { is_stuck_in_call: true, ..WorkerReport::default() };
        let report = worker.door().visit(patience, || worker.report()).unwrap_or_else(stuck);
        WorkerReport { id: hexadecimal(worker.id()), name: worker.name().into(), ..report }
    }
}

/// A worker's place among those that the process reports on. The worker owns it, and does not move.
pub(crate) struct Listing {
    place: Arc<Mutex<Option<Listed>>>,
    origin: Origin,
}

impl Listing {
    pub(crate) fn new(worker: &Worker) -> Self {
        let place = Arc::new(Mutex::new(Some(Listed(worker.into()))));
        let directory = DIRECTORY.get();
        let mut socket = directory.socket.lock();
        directory.workers.lock().push(Arc::clone(&place));
        if socket.is_none() {
            let log = |error: &Error| log::debug!("this process cannot be inspected: {error}");
            *socket = listen().inspect_err(log).ok();
        }
        Self { place, origin: Origin::here() }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        if !self.origin.is_here() {
            return;
        }
        self.place.lock().take();
        let directory = DIRECTORY.get();
        let (mut socket, mut workers) = (directory.socket.lock(), directory.workers.lock());
        workers.retain(|place| !Arc::ptr_eq(place, &self.place));
        if workers.is_empty() {
            *socket = None;
        }
    }
}

fn listen() -> Result<(Watch, Arc<UnixListener>)> {
    let listener = socket_address("/proc/self", std::process::id())
        .and_then(|address| UnixListener::bind_addr(&address))
        .and_then(|listener| listener.set_nonblocking(true).map(|()| Arc::new(listener)))
        .map_err(|cause| Error::os("cannot listen", cause))?;
    let shared = Arc::clone(&listener);
    Ok((Watch::new(listener.as_fd(), Interest::READ, move || admit(&shared))?, listener))
}

/// The background thread must not wait, so a new one answers. It inherits the blocked signals.
fn admit(listener: &UnixListener) {
    let Ok((stream, _)) = listener.accept() else {
        // With no descriptor left, the caller stays in the queue and the socket stays ready.
        return std::thread::sleep(Duration::from_millis(1));
    };
    let caller = getsockopt(&stream, sockopt::PeerCredentials).map(|caller| caller.uid());
    let is_welcome = caller.is_ok_and(|uid| uid == 0 || uid == nix::unistd::geteuid().as_raw());
    let is_answering = &DIRECTORY.get().is_answering;
    if is_welcome && !is_answering.swap(true, Acquire) {
        let thread = std::thread::Builder::new().name("rucx-inspect".into());
        if thread.spawn(move || answer(stream)).is_err() {
            is_answering.store(false, Release);
        }
    }
}

fn answer(mut stream: UnixStream) {
    let directory = DIRECTORY.get();
    let places = directory.workers.lock().clone();
    let patience = PATIENCE / places.len().max(1) as u32;
    let reports = places.iter().filter_map(|place| Some(place.lock().as_ref()?.report(patience)));
    let text = serde_json::to_vec(&Report { workers: reports.collect() }).unwrap_or_default();
    // A caller that has gone, or does not read, only loses its answer.
    _ = stream.set_write_timeout(Some(ANSWER_TIME)).and_then(|()| stream.write_all(&text));
    directory.is_answering.store(false, Release);
}
