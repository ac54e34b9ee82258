use rucx::Status;

use crate::pair::{LARGE, Pair, Route, finish, pattern};

on_each_route! {
    bytes_come_in_order_whatever_the_cuts,
    bytes_can_be_taken_as_they_came,
    closing_returns_the_buffer_of_a_waiting_receive,
}

fn bytes_come_in_order_whatever_the_cuts(route: Route) {
    let (pair, whole) = (Pair::new(route), pattern(LARGE));
    whole.chunks(300_001).for_each(|chunk| drop(pair.to_b.stream_send(chunk.to_vec())));
    let mut came = pair.finish(pair.to_a.stream_receive_exact(vec![0; 400_000])).unwrap().buffer;
    while came.len() < LARGE {
        came.extend(pair.finish(pair.to_a.stream_receive(vec![0; 70_001])).unwrap().bytes());
    }
    assert!(came == whole);
}

fn bytes_can_be_taken_as_they_came(route: Route) {
    let pair = Pair::new(route);
    assert!(pair.to_a.stream_take().unwrap().is_none());
    pair.finish(pair.to_b.stream_send("one, two")).unwrap();
    pair.finish(pair.to_a.stream_receive_exact(vec![0; 5])).unwrap();
    assert_eq!(*pair.to_a.stream_take().unwrap().unwrap(), *b"two");
}

fn closing_returns_the_buffer_of_a_waiting_receive(route: Route) {
    let Pair { a, b, to_b, .. } = Pair::new(route);
    let receive = to_b.stream_receive(vec![3]);
    finish(&[&a, &b], to_b.close()).unwrap();
    let failure = receive.wait().unwrap_err();
    assert_eq!((failure.error.status(), failure.buffer), (Status::CANCELED, vec![3]));
}
