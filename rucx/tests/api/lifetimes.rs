//! Whatever is dropped or leaked, a buffer lives exactly as long as the engine may use it.

use std::cell::Cell;
use std::mem::forget;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, channel};

use rucx::{Buffer, BufferMut, Status};

use crate::pair::{LARGE, Pair, Route, finish, pattern, until};

on_each_route! {
    a_dropped_send_goes_on_and_then_frees_its_buffer,
    a_leaked_send_goes_on_and_never_frees_its_buffer,
    a_dropped_receive_is_cancelled,
    a_dropped_receive_that_has_matched_keeps_its_buffer_until_it_is_full,
    a_leaked_receive_still_takes_its_message,
    dropping_a_worker_frees_abandoned_buffers_and_returns_the_others,
    an_endpoint_that_outlives_its_worker_fails_cleanly,
    a_dropped_endpoint_still_delivers,
    aborting_returns_the_buffer_of_an_unfinished_send,
    a_lost_peer_fails_its_sends_with_the_cause,
}

/// Posts its bytes when it is dropped.
#[derive(Debug)]
pub struct Tracked(Vec<u8>, Sender<Vec<u8>>);

pub fn tracked(bytes: Vec<u8>) -> (Tracked, Receiver<Vec<u8>>) {
    let (grave, freed) = channel();
    (Tracked(bytes, grave), freed)
}

impl Drop for Tracked {
    fn drop(&mut self) {
        _ = self.1.send(std::mem::take(&mut self.0));
    }
}

#[allow(unsafe_code)]
// SAFETY: as for the vector.
unsafe impl Buffer for Tracked {
    fn bytes(&self) -> &[u8] {
        &self.0
    }
}

#[allow(unsafe_code)]
// SAFETY: as above.
unsafe impl BufferMut for Tracked {
    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

fn receive_large(pair: &Pair) {
    assert!(pair.finish(pair.b.tag_receive(1, vec![0; LARGE])).unwrap().buffer == pattern(LARGE));
}

fn a_dropped_send_goes_on_and_then_frees_its_buffer(route: Route) {
    let (pair, (buffer, freed)) = (Pair::new(route), tracked(pattern(LARGE)));
    drop(pair.to_b.tag_send(1, buffer));
    pair.settle();
    assert!(freed.try_recv().is_err());
    receive_large(&pair);
    pair.until(|| freed.try_recv().is_ok());
}

fn a_leaked_send_goes_on_and_never_frees_its_buffer(route: Route) {
    let (pair, (buffer, freed)) = (Pair::new(route), tracked(pattern(LARGE)));
    forget(pair.to_b.tag_send(1, buffer));
    receive_large(&pair);
    drop(pair);
    assert!(freed.try_recv().is_err());
}

fn a_dropped_receive_is_cancelled(route: Route) {
    let (pair, (buffer, freed)) = (Pair::new(route), tracked(vec![0; LARGE]));
    drop(pair.b.tag_receive(1, buffer));
    assert!(freed.try_recv().is_ok());
    let _send = pair.to_b.tag_send(1, pattern(LARGE));
    receive_large(&pair);
}

fn a_dropped_receive_that_has_matched_keeps_its_buffer_until_it_is_full(route: Route) {
    let (pair, (buffer, freed)) = (Pair::new(route), tracked(vec![0; LARGE]));
    let send = pair.to_b.tag_send(1, pattern(LARGE));
    pair.until(|| pair.b.tag_probe(1).is_some());
    drop(pair.b.tag_receive(1, buffer));
    assert!(freed.try_recv().is_err());
    pair.until(|| freed.try_recv().inspect(|bytes| assert!(*bytes == pattern(LARGE))).is_ok());
    pair.finish(send).unwrap();
}

fn a_leaked_receive_still_takes_its_message(route: Route) {
    let (pair, (buffer, freed)) = (Pair::new(route), tracked(vec![0; LARGE]));
    forget(pair.b.tag_receive(1, buffer));
    pair.finish(pair.to_b.tag_send(1, pattern(LARGE))).unwrap();
    drop(pair);
    assert!(freed.try_recv().is_err());
}

fn dropping_a_worker_frees_abandoned_buffers_and_returns_the_others(route: Route) {
    let (Pair { a, to_b, b: _b, .. }, (buffer, freed)) =
        (Pair::new(route), tracked(pattern(LARGE)));
    drop(to_b.tag_send(1, buffer));
    let (send, receive) = (to_b.tag_send(2, pattern(LARGE)), a.tag_receive(3, vec![5]));
    assert!(freed.try_recv().is_err());
    drop(a);
    assert!(freed.try_recv().is_ok());
    let (send, receive) = (send.wait().unwrap_err(), receive.wait().unwrap_err());
    assert_eq!([send.error.status(), receive.error.status()], [Status::CANCELED; 2]);
    assert!(send.buffer == pattern(LARGE) && receive.buffer == [5]);
}

fn an_endpoint_that_outlives_its_worker_fails_cleanly(route: Route) {
    let Pair { a, to_b, b: _b, .. } = Pair::new(route);
    drop(a);
    let failure = to_b.tag_send(1, "late").wait().unwrap_err();
    assert_eq!((failure.error.status(), failure.buffer), (Status::CANCELED, "late"));
    assert!(to_b.try_tag_send(1, b"late").is_err());
    assert!(to_b.stream_receive(vec![0]).wait().is_err());
    assert_eq!(to_b.error().unwrap().status(), Status::CANCELED);
    to_b.abort();
}

fn a_dropped_endpoint_still_delivers(route: Route) {
    let [a, b] = [(); 2].map(|()| route.context().worker().unwrap());
    drop(a.connect(&b.address()).unwrap().tag_send(1, pattern(LARGE)));
    assert!(finish(&[&a, &b], b.tag_receive(1, vec![0; LARGE])).unwrap().buffer == pattern(LARGE));
}

fn aborting_returns_the_buffer_of_an_unfinished_send(route: Route) {
    let Pair { a, b: _b, to_b, .. } = Pair::new(route);
    let send = to_b.tag_send(1, pattern(LARGE));
    to_b.abort();
    let failure = finish(&[&a], send).unwrap_err();
    assert!(failure.error.status() == Status::CANCELED && failure.buffer == pattern(LARGE));
}

fn a_lost_peer_fails_its_sends_with_the_cause(route: Route) {
    let [a, b] = [(); 2].map(|()| route.context().worker().unwrap());
    let reported = Rc::new(Cell::new(None));
    let report = Rc::clone(&reported);
    let endpoint = a.endpoint().on_failure(move |error| report.set(Some(error.clone())));
    let endpoint = endpoint.connect(&b.address()).unwrap();
    let send = endpoint.tag_send(1, pattern(LARGE));
    until(&[&a, &b], || b.tag_probe(1).is_some());
    drop(b);
    let error = finish(&[&a], send).unwrap_err().error;
    assert!(error.cause().contains("endpoint to worker"), "{error}");
    assert_eq!(reported.take(), Some(error));
}
