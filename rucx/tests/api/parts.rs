use std::ops::Range;
use std::rc::Rc;

use rucx::{Parts, Status};

use crate::pair::{LARGE, Pair, Route, pattern};

on_each_route! {
    parts_are_gathered_and_scattered,
}

fn parts_are_gathered_and_scattered(route: Route) {
    let pair = Pair::new(route);
    for size in [40, LARGE] {
        let whole = pattern(size + 10);
        let expected = [&whole[..7], &whole[17..]].concat();
        let source = Rc::new(Parts::new(whole, [0..7, 9..9, 17..size + 10]).unwrap());
        let room = Parts::new(vec![0; size + 5], [1..31, 35..size + 5]).unwrap();
        let send = pair.to_b.tag_send(1, source);
        let filled = pair.finish(pair.b.tag_receive(1, room)).unwrap().buffer;
        pair.finish(send).unwrap();
        assert!(Vec::from_iter(filled.slices().unwrap()).concat() == expected);
    }
}

#[test]
fn parts_must_be_inside_in_order_and_apart() {
    let backwards = Range { start: 6, end: 5 };
    for ranges in [[0..4, 4..9], [0..4, 3..8], [4..8, 0..4], [0..1, backwards]] {
        assert_eq!(Parts::new(vec![0; 8], ranges).unwrap_err().status(), Status::OUT_OF_RANGE);
    }
}
