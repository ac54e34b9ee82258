#![allow(unsafe_code)] // Forks.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{SIGTERM, SigSet};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, alarm, fork};
use ucs::background::{self, Watch};
use ucs::system::Origin;
use ucs::{EventSet, Interest, Signal, Timer};

const PATIENCE: Duration = Duration::from_secs(20);

fn ready(set: &EventSet) -> Vec<(u64, Interest)> {
    let mut events = Vec::new();
    set.wait(Some(Duration::ZERO), |token, what| events.push((token, what))).unwrap();
    events
}

/// A signal whose watch reports each time that it is raised.
fn watched() -> (Arc<Signal>, Watch, mpsc::Receiver<bool>) {
    let (signal, (report, reports)) = (Arc::new(Signal::new().unwrap()), mpsc::channel());
    let seen = signal.clone();
    let handler = move || report.send(seen.clear()).unwrap();
    let watch = Watch::new(signal.as_fd(), Interest::READ, handler).unwrap();
    (signal, watch, reports)
}

#[test]
fn a_signal_is_ready_until_it_is_cleared() {
    let (set, signal) = (EventSet::new().unwrap(), Signal::new().unwrap());
    set.add(signal.as_fd(), 7, Interest::READ).unwrap();
    assert_eq!(ready(&set), []);
    signal.raise();
    assert_eq!([ready(&set), ready(&set)], [[(7, Interest::READ)]; 2]);
    set.modify(signal.as_fd(), 8, Interest::READ | Interest::EDGE).unwrap();
    assert_eq!((ready(&set), ready(&set)), (vec![(8, Interest::READ)], vec![]));
    assert!(signal.clear() && !signal.clear());
}

#[test]
fn a_hang_up_is_an_error_even_if_not_asked_for() {
    let (set, (socket, _)) = (EventSet::new().unwrap(), UnixStream::pair().unwrap());
    set.add(socket.as_fd(), 1, Interest::empty()).unwrap();
    let mut seen = Interest::empty();
    set.wait(Some(PATIENCE), |_, what| seen = what).unwrap();
    assert_eq!(seen, Interest::ERROR);
    set.remove(socket.as_fd()).unwrap();
    assert_eq!(ready(&set), []);
}

#[test]
fn calls_run_on_one_thread_that_takes_no_signals() {
    let mut seen = Vec::new();
    let mut look = || {
        seen.push((thread::current().id(), SigSet::thread_get_mask().unwrap().contains(SIGTERM)));
    };
    background::call(&mut look).unwrap();
    background::call(&mut || background::call(&mut look).unwrap()).unwrap();
    look();
    assert_eq!(seen[0], seen[1]);
    assert!(seen[0].1 && !seen[2].1 && seen[0].0 != seen[2].0);
}

#[test]
fn dropping_a_watch_waits_for_its_handler() {
    let (signal, (report, reports)) = (Signal::new().unwrap(), mpsc::channel());
    signal.raise();
    let watch = Watch::new(signal.as_fd(), Interest::READ, move || {
        report.send("started").unwrap();
        thread::sleep(Duration::from_millis(20));
        report.send("finished").unwrap();
    });
    assert_eq!(reports.recv_timeout(PATIENCE), Ok("started"));
    drop(watch);
    assert_eq!(reports.try_iter().last(), Some("finished"));
    assert_eq!(reports.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn a_timer_is_readable_from_its_time_until_it_is_set_again_or_unset() {
    let (timer, events) = (Timer::new().unwrap(), EventSet::new().unwrap());
    events.add(timer.as_fd(), 0, Interest::READ).unwrap();
    let ready_within = |time| events.wait(Some(time), |_, _| {}).unwrap();
    for take_back in [|timer: &Timer| timer.set(Duration::MAX), Timer::unset] {
        timer.set(Duration::ZERO).unwrap();
        assert_eq!([PATIENCE, Duration::ZERO].map(ready_within), [1, 1]);
        take_back(&timer).unwrap();
        assert_eq!(ready_within(Duration::ZERO), 0);
    }
}

#[test]
fn a_handler_may_drop_its_own_watch() {
    let (signal, (report, reports)) = (Signal::new().unwrap(), mpsc::channel());
    let place = Arc::new(Mutex::new(None));
    let own = place.clone();
    let handler = move || report.send(own.lock().unwrap().take().is_some()).unwrap();
    *place.lock().unwrap() = Some(Watch::new(signal.as_fd(), Interest::READ, handler).unwrap());
    signal.raise();
    assert_eq!(reports.recv_timeout(PATIENCE), Ok(true));
    assert_eq!(reports.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn a_forked_child_gets_its_own_thread_and_leaves_its_parents_alone() {
    const TEST: &str = "events::a_forked_child_gets_its_own_thread_and_leaves_its_parents_alone";
    // A thread that starts or ends holds a lock of Rust's runtime, which the child would need.
    if !crate::is_rerun() {
        let output = crate::rerun(TEST, &[]).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && text.contains("1 passed"), "{output:?}");
        return;
    }
    background::call(&mut || ()).unwrap();
    let (origin, (signal, watch, reports)) = (Origin::here(), watched());
    // SAFETY: glibc keeps its allocator usable in the child, which never returns.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        alarm::set(PATIENCE.as_secs() as u32);
        drop(watch);
        let (signal, _watch, reports) = watched();
        signal.raise();
        let works = reports.recv() == Ok(true) && !origin.is_here();
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit((!works).into()) }
    };
    assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
    signal.raise();
    assert!(origin.is_here() && reports.recv_timeout(PATIENCE) == Ok(true));
}
