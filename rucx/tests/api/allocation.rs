//! Once its pools have grown, a worker allocates nothing.

use std::pin::Pin;
use std::task::{Context, Waker};

use allocation_counter::measure;
use rucx::{Access, Atomic, Payload};

use crate::pair::{Pair, Route, SIZES, pattern};

on_each_route!(tagged_messages, futures, active_messages, puts_gets_and_atomics);

const ROUNDS: usize = 40;
const STRETCHES: usize = 6;

/// Each round passes its buffers on to the next. A pool grows whenever timing makes a new peak, so
/// one stretch without allocations is the proof.
#[track_caller]
fn assert_steady<B>(size: usize, buffers: B, mut round: impl FnMut(B) -> B) {
    let mut buffers = Some(buffers);
    let mut stretch = || (0..ROUNDS).for_each(|_| buffers = buffers.take().map(&mut round));
    let is_steady = (0..STRETCHES).any(|_| measure(&mut stretch).count_total == 0);
    assert!(is_steady, "each stretch of {ROUNDS} rounds of {size} bytes allocated");
}

#[test]
fn the_allocator_counts() {
    assert_eq!(measure(|| drop(std::hint::black_box(vec![1]))).count_total, 1);
}

fn tagged_messages(route: Route) {
    let pair = Pair::new(route);
    for (size, is_expected) in SIZES.into_iter().flat_map(|size| [(size, true), (size, false)]) {
        assert_steady(size, (pattern(size), vec![0; size]), |(from, into)| {
            let send = pair.to_b.tag_send(1, from);
            pair.until(|| is_expected || pair.b.tag_probe(1).is_some());
            let into = pair.finish(pair.b.tag_receive(1, into)).unwrap().buffer;
            (pair.finish(send).unwrap(), into)
        });
    }
}

fn futures(route: Route) {
    let pair = Pair::new(route);
    for size in SIZES {
        assert_steady(size, (pattern(size), vec![0; size]), |(from, into)| {
            let mut receive = pair.b.tag_receive(1, into);
            assert!(
                Pin::new(&mut receive).poll(&mut Context::from_waker(Waker::noop())).is_pending()
            );
            (
                pair.finish(pair.to_b.tag_send(1, from)).unwrap(),
                pair.finish(receive).unwrap().buffer,
            )
        });
    }
}

fn active_messages(route: Route) {
    let pair = Pair::new(route);
    pair.b.set_am_handler(1, |message| {
        assert!(matches!(message.payload, Payload::Here(_)));
        assert_eq!(message.reply.unwrap().try_tag_send(1, &[]), Ok(true));
    });
    for size in [8, 4000] {
        assert_steady(size, pattern(size), |from| {
            let send = pair.to_b.am_send(rucx::Am::new(1).with_reply(), from);
            pair.finish(pair.a.tag_receive(1, Vec::new())).unwrap();
            pair.finish(send).unwrap()
        });
    }
}

fn puts_gets_and_atomics(route: Route) {
    let pair = Pair::new(route);
    for size in SIZES {
        let memory = pair.b.context().allocate(size + 8, Access::all()).unwrap();
        let key = pair.to_b.unpack_key(&memory.pack_key().unwrap()).unwrap();
        assert_steady(size, pattern(size), |buffer| {
            let buffer = pair.finish(pair.to_b.put(&key, 8, buffer)).unwrap();
            pair.finish(pair.to_b.fetch(&key, 0, Atomic::Add(1u64))).unwrap();
            pair.finish(pair.to_b.get(&key, 8, buffer)).unwrap().buffer
        });
    }
}
