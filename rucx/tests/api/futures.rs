//! Operations as futures, and workers that sleep.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use nix::time::ClockId;
use rucx::{Status, Worker};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;

use crate::lifetimes::tracked;
use crate::pair::{LARGE, PATIENCE, Pair, Route, SIZES, pattern};

on_each_route! {
    completion_wakes_only_the_latest_waker,
    a_dropped_future_keeps_its_buffer_and_wakes_nobody,
    dropping_the_worker_wakes_its_futures,
    any_executor_can_drive_a_worker,
    tokio_sleeps_until_the_message_comes,
    a_blocking_wait_sleeps_until_the_message_comes,
    a_send_by_another_task_wakes_the_driver,
    a_burst_started_while_the_driver_sleeps_completes,
    a_send_started_while_the_driver_sleeps_sees_its_peer_go,
}

const DELAY: Duration = Duration::from_millis(300);

#[derive(Default)]
struct Alarm(AtomicU32);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Polls a future that is not ready, with a waker of its own.
fn park(future: &mut (impl Future + Unpin)) -> Arc<Alarm> {
    let alarm = Arc::<Alarm>::default();
    let waker = Waker::from(Arc::clone(&alarm));
    assert!(Pin::new(future).poll(&mut Context::from_waker(&waker)).is_pending());
    alarm
}

fn completion_wakes_only_the_latest_waker(route: Route) {
    let pair = Pair::new(route);
    let mut receive = pair.b.tag_receive(1, vec![0; 4]);
    let alarms = [park(&mut receive), park(&mut receive)];
    let _send = pair.to_b.tag_send(1, "wake");
    pair.until(|| receive.is_done());
    assert_eq!(alarms.map(|alarm| alarm.0.load(SeqCst)), [0, 1]);
    let poll = Pin::new(&mut receive).poll(&mut Context::from_waker(Waker::noop()));
    assert!(matches!(poll, Poll::Ready(Ok(received)) if received.buffer == b"wake"));
}

fn a_dropped_future_keeps_its_buffer_and_wakes_nobody(route: Route) {
    let (pair, (buffer, freed)) = (Pair::new(route), tracked(pattern(LARGE)));
    let alarm = park(&mut pair.to_b.tag_send(1, buffer));
    assert!(freed.try_recv().is_err() && Arc::strong_count(&alarm) == 1);
    assert!(pair.finish(pair.b.tag_receive(1, vec![0; LARGE])).unwrap().buffer == pattern(LARGE));
    pair.until(|| freed.try_recv().is_ok());
    assert_eq!(alarm.0.load(SeqCst), 0);
}

fn dropping_the_worker_wakes_its_futures(route: Route) {
    let worker = route.context().worker().unwrap();
    let mut receive = worker.tag_receive(1, vec![0]);
    let alarm = park(&mut receive);
    drop(worker);
    assert_eq!(alarm.0.load(SeqCst), 1);
    assert_eq!(pollster::block_on(receive).unwrap_err().error.status(), Status::CANCELED);
}

/// Has `receive` fill a buffer with each of two messages that another thread sends after a delay.
/// Returns the processor time of the first, which is small, so that all of that time is waiting.
fn with_late_sender(route: Route, receive: impl Fn(&Worker, Vec<u8>) -> Vec<u8>) -> Duration {
    let context = route.context();
    let worker = context.worker().unwrap();
    let (address, (done, wait_until_done)) = (worker.address(), mpsc::channel::<()>());
    let sender = thread::spawn(move || {
        let worker = context.worker().unwrap();
        let endpoint = worker.connect(&address).unwrap();
        thread::sleep(DELAY);
        for size in [8, LARGE] {
            endpoint.tag_send(1, pattern(size)).wait().unwrap();
        }
        _ = wait_until_done.recv();
    });
    let clock = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let start = clock();
    assert_eq!(receive(&worker, vec![0; 8]), pattern(8));
    let spent = clock() - start;
    assert!(receive(&worker, vec![0; LARGE]) == pattern(LARGE));
    drop(done);
    sender.join().unwrap();
    spent
}

fn any_executor_can_drive_a_worker(route: Route) {
    with_late_sender(route, |worker, buffer| {
        pollster::block_on(worker.drive(worker.tag_receive(1, buffer))).unwrap().buffer
    });
}

/// Panics if the driver sleeps through what `main` waits for.
fn on_tokio<T>(worker: &Worker, main: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let driven = async {
        tokio::select! {
            biased;
            () = sleep(PATIENCE) => panic!("nothing woke the driver"),
            output = worker.drive_on_tokio(main) => output.unwrap(),
        }
    };
    LocalSet::new().block_on(&runtime, driven)
}

fn tokio_sleeps_until_the_message_comes(route: Route) {
    let spent = with_late_sender(route, |worker, buffer| {
        on_tokio(worker, worker.tag_receive(1, buffer)).unwrap().buffer
    });
    assert!(spent < DELAY / 6, "{spent:?}");
}

fn a_send_by_another_task_wakes_the_driver(route: Route) {
    const BURST: usize = 100;
    let worker = route.context().worker().unwrap();
    let endpoint = Rc::new(worker.connect(&worker.address()).unwrap());
    on_tokio(&worker, async {
        for size in SIZES {
            let endpoint = Rc::clone(&endpoint);
            spawn_local(async move {
                sleep(Duration::from_millis(20)).await;
                (0..BURST).for_each(|_| drop(endpoint.tag_send(1, vec![1; size])));
            });
            for _ in 0..BURST {
                assert_eq!(worker.tag_receive(1, vec![0; size]).await.unwrap().length, size);
            }
        }
    });
}

/// The peer is silent, so no event announces what the transport has held back.
fn a_burst_started_while_the_driver_sleeps_completes(route: Route) {
    let pair = Pair::new(route);
    on_tokio(&pair.a, async {
        sleep(Duration::from_millis(20)).await;
        for send in [(); 30].map(|()| pair.to_b.tag_send(1, "burst")) {
            send.await.unwrap();
        }
    });
    pair.until(|| pair.b.tag_probe(1).is_some());
}

fn a_send_started_while_the_driver_sleeps_sees_its_peer_go(route: Route) {
    let Pair { a, b, to_b, .. } = Pair::new(route);
    let sent = on_tokio(&a, async {
        sleep(Duration::from_millis(20)).await;
        let send = to_b.tag_send(1, pattern(LARGE));
        drop(b);
        send.await
    });
    assert!(sent.unwrap_err().buffer == pattern(LARGE));
}

#[test]
fn a_send_to_itself_wakes_the_driver() {
    a_send_by_another_task_wakes_the_driver(Route::Loopback);
}

fn a_blocking_wait_sleeps_until_the_message_comes(route: Route) {
    let receive = |worker: &Worker, buffer| worker.tag_receive(1, buffer).wait().unwrap().buffer;
    let spent = with_late_sender(route, receive);
    assert!(spent < DELAY / 6, "{spent:?}");
}
